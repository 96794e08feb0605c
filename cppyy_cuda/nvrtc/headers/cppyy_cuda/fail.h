// How device code stops: `throw`, `assert`, `exit` and `abort` all end here.
#pragma once

#ifdef CPPYY_CUDA_REPORTS_FAILURE
struct cppyy_cuda_Failure {
    int line;
    char file[508], message[512];
};
// Defined beside the mirrored globals, and read by the host after each launch.
extern "C" __device__ cppyy_cuda_Failure cppyy_cuda_failure;
#endif

namespace cppyy_cuda {
#ifdef CPPYY_CUDA_OUTLINE
[[noreturn]] void fail(const char* message, const char* file, int line);
#else
// link/passes/error_paths.py knows these registers, and cuts what can only lead here.
__device__ __forceinline__ void mark_stop(const char* message, const char* file, int line) {
    asm volatile("{ .reg .b64 cppyy_cuda_message, cppyy_cuda_file; .reg .b32 cppyy_cuda_line; mov.b64 cppyy_cuda_message, %0;"
                 " mov.b64 cppyy_cuda_file, %1; mov.b32 cppyy_cuda_line, %2; }" ::"l"(message), "l"(file), "r"(line) : "memory");
}
#ifdef CPPYY_CUDA_REPORTS_FAILURE
template <int N> __device__ void copy_text(char (&to)[N], const char* from) {
    for (int i = 0; i < N - 1 && from[i]; ++i) to[i] = from[i];
}
[[noreturn]] __device__ inline void fail(const char* message, const char* file, int line) {
    mark_stop(message, file, line);
    if (atomicCAS(&cppyy_cuda_failure.line, 0, line) == 0) {
        copy_text(cppyy_cuda_failure.file, file);
        copy_text(cppyy_cuda_failure.message, message);
    }
    asm volatile("exit;" ::: "memory");  // ends this thread alone, so the context stays usable
    __builtin_unreachable();
}
#else
[[noreturn]] __device__ inline void fail(const char* message, const char* file, int line) {
    mark_stop(message, file, line);
    __assertfail(message, file, line, "C++", 1);
    __trap();
    __builtin_unreachable();
}
#endif
#endif

// A thread must not wait for one that has ended.
__device__ inline void leave_if_another_failed() {
#ifdef CPPYY_CUDA_REPORTS_FAILURE
    if (*(volatile int*)&cppyy_cuda_failure.line) asm volatile("exit;" ::: "memory");
#endif
}
}  // namespace cppyy_cuda
