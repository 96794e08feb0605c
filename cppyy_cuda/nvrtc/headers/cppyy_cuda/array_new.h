// The Itanium ABI's helpers for `new T[n]`, where `T` has a constructor or a destructor. They replace NVRTC's.
//
// NVRTC's versions store `n` in the word before the array even if it has no cookie. That word then belongs to another
// object, or to a class's own allocator. They also let the size wrap around, and construct at a null pointer.
#pragma once
#include <cppyy_cuda/fail.h>

extern "C" {
__device__ __forceinline__ void* __cxa_vec_new2(size_t count, size_t size, size_t cookie_size, void (*construct)(void*),
                                                void (*)(void*), void* (*allocate)(size_t), void (*)(void*)) {
    if (size && count > ((~size_t(0) >> 1) - cookie_size) / size) cppyy_cuda::fail("std::bad_array_new_length", "new[]", 0);
    char* start = (char*)allocate(cookie_size + count * size);
    // The compiler assumes that this function never returns null.
    if (!start) cppyy_cuda::fail("a class's operator new[] gave null, which device code cannot return", "new[]", 0);
    char* array = start + cookie_size;
    if (cookie_size) ((size_t*)array)[-1] = count;
    for (size_t i = 0; construct && i < count; ++i) construct(array + i * size);
    return array;
}

// This is for a class whose `operator delete[]` takes a size. Nothing unwinds, so neither helper calls it.
__device__ __forceinline__ void* __cxa_vec_new3(size_t count, size_t size, size_t cookie_size, void (*construct)(void*),
                                                void (*)(void*), void* (*allocate)(size_t), void (*)(void*, size_t)) {
    return __cxa_vec_new2(count, size, cookie_size, construct, nullptr, allocate, nullptr);
}
}
