// std::underlying_type as the host's compilers have it. rewrite/workarounds/underlying_types.py uses this.
#pragma once

namespace cppyy_cuda {
// Only an enum with a fixed underlying type can be made from a number in braces.
template <class E> constexpr auto is_fixed(int) -> decltype(E{0}, true) { return true; }
template <class E> constexpr bool is_fixed(...) { return false; }

template <class E, bool is_plain> struct UnderlyingType : std::underlying_type<E> {};
template <class E> struct UnderlyingType<E, true> {
    using type = std::conditional_t<cppyy_cuda_is_signed((E*)nullptr), __underlying_type(E), std::make_unsigned_t<E>>;
};
}  // namespace cppyy_cuda

namespace std {
template <class E> struct cppyy_cuda_underlying_type
    : ::cppyy_cuda::UnderlyingType<remove_cv_t<E>, __is_enum(E) && !::cppyy_cuda::is_fixed<E>(0)> {};
template <class E> using cppyy_cuda_underlying_type_t = typename cppyy_cuda_underlying_type<E>::type;
}  // namespace std
