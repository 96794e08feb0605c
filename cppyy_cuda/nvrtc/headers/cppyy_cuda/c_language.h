// The features of C that C++ lacks. frontend/c/ translates files written in C to C++ that uses these.
#pragma once

namespace cppyy_cuda::c {
template <class T> struct Complex : cppyy_cuda::Complex<T> {
    using Parts = cppyy_cuda::Complex<T>;
    Complex() = default;
    constexpr Complex(T re, T im = 0) : Parts(re, im) {}
    template <class U> constexpr Complex(cppyy_cuda::Complex<U> z) : Parts(z.re, z.im) {}
    template <class U, class = IfNoClass<U>> constexpr explicit operator U() const { return U(this->re); }
    constexpr explicit operator bool() const { return this->re != 0 || this->im != 0; }
    friend constexpr Complex operator+(Complex z) { return z; }
    friend constexpr Complex operator-(Complex z) { return {-z.re, -z.im}; }
    friend constexpr Complex operator~(Complex z) { return {z.re, -z.im}; }
    friend constexpr bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
    friend constexpr bool operator!=(Complex a, Complex b) { return !(a == b); }
    // A real operand stays real, so it adds no zero that could spoil a sign or an infinity.
    friend constexpr Complex operator+(T x, Complex z) { return z + x; }
    friend constexpr Complex operator-(T x, Complex z) { return {x - z.re, -z.im}; }
    friend constexpr Complex operator*(T x, Complex z) { return z * x; }
    friend constexpr Complex operator/(T x, Complex z) { return Complex(x) / z; }
#define CPPYY_CUDA_COMPLEX_OPERATOR(op, assign)                                                               \
    friend constexpr Complex operator op(Complex a, Complex b) { return (Parts&)a assign (Parts&)b; }         \
    friend constexpr Complex operator op(Complex a, T x) { return (Parts&)a assign x; }                       \
    template <class U> constexpr Complex& operator assign(Complex<U> z) {                                     \
        using Wide = Complex<decltype(T() + U())>;                                                            \
        return *this = Wide(*this) op Wide(z);                                                                \
    }                                                                                                         \
    template <class U, class = IfNoClass<U>> constexpr Complex& operator assign(U x) {                      \
        return *this = Complex<decltype(T() + x)>(*this) op decltype(T() + x)(x);                             \
    }
    CPPYY_CUDA_COMPLEX_OPERATOR(+, +=) CPPYY_CUDA_COMPLEX_OPERATOR(-, -=)
    CPPYY_CUDA_COMPLEX_OPERATOR(*, *=) CPPYY_CUDA_COMPLEX_OPERATOR(/, /=)
};
template <class T> constexpr Complex<T> imaginary(T x) { return {0, x}; }

// Two files of C may give one tag to different types, so what is made of their types is each file's own.
namespace {
struct AnyEnum {
    long long value;
    template <class E, class = If<__is_enum(E)>> constexpr operator E() const { return E(value); }
};
template <class T> constexpr AnyEnum to_enum(T value) { return {(long long)value}; }

struct AnyPointer {
    const volatile void* value;
    template <class T> constexpr operator T*() const { return (T*)value; }
};
template <class T> constexpr AnyPointer to_pointer(T value) { return {(const volatile void*)value}; }

template <class T> struct Literal { T value; };
template <class T> T& kept(void* room, const Literal<T>& made) { return *(T*)memcpy(room, (const void*)&made, sizeof(T)); }

// Gives ++, --, += and -= to a bool or a void*, which C allows, by doing the arithmetic in the type `As`.
template <class T, class As> struct Stepped {
    T& variable;
    T operator+=(long steps) { return variable = (T)((As)variable + steps); }
    T operator-=(long steps) { return *this += -steps; }
    T operator++() { return *this += 1; }
    T operator--() { return *this -= 1; }
    T operator++(int) { T before = variable; ++*this; return before; }
    T operator--(int) { T before = variable; --*this; return before; }
};
inline Stepped<bool, int> stepped(bool& variable) { return {variable}; }
template <class Void> Stepped<Void*, char*> stepped(Void*& variable) { return {variable}; }

template <int Rank> struct Extents {
    long of[Rank];
    long count() const {
        long product = 1;
        for (long extent : of) product *= extent;
        return product;
    }
    Extents<Rank - 1> inner() const {
        Extents<Rank - 1> rest;
        for (int i = 1; i < Rank; ++i) rest.of[i - 1] = of[i];
        return rest;
    }
};

// A reference to a variable-length array. Any use that these classes do not provide fails to compile, and is refused.
template <class T, int Rank> struct View {
    Extents<Rank> extents;
    T* data;
    decltype(auto) operator[](long i) const {
        if constexpr (Rank == 1) return data[i];
        else return View<T, Rank - 1>{extents.inner(), data + i * extents.inner().count()};
    }
    decltype(auto) operator*() const { return (*this)[0]; }
    template <class U> explicit operator U*() const { return (U*)data; }
    void operator&() const = delete;
    void operator=(const View&) = delete;
};
template <class T, int Rank> size_t size_of(const View<T, Rank>& array) { return sizeof(T) * array.extents.count(); }

// A pointer to a variable-length array.
template <class T, int Rank> struct Rows {
    Extents<Rank> extents;
    T* data;
    Rows(Extents<Rank> extents, const void* data = nullptr) : extents(extents), data((T*)data) {}
    template <class Other> Rows(Extents<Rank> extents, const Other& other) : Rows(extents, (const void*)other) {}
    template <class Other> void operator=(const Other& other) { data = (T*)(const void*)other; }
    View<T, Rank> operator[](long i) const { return {extents, data + i * extents.count()}; }
    View<T, Rank> operator*() const { return (*this)[0]; }
    template <class U> explicit operator U*() const { return (U*)data; }
    explicit operator bool() const { return data; }
    void operator&() const = delete;
};

// A variable-length array with its storage, which is in the thread's frame if it is small and else on the device heap.
template <class T, int Rank> struct Array : View<T, Rank> {
    alignas(16) char room[256];
    Array(Extents<Rank> extents) : View<T, Rank>{extents, (T*)room} {
        if (size_of(*this) > sizeof room) this->data = (T*)allocate(size_of(*this), 1, __FILE__, __LINE__);
    }
    ~Array() {
        if (size_of(*this) > sizeof room) free((void*)this->data);
    }
};
}  // namespace
}  // namespace cppyy_cuda::c

