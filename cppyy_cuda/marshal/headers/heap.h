// Finds the bounds of the allocation around an address, and says which memory can be read.
//
// glibc's allocator puts a chunk's size before it, so a heap can be listed by stepping from its start to its end. An
// address is then found by binary search. The main heap, a thread's heap and a chunk with a mapping of its own are each
// found in their own way, from /proc/self/maps. Under another allocator no bounds are known. The search reads other
// threads' chunks too, which may be unmapped under it.
#pragma once
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <vector>

#include "faults.h"

using Word = long;

inline Word word_at(Word address) {
    Word value;
    std::memcpy(&value, (const void*)address, sizeof value);
    return value;
}

struct Span {
    Word start = 0, end = 0;
    bool holds(Word address, Word size = 0) const { return start <= address && size >= 0 && size <= end - address; }
    explicit operator bool() const { return end != 0; }
};

// One view of the process's memory. It is good for one walk, as the program changes its heap between two.
class Memory {
  public:
    bool is_in_main_heap(Word address) const { return main_heap.holds(address); }

    bool is_readable(Word address, Word size) {
        if (main_heap.holds(address, size)) return true;
        for (const Mapping* mapping; size >= 0 && (mapping = mapping_at(address));) {
            if (mapping->span.holds(address, size)) return true;
            size -= mapping->span.end - address;
            address = mapping->span.end;
        }
        return false;
    }

    // Gives where the lowest mapping started at the first call. That is below 4 GiB only in a program that is no PIE.
    static Word lowest_address() {
        static const Word lowest = [] {
            std::vector<Mapping> all = read_mappings();
            return all.empty() ? 0 : all[0].span.start;
        }();
        return lowest;
    }

    static std::vector<Span> readable_spans() {
        std::vector<Span> spans;
        for (const Mapping& mapping : read_mappings()) spans.push_back(mapping.span);
        return spans;
    }

    bool is_code(Word address) {
        const Mapping* mapping = mapping_at(address);
        return mapping && mapping->is_code;
    }

    // The address may be one past the end. The span is empty if the bounds are unknown, or the memory is free.
    Span allocation_around(Word address);

    // Cling's string literals and constants have no symbols, and lie in small mappings of their own.
    Span constants_around(Word address) {
        const Mapping* mapping = mapping_at(address);
        return mapping && mapping->is_anonymous && !mapping->is_writable ? mapping->span : Span();
    }

  private:
    // A chunk starts with two words. The second is its size, with flags in the low bits.
    static constexpr Word HEADER = 16, PREVIOUS_IN_USE = 1, MAPPED = 2, PAGE = 4096, THREAD_HEAP = 64 << 20;
    static constexpr int TRIES = 4, PREFETCH_AHEAD = 24;
    using Chain = std::vector<Word>;
    struct Mapping {
        Span span;
        bool is_anonymous, is_writable, is_code, is_heap;
        bool may_be_allocated() const { return is_anonymous && is_writable && !is_code; }
    };

    std::vector<Mapping> mappings;
    std::map<Word, Chain> thread_heaps;
    std::map<Word, Span> mapped_chunks;   // The key is a chunk's end.
    std::map<Word, Word> searched_up_to;  // The key is a mapping's start.
    bool has_main_chunks = false;
    Span main_heap = {main_heap_start(), Word(sbrk(0))};

    static Word size_of(Word chunk) { return word_at(chunk + 8) & ~7; }

    static std::vector<Mapping> read_mappings();

    static Word main_heap_start() {
        static const Word start = [] {
            for (const Mapping& mapping : read_mappings())
                if (mapping.is_heap) return mapping.span.start;
            return Word(sbrk(0));
        }();
        return start;
    }

    const Mapping* mapping_at(Word address) {
        if (mappings.empty()) mappings = read_mappings();
        auto is_before = [address](const Mapping& mapping) { return mapping.span.end <= address; };
        auto next = std::partition_point(mappings.begin(), mappings.end(), is_before);
        return next != mappings.end() && next->span.start <= address ? &*next : nullptr;
    }

