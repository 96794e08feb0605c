// The templates with which cling_oracle.py and probe.py ask Cling about types, addresses and layouts.
// Each writes its answer into a buffer with `tell`, as lines of text. A type is one line for each part, the outermost first.
#pragma once
#include <complex>
#include <iostream>
#include <sstream>
#include <tuple>
#include <type_traits>
#include <typeinfo>

#include "conditions.h"

namespace cppyy_cuda {
[[noreturn]] inline void fail(const char* message, const char*, int) { throw std::runtime_error(message); }

namespace probe {
// Python reads the answer from here. A callback would give up the GIL inside Cling's lock, and deadlock with a thread.
extern "C" char cppyy_cuda_answer[1 << 18];
char cppyy_cuda_answer[1 << 18];
void cppyy_cuda_tell(const char* kind, const char* name, const char* key, long size, long align, long bits) {
    size_t used = strlen(cppyy_cuda_answer), room = sizeof cppyy_cuda_answer - used;
    snprintf(cppyy_cuda_answer + used, room, "%s\t%s\t%s\t%ld\t%ld\t%ld\n", kind, name, key, size, align, bits);
}

inline void tell(const char* kind, long size = 0) { cppyy_cuda_tell(kind, "", "", size, 0, 0); }

// Makes an expression depend on a template parameter, so that being invalid is no error.
struct Late {
    template <class T> using Is = T;
};
template <class T> struct Key {};

// Python adds an overload of number_of for each type that it has had described.
// Cling spoils a class that an invalid question instantiates, so no two questions share one that has members.
template <long N> using Number = char (&)[N + 1];
Number<0> number_of(void*);
template <int Question, class T, long N> struct Answer {
    using Type = T;
    char size[N + 1];
};

template <class T> struct IsComplex : std::false_type {};
template <> struct IsComplex<std::complex<float>> : std::true_type {};
template <> struct IsComplex<std::complex<double>> : std::true_type {};

// The flags of `Class` in types.py, the first in the lowest bit.
template <class T> constexpr long traits() {
    if constexpr (std::is_class_v<T> || std::is_union_v<T>)
        return std::is_trivially_destructible_v<T> | std::is_trivially_copyable_v<T> << 1 | std::is_polymorphic_v<T> << 2 |
               std::is_aggregate_v<T> << 3 | std::is_abstract_v<T> << 4;
    else return 3;
}

template <class T> const char* name_of() { return __PRETTY_FUNCTION__; }

// A new `When` makes a new instantiation, which sees whether a class has been completed since the last.
template <int When, class T, class = void> constexpr bool is_complete = false;
template <int When, class T> constexpr bool is_complete<When, T, decltype(void(sizeof(T)))> = true;

template <int When, class T> void named(const char* kind) {
    if constexpr (is_complete<When, T>)
        cppyy_cuda_tell(kind, name_of<T>(), typeid(Key<T>).name(), sizeof(T), alignof(T), traits<T>());
    else cppyy_cuda_tell(kind, name_of<T>(), typeid(Key<T>).name(), 0, 1, 0);
}

template <int When, class T> void describe() {
    using Plain = std::remove_cv_t<T>;
    using Target = std::remove_pointer_t<Plain>;
    if constexpr (std::is_reference_v<T>) tell("reference"), describe<When, std::remove_reference_t<T>>();
    else if constexpr (!std::is_same_v<T, Plain>) tell(std::is_const_v<T> ? "const" : "volatile"), describe<When, Plain>();
    else if constexpr (std::is_void_v<T>) tell("void");
    else if constexpr (std::is_array_v<T>) tell("array", std::extent_v<T>), describe<When, std::remove_extent_t<T>>();
    else if constexpr (std::is_pointer_v<T> && !std::is_function_v<Target>) tell("pointer"), describe<When, Target>();
    else if constexpr (std::is_enum_v<T>) named<When, T>("enum"), describe<When, std::underlying_type_t<T>>();
    else if constexpr (std::is_arithmetic_v<T> || IsComplex<T>::value) named<When, T>("scalar");
    else if constexpr (std::is_function_v<T>) tell("void");
    else named<When, T>("class");
}

// An explicit instantiation may name private members; its friend hands them on.
template <int> struct Ticket {
    friend auto redeem(Ticket);
};
template <int N, auto* Address> struct Expose {
    friend auto redeem(Ticket<N>) { return Address; }
};

// __builtin_dump_struct passes a width for bit-fields alone.
struct BitFieldFinder {
    template <class... A> void operator()(const A&...) const {}
    template <class F, class I, class T, class N, class V>
    void operator()(const F&, const I&, const T&, const N& name, const unsigned long&, const V&) const { tell(name); }
};
template <class T, int> struct BitFields {
    static int find() {
        // Any reference or vtable pointer in the dummy leads to zeros.
        static char zeros[8192];
        alignas(T) alignas(8) static void* dummy[sizeof(T) / 8 + 1];
        for (void*& word : dummy) word = zeros + 4096;
        BitFieldFinder finder;
        __builtin_dump_struct((T*)dummy, finder);
        return 0;
    }
    static int answered;
};
template <class T, int N> int BitFields<T, N>::answered = find();

// In a constant expression the compiler knows the complete object, so it needs no vtable to find a virtual base.
template <class Derived, class Base, int> struct VirtualBase {
    static int find() {
        static union Room {
            Derived object;
            Room() {}
            ~Room() {}
        } room;
        constexpr const Base* base = (const Base*)__builtin_addressof(room.object);
        return tell("", (const char*)base - (const char*)&room), 0;
    }
    static int answered;
};
template <class Derived, class Base, int N> int VirtualBase<Derived, Base, N>::answered = find();

// Tells the first word of a pointer to a function or a method.
template <auto Pointer, int> struct FirstWord {
    static int find() {
        auto pointer = Pointer;
        long word;
        return memcpy(&word, &pointer, sizeof word), tell("", word), 0;
    }
    static int answered;
};
template <auto Pointer, int N> int FirstWord<Pointer, N>::answered = find();

template <class T> T* pointer_to(unsigned long address) { return (T*)address; }

// Gives what Cling's command `.I` prints: its include options, one word to a line.
template <class Interpreter> std::string include_options() {
    std::ostringstream text;
    auto* old = std::cout.rdbuf(text.rdbuf());
    Interpreter::Instance()->ProcessLine(".I");
    std::cout.rdbuf(old);
    return text.str();
}
}  // namespace probe
}  // namespace cppyy_cuda
