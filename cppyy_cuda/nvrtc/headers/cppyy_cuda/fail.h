// How device code stops: `throw`, `assert`, `exit` and `abort` all end here.
//
// A stop traps, as CUDA's assertions do, unless the launch has armed the record below. It then leaves its message there
// and ends only its own thread, so the context stays usable. launch/stop_reports.py has the host's side.
// A stop with no line in the user's code has the line 0, and a function's name for its file.
#pragma once

#ifdef CPPYY_CUDA_REPORTS_FAILURE
struct cppyy_cuda_Failure {
    int is_armed;     // The host waits for the running launch, and will read this record.
    int is_replayed;  // A CUDA graph with this kernel may be running too, and nobody would read of its stop.
    int line;         // This is 0 until a thread has stopped, and -1 for a stop with no line.
    char file[500], message[512];
};
// This is defined beside the mirrored globals.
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
__device__ __forceinline__ bool is_awaited() {
    volatile cppyy_cuda_Failure& record = cppyy_cuda_failure;
    return record.is_armed && !record.is_replayed;
}
template <int N> __device__ void copy_text(char (&to)[N], const char* from) {
#pragma unroll 1
    for (int i = 0; i < N - 1 && from[i]; ++i) to[i] = from[i];
}
#endif
// A program has a stop at each `new`, so copies of this would be most of its code. The compiler is not told that it never
// returns, or it would drop the trap after each call, which ends the basic block for our analyses.
#ifndef CPPYY_CUDA_INLINE_STOPS
__noinline__
#endif
__device__ inline void report(const char* message, const char* file, int line) {
#ifdef CPPYY_CUDA_REPORTS_FAILURE
    if (is_awaited()) {
        if (atomicCAS(&cppyy_cuda_failure.line, 0, line > 0 ? line : -1) == 0) {
            copy_text(cppyy_cuda_failure.file, file);
            copy_text(cppyy_cuda_failure.message, message);
        }
        asm volatile("exit;" ::: "memory");
    }
#endif
    __assertfail(message, file, line, "C++", 1);
}
[[noreturn]] __device__ inline void fail(const char* message, const char* file, int line) {
    mark_stop(message, file, line);
    report(message, file, line);
    __trap();
    __builtin_unreachable();
}
#endif

// A thread that waits for another calls this, as the other may have stopped. It too must not end unnoticed.
__device__ inline void leave_if_another_failed() {
#if defined(CPPYY_CUDA_REPORTS_FAILURE) && !defined(CPPYY_CUDA_OUTLINE)
    if (!*(volatile int*)&cppyy_cuda_failure.line) return;
    if (is_awaited()) asm volatile("exit;" ::: "memory");
    __trap();
#endif
}
}  // namespace cppyy_cuda
