// The GCC keywords and built-in functions that NVRTC lacks.
#pragma once
#define __extension__
#define __typeof__(...) cppyy_cuda::Unreferenced<decltype(__VA_ARGS__)>
#define __typeof __typeof__
#define __decltype decltype
#define __no_unique_address__ no_unique_address
#define __asm__ asm
#define __asm asm
#define __volatile__ volatile
#define __signed__ signed
#define __inline inline
#define __attribute __attribute__
#define __const const
#define __alignof __alignof__
#define __null 0L
#define __thread thread_local
#define register
#undef __host__
#define __host__  // what is marked for the host alone is tried like unmarked code
// A kernel cannot call the user's __global__ functions, so they become plain functions with no body.
#undef __global__
#undef __launch_bounds__
#undef __cluster_dims__
#define __global__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define CPPYY_CUDA_KERNEL __attribute__((global))
#define CPPYY_CUDA_BUILT_IN(...)
// The device has none of these number types. The rewrite stubs any function that names one.
#define __float128 cppyy_cuda::Lost<-1>
#define __float80 cppyy_cuda::Lost<-2>
#define _Float16 cppyy_cuda::Lost<-3>
#define __bf16 cppyy_cuda::Lost<-4>
#define __is_same(...) cppyy_cuda::same<__VA_ARGS__>
#define __is_same_as __is_same
// NVRTC reserves these two names.
#define type_info cppyy_cuda_type_info
#define __class_type_info cppyy_cuda_class_type_info

namespace cppyy_cuda {
template <class T, class U> constexpr bool same = false;
template <class T> constexpr bool same<T, T> = true;
}  // namespace cppyy_cuda

#define CPPYY_CUDA_CONSTANT(name, value)                                     \
    constexpr float __builtin_##name##f(const char* = "") { return value; } \
    constexpr double __builtin_##name(const char* = "") { return value; }   \
    constexpr long double __builtin_##name##l(const char* = "") { return value; }
CPPYY_CUDA_CONSTANT(huge_val, __INFINITY__)
CPPYY_CUDA_CONSTANT(inf, __INFINITY__)
CPPYY_CUDA_CONSTANT(nan, __NAN__)
CPPYY_CUDA_CONSTANT(nans, __NAN__)

// Each has a plain loop for constant expressions, and the instruction otherwise.
#define CPPYY_CUDA_BITS(suffix, T, S, cuda)                                        \
    constexpr int __builtin_popcount##suffix(T x) {                                \
        if (!__builtin_is_constant_evaluated()) return __popc##cuda(x);            \
        return x ? 1 + __builtin_popcount##suffix(x & (x - 1)) : 0;                \
    }                                                                              \
    constexpr int __builtin_clz##suffix(T x) {                                     \
        if (!__builtin_is_constant_evaluated()) return __clz##cuda((S)x);          \
        return x ? __builtin_clz##suffix(x >> 1) - 1 : 8 * sizeof(T);              \
    }                                                                              \
    constexpr int __builtin_ctz##suffix(T x) { return __builtin_popcount##suffix(~x & (x - 1)); } \
    constexpr int __builtin_ffs##suffix(S x) { return x ? __builtin_ctz##suffix(x) + 1 : 0; }     \
    constexpr int __builtin_parity##suffix(T x) { return __builtin_popcount##suffix(x) & 1; }
CPPYY_CUDA_BITS(, unsigned, int, )
CPPYY_CUDA_BITS(l, unsigned long, long long, ll)
CPPYY_CUDA_BITS(ll, unsigned long long, long long, ll)
constexpr unsigned short __builtin_bswap16(unsigned short x) { return x << 8 | x >> 8; }
constexpr unsigned __builtin_bswap32(unsigned x) {
    return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
}
constexpr unsigned long __builtin_bswap64(unsigned long x) {
    return (unsigned long)__builtin_bswap32(x) << 32 | __builtin_bswap32(x >> 32);
}