// In C an enum is an integer, so it has the compound assignments, ++ and --.
#define CPPYY_CUDA_ON_ENUMS(op, assign) \
    template <class E, class T, class = cppyy_cuda::If<__is_enum(E)>> static constexpr E& operator assign(E& e, T x) { return e = E(+e op x); }
CPPYY_CUDA_ON_ENUMS(+, +=) CPPYY_CUDA_ON_ENUMS(-, -=) CPPYY_CUDA_ON_ENUMS(*, *=) CPPYY_CUDA_ON_ENUMS(/, /=)
CPPYY_CUDA_ON_ENUMS(%, %=) CPPYY_CUDA_ON_ENUMS(&, &=) CPPYY_CUDA_ON_ENUMS(|, |=) CPPYY_CUDA_ON_ENUMS(^, ^=)
CPPYY_CUDA_ON_ENUMS(<<, <<=) CPPYY_CUDA_ON_ENUMS(>>, >>=)
template <class E, class = cppyy_cuda::If<__is_enum(E)>> static constexpr E& operator++(E& e) { return e += 1; }
template <class E, class = cppyy_cuda::If<__is_enum(E)>> static constexpr E& operator--(E& e) { return e -= 1; }
template <class E, class = cppyy_cuda::If<__is_enum(E)>> static constexpr E operator++(E& e, int) { return E(+(e += 1) - 1); }
template <class E, class = cppyy_cuda::If<__is_enum(E)>> static constexpr E operator--(E& e, int) { return E(+(e -= 1) + 1); }

// The macros of c/math.h call these.
inline int cppyy_cuda_isinf(double x) { return (x > __DBL_MAX__) - (x < -__DBL_MAX__); }
inline int cppyy_cuda_classify(double x, unsigned long size) {
    double least = size == sizeof(float) ? __FLT_MIN__ : __DBL_MIN__;
    return x != x ? 0 : cppyy_cuda_isinf(x) ? 1 : x == 0 ? 2 : -least < x && x < least ? 3 : 4;
}
