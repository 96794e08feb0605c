// `pthread_once`, and the two halves of `std::call_once`, which cxx/mutex calls.
//
// A flag that is the thread's own has the function run in that thread. But if the kernel has a flag that all threads
// share, CPPYY_CUDA_ONCE_ON_THE_HOST is defined. The host must then have run the function, which is not compiled.
#pragma once
#include <cppyy_cuda/c_library/locks.h>

namespace cppyy_cuda {
enum { ONCE_IS_DONE = 2 };  // This is glibc's value.
}

extern "C" {
bool cppyy_cuda_begin_once(int* flag) {
    if (*flag == cppyy_cuda::ONCE_IS_DONE) return false;
#ifdef CPPYY_CUDA_ONCE_ON_THE_HOST
    cppyy_cuda::fail("its function has not run on the host: call that code there first, or name every flag and its data "
                     "in cppyy_cuda.configure(per_thread=[...])", "call_once", 1);
#else
    return cppyy_cuda::mark_lock(), true;
#endif
}
void cppyy_cuda_end_once(int* flag) { *flag = cppyy_cuda::ONCE_IS_DONE, cppyy_cuda::mark_unlock(); }
int pthread_once(int* flag, void (*function)()) {
    if (cppyy_cuda_begin_once(flag)) function(), cppyy_cuda_end_once(flag);
    return 0;
}
}