template <class T> constexpr T* __builtin_launder(T* p) { return p; }
#define __builtin_offsetof(T, ...) ((size_t)__INTADDR__(&((T*)0)->__VA_ARGS__))
#define CPPYY_CUDA_OFFSET_AT_RUN_TIME(T, ...) ((size_t)&((T*)4096)->__VA_ARGS__ - 4096)
#define __builtin_prefetch(...) ((void)(__VA_ARGS__))
#define __builtin_constant_p(...) 0
#define __builtin_trap() cppyy_cuda::fail("__builtin_trap() was called", __FILE__, __LINE__)
#define __builtin_abort() cppyy_cuda::fail("abort() was called", __FILE__, __LINE__)
#define __builtin_copysignl ::copysign
#define __builtin_copysignf ::copysignf
#define __builtin_copysign(x, y) ::copysign(double(x), double(y))
#define CPPYY_CUDA_MATH_BUILTIN(name)                                        \
    template <class... A> float __builtin_##name##f(A... a) { return name##f(a...); } \
    template <class... A> double __builtin_##name(A... a) { return name(double(a)...); } \
    template <class... A> long double __builtin_##name##l(A... a) { return name(double(a)...); }
CPPYY_CUDA_MATH_BUILTIN(ceil) CPPYY_CUDA_MATH_BUILTIN(floor) CPPYY_CUDA_MATH_BUILTIN(fabs)
CPPYY_CUDA_MATH_BUILTIN(sqrt) CPPYY_CUDA_MATH_BUILTIN(exp) CPPYY_CUDA_MATH_BUILTIN(log)
CPPYY_CUDA_MATH_BUILTIN(log2) CPPYY_CUDA_MATH_BUILTIN(sin) CPPYY_CUDA_MATH_BUILTIN(cos)
CPPYY_CUDA_MATH_BUILTIN(pow) CPPYY_CUDA_MATH_BUILTIN(fma) CPPYY_CUDA_MATH_BUILTIN(round)
CPPYY_CUDA_MATH_BUILTIN(fmin) CPPYY_CUDA_MATH_BUILTIN(fmax) CPPYY_CUDA_MATH_BUILTIN(trunc)
#define __builtin_signbit(x) ::signbit(double(x))
#define __builtin_isnan(x) ::isnan(double(x))
#define __builtin_isinf(x) ::isinf(double(x))
#define __builtin_isfinite(x) ::isfinite(double(x))
#define __builtin_frexpf ::frexpf
#define __builtin_frexp ::frexp
#define __builtin_frexpl(x, exponent) ::frexp(double(x), exponent)
#define __builtin_printf printf
#define __builtin_malloc ::malloc
#define __builtin_free ::free
#define __builtin_memcpy ::memcpy
#define __builtin_memset ::memset
#define __builtin_memmove ::memmove
#define __builtin_memcmp ::memcmp
#define __builtin_memchr ::memchr
#define __builtin_strlen ::strlen
#define __builtin_strcmp ::strcmp
#define __builtin_strncmp ::strncmp
#define __builtin_strcpy ::strcpy
#define __builtin_strncpy ::strncpy
#define __builtin_strcat ::strcat
#define __builtin_strchr ::strchr
#define __builtin_strrchr ::strrchr
#define __builtin_strpbrk ::strpbrk
#define __builtin_strstr ::strstr
#define __builtin_vsnprintf __builtin_snprintf
#define __builtin_sprintf __builtin_snprintf
#define alloca __builtin_alloca

// Declared only, so that a kernel that reaches one is refused.
void* __builtin_alloca(size_t);
template <class... A> int __builtin_snprintf(A...);

// NVRTC's pow(float, int) gives a float where C++ gives a double, and no option hides it. So the name is changed.
extern "C" inline double cppyy_cuda_own_pow(double x, double y) { return pow(x, y); }
inline double cppyy_cuda_small_power(double x, int n) { return pow(x, n); }
#define pow cppyy_cuda_own_pow
// NVRTC's built-in versions of these give an int, and C++'s give a bool.
#define CPPYY_CUDA_TEST(name)                                              \
    inline bool cppyy_cuda_own_##name(float x) { return name(x); }         \
    inline bool cppyy_cuda_own_##name(double x) { return name(x); }        \
    inline bool cppyy_cuda_own_##name(long double x) { return name(double(x)); }
CPPYY_CUDA_TEST(isnan) CPPYY_CUDA_TEST(isinf) CPPYY_CUDA_TEST(isfinite) CPPYY_CUDA_TEST(signbit)
#define isnan cppyy_cuda_own_isnan
#define isinf cppyy_cuda_own_isinf
#define isfinite cppyy_cuda_own_isfinite
#define signbit cppyy_cuda_own_signbit
