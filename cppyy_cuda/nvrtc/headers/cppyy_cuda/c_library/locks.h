// Mutexes that do nothing, which is right as long as no thread writes under one what another can see.
//
// Each only marks the PTX with a register of its own name. link/analysis/critical_sections.py finds the writes between
// the marks, and the kernel is refused for any that threads share.
#pragma once

namespace cppyy_cuda {
__forceinline__ int mark_lock() {
    asm volatile("{ .reg .b32 cppyy_cuda_lock; mov.b32 cppyy_cuda_lock, 0; }" ::: "memory");
    return 0;
}
__forceinline__ int mark_unlock() {
    asm volatile("{ .reg .b32 cppyy_cuda_unlock; mov.b32 cppyy_cuda_unlock, 0; }" ::: "memory");
    return 0;
}
}  // namespace cppyy_cuda

extern "C" {
int pthread_mutex_init(void*, const void*) { return 0; }
int pthread_mutex_destroy(void*) { return 0; }
int pthread_mutex_lock(void*) { return cppyy_cuda::mark_lock(); }
int pthread_mutex_trylock(void*) { return cppyy_cuda::mark_lock(); }
int pthread_mutex_unlock(void*) { return cppyy_cuda::mark_unlock(); }
int pthread_rwlock_init(void*, const void*) { return 0; }
int pthread_rwlock_destroy(void*) { return 0; }
int pthread_rwlock_rdlock(void*) { return cppyy_cuda::mark_lock(); }
int pthread_rwlock_wrlock(void*) { return cppyy_cuda::mark_lock(); }
int pthread_rwlock_unlock(void*) { return cppyy_cuda::mark_unlock(); }
}
