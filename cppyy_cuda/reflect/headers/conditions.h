// What our headers use in place of `requires`, as the host may run C++17. It includes nothing.
#pragma once

namespace cppyy_cuda {
template <bool> struct Condition {};
template <> struct Condition<true> { using type = void; };
// As a default template argument, this removes a template from the candidates unless the condition holds.
template <bool holds> using If = typename Condition<holds>::type;

template <class...> struct Validity { using type = void; };
// This is void, where all these types are valid.
template <class... T> using Valid = typename Validity<T...>::type;

template <class T> T&& value_of() noexcept;
template <class T, class U> constexpr bool is_same = false;
template <class T> constexpr bool is_same<T, T> = true;

template <class T> struct RemoveReference { using type = T; };
template <class T> struct RemoveReference<T&> { using type = T; };
template <class T> struct RemoveReference<T&&> { using type = T; };
template <class T> using Unreferenced = typename RemoveReference<T>::type;
template <class T> constexpr bool is_object = __is_class(Unreferenced<T>) || __is_union(Unreferenced<T>);

template <class Nothing, template <class...> class Use, class... T> constexpr bool detected = false;
template <template <class...> class Use, class... T> constexpr bool detected<Valid<Use<T...>>, Use, T...> = true;
// This says whether the alias `Use` is valid for these types.
template <template <class...> class Use, class... T> constexpr bool can = detected<void, Use, T...>;

template <class T, class = If<!__is_class(T)>> using IfNoClass = T;
template <class T> using Square = decltype(value_of<IfNoClass<T>&>() * value_of<T&>());
template <class T> using Parity = decltype(value_of<IfNoClass<T>&>() % 2);
template <class T> constexpr bool is_number = can<Square, T>;
}  // namespace cppyy_cuda
