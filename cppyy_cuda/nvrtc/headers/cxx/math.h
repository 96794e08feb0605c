// The math library over NVRTC's built-in functions, with every overload that C++ requires.
#ifndef _MATH_H
#define _MATH_H 1
#include <bits/std_abs.h>
#include <cppyy_cuda/math_constants.h>

#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#define HUGE_VALL __builtin_huge_vall()
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define SNAN __builtin_nans("")
#define MAXFLOAT __FLT_MAX__
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#define FP_ILOGB0 (-2147483647 - 1)
#define FP_ILOGBNAN (-2147483647 - 1)
#define MATH_ERRNO 1
#define MATH_ERREXCEPT 2
#define math_errhandling 0
#define M_El 2.71828182845904523536028747L
#define M_Ef ((float)M_E)
#define M_LOG2El 1.44269504088896340735992468L
#define M_LOG2Ef ((float)M_LOG2E)
#define M_LOG10El 0.43429448190325182765112892L
#define M_LOG10Ef ((float)M_LOG10E)
#define M_LN2l 0.69314718055994530941723212L
#define M_LN2f ((float)M_LN2)
#define M_LN10l 2.30258509299404568401799145L
#define M_LN10f ((float)M_LN10)
#define M_PIl 3.14159265358979323846264338L
#define M_PIf ((float)M_PI)
#define M_PI_2l 1.57079632679489661923132169L
#define M_PI_2f ((float)M_PI_2)
#define M_PI_4l 0.78539816339744830961566085L
#define M_PI_4f ((float)M_PI_4)
#define M_1_PIl 0.31830988618379067153776753L
#define M_1_PIf ((float)M_1_PI)
#define M_2_PIl 0.63661977236758134307553505L
#define M_2_PIf ((float)M_2_PI)
#define M_2_SQRTPIl 1.12837916709551257389615890L
#define M_2_SQRTPIf ((float)M_2_SQRTPI)
#define M_SQRT2l 1.41421356237309504880168872L
#define M_SQRT2f ((float)M_SQRT2)
#define M_SQRT1_2l 0.70710678118654752440084436L
#define M_SQRT1_2f ((float)M_SQRT1_2)

