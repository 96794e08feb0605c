// The compiler's own header, which NVRTC does not have.
#pragma once
typedef struct {
    alignas(16) long long cppyy_cuda_words[4];
} max_align_t;
#define offsetof __builtin_offsetof
