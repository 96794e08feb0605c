// The result of the walk, which the layout, the relocation and the searches over an image take.
#pragma once
#include <set>

#include "records.h"

struct Graph {
    std::vector<FieldKey> keys;
    std::vector<DynamicType> dynamic_types;
    std::vector<Callee> callees;
    std::vector<IncomingPointer> incoming_pointers;
    std::vector<Owned> owned;
    std::vector<Owner> owners;  // This has only those whose keys have the interest `DISPOSES`.
    std::vector<Extent> extents;  // The roots come first.
    std::vector<Word> around_roots;  // Each root has the extent that the kernel may reach from it.
    std::vector<Word> deque_maps;    // These extents, in order, have no elements, though a deque's key leads to them.
    std::vector<Pointer> pointers;
    std::vector<Patch> patches;
    std::set<Word> between_allocations;  // The pointers here may end one allocation or precede the next, and have both.
    std::vector<Span> ties;  // All extents that touch one of these keep their distances.
};

// This form of the question is no error for a host address, so compute-sanitizer does not report it.
inline bool is_on_device(const Questions& ask, Word address) {
    if (!ask.cuda_pointer_attributes) return false;
    const int DEVICE_POINTER = 3;
    Word seen = 0;
    void* result = &seen;
    return ask.cuda_pointer_attributes(1, &DEVICE_POINTER, &result, address) == 0 && seen;
}

// Clears the highest 16 bits of a word, which no address has and which some programs use for a tag.
inline Word untagged(Word word) { return word & ((1L << 48) - 1); }

inline bool is_on_host(const Questions& ask, Memory& memory, Word address) {
    return memory.is_readable(address, 1) && !is_on_device(ask, address);
}

// Finds all the memory that the roots lead to. It is a translation unit of its own, so that the two build in parallel.
Graph walk(const Questions& questions, Table<Root> roots, bool follow_raw);
