// Makes a call such as `::sqrt(1.0f)` convert its argument as it does on a host that has only C's function of that
// name, though NVRTC has overloads of it built in. rewrite/workarounds/global_math.py uses this.
#pragma once

namespace cppyy_cuda {
// The file's own functions of the name are none, or for its own types, or a template that would take any number.
enum class Own { NONE, OVERLOAD, TEMPLATE };

// The callee is first called with a `Probe`, unevaluated. The result is void if the name also finds those of std.
struct AnyProbe {};
struct Probe : AnyProbe {};
struct OnlyOfC {};

template <bool> struct HasObjects {};
template <class... T> HasObjects<(is_object<T> || ...)> objects_among(const T&...);

template <class To> void take(To);
template <class T> T&& some();
template <class From, class To> constexpr auto converts(int) -> decltype(take<To>(some<From>()), true) { return true; }
template <class From, class To> constexpr bool converts(...) { return false; }

// `Parameter` is that of C's function, and `T` is the type of the first argument. The result is what is passed on.
template <Own own, class Parameter, class Found, class Others, class T> struct Taken {
    static constexpr bool finds_only_c = !is_same<Found, void>;
    static constexpr bool is_number = !is_object<T> && is_same<Others, HasObjects<false>>;
    static constexpr bool is_like_a_number = is_object<T> && converts<T, Parameter>(0);
    static_assert(!finds_only_c || own != Own::TEMPLATE || !is_number,
                  "an overload that NVRTC has built in could take this call from the file's own template: rename that");
    static_assert(!finds_only_c || own != Own::OVERLOAD || !is_like_a_number,
                  "an overload that NVRTC has built in could take this object: convert it, or rename the file's own overloads");
    static constexpr bool is_converted = finds_only_c && own != Own::TEMPLATE && (is_number || is_like_a_number);
};
template <bool is_converted, class Parameter, class Otherwise> struct Passed { using type = Otherwise; };
template <class Parameter, class Otherwise> struct Passed<true, Parameter, Otherwise> { using type = Parameter; };

template <Own own, class Parameter, class Found, class Others, class T, class = If<!is_object<T>>>
constexpr typename Passed<Taken<own, Parameter, Found, Others, T>::is_converted, Parameter, T>::type as_in_c(T number) {
    return number;
}
template <Own own, class Parameter, class Found, class Others, class T, class = If<is_object<T>>, class = void>
constexpr typename Passed<Taken<own, Parameter, Found, Others, T>::is_converted, Parameter, T&&>::type as_in_c(T&& object) {
    return static_cast<T&&>(object);
}
}  // namespace cppyy_cuda

#define CPPYY_CUDA_PROBE(name)                                 \
    cppyy_cuda::OnlyOfC name(const cppyy_cuda::AnyProbe&);     \
    namespace std { void name(cppyy_cuda::Probe&&); }
#define CPPYY_CUDA_AS_IN_C(own, Parameter, callee, ...)                                                \
    ::cppyy_cuda::as_in_c<::cppyy_cuda::Own::own, Parameter, decltype(callee(::cppyy_cuda::Probe())), \
                          decltype(::cppyy_cuda::objects_among(__VA_ARGS__))>
