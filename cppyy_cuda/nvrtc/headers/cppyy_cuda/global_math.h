// Makes a call such as `::sqrt(1.0f)` convert its argument as it does on a host that has only C's function of that
// name, though NVRTC has overloads of it built in. rewrite/workarounds/global_math.py uses this.
#pragma once

namespace cppyy_cuda {
struct AnyProbe {};
struct Probe : AnyProbe {};
// The callee is first called with a `Probe`, unevaluated. The result has this type if the name finds only the global
// functions, and not those of std.
template <class Parameter> struct OnlyOfC {};

template <class T> constexpr bool is_object = __is_class(Unreferenced<T>) || __is_union(Unreferenced<T>);
template <bool> struct HasObjects {};
template <class... T> HasObjects<(is_object<T> || ...)> objects_among(const T&...);

template <class Found, class Others, class T> struct Taken { using type = T; };
template <class Parameter, class T> struct Taken<OnlyOfC<Parameter>, HasObjects<false>, T> { using type = Parameter; };

template <class Found, class Others, class T, class = If<!is_object<T>>>
constexpr typename Taken<Found, Others, T>::type as_in_c(T number) { return number; }
template <class Found, class Others, class T, class = If<is_object<T>>, class = void>
constexpr T&& as_in_c(T&& object) { return static_cast<T&&>(object); }
}  // namespace cppyy_cuda

#define CPPYY_CUDA_PROBE(name, Parameter)                                  \
    cppyy_cuda::OnlyOfC<Parameter> name(const cppyy_cuda::AnyProbe&);      \
    namespace std { void name(const cppyy_cuda::Probe&); }
#define CPPYY_CUDA_AS_IN_C(callee, ...) \
    ::cppyy_cuda::as_in_c<decltype(callee(::cppyy_cuda::Probe())), decltype(::cppyy_cuda::objects_among(__VA_ARGS__))>
