// What the walk and Python tell each other. Every field is one word; walker.py has the same records.
#pragma once
#include "heap.h"

// slots.py says what each kind means.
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

struct Slot {
    Kind kind;
    Word offset, label, target, count, other;
};

// `vtable_key` is 0 without vtable pointers, and is otherwise the same under each name of a class.
struct Shape {
    Word size, align, vtable_key, inherits_label, slot_count;
    const Slot* slots;
};

struct Root {
    Word address, size, shape, label, is_whole;
};

// What a kernel does with the pointers of a lead.
enum Interest : Word { COMPARES = 1, READS = 2, INDEXES = 4, MAY_RECUR = 8 };
// What the walk found behind them.
enum Finding : Word { COPIED = 1, UNFOLLOWED = 2, BETWEEN_VARIABLES = 4 };

struct Lead {
    Word label, target, interest, findings;
};

// A class that was met behind a lead, with where in it the pointer points. `lead` is -1 inside a root.
struct Sighting {
    Word lead, shape, offset, has_vtables, is_owned;
    auto operator<=>(const Sighting&) const = default;
};

// Some bytes to copy. `shift` takes a host address in them to an offset in their segment.
struct Extent {
    Word start, end, align, is_linked, is_exact, shift;
};

// `count` pointers in a row, which all go where `anchor` goes. With a `guess`, that lead was taken for an array.
struct Pointer {
    Word at, count, anchor, holder, extent, lead, guess;
    Kind kind;
};

// An object with vtable pointers, a pointer to a function, or the counts of a shared_ptr.
struct Patch {
    Kind kind;
    Word at, holder, shape, guess;
};

struct Callee {
    Word lead, address;
    auto operator<=>(const Callee&) const = default;
};

// A way into a root: a pointer of its own at `offset`, or with -1 there, one from elsewhere.
struct Entrance {
    Word root, offset, lead;
    auto operator<=>(const Entrance&) const = default;
};

struct Bounds {
    Span span;
    Word anchor, is_doubtful, is_on_device;
};

// The questions that only Python can answer. Shape 0 is a type of which nothing is known.
struct Questions {
    Word (*describe)(Word shape);  // It gives the address of a Shape.
    Word (*class_named)(const char* mangled);
    Word (*class_counted_by)(const char* mangled);  // It is negative if the object is inside the counter.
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
    Word shape, offset, value;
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
    Table<Word> wrong_guesses;
};
