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
    void* block = malloc(count * size);
    return block ? memset(block, 0, count * size) : block;
}
}
extern "C" {
inline div_t div(int a, int b) noexcept { return {a / b, a % b}; }
inline ldiv_t ldiv(long a, long b) noexcept { return {a / b, a % b}; }
inline lldiv_t lldiv(long long a, long long b) noexcept { return {a / b, a % b}; }
}
#endif
