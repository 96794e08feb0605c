// glibc's declarations, except for those that stdlib.h replaces.
#ifndef _CPPYY_CUDA_MALLOC_H
#define _CPPYY_CUDA_MALLOC_H 1
#include <stdlib.h>
#ifdef CPPYY_CUDA_DECLARING
#define malloc cppyy_cuda_host_malloc
#define free cppyy_cuda_host_free
#define calloc cppyy_cuda_host_calloc
#endif
#include_next <malloc.h>
#ifdef CPPYY_CUDA_DECLARING
#undef malloc
#undef free
#undef calloc
#endif
#endif
