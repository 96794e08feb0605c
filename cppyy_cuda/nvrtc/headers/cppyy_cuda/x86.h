// Replaces every header of x86 intrinsics. It declares only the vector types, so that declarations which mention them
// compile, and only the functions that call an intrinsic are stubbed.
#ifdef CPPYY_CUDA_STOP_AT_VECTORS  // There is no such file: frontend/index/flatten.py waits for this error.
#include <CPPYY_CUDA_STOP_AT_VECTORS>
#endif
#ifndef _CPPYY_CUDA_X86_H
#define _CPPYY_CUDA_X86_H
// The bytes are private, so that a braced list of numbers cannot silently initialise them.
#define CPPYY_CUDA_X86(bits)                                        \
    class alignas(bits / 8) __m##bits { char bytes[bits / 8]; };    \
    class alignas(bits / 8) __m##bits##d { char bytes[bits / 8]; }; \
    class alignas(bits / 8) __m##bits##i { char bytes[bits / 8]; };
extern "C++" {
CPPYY_CUDA_X86(64) CPPYY_CUDA_X86(128) CPPYY_CUDA_X86(256) CPPYY_CUDA_X86(512)
}
#endif
