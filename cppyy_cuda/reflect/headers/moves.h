// Replaces the way Python calls cppyy's functions, so that only a temporary has one reference. moves.py explains why.
// Python.h is not included, as the user's C++ would then have its macros.
#pragma once

namespace cppyy_cuda::moves {
// This shows what cppyy takes an argument for.
struct Trial {};
inline bool would_move(const Trial&) { return false; }
inline bool would_move(Trial&&) { return true; }

struct Object {
    unsigned references;  // This is how a `PyObject` starts.
};

// These are functions of Python's C API, and one opcode. moves.py fills them in, in this order.
struct Api {
    Object* (*stock_call)(Object*, Object*, Object*);
    int (*is_temporary)(Object*);
    long (*tuple_size)(Object*);
    Object* (*tuple_item)(Object*, long);
    int (*is_tracked)(Object*);
    void (*untrack)(Object*);
    void (*track)(Object*);
    Object* (*current_frame)();
    int (*frame_offset)(Object*);
    Object* (*frame_code)(Object*);
    Object* (*bytecode)(Object*);
    const unsigned char* (*bytes)(Object*);
    void (*release)(Object*);
    long unpacking_call;
};
Api api;

// Says whether Python may be running `f(*arguments)`, whose tuple can be a variable's.
inline bool may_be_unpacking() {
    Object* frame = api.current_frame();
    int offset = frame ? api.frame_offset(frame) : -1;
    if (offset < 0) return true;
    Object* code = api.frame_code(frame);
    Object* bytecode = api.bytecode(code);
    bool is_unpacking = !bytecode || api.bytes(bytecode)[offset] == api.unpacking_call;
    api.release(bytecode);
    api.release(code);
    return is_unpacking;
}

// Says whether an item of a tuple has no other owner than Python's evaluation stack.
inline bool is_temporary(Object* item) {
    if (item->references != 2) return false;
    --item->references;
    bool is_on_stack = api.is_temporary(item);
    ++item->references;
    return is_on_stack;
}

// Goes through the arguments from `first` on, and then makes the call while the tuple's references to the temporaries
// are not counted. The garbage collector must not follow those, so it does not see the tuple meanwhile.
inline Object* call_from(long first, Object* function, Object* arguments) {
    for (long i = first, count = api.tuple_size(arguments); i < count; ++i) {
        Object* item = api.tuple_item(arguments, i);
        if (!is_temporary(item)) continue;
        if (may_be_unpacking()) break;
        bool was_tracked = api.is_tracked(arguments);
        api.untrack(arguments);
        --item->references;
        Object* result = call_from(i + 1, function, arguments);
        ++item->references;
        if (was_tracked) api.track(arguments);
        return result;
    }
    return api.stock_call(function, arguments, nullptr);
}

// This is the `tp_call`. cppyy takes nothing for a temporary in a call with keywords, under any Python. A tuple with
// two owners was not made for this call.
inline Object* call(Object* function, Object* arguments, Object* keywords) {
    if (keywords || arguments->references != 1) return api.stock_call(function, arguments, keywords);
    return call_from(0, function, arguments);
}

inline long install(long table) {
    api = *reinterpret_cast<const Api*>(table);
    return reinterpret_cast<long>(call);
}
}  // namespace cppyy_cuda::moves
