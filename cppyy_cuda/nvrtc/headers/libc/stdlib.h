// glibc's declarations, except for what NVRTC has built in and what must stop the kernel.
#ifndef _CPPYY_CUDA_STDLIB_H
#define _CPPYY_CUDA_STDLIB_H 1
#ifdef CPPYY_CUDA_DECLARING
#define malloc cppyy_cuda_host_malloc
#define free cppyy_cuda_host_free
#define calloc cppyy_cuda_host_calloc
#define abs cppyy_cuda_host_abs
#define labs cppyy_cuda_host_labs
#define llabs cppyy_cuda_host_llabs
#define exit cppyy_cuda_host_exit
#define _Exit cppyy_cuda_host_Exit
#define quick_exit cppyy_cuda_host_quick_exit
#define abort cppyy_cuda_host_abort
#endif
#define _ALLOCA_H
#include_next <stdlib.h>
#ifdef CPPYY_CUDA_DECLARING
#undef malloc
#undef free
#undef calloc
#undef abs
#undef labs
#undef llabs
#undef exit
#undef _Exit
#undef quick_exit
#undef abort
#endif

#define CPPYY_CUDA_HERE const char* file = __builtin_FILE(), int line = __builtin_LINE()
extern "C++" {
[[noreturn]] inline void exit(int, CPPYY_CUDA_HERE) { cppyy_cuda::fail("exit() was called", file, line); }
[[noreturn]] inline void _Exit(int, CPPYY_CUDA_HERE) { cppyy_cuda::fail("_Exit() was called", file, line); }
[[noreturn]] inline void quick_exit(int, CPPYY_CUDA_HERE) { cppyy_cuda::fail("quick_exit() was called", file, line); }
[[noreturn]] inline void abort(CPPYY_CUDA_HERE) { cppyy_cuda::fail("abort() was called", file, line); }
inline void* calloc(size_t count, size_t size) {
    if (size && count > ~size_t(0) / size) return nullptr;
    void* block = malloc(count * size);
    return block ? memset(block, 0, count * size) : block;
}
}
extern "C" {
// c/stdlib.h has these for older C.
long cppyy_cuda_c17_strtol(const char*, char**, int);
long long cppyy_cuda_c17_strtoll(const char*, char**, int);
unsigned long cppyy_cuda_c17_strtoul(const char*, char**, int);
unsigned long long cppyy_cuda_c17_strtoull(const char*, char**, int);
// `realloc` and `aligned_alloc` stay undefined, as link/passes/heap.py supplies them.
inline void* reallocarray(void* block, size_t count, size_t size) noexcept {
    return size && count > ~size_t(0) / size ? nullptr : realloc(block, count * size);
}
inline int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
    constexpr int INVALID_ARGUMENT = 22;
    if (alignment < sizeof(void*) || alignment & (alignment - 1)) return INVALID_ARGUMENT;
    return *block = aligned_alloc(alignment, size), 0;
}
inline div_t div(int a, int b) noexcept { return {a / b, a % b}; }
inline ldiv_t ldiv(long a, long b) noexcept { return {a / b, a % b}; }
inline lldiv_t lldiv(long long a, long long b) noexcept { return {a / b, a % b}; }
inline void* bsearch(const void* key, const void* items, size_t count, size_t size, int (*compare)(const void*, const void*)) {
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = (low + high) / 2;
        char* item = (char*)items + middle * size;
        int order = compare(key, item);
        if (order == 0) return item;
        if (order < 0) high = middle;
        else low = middle + 1;
    }
    return nullptr;
}
// This is a merge sort, so equal items keep their order, as they do in glibc.
inline void qsort(void* items, size_t count, size_t size, int (*compare)(const void*, const void*)) {
    char* all = (char*)items;
    char* merged = (char*)cppyy_cuda::allocate(count * size, 1, __FILE__, __LINE__);
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t start = 0; start < count; start += 2 * run) {
            size_t middle = start + run < count ? start + run : count, end = middle + run < count ? middle + run : count;
            for (size_t to = start, left = start, right = middle; to < end; ++to) {
                bool takes_left = right == end || (left < middle && compare(all + left * size, all + right * size) <= 0);
                memcpy(merged + to * size, all + (takes_left ? left++ : right++) * size, size);
            }
        }
        memcpy(all, merged, count * size);
    }
    free(merged);
}
}
#endif
