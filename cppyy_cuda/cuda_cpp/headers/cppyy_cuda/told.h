// Describes a type to cuda_cpp/oracle.py, with no code generation. `Describe<T>::tell()` calls the deprecated `told`,
// and NVRTC's warning prints its template arguments: the type's name, then its enum size, size, alignment and traits.
#pragma once

namespace cppyy_cuda::probe {
struct Late {
    template <class T> using Is = T;
};
template <class Name, long... Numbers> [[deprecated]] constexpr int told() { return 0; }

// A diagnostic may print a typedef's name, so a type's own is spelled out, eight letters to a number.
template <class T> constexpr const char* pretty() { return __PRETTY_FUNCTION__; }
template <class T> constexpr long letters(int word) {
    const char* text = pretty<T>();
    unsigned long packed = 0;
    for (int i = 0; i < 8 * word + 8 && text[i]; ++i)
        if (i >= 8 * word) packed |= (unsigned long)(text[i] & 127) << i % 8 * 8;
    return packed;
}
template <long...> struct Letters {};
template <class T, long... Words> struct Name : Name<T, Words..., letters<T>(sizeof...(Words))> {};
template <class T, long... Words> requires (letters<T>(sizeof...(Words)) == 0) struct Name<T, Words...> {
    template <long... Numbers> static constexpr int tell() { return told<Letters<Words...>, Numbers...>(); }
};

// A constant expression cannot bit-cast to anything that holds a pointer.
template <class T> struct Bytes { char all[sizeof(T)]; };
template <class T> constexpr bool casts() { return __builtin_bit_cast(T, Bytes<T>{}), true; }
template <bool> struct Constant {};
template <class T> constexpr bool is_flat() {
    if constexpr (__is_trivially_copyable(T) && sizeof(T) <= 256) return requires { typename Constant<casts<T>()>; };
    else return false;
}
template <class T> constexpr long traits() {
    if constexpr (__is_class(T) || __is_union(T))
        return __has_trivial_destructor(T) | __is_trivially_copyable(T) << 1 | __is_polymorphic(T) << 2 |
               __is_aggregate(T) << 3 | __is_abstract(T) << 4 | is_flat<T>() << 5;
    else return 3;
}
template <class T> constexpr long signed_size() {
    if constexpr (__is_enum(T)) return Type<__underlying_type(T)>(-1) < 0 ? -long(sizeof(T)) : sizeof(T);
    else return 0;
}
template <class T> constexpr bool is_const = false;
template <class T> constexpr bool is_const<const T> = true;
template <class T> constexpr bool is_function = !is_const<const T>;

// The steps lead inwards: -1 is a reference, -2 const, -3 a pointer, and any other an array of that size.
template <class T, long... Steps> struct Describe {
    static constexpr int tell() {
        if constexpr (is_function<T> || is_same<T, void>) return Name<void>::tell<0, 0, 1, 0, Steps...>();
        else if constexpr (!requires { sizeof(T); }) return Name<T>::template tell<0, 0, 1, 0, Steps...>();
        else return Name<T>::template tell<signed_size<T>(), sizeof(T), alignof(T), traits<T>(), Steps...>();
    }
};
template <class T, long... S> struct Describe<T&, S...> : Describe<T, S..., -1> {};
template <class T, long... S> struct Describe<T&&, S...> : Describe<T, S..., -1> {};
template <class T, long... S> requires (!is_function<T>) struct Describe<T*, S...> : Describe<T, S..., -3> {};
template <class T, long... S> struct Describe<const T, S...> : Describe<T, S..., -2> {};
template <class T, long... S> struct Describe<volatile T, S...> : Describe<T, S...> {};
template <class T, long... S> struct Describe<const volatile T, S...> : Describe<T, S..., -2> {};
template <class T, unsigned long N, long... S> struct Describe<T[N], S...> : Describe<T, S..., N> {};
template <class T, unsigned long N, long... S> struct Describe<const T[N], S...> : Describe<T, S..., -2, N> {};
}  // namespace cppyy_cuda::probe