extern "C++" {
typedef float float_t;
typedef double double_t;

namespace cppyy_cuda {
// Integers, and long double, go through double.
template <class T> using AsOffset = decltype(value_of<int*>() + value_of<IfNoClass<T>>());
template <class T, class = void> struct Widened {};
template <class T> struct Widened<T, If<__is_enum(T) || can<AsOffset, T>>> { using type = double; };
template <> struct Widened<float> { using type = float; };
template <> struct Widened<double> { using type = double; };
template <> struct Widened<long double> { using type = long double; };
template <class... T> using Real = decltype((typename Widened<T>::type() + ...));
}  // namespace cppyy_cuda

// The prelude leaves out what is in CPPYY_CUDA_BUILT_IN for NVRTC, and keeps it for libclang.
#define CPPYY_CUDA_EXPORT(name) namespace std { using ::name; using ::name##f; using ::name##l; }

// `result` may use R, the floating-point type; the variable arguments are further parameters, named `y`.
#define CPPYY_CUDA_MATH(name, result, more, ...)                                                     \
    CPPYY_CUDA_BUILT_IN(result(double) name(double __VA_ARGS__); result(float) name(float __VA_ARGS__); \
                        result(float) name##f(float __VA_ARGS__);)                                   \
    inline result(long double) name##l(long double x __VA_ARGS__) { return name(double(x) more); }   \
    inline result(long double) name(long double x __VA_ARGS__) { return name(double(x) more); }      \
    template <class T, class R = cppyy_cuda::Real<T>> result(R) name(T x __VA_ARGS__) { return name(double(x) more); } \
    CPPYY_CUDA_EXPORT(name)
#define CPPYY_CUDA_SAME(R) R
#define CPPYY_CUDA_INT(R) int
#define CPPYY_CUDA_LONG(R) long
#define CPPYY_CUDA_LONG_LONG(R) long long
#define CPPYY_CUDA_AND_Y , y
#define CPPYY_CUDA_UNARY(name) CPPYY_CUDA_MATH(name, CPPYY_CUDA_SAME, )
#define CPPYY_CUDA_BINARY(name)                                                                       \
    CPPYY_CUDA_BUILT_IN(double name(double, double); float name(float, float); float name##f(float, float);) \
    inline long double name##l(long double x, long double y) { return name(double(x), double(y)); }   \
    inline long double name(long double x, long double y) { return name##l(x, y); }                   \
    template <class T, class U, class R = cppyy_cuda::Real<T, U>> R name(T x, U y) { return name(double(x), double(y)); } \
    CPPYY_CUDA_EXPORT(name)

CPPYY_CUDA_UNARY(acos) CPPYY_CUDA_UNARY(acosh) CPPYY_CUDA_UNARY(asin) CPPYY_CUDA_UNARY(asinh)
CPPYY_CUDA_UNARY(atan) CPPYY_CUDA_UNARY(atanh) CPPYY_CUDA_UNARY(cbrt) CPPYY_CUDA_UNARY(ceil)
CPPYY_CUDA_UNARY(cos) CPPYY_CUDA_UNARY(cosh) CPPYY_CUDA_UNARY(erf) CPPYY_CUDA_UNARY(erfc)
CPPYY_CUDA_UNARY(exp) CPPYY_CUDA_UNARY(exp2) CPPYY_CUDA_UNARY(expm1) CPPYY_CUDA_UNARY(fabs)
CPPYY_CUDA_UNARY(floor) CPPYY_CUDA_UNARY(lgamma) CPPYY_CUDA_UNARY(log) CPPYY_CUDA_UNARY(log10)
CPPYY_CUDA_UNARY(log1p) CPPYY_CUDA_UNARY(log2) CPPYY_CUDA_UNARY(logb) CPPYY_CUDA_UNARY(nearbyint)
CPPYY_CUDA_UNARY(rint) CPPYY_CUDA_UNARY(round) CPPYY_CUDA_UNARY(sin) CPPYY_CUDA_UNARY(sinh)
CPPYY_CUDA_UNARY(sqrt) CPPYY_CUDA_UNARY(tan) CPPYY_CUDA_UNARY(tanh) CPPYY_CUDA_UNARY(tgamma)
CPPYY_CUDA_UNARY(trunc)
CPPYY_CUDA_MATH(ilogb, CPPYY_CUDA_INT, )
CPPYY_CUDA_MATH(lrint, CPPYY_CUDA_LONG, )
CPPYY_CUDA_MATH(lround, CPPYY_CUDA_LONG, )
CPPYY_CUDA_MATH(llrint, CPPYY_CUDA_LONG_LONG, )
CPPYY_CUDA_MATH(llround, CPPYY_CUDA_LONG_LONG, )
CPPYY_CUDA_MATH(frexp, CPPYY_CUDA_SAME, CPPYY_CUDA_AND_Y, , int* y)
CPPYY_CUDA_MATH(ldexp, CPPYY_CUDA_SAME, CPPYY_CUDA_AND_Y, , int y)
CPPYY_CUDA_MATH(scalbn, CPPYY_CUDA_SAME, CPPYY_CUDA_AND_Y, , int y)
CPPYY_CUDA_MATH(scalbln, CPPYY_CUDA_SAME, CPPYY_CUDA_AND_Y, , long y)
CPPYY_CUDA_BINARY(atan2) CPPYY_CUDA_BINARY(copysign) CPPYY_CUDA_BINARY(fdim) CPPYY_CUDA_BINARY(fmax)
CPPYY_CUDA_BINARY(fmin) CPPYY_CUDA_BINARY(fmod) CPPYY_CUDA_BINARY(hypot) CPPYY_CUDA_BINARY(nextafter)
CPPYY_CUDA_BINARY(remainder)

// The prelude has pow(double, double).
CPPYY_CUDA_BUILT_IN(float powf(float, float);)
inline float pow(float x, float y) { return powf(x, y); }
inline long double powl(long double x, long double y) { return pow(double(x), double(y)); }
inline long double pow(long double x, long double y) { return powl(x, y); }
template <class T, class U, class R = cppyy_cuda::Real<T, U>> R pow(T x, U y) {
    // Multiplying is much quicker, and stays within a few roundings only for a small power.
    if constexpr (U(0.5) == U(0))
        if (y >= 0 && y <= 16) return cppyy_cuda_small_power(double(x), int(y));
    return pow(double(x), double(y));
}
CPPYY_CUDA_EXPORT(pow)

// These are glibc's own, with no overloads.
CPPYY_CUDA_BUILT_IN(void sincos(double, double*, double*); void sincosf(float, float*, float*); double exp10(double);
                    float exp10f(float); double j0(double); double j1(double); double jn(int, double);
                    double y0(double); double y1(double); double yn(int, double);)
extern "C" double lgamma_r(double, int*) noexcept;  // c_library/gamma.h has these two.
extern "C" float lgammaf_r(float, int*) noexcept;
#define CPPYY_CUDA_OF_INTEGERS(name) template <class T, class = cppyy_cuda::AsOffset<T>> double name(T x) { return name(double(x)); }
CPPYY_CUDA_OF_INTEGERS(exp10) CPPYY_CUDA_OF_INTEGERS(j0) CPPYY_CUDA_OF_INTEGERS(j1)
CPPYY_CUDA_OF_INTEGERS(y0) CPPYY_CUDA_OF_INTEGERS(y1)
template <class T, class = cppyy_cuda::AsOffset<T>> double jn(int n, T x) { return jn(n, double(x)); }
template <class T, class = cppyy_cuda::AsOffset<T>> double yn(int n, T x) { return yn(n, double(x)); }
CPPYY_CUDA_BUILT_IN(double fma(double, double, double); float fma(float, float, float); float fmaf(float, float, float);
                    double modf(double, double*); float modf(float, float*); float modff(float, float*);
                    double remquo(double, double, int*); float remquo(float, float, int*);
                    float remquof(float, float, int*); double nan(const char*); float nanf(const char*);)
inline long double fmal(long double x, long double y, long double z) { return fma(double(x), double(y), double(z)); }
template <class T, class U, class V, class R = cppyy_cuda::Real<T, U, V>> R fma(T x, U y, V z) {
    return fma(double(x), double(y), double(z));
}
// This scales by the largest, as libstdc++'s does, and so gives its bits.
template <class T, class U, class V, class R = cppyy_cuda::Real<T, U, V>> R hypot(T x, U y, V z) {
    R a = abs(R(x)), b = abs(R(y)), c = abs(R(z)), largest = a < b ? b < c ? c : b : a < c ? c : a;
    a /= largest, b /= largest, c /= largest;
    return largest == 0 ? 0 : largest * sqrt(a * a + b * b + c * c);
}
inline long double modfl(long double x, long double* whole) { return modf(double(x), (double*)whole); }
inline long double modf(long double x, long double* whole) { return modfl(x, whole); }
inline long double remquol(long double x, long double y, int* n) { return remquo(double(x), double(y), n); }
template <class T, class U, class R = cppyy_cuda::Real<T, U>> R remquo(T x, U y, int* n) {
    return remquo(double(x), double(y), n);
}
inline long double nanl(const char*) { return NAN; }
template <class T, class R = cppyy_cuda::Real<T>> R nexttoward(T x, long double y) {
    return x == y ? R(y) : nextafter(R(x), y != y ? R(y) : x < y ? R(HUGE_VAL) : R(-HUGE_VAL));
}
inline float nexttowardf(float x, long double y) { return nexttoward(x, y); }
inline long double nexttowardl(long double x, long double y) { return nexttoward(x, y); }
CPPYY_CUDA_EXPORT(nexttoward) CPPYY_CUDA_EXPORT(fma) CPPYY_CUDA_EXPORT(modf) CPPYY_CUDA_EXPORT(remquo) CPPYY_CUDA_EXPORT(nan)

#define CPPYY_CUDA_CLASSIFY(name)                                                              \
    CPPYY_CUDA_BUILT_IN(bool name(float); bool name(double); bool name(long double);)          \
    template <class T, class = cppyy_cuda::Real<T>> bool name(T x) { return name(double(x)); } \
    namespace std { using ::name; }
CPPYY_CUDA_CLASSIFY(isnan) CPPYY_CUDA_CLASSIFY(isinf) CPPYY_CUDA_CLASSIFY(isfinite) CPPYY_CUDA_CLASSIFY(signbit)
template <class T, class R = cppyy_cuda::Real<T>> int fpclassify(T x) {
    if (!isfinite(x)) return isnan(x) ? FP_NAN : FP_INFINITE;
    return x == 0 ? FP_ZERO : fabs(x) < (sizeof(R) == 4 ? __FLT_MIN__ : __DBL_MIN__) ? FP_SUBNORMAL : FP_NORMAL;
}
template <class T, class = cppyy_cuda::Real<T>> bool isnormal(T x) { return fpclassify(x) == FP_NORMAL; }
#define CPPYY_CUDA_COMPARE(name, test)                                                                      \
    template <class T, class U, class = cppyy_cuda::Real<T, U>> constexpr bool name(T x, U y) { return test; } \
    namespace std { using ::name; }
CPPYY_CUDA_COMPARE(isgreater, x > y) CPPYY_CUDA_COMPARE(isgreaterequal, x >= y) CPPYY_CUDA_COMPARE(isless, x < y)
CPPYY_CUDA_COMPARE(islessequal, x <= y) CPPYY_CUDA_COMPARE(islessgreater, x < y || x > y)
CPPYY_CUDA_COMPARE(isunordered, x != cppyy_cuda::told_apart(x) || y != cppyy_cuda::told_apart(y))

namespace std {
using ::float_t, ::double_t, ::fpclassify, ::isnormal, ::hypot;
template <class T, class U, class V, class R = cppyy_cuda::Real<T, U, V>> constexpr R lerp(T a, U b, V t) {
    if ((a <= 0 && b >= 0) || (a >= 0 && b <= 0)) return R(t) * b + (1 - R(t)) * a;
    if (t == 1) return b;
    R x = a + R(t) * (R(b) - a);
    return (t > 1) == (b > a) ? (b < x ? x : b) : (x < b ? x : b);  // monotonic around t = 1
}
}  // namespace std
}
#endif
