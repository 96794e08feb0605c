// What the preprocessed text of libstdc++ uses in place of GCC's extensions, such as __complex__.
#pragma once

namespace cppyy_cuda {
template <unsigned long... I> struct Indices {
    template <bool odd, class = void> struct Doubled { using type = Indices<I..., (sizeof...(I) + I)...>; };
    template <class Unused> struct Doubled<true, Unused> {
        using type = Indices<I..., (sizeof...(I) + I)..., 2 * sizeof...(I)>;
    };
    template <template <class U, U...> class Sequence, class T> struct As { using type = Sequence<T, T(I)...>; };
};
template <unsigned long N> struct CountTo {
    using type = typename CountTo<N / 2>::type::template Doubled<N % 2 == 1>::type;
};
template <> struct CountTo<0> { using type = Indices<>; };
template <template <class U, U...> class Sequence, class T, T N>
using MakeSequence = typename CountTo<N>::type::template As<Sequence, T>::type;

// Gives an equal value that the optimiser cannot take for the same one: see rewrite/workarounds/self_comparisons.py.
template <class T, class = If<!is_object<T>>> constexpr T told_apart(T value) {
    if constexpr (is_same<T, float> || is_same<T, double>) return value + T(0);
    return value;
}
template <class T, class = If<is_object<T>>> constexpr T&& told_apart(T&& object) { return static_cast<T&&>(object); }

// GCC's __complex__, as far as <complex> uses it.
template <class T> struct Complex {
    T re, im;
    constexpr Complex() = default;
    constexpr Complex(T re, T im = 0) : re(re), im(im) {}
    template <class U> constexpr Complex(Complex<U> z) : re(z.re), im(z.im) {}
    template <class U> constexpr Complex& operator+=(Complex<U> z) { return *this = Complex(re + z.re, im + z.im); }
    template <class U> constexpr Complex& operator-=(Complex<U> z) { return *this = Complex(re - z.re, im - z.im); }
    constexpr Complex& operator+=(T x) { return *this = Complex(re + x, im); }
    constexpr Complex& operator-=(T x) { return *this = Complex(re - x, im); }
    constexpr Complex& operator*=(T x) { return *this = Complex(re * x, im * x); }
    constexpr Complex& operator/=(T x) { return *this = Complex(re / x, im / x); }
    constexpr Complex& operator*=(Complex z) {
        Complex product = times(z);
        return *this = product.is_nan() ? infinite_product(z, product) : product;
    }
    constexpr Complex& operator/=(Complex z) {
        Complex quotient(0);
        if constexpr (sizeof(T) == sizeof(float)) {  // In doubles, no step can overflow.
            Complex<double> a = *this, b = z;
            double divisor = b.re * b.re + b.im * b.im;
            quotient = Complex((a.re * b.re + a.im * b.im) / divisor, (a.im * b.re - a.re * b.im) / divisor);
        } else {
            T scale = scale_for(z);
            *this = scaled(scale), z = z.scaled(scale);
            quotient = over(z);
        }
        return *this = quotient.is_nan() ? limit_of_quotient(z, quotient) : quotient;
    }

  private:
    static constexpr T infinity() { return __builtin_huge_val(); }
    static constexpr T size(T x) { return x < 0 ? -x : x; }
    constexpr T size() const { return size(re) < size(im) ? size(im) : size(re); }
    constexpr bool is_nan() const { return re != told_apart(re) && im != told_apart(im); }
    constexpr bool is_infinite() const { return size(re) == infinity() || size(im) == infinity(); }
    constexpr bool is_finite() const { return size(re) < infinity() && size(im) < infinity(); }
    constexpr Complex scaled(T factor) const { return {re * factor, im * factor}; }
    constexpr Complex times(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }

    // A division takes the same steps as libgcc's, so that it rounds, and overflows, where the host's does.
    static constexpr double half_of_largest = 0x1.fffffffffffffp1022, smallest = 0x1p-1022, epsilon = 0x1p-52;
    // Gives a power of two by which to scale both numbers, so that no step overflows or loses its digits.
    constexpr T scale_for(Complex z) const {
        bool is_subnormal = size(re) < smallest || size(im) < smallest;
        bool has_room = size() < half_of_largest * epsilon && z.size() < half_of_largest * epsilon;
        return z.size() >= half_of_largest ? 0.5 : z.size() < epsilon || (is_subnormal && has_room) ? 1 / epsilon : 1;
    }
    // This is Smith's method: dividing through by the larger part keeps the denominator from overflowing.
    constexpr Complex over(Complex b) const {
        Complex a = *this;
        if (size(b.re) < size(b.im)) a = {a.im, -a.re}, b = {b.im, -b.re};
        T ratio = b.im / b.re, divisor = b.im * ratio + b.re;
        if (size(ratio) > smallest)
            return {(a.im * ratio + a.re) / divisor, (a.im - a.re * ratio) / divisor};
        return {(a.re + b.im * (a.im / b.re)) / divisor, (a.im - b.im * (a.re / b.re)) / divisor};
    }

    // By Annex G of C, a number with one infinite part is an infinity, even if the other part is a NaN.
    Complex direction() const {
        return {T(__builtin_copysign(size(re) == infinity(), re)), T(__builtin_copysign(size(im) == infinity(), im))};
    }
    Complex for_infinite_product() const {
        return is_infinite() ? direction() : Complex(re == told_apart(re) ? re : 0, im == told_apart(im) ? im : 0);
    }
    Complex infinite_product(Complex z, Complex otherwise) const {
        bool overflows = Complex(re * z.re, im * z.im).is_infinite() || Complex(re * z.im, im * z.re).is_infinite();
        if (!is_infinite() && !z.is_infinite() && !overflows) return otherwise;
        return for_infinite_product().times(z.for_infinite_product()).scaled(infinity());
    }
    Complex limit_of_quotient(Complex z, Complex otherwise) const {
        if (z.re == 0 && z.im == 0) return scaled(__builtin_copysign(infinity(), z.re));
        if (is_infinite() && z.is_finite()) return direction().times({z.re, -z.im}).scaled(infinity());
        if (is_finite() && z.is_infinite()) return times(Complex(z.re, -z.im).direction()).scaled(0);
        return otherwise;
    }
};
template <bool real> struct Part {
    template <class Z> constexpr auto& operator->*(Z&& z) const { return real ? z.re : z.im; }
};
}  // namespace cppyy_cuda

#define __real__ cppyy_cuda::Part<true>()->*
#define __imag__ cppyy_cuda::Part<false>()->*
