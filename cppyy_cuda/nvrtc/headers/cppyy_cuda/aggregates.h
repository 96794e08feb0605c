// Gives aggregates the lifetimes that C++ specifies, where NVRTC would copy one or destroy it too early. allocations.py,
// temporaries.py and subobjects.py in rewrite/workarounds/ write the macros and checks below into the user's code.
#pragma once

namespace cppyy_cuda {
// NVRTC initialises an aggregate in place, with no copy, if it is a member of this.
template <class T> struct Whole { T part; };

template <class T> using OwnAllocation = decltype(T::operator new(1));
template <class T> using IfCopiedWrongly = If<__is_aggregate(T) && !__is_trivially_copyable(T)>;

template <class T, bool is_copied_wrongly> struct BuiltAs { using type = T; };
template <class T> struct BuiltAs<T, true> {
    static_assert(!can<OwnAllocation, T>, "NVRTC would copy this aggregate: write braces after its name");
    using type = Whole<T>;
};
template <class Pointer, class Value> struct Built;
template <class T, class Value> struct Built<T*, Value> : BuiltAs<T, is_same<const T, const Value> && can<IfCopiedWrongly, T>> {};

template <class T> constexpr T* part_of(T* object) { return object; }
template <class T> constexpr T* part_of(Whole<T>* whole) { return (T*)whole; }

// In `Reference r{element}`, the reference binds to the element if that is of its class, and else to a new object.
template <class Reference, class Element, bool binds_directly> struct Referred { using type = Unreferenced<Reference>; };
template <class Reference, class Element> struct Referred<Reference, Element, true> { using type = Element&&; };
template <class Reference, class Element> using Referent =
    typename Referred<Reference, Element, __is_base_of(Unreferenced<Reference>, Unreferenced<Element>)>::type;

// A string literal counts as a temporary, as a std::string may be made of it.
template <class Element> constexpr bool is_lasting = __has_trivial_destructor(Element);
template <class T> constexpr bool is_lasting<T&> = true;
template <class T> constexpr bool is_lasting<T&&> = true;
template <size_t length> constexpr bool is_lasting<const char (&)[length]> = false;
template <class Element> struct Lasting {
    static_assert(is_lasting<Element>, "NVRTC would destroy this temporary while an aggregate refers to it: make it a variable");
    static constexpr bool value = true;
};

// These take the `decltype((e))` of an expression.
template <class E> constexpr bool is_reference = !is_same<E, Unreferenced<E>>;
template <class E> constexpr bool is_xvalue = is_same<E, Unreferenced<E>&&>;
template <class E> constexpr bool is_array = false;
template <class T, size_t length> constexpr bool is_array<T[length]> = true;
template <class T> constexpr bool is_array<T&> = is_array<T>;
template <class T> constexpr bool is_array<T&&> = is_array<T>;
template <class Whole, bool is_a_part_bound> struct Extended {
    static_assert(!is_a_part_bound || is_lasting<Whole> || is_reference<Whole>,
                  "NVRTC would destroy this temporary while a reference to its part lives: make it a variable");
    static constexpr bool value = true;
};
}  // namespace cppyy_cuda

#define CPPYY_CUDA_BARE(...) __VA_ARGS__
#define CPPYY_CUDA_NEW(start, named, ...)                                                                            \
    ::cppyy_cuda::part_of(CPPYY_CUDA_BARE start typename ::cppyy_cuda::Built<                                        \
        decltype(CPPYY_CUDA_BARE start CPPYY_CUDA_BARE named(__VA_ARGS__)), decltype((__VA_ARGS__))>::type(__VA_ARGS__))

// These replace a range-based for and the declaration of a reference. The last argument of each declares the variable
// `kept`, which holds what would have been a temporary.
#define CPPYY_CUDA_FOR(kept, head, ...) if (__VA_ARGS__; false) {} else for (CPPYY_CUDA_BARE head : kept)
#define CPPYY_CUDA_REFER(kept, declarator, ...) __VA_ARGS__; CPPYY_CUDA_BARE declarator = static_cast<decltype(kept)&&>(kept)
// This turns `auto name = Type` into `Type name`.
#define CPPYY_CUDA_DIRECT(declared_type, name, ...) __VA_ARGS__ name
#define CPPYY_CUDA_LASTING(...) ((void)::cppyy_cuda::Lasting<decltype((__VA_ARGS__))>::value, __VA_ARGS__)
