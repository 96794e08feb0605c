// The ways in which a Python value appears in a C++ expression. Cling and NVRTC both read this, so it needs no library.
#pragma once
#include "conditions.h"

namespace cppyy_cuda {
template <class T> struct Exactly { using type = T; };
template <class T> using Type = T;
template <class T> struct Peel { using type = T; };
template <class T> struct Peel<const T> : Peel<T> {};
template <class T> struct Peel<volatile T> : Peel<T> {};
template <class T> struct Peel<const volatile T> : Peel<T> {};
template <class T> struct Peel<T&> : Peel<T> {};
template <class T> struct Peel<T&&> : Peel<T> {};
template <class T> struct Peel<T*> : Peel<T> {};
template <class R, class... A> struct Peel<R (*)(A...)> : Exactly<R (*)(A...)> {};
template <class R, class... A> struct Peel<R (*)(A...) noexcept> : Exactly<R (*)(A...) noexcept> {};
template <class T> struct Core : Peel<T> {};
template <class T, unsigned long N> struct Core<T[N]> : Core<typename Peel<T>::type> {};
// The class, enum or number inside any references, pointers and arrays.
template <class T> using CoreOf = typename Core<typename Peel<T>::type>::type;

// A member of Once<T, Later>::type is looked up when Later is known, and only then is a misuse no error.
template <class T, class Later> struct Once : Exactly<T> {};

// An implicit conversion to T, made where the call is written.
template <class T> T&& as(typename Exactly<T>::type&& x) { return static_cast<T&&>(x); }
// This has exactly the type of a parameter, and so chooses that overload.
template <class T> T passed(typename Exactly<T>::type x) { return static_cast<T&&>(x); }

template <class Base, class T, class = If<__is_base_of(Base, T)>> void derives();

template <class T> void* address(T&& x) { return (void*)&reinterpret_cast<const volatile char&>(x); }

template <class T> T& present(T* p) {
    if (!p) fail("a null pointer was used as an object", __FILE__, __LINE__);
    return *p;
}

// Python's enum values are integers, and cppyy lets any integer be an enum.
template <class I, long Bound> struct AnyEnum {
    I value;
    template <class T> static constexpr bool becomes() {
        if constexpr (__is_enum(T)) return true;
        else if constexpr (can<Parity, T>) return sizeof(T) >= sizeof(int) || T(Bound) == Bound;
        else return false;
    }
    template <class T, class = If<becomes<T>()>> operator T() const {
        if (sizeof(T) < sizeof(I) && value != I(int(value)) && value != I(unsigned(value)))
            fail("an integer is too large or too small for its enum", __FILE__, __LINE__);
        return T(value);
    }
};

template <class T> struct Shape {
    static constexpr int rank = 0;
    using Element = T;
    static bool is(const long*) { return true; }
};
template <class T, unsigned long N> struct Shape<T[N]> {
    static constexpr int rank = Shape<T>::rank + 1;
    using Element = typename Shape<T>::Element;
    static bool is(const long* shape) { return *shape == N && Shape<T>::is(shape + 1); }
};
template <class From, class To> constexpr bool fits = is_same<From, To> || is_same<const From, To>;

// An array for parameters whose type has a size, which is known only at run time.
template <class T, int Rank> struct Sized {
    T* data;
    long shape[Rank + 1];

    template <class Row, class = If<fits<T, typename Shape<Row>::Element> && (Shape<Row>::rank == 0 || Shape<Row>::rank == Rank - 1)>>
    operator Row*() const {
        if (!Shape<Row>::is(shape + 1)) fail("an array's rows are not as long as the parameter's", __FILE__, __LINE__);
        return (Row*)data;
    }
    template <class Whole, class = If<fits<T, typename Shape<Whole>::Element> && Shape<Whole>::rank == Rank>>
    operator Whole&() const {
        if (!Shape<Whole>::is(shape)) fail("an array's shape is not the parameter's", __FILE__, __LINE__);
        return *(Whole*)data;
    }
    template <class Span, class = If<fits<T, typename Span::element_type>>, class = decltype(Span::extent)>
    operator Span() const {
        if (Span::extent != ~0ul && Span::extent != size()) fail("an array's size is not the span's", __FILE__, __LINE__);
        return Span(data, size());
    }
    unsigned long size() const {
        long n = 1;
        for (int i = 0; i < Rank; ++i) n *= shape[i];
        return n;
    }
};

template <class To, class From> From fitting(From x) {
    if (From(To(x)) != x || (To(x) < 0) != (x < 0)) fail("an integer is too large for its parameter", __FILE__, __LINE__);
    return x;
}

// A compound assignment gives back its left operand, which lets that object stay in registers.
template <class T> void in_place(T& left, const T& result) {
    if (address(left) != address(result)) fail("a compound assignment returned another object", __FILE__, __LINE__);
}

template <class T, unsigned long N> T* begin(T (&a)[N]) { return a; }
template <class T, unsigned long N> T* end(T (&a)[N]) { return a + N; }
template <class T, unsigned long N> long length(T (&)[N]) { return N; }
template <class R> auto begin(R& r) -> decltype(r.begin()) { return r.begin(); }
template <class R> auto end(R& r) -> decltype(r.end()) { return r.end(); }
template <class R> auto length(R& r) -> decltype(long(r.size())) { return r.size(); }
template <class R> long from_either_end(R& r, long i) { return i < 0 ? i + cppyy_cuda::length(r) : i; }

// Python's iterator: `next` moves on and says whether there is an element.
template <class Iterator, class End> struct Cursor {
    Iterator at;
    End end;
    bool started;
    bool next() {
        if (started) ++at;
        return started = at != end;
    }
    auto item() -> decltype(*at) { return *at; }
};
template <class R> auto cursor(R& r) -> Cursor<decltype(cppyy_cuda::begin(r)), decltype(cppyy_cuda::end(r))> {
    return {cppyy_cuda::begin(r), cppyy_cuda::end(r), false};
}

template <class Half> Half from_bits(long bits) {
    Half half;
    unsigned short low = bits;
    return memcpy(&half, &low, 2), half;
}

// For functors that call Python. The warning about `called_with` tells with which types C++ calls one.
template <class... T> struct List {};
template <class T> struct Decay : Exactly<T> {};
template <class T> struct Decay<T&> : Decay<T> {};
template <class T> struct Decay<const T> : Decay<T> {};
template <class T, unsigned long N> struct Decay<T[N]> : Exactly<T*> {};
template <class T, unsigned long N> struct Decay<const T[N]> : Exactly<const T*> {};
template <class T> using Decayed = typename Decay<T>::type;
template <int N, class T, class... Rest> struct Nth : Nth<N - 1, Rest...> {};
template <class T, class... Rest> struct Nth<0, T, Rest...> : Exactly<T> {};
template <class Functor, class... Arguments> [[deprecated]] void called_with() {}
template <class R, class... A> using FunctionPointer = R (*)(A...);
template <class R, class... A> bool is_set(const FunctionPointer<R, A...>* function) { return *function; }
struct Anything {
    template <class T> operator T() const;
};
template <class... A> struct Guess : Exactly<Anything> {};
template <class T, bool = is_number<T>> struct GuessFrom : Exactly<Anything> {};
template <class T> struct GuessFrom<T, true> : Exactly<T> {};
template <class T, class... A> struct Guess<T, A...> : GuessFrom<T> {};
template <class T, class... A> struct Guess<T*, A...> : Exactly<double> {};
template <class T> void deliver(void* room, T&& value) { ::new (room) Decayed<T>(static_cast<T&&>(value)); }
inline void check_callback(int status) {
    if (status) fail("a Python function that C++ called has raised an exception", __FILE__, __LINE__);
}
template <class R, class Callback, class... A> R call_back(Callback callback, A&... a) {
    if constexpr (is_same<R, void>) check_callback(callback(nullptr, address(a)...));
    else {
        alignas(R) char room[sizeof(R)];
        check_callback(callback(room, address(a)...));
        struct Destroy {
            R& delivered;
            ~Destroy() { delivered.~R(); }
        } result{*(R*)room};
        return static_cast<R&&>(result.delivered);
    }
}

template <class T> void destroy(T& x) { x.~T(); }
}  // namespace cppyy_cuda

// A flexible array member, which for NVRTC is a method: see rewrite/workarounds/flexible_arrays.py.
#ifdef __CUDACC_RTC__
#define cppyy_cuda_flexible(name) cppyy_cuda_own_##name()
#else
#define cppyy_cuda_flexible(name) name
#endif
