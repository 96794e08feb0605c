// The compiler's own header, which NVRTC does not have.
#ifndef _CPPYY_CUDA_STDDEF_H
#define _CPPYY_CUDA_STDDEF_H 1
typedef struct {
    alignas(16) long long cppyy_cuda_words[4];
} max_align_t;
#define offsetof __builtin_offsetof
#endif
