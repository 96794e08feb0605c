// The functions of C's <complex.h>.
#pragma once
#include <cmath>
#include <cppyy_cuda/c_language.h>
#include <cppyy_cuda/complex_functions.h>

#define CPPYY_CUDA_Z(T) cppyy_cuda::c::Complex<T>
#define CPPYY_CUDA_C_UNARY(name, suffix, T) \
    inline CPPYY_CUDA_Z(T) name##suffix(CPPYY_CUDA_Z(T) z) { return __builtin_##name##suffix(z); }
#define CPPYY_CUDA_C_COMPLEX(suffix, T)                                                                            \
    inline T creal##suffix(CPPYY_CUDA_Z(T) z) { return z.re; }                                                     \
    inline T cimag##suffix(CPPYY_CUDA_Z(T) z) { return z.im; }                                                     \
    inline T cabs##suffix(CPPYY_CUDA_Z(T) z) { return __builtin_cabs##suffix(z); }                                 \
    inline T carg##suffix(CPPYY_CUDA_Z(T) z) { return __builtin_carg##suffix(z); }                                 \
    inline CPPYY_CUDA_Z(T) conj##suffix(CPPYY_CUDA_Z(T) z) { return ~z; }                                          \
    inline CPPYY_CUDA_Z(T) cpow##suffix(CPPYY_CUDA_Z(T) a, CPPYY_CUDA_Z(T) b) { return __builtin_cpow##suffix(a, b); } \
    CPPYY_CUDA_C_UNARY(cproj, suffix, T) CPPYY_CUDA_C_UNARY(csqrt, suffix, T) CPPYY_CUDA_C_UNARY(cexp, suffix, T)  \
    CPPYY_CUDA_C_UNARY(clog, suffix, T) CPPYY_CUDA_C_UNARY(csin, suffix, T) CPPYY_CUDA_C_UNARY(ccos, suffix, T)    \
    CPPYY_CUDA_C_UNARY(ctan, suffix, T) CPPYY_CUDA_C_UNARY(csinh, suffix, T) CPPYY_CUDA_C_UNARY(ccosh, suffix, T)  \
    CPPYY_CUDA_C_UNARY(ctanh, suffix, T) CPPYY_CUDA_C_UNARY(casin, suffix, T) CPPYY_CUDA_C_UNARY(cacos, suffix, T) \
    CPPYY_CUDA_C_UNARY(catan, suffix, T) CPPYY_CUDA_C_UNARY(casinh, suffix, T)                                     \
    CPPYY_CUDA_C_UNARY(cacosh, suffix, T) CPPYY_CUDA_C_UNARY(catanh, suffix, T)
CPPYY_CUDA_C_COMPLEX(f, float) CPPYY_CUDA_C_COMPLEX(, double) CPPYY_CUDA_C_COMPLEX(l, long double)
inline CPPYY_CUDA_Z(double) cppyy_cuda_complex(double re, double im) { return {re, im}; }
