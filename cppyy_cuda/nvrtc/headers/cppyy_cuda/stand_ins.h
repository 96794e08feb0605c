// What the patched copies of libstdc++'s headers use in place of GCC's extensions.
#pragma once

namespace cppyy_cuda {
template <unsigned long... I> struct Indices {
    template <bool odd> struct Doubled { using type = Indices<I..., (sizeof...(I) + I)...>; };
    template <bool odd> requires odd struct Doubled<odd> {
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
    constexpr Complex& operator*=(Complex z) { return *this = Complex(re * z.re - im * z.im, re * z.im + im * z.re); }
    constexpr Complex& operator/=(Complex z) {
        if (z.im == 0) return *this /= z.re;
        // Dividing through by the larger part keeps the denominator from overflowing.
        if ((z.re < 0 ? -z.re : z.re) < (z.im < 0 ? -z.im : z.im)) {
            T ratio = z.re / z.im, scale = z.re * ratio + z.im;
            return *this = Complex((re * ratio + im) / scale, (im * ratio - re) / scale);
        }
        T ratio = z.im / z.re, scale = z.im * ratio + z.re;
        return *this = Complex((im * ratio + re) / scale, (im - re * ratio) / scale);
    }
};
template <bool real> struct Part {
    template <class Z> constexpr auto& operator->*(Z&& z) const { return real ? z.re : z.im; }
};
}  // namespace cppyy_cuda

#define __real__ cppyy_cuda::Part<true>()->*
#define __imag__ cppyy_cuda::Part<false>()->*
