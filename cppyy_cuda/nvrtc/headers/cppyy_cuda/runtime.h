// What rewritten code calls, and the parts of the C library that need no operating system.
#pragma once
#include <cppyy_cuda/counts.h>
#include <cppyy_cuda/growth.h>

namespace cppyy_cuda {
// The type of a rewritten throw-expression. It converts to any type, as a throw may be one arm of a conditional.
struct Never {
    template <class T> operator T&() const { __builtin_unreachable(); }
};
[[noreturn]] inline Never raise(const char* text, const char* file, int line) { fail(text, file, line); }
[[noreturn]] inline void raise_void(const char* text, const char* file, int line) { raise(text, file, line); }

// The result of a stub, which replaces a function that did not compile and that returns a number or a pointer.
struct Unknown {
    long value;
    template <class T> operator T() const { return (T)value; }
};

// A stub gives its parameters to this. The optimiser would otherwise know that nothing they point to is changed.
template <class... T> inline void may_change(T&&... each) {
    const unsigned long addresses[] = {(unsigned long)__builtin_addressof(each)...};
    for (unsigned long address : addresses) asm volatile("" : : "l"(address) : "memory");
}

// A placeholder for a type that the device lacks, so that a function that mentions it still takes part in overload
// resolution.
template <long> struct Lost {
    Lost() = default;
    template <class T, class = If<is_number<T>>> Lost(T);
};

// Declared only, so that a kernel that reaches one is refused.
template <class To, class From> To dynamic_cast_needs_the_host(From&&);
const void* typeid_needs_the_host();

inline void* allocate(size_t size, size_t alignment, const char* file, int line) {
    // The heap aligns to 16 bytes. For more, the true start is kept in front of the block.
    char* start = (char*)malloc(alignment > 16 ? size + alignment : size ? size : 1);
    if (!start)
        fail("the device heap is exhausted: raise CU_LIMIT_MALLOC_HEAP_SIZE with cuCtxSetLimit before the first launch",
             file, line);
    if (alignment <= 16) return start;
    char* block = (char*)(((size_t)start + alignment) & ~(alignment - 1));
    ((void**)block)[-1] = start;
    return block;
}
}  // namespace cppyy_cuda

// A launch `f<<<...>>>(...)` becomes a call of this, which is only declared, so a kernel that reaches one is refused.
void cppyy_cuda_launch_from_cpp();

#define CPPYY_CUDA_ASSERT(message, ...) ((__VA_ARGS__) ? (void)0 : cppyy_cuda::fail(message, __FILE__, __LINE__))
#define CPPYY_CUDA_IGNORE(...) ((void)0)
#define CPPYY_CUDA_DROP(...)
#define dynamic_cast cppyy_cuda::dynamic_cast_needs_the_host
#define typeid(...) (*(const std::type_info*)cppyy_cuda::typeid_needs_the_host())

#ifndef CPPYY_CUDA_OUTLINE
// NVRTC's own operator new returns null when the heap runs out. These stop the thread with a message.
inline void* operator new(size_t size) { return cppyy_cuda::allocate(size, 1, __FILE__, __LINE__); }
inline void* operator new[](size_t size) { return cppyy_cuda::allocate(size, 1, __FILE__, __LINE__); }

extern "C" {
inline size_t strlen(const char* text) noexcept {
    size_t n = 0;
    while (text[n]) ++n;
    return n;
}
inline int strncmp(const char* a, const char* b, size_t n) noexcept {
    for (; n && *a && *a == *b; --n) ++a, ++b;
    return n ? (unsigned char)*a - (unsigned char)*b : 0;
}
inline int strcmp(const char* a, const char* b) noexcept { return strncmp(a, b, ~size_t(0)); }
inline int memcmp(const void* a, const void* b, size_t n) noexcept {
    for (size_t i = 0; i < n; ++i)
        if (int d = ((const unsigned char*)a)[i] - ((const unsigned char*)b)[i]) return d;
    return 0;
}
inline void* memchr(const void* p, int c, size_t n) noexcept {
    for (size_t i = 0; i < n; ++i)
        if (((const char*)p)[i] == char(c)) return (char*)p + i;
    return nullptr;
}
inline void* memmove(void* to, const void* from, size_t n) noexcept {
    if (to < from)
        for (size_t i = 0; i < n; ++i) ((char*)to)[i] = ((const char*)from)[i];
    else
        while (n--) ((char*)to)[n] = ((const char*)from)[n];
    return to;
}
}
#endif
