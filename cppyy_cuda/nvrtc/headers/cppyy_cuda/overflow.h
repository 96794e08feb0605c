// GCC's __builtin_add_overflow and its relatives, for integers of any type.
#pragma once
#ifndef CPPYY_CUDA_OUTLINE  // Clang has them built in.

namespace cppyy_cuda {
// A sign and a 128-bit magnitude can hold a value of every integer type, which neither 128-bit type can alone.
struct Exact {
    bool is_negative;
    unsigned __int128 magnitude;
    bool is_too_large = false;

    constexpr Exact operator-() const { return {!is_negative, magnitude}; }
    constexpr Exact operator+(Exact other) const {
        unsigned __int128 sum = magnitude + other.magnitude;
        if (is_negative == other.is_negative) return {is_negative, sum, sum < magnitude};
        if (magnitude < other.magnitude) return {other.is_negative, other.magnitude - magnitude};
        return {is_negative, magnitude - other.magnitude};
    }
    constexpr Exact operator*(Exact other) const {
        unsigned __int128 product = magnitude * other.magnitude;
        bool is_small = (magnitude | other.magnitude) >> 64 == 0;
        return {is_negative != other.is_negative, product, !is_small && magnitude && product / magnitude != other.magnitude};
    }
};
template <class T> constexpr Exact exact(T x) {
    return x < 0 ? Exact{true, -(unsigned __int128)x} : Exact{false, (unsigned __int128)x};
}
template <class T> constexpr bool overflows(Exact value, T* result) {
    *result = T(value.is_negative ? -value.magnitude : value.magnitude);
    Exact stored = exact(*result);
    bool has_other_sign = value.magnitude && stored.is_negative != value.is_negative;
    return value.is_too_large || stored.magnitude != value.magnitude || has_other_sign;
}
}  // namespace cppyy_cuda

#define CPPYY_CUDA_TYPED_OVERFLOW(name, sign, length, T)                                 \
    constexpr bool __builtin_##sign##name##length##_overflow(T a, T b, T* result) {      \
        return __builtin_##name##_overflow(a, b, result);                                \
    }
#define CPPYY_CUDA_OVERFLOW(name, operation)                                                            \
    template <class A, class B, class T> constexpr bool __builtin_##name##_overflow(A a, B b, T* result) { \
        return cppyy_cuda::overflows(cppyy_cuda::exact(+a) operation cppyy_cuda::exact(+b), result);    \
    }                                                                                                   \
    CPPYY_CUDA_TYPED_OVERFLOW(name, s, , int)                                                           \
    CPPYY_CUDA_TYPED_OVERFLOW(name, s, l, long)                                                         \
    CPPYY_CUDA_TYPED_OVERFLOW(name, s, ll, long long)                                                   \
    CPPYY_CUDA_TYPED_OVERFLOW(name, u, , unsigned)                                                      \
    CPPYY_CUDA_TYPED_OVERFLOW(name, u, l, unsigned long)                                                \
    CPPYY_CUDA_TYPED_OVERFLOW(name, u, ll, unsigned long long)
CPPYY_CUDA_OVERFLOW(add, +)
CPPYY_CUDA_OVERFLOW(sub, + -)
CPPYY_CUDA_OVERFLOW(mul, *)
#endif
