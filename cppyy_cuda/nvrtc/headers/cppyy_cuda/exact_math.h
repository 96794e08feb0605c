// CUDA's math functions, mended so that a result which the type can hold is exact, as glibc's is.
// CUDA's may be a unit or two in the last place off, even for log2(8.0) or pow(2.0, 11.0), and code that truncates or
// compares such a result then goes wrong. Each function here has a quick test for the few arguments that can have an
// exact result. rewrite/workarounds/exact_math.py puts them in place of the built-in ones.
#pragma once

// These are the built-in functions under their names in libdevice, which stay when the usual ones are redefined.
#define CPPYY_CUDA_FROM_LIBDEVICE(name)                                     \
    extern "C" double __nv_##name(double);                                  \
    extern "C" float __nv_##name##f(float);                                 \
    namespace cppyy_cuda::libdevice {                                       \
    inline double name(double x) { return __nv_##name(x); }                 \
    inline float name(float x) { return __nv_##name##f(x); }                \
    }
CPPYY_CUDA_FROM_LIBDEVICE(log2) CPPYY_CUDA_FROM_LIBDEVICE(log10) CPPYY_CUDA_FROM_LIBDEVICE(exp10)
CPPYY_CUDA_FROM_LIBDEVICE(cbrt) CPPYY_CUDA_FROM_LIBDEVICE(tgamma) CPPYY_CUDA_FROM_LIBDEVICE(rsqrt)
CPPYY_CUDA_FROM_LIBDEVICE(exp2)
extern "C" double __nv_pow(double, double);
extern "C" float __nv_powf(float, float);

namespace cppyy_cuda::libdevice {
inline double pow(double x, double y) { return __nv_pow(x, y); }
inline float pow(float x, float y) { return __nv_powf(x, y); }
}  // namespace cppyy_cuda::libdevice

namespace cppyy_cuda::exact_math {
template <class T> struct Format;
template <> struct Format<double> {
    using Bits = unsigned long long;
    static constexpr int fraction_bits = 52, bias = 1023, last_power_of_ten = 22, last_factorial = 22;
    static Bits bits_of(double x) { return __double_as_longlong(x); }
    static double from_bits(Bits bits) { return __longlong_as_double(bits); }
};
template <> struct Format<float> {
    using Bits = unsigned;
    static constexpr int fraction_bits = 23, bias = 127, last_power_of_ten = 10, last_factorial = 13;
    static Bits bits_of(float x) { return __float_as_uint(x); }
    static float from_bits(Bits bits) { return __uint_as_float(bits); }
};

// Says whether `product` is a * b with no rounding.
template <class T> bool is_product(T product, T a, T b) { return ::fma(a, b, -product) == 0; }

// Gives x to the power y by square roots and multiplications, if no step but the last has to round, and else 0.
// The exponent's fraction has at most ten bits, or no power of a number other than 1 would be exact.
template <class T> T power_by_steps(T x, T y) {
#pragma unroll 1
    for (; y != ::trunc(y); y *= 2) {
        T root = ::sqrt(x);
        if (y != T(0.5) && !is_product(x, root, root)) return 0;
        x = root;
    }
    // The result may be in range although its reciprocal is not, as with 2 to the power -1074.
    if (y < 0 && is_product(T(1), 1 / x, x)) x = 1 / x, y = -y;
    T power = 1;
#pragma unroll 1
    for (int n = int(::fabs(y));; n >>= 1) {
        T product = n & 1 ? power * x : power, square = x * x;
        if (y > 0 && (n == 1 || (n == 2 && power == 1))) return n == 1 ? product : square;
        if (n & 1 && !is_product(product, power, x)) return 0;
        if (n <= 1) return 1 / product;
        if (!is_product(square, x, x)) return 0;
        power = product, x = square;
    }
}

template <class T> T pow(T x, T y) {
    if (::fabs(y) <= 2048 && y * 1024 == ::trunc(y * 1024))
        if (T power = power_by_steps(x, y); ::fabs(power) > 0 && x != 0) return power;
    return libdevice::pow(x, y);
}

template <class T> T exp10(T x) {
    if (x != ::trunc(x) || ::fabs(x) > Format<T>::last_power_of_ten) return libdevice::exp10(x);
    T power = 1, square = 10;
#pragma unroll 1
    for (int n = int(::fabs(x)); n; n >>= 1, square *= square) power *= n & 1 ? square : 1;
    return x < 0 ? 1 / power : power;
}

// CUDA gets a subnormal power as the square of another, which is inexact for an odd exponent.
template <class T> T exp2(T x) {
    constexpr int bias = Format<T>::bias, least = 1 - bias - Format<T>::fraction_bits;
    if (x > -bias || x < least || x != ::trunc(x)) return libdevice::exp2(x);
    return Format<T>::from_bits(typename Format<T>::Bits(1) << (int(x) - least));
}

template <class T> T log2(T x) {
    auto bits = Format<T>::bits_of(x);
    bool is_power_of_two = bits << (8 * sizeof(T) - Format<T>::fraction_bits) == 0 || (bits & (bits - 1)) == 0;
    T logarithm = libdevice::log2(x);
    return is_power_of_two ? ::rint(logarithm) : logarithm;
}

// Next to a whole number, one step of Newton's method decides. So 1e-5, which is no exact power, gives -5 too.
template <class T> T log10(T x) {
    constexpr T few_units = T(8) / (1ull << Format<T>::fraction_bits);
    T logarithm = libdevice::log10(x), whole = ::rint(logarithm);
    if (!(::fabs(logarithm - whole) < few_units * ::fabs(whole))) return logarithm;
    T power = exact_math::exp10(whole);
    return whole + (x - power) / power * T(0.43429448190325182765);
}

// An exact root has a third of the bits, so it is the estimate rounded to that many.
template <class T> T cbrt(T x) {
    using Bits = typename Format<T>::Bits;
    constexpr Bits unit = Bits(1) << (Format<T>::fraction_bits - Format<T>::fraction_bits / 3);
    T root = libdevice::cbrt(x);
    Bits bits = Format<T>::bits_of(root) + 2;
    T rounded = Format<T>::from_bits(bits & -unit);
    return (bits & (unit - 1)) <= 4 && is_product(x, rounded * rounded, rounded) ? rounded : root;
}

// The sides are scaled to about 1, and the root of their squares gets one step of Newton's method, whose residual
// includes the rounding errors of the squares.
template <class T> T hypot(T x, T y) {
    using Bits = typename Format<T>::Bits;
    constexpr int shift = Format<T>::fraction_bits, top = 2 * Format<T>::bias;
    T a = ::fmax(::fabs(x), ::fabs(y)), b = ::fmin(::fabs(x), ::fabs(y));
    int field = int(Format<T>::bits_of(a) >> shift), exponent = field < 1 ? 1 : field < top ? field : top - 1;
    T down = Format<T>::from_bits(Bits(top - exponent) << shift), up = Format<T>::from_bits(Bits(exponent) << shift);
    // A square is written as an `fma`, so that it is rounded even where the kernel fuses.
    T large = a * down, small = b * down, large_square = ::fma(large, large, T(0)), sum = ::fma(small, small, large_square);
    T reciprocal = libdevice::rsqrt(sum), root = sum * reciprocal, square = ::fma(root, root, T(0));
    T residual = ::fma(-small, small, square - large_square) +
                 (::fma(root, root, -square) - ::fma(large, large, -large_square));
    T length = ::fma(residual, reciprocal * T(-0.5), root) * up;
    if (field > top) return a;  // An infinity wins over a NaN.
    return a == 0 || ::isnan(x + y) ? ::fabs(x) + ::fabs(y) : length;
}

template <class T> T tgamma(T x) {
    if (x != ::trunc(x) || x < 1 || x > Format<T>::last_factorial + 1) return libdevice::tgamma(x);
    T factorial = 1;
#pragma unroll 1
    for (T factor = 2; factor < x; ++factor) factorial *= factor;
    return factorial;
}
}  // namespace cppyy_cuda::exact_math