    // Lists a heap's chunks. Their sizes must lead exactly to the heap's end. Nothing is allocated on the way, as that
    // would change them.
    static bool follow(Span heap, Chain& chunks, const Chain& earlier) {
        chunks.clear();
        auto hint = earlier.begin();
        for (Word at = heap.start; chunks.size() < chunks.capacity();) {
            chunks.push_back(at);
            // Each step waits for memory, unless the last walk's chunks are fetched ahead of it.
            for (; earlier.end() - hint > PREFETCH_AHEAD && *hint <= at; ++hint)
                __builtin_prefetch((const char*)hint[PREFETCH_AHEAD] + 8);
            Word size = size_of(at);
            if (size == heap.end - at || (size == 0 && heap.end - at == HEADER)) return true;
            if (size < HEADER || size % HEADER || size > heap.end - at - HEADER) return false;
            at += size;
        }
        return false;
    }

    const Chain& main_chunks() {
        static Chain chunks, earlier;
        if (has_main_chunks) return chunks;
        has_main_chunks = true;
        chunks.swap(earlier);
        // Another thread may change the heap under a try.
        for (int failures = 0; failures < TRIES;) {
            if (chunks.size() == chunks.capacity()) chunks.reserve(std::max<size_t>(2 * chunks.size(), 1 << 18));
            Span heap = {main_heap.start, Word(sbrk(0))};
            if (FaultGuard().attempt([&] { return follow(heap, chunks, earlier); })) return chunks;
            failures += chunks.size() < chunks.capacity();
        }
        chunks.clear();
        return chunks;
    }

    // Lists the chunks of a thread's heap, if one is at `start`. It begins with its arena's address and its own size.
    // How much more comes first depends on the version.
    const Chain& chunks_of_thread(Word start, Span mapping) {
        auto [entry, is_new] = thread_heaps.try_emplace(start);
        Chain& chunks = entry->second;
        if (!is_new || !mapping.holds(start, PAGE)) return chunks;
        FaultGuard guard;
        Word arena = 0, size = 0;
        if (!guard.attempt([&] { return arena = word_at(start), size = word_at(start + 16), true; })) return chunks;
        if (arena <= 0 || arena % THREAD_HEAP > PAGE || size < PAGE || size % PAGE || !mapping.holds(start, size))
            return chunks;
        chunks.reserve(size / HEADER);
        for (Word first = start + 2 * HEADER; first < start + PAGE; first += HEADER)
            if (guard.attempt([&] { return follow({first, start + size}, chunks, {}); })) return chunks;
        chunks.clear();
        return chunks;
    }

    // Gives the allocation in use around an address. A chunk may use the first word of the next. The last chunk is
    // always free.
    static Span in_chain(const Chain& chunks, Word address) {
        long i = std::upper_bound(chunks.begin(), chunks.end(), address - HEADER) - chunks.begin() - 1;
        bool is_used = i >= 0 && i + 1 < long(chunks.size()) && word_at(chunks[i + 1] + 8) & PREVIOUS_IN_USE;
        return is_used && address <= chunks[i + 1] + 8 ? Span{chunks[i] + HEADER, chunks[i + 1] + 8} : Span();
    }

    // A large allocation is a mapping of its own, which the kernel shows as one with its neighbours. Since glibc
    // 2.43 its chunk is one header short of whole pages, and the first word says whether those are huge pages.
    Span mapped_chunk(Word address, Span mapping) {
        Word& at = searched_up_to.try_emplace(mapping.start, mapping.start).first->second;
        if (at < address) {
            FaultGuard guard;
            do {
                Word header = 0;
                bool may_be_one = guard.attempt([&] { return header = word_at(at + 8), !(word_at(at) & ~1); });
                Word size = (header & ~7) + (header & HEADER);
                bool is_chunk = may_be_one && (header & 7) == MAPPED && size > 0 && size % PAGE == 0 &&
                                is_readable(at, size);
                if (is_chunk) mapped_chunks[at + size] = {at + HEADER, at + size};
                at += is_chunk ? size : PAGE;
            } while (at < address);
        }
        auto chunk = mapped_chunks.lower_bound(address);
        return chunk != mapped_chunks.end() && chunk->second.holds(address) ? chunk->second : Span();
    }
};
