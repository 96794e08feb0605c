// The memory that one call of a function gets from `alloca`: see rewrite/workarounds/stack_allocations.py.
#pragma once

namespace cppyy_cuda {
// Each block begins with the address of the one before it.
struct Frame {
    void* last = nullptr;

    void* operator()(size_t size, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        constexpr size_t HEADER = 16;
        void** block = (void**)allocate(size + HEADER, HEADER, file, line);
        *block = last;
        last = block;
        return (char*)block + HEADER;
    }
    ~Frame() {
        while (void* block = last) last = *(void**)block, free(block);
    }
};
}  // namespace cppyy_cuda
