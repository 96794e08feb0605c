// Stands in for every x86 intrinsics header. With the types known, only the functions that use an intrinsic are lost.
#pragma once
#define CPPYY_CUDA_X86(bits)                                   \
    struct alignas(bits / 8) __m##bits { char bytes[bits / 8]; };    \
    struct alignas(bits / 8) __m##bits##d { char bytes[bits / 8]; }; \
    struct alignas(bits / 8) __m##bits##i { char bytes[bits / 8]; };
CPPYY_CUDA_X86(64) CPPYY_CUDA_X86(128) CPPYY_CUDA_X86(256) CPPYY_CUDA_X86(512)
