// The records that the walk and Python pass each other. Every field is one word, so Python reads them as rows of NumPy.
//
// Pointer maps, labels and field keys are known by their numbers. Map 0 is that of a type of which nothing is known.
#pragma once
#include "heap.h"

// pointer_fields.py says what each kind means.
enum Kind : Word {
    RAW,
    OWNER,
    SHARED,
    COUNTER,
    VECTOR,
    BITS,
    COUNTED,
    DEQUE,
    INNER,
    HEAD,
    NEXT,
    INLINE,
    CHOICE,
    VTABLES,
    FUNCTION,
    METHOD,
    UNSURE,
    KEYED
};

enum Flag : Word { TO_A_NUMBER = 1, IS_WEAK = 2 };

// pointer_fields.py has this record and the next.
struct PointerField {
    Kind kind;
    Word offset, label, target, count, other;
};

// `vtable_key` is 0 without vtable pointers, and is otherwise the same under each name of a class.
struct PointerMap {
    Word size, align, vtable_key, inherits_label, field_count;
    const PointerField* fields;
};

// An object that the walk starts from. It `is_whole` if it is known to be no part of a larger one. The
// pointer by which the kernel gets it has a key like any other, with `key_label`.
struct Root {
    Word address, size, map_number, label, is_whole, key_label;
};

// What a kernel does with the pointers of a field.
enum Interest : Word { COMPARES = 1, READS = 2, INDEXES = 4, MAY_RECUR = 8, WRITES = 16, DISPOSES = 32 };
// What the walk found behind them.
enum Finding : Word { COPIED = 1, UNFOLLOWED = 2, BETWEEN_VARIABLES = 4, DOUBTFUL = 8 };

// One pointer field, in all the objects that have it.
struct FieldKey {
    Word label, target, interest, findings;
};

// The dynamic type of an object behind a field, and where in it the pointer points. `key` is -1 inside a root.
struct DynamicType {
    Word key, map_number, offset, has_vtables, is_owned;
    auto operator<=>(const DynamicType&) const = default;
};

// Some bytes to copy. `shift` takes a host address in them to an offset in their segment. They are `is_linked` if they
// hold an address. No number in them is taken to be longer than `unit`.
struct Extent {
    Word start, end, align, is_linked, unit, shift;
};

// `count` pointers in a row at the host address `at`, in the extent `holder`. They point into `extent`, and all move as
// the address `anchor` does. Unless `guess` is -1, they were reached only by taking that key's pointer for an array.
struct Pointer {
    Word at, count, anchor, holder, extent, key, guess;
    Kind kind;
};

// What needs a new value that is no address in the image: the vtable pointers of an object, a pointer to a function, or
// the counts of a shared_ptr.
struct Patch {
    Kind kind;
    Word at, holder, map_number, guess;
};

// cppyy_cuda::add_count in counts.h leaves a count with this bit alone, so no kernel frees what is in an image.
constexpr int PINNED_COUNT = 1 << 30;

// A kind of object that shared_ptrs own, and that a thread can destroy. This is `Owned` of image.py.
struct Owned {
    Word key, whole, offset, destroyed, is_deleted;
    auto operator<=>(const Owned&) const = default;
};

// The shared_ptr at `at`, whose counter has its deleter take `object`.
struct Owner {
    Word at, counter, object;
    Owned owned;
};

struct Callee {
    Word key, address;
    auto operator<=>(const Callee&) const = default;
};

// A pointer into a root. It lies at `offset` in the root itself, or elsewhere if that is -1.
struct IncomingPointer {
    Word root, offset, key;
    auto operator<=>(const IncomingPointer&) const = default;
};

// This is `StorageBounds` of static_storage.py.
struct Bounds {
    Span span;
    Word anchor, is_ambiguous, is_on_device;
};

// The questions that only Python can answer. walker.py has the answers.
struct Questions {
    Word (*describe)(Word map_number);  // It gives the address of a PointerMap.
    Word (*class_named)(const char* mangled);
    Word (*class_counted_by)(const char* mangled);  // It is negative if the object is inside the counter.
    Word (*numbers_counted_by)(const char* mangled);
    Word (*interest)(Word label, Word target);
    Word (*variable_around)(Word address, Word target, Word needs_a_name, Bounds*);
    int (*cuda_pointer_attributes)(unsigned, const int*, void**, Word);  // It is null until CUDA's driver is loaded.
};

template <class T>
struct Table {
    const T* rows;
    Word count;
    const T* begin() const { return rows; }
    const T* end() const { return rows + count; }
};

struct Variable {
    Word start, end, device_address;
};
struct VtablePointer {
    Word map_number, offset, value;
};
struct Function {
    Word host_address, device_address;
};

// Where things are on the device.
struct Placement {
    Word linked_at, plain_at;
    Table<Variable> variables;  // These are in the order of their addresses.
    Table<VtablePointer> vtables;
    Table<Function> functions;
    Table<Word> wrong_guesses;  // The kernel does not index the pointers of these keys.
};
