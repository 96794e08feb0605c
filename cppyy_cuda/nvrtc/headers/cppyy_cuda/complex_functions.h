// The complex functions of C, with the special values and branch cuts of its Annex G.
// The inverse functions use Kahan's formulas, from "Branch Cuts for Complex Elementary Functions".
extern "C++" {
namespace cppyy_cuda::complex_math {
template <class T> struct Limits;
template <> struct Limits<float> {
    static constexpr float largest = __FLT_MAX__, smallest = __FLT_MIN__, epsilon = __FLT_EPSILON__, exp_overflows = 88;
};
template <> struct Limits<double> {
    static constexpr double largest = __DBL_MAX__, smallest = __DBL_MIN__, epsilon = __DBL_EPSILON__, exp_overflows = 709;
};

template <class T> Complex<T> swapped(Complex<T> z) { return {z.im, z.re}; }
template <class T> T larger_part(Complex<T> z) { return fmax(fabs(z.re), fabs(z.im)); }
template <class T> bool is_huge(Complex<T> z) { return larger_part(z) > 1 / Limits<T>::epsilon; }

// The product may be in range although exp(x) is not.
template <class T> T times_exp(T factor, T x, T share = 1) {
    if (!(x > Limits<T>::exp_overflows)) return factor * (exp(x) * share);
    T quarter = exp(x / 4);
    return factor * quarter * quarter * quarter * (quarter * share);
}
template <class T> T times_cosh(T factor, T x) {
    return fabs(x) > Limits<T>::exp_overflows ? times_exp(factor, fabs(x), T(0.5)) : factor * cosh(x);
}
template <class T> T times_sinh(T factor, T x) {
    return fabs(x) > Limits<T>::exp_overflows ? times_cosh(x < 0 ? -factor : factor, x) : factor * sinh(x);
}

template <class T> T cabs(Complex<T> z) { return hypot(z.re, z.im); }
template <class T> T carg(Complex<T> z) { return atan2(z.im, z.re); }
template <class T> Complex<T> cproj(Complex<T> z) {
    return isinf(z.re) || isinf(z.im) ? Complex<T>(INFINITY, copysign(T(0), z.im)) : z;
}

template <class T> Complex<T> csqrt(Complex<T> z) {
    T x = z.re, y = z.im;
    if (isinf(y)) return {INFINITY, y};
    if (isinf(x) && x > 0) return {x, isnan(y) ? y : copysign(T(0), y)};
    if (isinf(x)) return {isnan(y) ? y : 0, copysign(x, y)};
    if (x == 0 && y == 0) return {0, y};
    T scale = 1;
    if (larger_part(z) > Limits<T>::largest / 4) scale = T(0.5);
    if (larger_part(z) < Limits<T>::smallest * 4) scale = 1 / Limits<T>::epsilon;
    T a = fabs(x) * scale * scale, b = y * scale * scale;
    T root = sqrt((a + hypot(a, b)) / 2) / scale;
    if (x >= 0) return {root, y / (2 * root)};
    return {fabs(y) / (2 * root), copysign(root, y)};
}

template <class T> Complex<T> cexp(Complex<T> z) {
    T x = z.re, y = z.im;
    if (y == 0) return {exp(x), y};
    if (isinf(x) && !isfinite(y)) return x < 0 ? Complex<T>(0, copysign(T(0), y)) : Complex<T>(x, NAN);
    return {times_exp(cos(y), x), times_exp(sin(y), x)};
}

// This is a * a + b * b - 1 for a >= b, with the rounding errors of the squares and of their sum added back.
template <class T> T norm_minus_one(T a, T b) {
    T first = fma(a, a, T(0)), second = fma(b, b, T(0)), sum = first + second;
    return (sum - 1) + (((first - sum) + second) + (fma(a, a, -first) + fma(b, b, -second)));
}
template <class T> T log_of_size(Complex<T> z) {
    T a = larger_part(z), b = fmin(fabs(z.re), fabs(z.im));
    if (!isfinite(z.re) || !isfinite(z.im)) return cabs(z);
    if (a > Limits<T>::largest / 2) return log(hypot(a / 2, b / 2)) + T(M_LN2);
    if (a < Limits<T>::smallest) {
        T epsilon = Limits<T>::epsilon;
        return log(hypot(a / epsilon, b / epsilon)) + log(epsilon);
    }
    return a >= T(0.5) && a < 2 ? log1p(norm_minus_one(a, b)) / 2 : log(hypot(a, b));
}
template <class T> Complex<T> clog(Complex<T> z) { return {log_of_size(z), carg(z)}; }
template <class T> Complex<T> cpow(Complex<T> base, Complex<T> exponent) { return cexp(exponent *= clog(base)); }

template <class T> Complex<T> ccosh(Complex<T> z) {
    T x = z.re, y = z.im;
    if (y == 0) return {cosh(x), isnan(x) ? y : copysign(T(1), x) * y};
    if (!isfinite(y)) return {isinf(x) ? INFINITY : NAN, x == 0 ? 0 : NAN};
    return {times_cosh(cos(y), x), times_sinh(sin(y), x)};
}
template <class T> Complex<T> csinh(Complex<T> z) {
    T x = z.re, y = z.im;
    if (y == 0) return {sinh(x), y};
    if (!isfinite(y)) return {isinf(x) ? INFINITY : x == 0 ? x : NAN, NAN};
    return {times_sinh(cos(y), x), times_cosh(sin(y), x)};
}
template <class T> Complex<T> ctanh(Complex<T> z) {
    T x = z.re, y = z.im;
    if (y == 0) return {tanh(x), y};
    if (!isfinite(y)) return isinf(x) ? Complex<T>(copysign(T(1), x), copysign(T(0), y)) : Complex<T>(x == 0 ? x : NAN, NAN);
    T sine = sin(y), cosine = cos(y);
    if (fabs(x) > Limits<T>::exp_overflows / 4) return {copysign(T(1), x), 4 * sine * cosine * exp(-2 * fabs(x))};
    T hyperbolic_sine = sinh(x), divisor = hyperbolic_sine * hyperbolic_sine + cosine * cosine;
    return {hyperbolic_sine * cosh(x) / divisor, sine * cosine / divisor};
}
template <class T> Complex<T> ccos(Complex<T> z) { return ccosh(Complex<T>(-z.im, z.re)); }
template <class T> Complex<T> csin(Complex<T> z) { return swapped(csinh(swapped(z))); }
template <class T> Complex<T> ctan(Complex<T> z) { return swapped(ctanh(swapped(z))); }

template <class T> Complex<T> casin(Complex<T> z) {
    T x = z.re, y = z.im;
    if (x == 0) return {x, asinh(y)};
    if (is_huge(z)) return {atan2(x, fabs(y)), copysign(log_of_size(z) + T(M_LN2), y)};
    Complex<T> below = csqrt(Complex<T>(1 - x, -y)), above = csqrt(Complex<T>(1 + x, y));
    T stretch = fabs(below.re * above.im) + fabs(below.im * above.re);
    // Halving would lose the last bit of a tiny imaginary part.
    if (fabs(x) < 1 && fabs(y) < Limits<T>::smallest / Limits<T>::epsilon) stretch = fabs(y) / (below.re * above.re);
    return {atan2(x, below.re * above.re + fabs(below.im * above.im)), copysign(asinh(stretch), y)};
}
template <class T> Complex<T> cacos(Complex<T> z) {
    T x = z.re, y = z.im;
    if (x == 0) return {T(M_PI_2), -asinh(y)};
    if (is_huge(z)) return {atan2(fabs(y), x), -casin(z).im};
    return {2 * atan2(csqrt(Complex<T>(1 - x, -y)).re, csqrt(Complex<T>(1 + x, y)).re), -casin(z).im};
}
template <class T> Complex<T> casinh(Complex<T> z) { return swapped(casin(swapped(z))); }
template <class T> Complex<T> cacosh(Complex<T> z) {
    Complex<T> angle = cacos(z);
    return {fabs(angle.im), isnan(z.im) ? angle.re : copysign(angle.re, z.im)};
}
template <class T> Complex<T> catanh(Complex<T> z) {
    T x = z.re, y = z.im, a = fabs(x), b = fabs(y);
    if (isinf(x) || isinf(y)) return {copysign(T(0), x), isnan(y) ? y : copysign(T(M_PI_2), y)};
    if (x == 0) return {x, atan(y)};
    if (isnan(x) || isnan(y)) return {NAN, NAN};
    if (is_huge(z)) {
        T half_size = hypot(x / 2, y / 2);
        return {x / half_size / half_size / 4, copysign(T(M_PI_2), y)};
    }
    bool is_at_pole = a == 1 && b < Limits<T>::epsilon;
    T real = is_at_pole ? (T(M_LN2) - log(b)) / 2 : log1p(4 * a / ((1 - a) * (1 - a) + b * b)) / 4;
    return {copysign(real, x), atan2(2 * y, 0 - norm_minus_one(fmax(a, b), fmin(a, b))) / 2};
}
template <class T> Complex<T> catan(Complex<T> z) { return swapped(catanh(swapped(z))); }
}  // namespace cppyy_cuda::complex_math

// They are templates, so that only those that are called get compiled. The device's long double is a double.
namespace cppyy_cuda::complex_math {
template <class R, class T> R as(T x) { return x; }
template <class R, class T> Complex<R> as(Complex<T> z) { return z; }
}
#define CPPYY_CUDA_COMPLEX_AS(builtin, name, T, R)                                                          \
    template <class... Z> auto __builtin_##builtin(Z... z) {                                                \
        return cppyy_cuda::complex_math::as<R>(cppyy_cuda::complex_math::name(cppyy_cuda::Complex<T>(z)...)); \
    }
