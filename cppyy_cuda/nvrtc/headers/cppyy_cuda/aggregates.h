// Gives aggregates the lifetimes that C++ says. rewrite/workarounds/allocations.py and rewrite/workarounds/temporaries.py use this.
#pragma once

namespace cppyy_cuda {
// As a member of this, the aggregate is initialised rightly.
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
}  // namespace cppyy_cuda

#define CPPYY_CUDA_BARE(...) __VA_ARGS__
#define CPPYY_CUDA_NEW(start, named, ...)                                                                            \
    ::cppyy_cuda::part_of(CPPYY_CUDA_BARE start typename ::cppyy_cuda::Built<                                        \
        decltype(CPPYY_CUDA_BARE start CPPYY_CUDA_BARE named(__VA_ARGS__)), decltype((__VA_ARGS__))>::type(__VA_ARGS__))

// The last argument of each declares `kept`.
#define CPPYY_CUDA_FOR(kept, head, ...) if (__VA_ARGS__; false) {} else for (CPPYY_CUDA_BARE head : kept)
#define CPPYY_CUDA_REFER(kept, declarator, ...) __VA_ARGS__; CPPYY_CUDA_BARE declarator = static_cast<decltype(kept)&&>(kept)
