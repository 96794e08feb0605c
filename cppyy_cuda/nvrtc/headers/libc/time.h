// glibc's declarations. Its clock() is kept apart from the device's function of that name, which counts cycles.
#ifndef _CPPYY_CUDA_TIME_H
#define _CPPYY_CUDA_TIME_H 1
#ifdef CPPYY_CUDA_DECLARING
#define clock cppyy_cuda_host_clock
#endif
#include_next <time.h>
#ifdef CPPYY_CUDA_DECLARING
#undef clock
#endif
#endif