#define CPPYY_CUDA_COMPLEX(name)                       \
    CPPYY_CUDA_COMPLEX_AS(name##f, name, float, float) \
    CPPYY_CUDA_COMPLEX_AS(name, name, double, double)  \
    CPPYY_CUDA_COMPLEX_AS(name##l, name, double, long double)
CPPYY_CUDA_COMPLEX(cabs) CPPYY_CUDA_COMPLEX(carg) CPPYY_CUDA_COMPLEX(cproj) CPPYY_CUDA_COMPLEX(csqrt)
CPPYY_CUDA_COMPLEX(cexp) CPPYY_CUDA_COMPLEX(clog) CPPYY_CUDA_COMPLEX(cpow)
CPPYY_CUDA_COMPLEX(ccos) CPPYY_CUDA_COMPLEX(csin) CPPYY_CUDA_COMPLEX(ctan)
CPPYY_CUDA_COMPLEX(ccosh) CPPYY_CUDA_COMPLEX(csinh) CPPYY_CUDA_COMPLEX(ctanh)
CPPYY_CUDA_COMPLEX(cacos) CPPYY_CUDA_COMPLEX(casin) CPPYY_CUDA_COMPLEX(catan)
CPPYY_CUDA_COMPLEX(cacosh) CPPYY_CUDA_COMPLEX(casinh) CPPYY_CUDA_COMPLEX(catanh)
}
