// Detects and fills the gaps between base classes that NVRTC gets wrong. rewrite/workarounds/bases.py uses this.
//
// Where a base class ends in padding and needs an alignment gap before it, NVRTC's front end has the gap but its code
// generator leaves it out. The templates here repeat the Itanium ABI's placement of bases to find such a gap.
#pragma once

namespace cppyy_cuda {
template <class B> struct Followed : B {
    char cppyy_cuda_next;
    ~Followed();
};
// This is the size of a base without the padding at its end, where the next base or member may start.
template <class B> constexpr size_t data_size() {
#ifndef CPPYY_CUDA_OUTLINE
    if constexpr (!__is_empty(B)) return __INTADDR__(&((Followed<B>*)0)->cppyy_cuda_next);
#endif
    return 0;
}
template <class T> constexpr bool has_no_tail() {
    if constexpr (__is_class(T))
        if constexpr (!__is_final(T)) return data_size<T>() % alignof(T) == 0;
    return true;
}
template <class T> constexpr bool overlaps_safely = has_no_tail<T>();

// These fill a gap. An unnamed bit-field is no member, so an aggregate takes the same braces as before.
template <class B, int N> struct Padded : Padded<B, N - 1> {
    unsigned char : 8;
};
template <class B> struct Padded<B, 1> : B {
    unsigned char : 8;
};
template <int Class, int Base> struct Filler {
    friend constexpr bool operator==(const Filler&, const Filler&) { return true; }
};
template <class B, int N> struct AfterFilling;

struct BaseShape {
    size_t size, alignment, filled;
    bool is_polymorphic;
};
template <class B> constexpr BaseShape shape_of = {data_size<B>(), alignof(B), 0, __is_polymorphic(B)};
template <class B, int N>
constexpr BaseShape shape_of<AfterFilling<B, N>> = {data_size<B>(), alignof(B), N, __is_polymorphic(B)};

// A size of 0 stands for a filling that does not fit, as another instantiation of the class has asked for it.
struct GapFound {
    int base = -1, follows = -1, size = 0;
};
template <class... B> constexpr GapFound first_gap(bool has_vtable) {
    constexpr int count = sizeof...(B);
    const BaseShape shapes[] = {shape_of<B>..., {}};
    int primary = 0;
    while (primary < count && !shapes[primary].is_polymorphic) ++primary;
    int last = primary < count ? primary : -1;
    size_t end = primary < count ? shapes[primary].size : has_vtable ? sizeof(void*) : 0;
    for (int i = 0; i < count; ++i) {
        const BaseShape& base = shapes[i];
        if (i == primary || !base.size) continue;
        size_t gap = (base.alignment - end % base.alignment) % base.alignment;
        if (base.filled ? base.filled != gap : gap && base.size % base.alignment)
            return {i, last, base.filled ? 0 : int(gap)};
        end += gap + base.size;
        last = i;
    }
    return {};
}
// Only the specialisation for a class with no gap has `none`. For any other, NVRTC's error about that member spells out
// these arguments, which tell the rewrite what to fill.
template <int Class, int Base, int Follows, int Size> struct Gap {};
template <int Class> struct Gap<Class, -1, -1, 0> {
    static constexpr bool none = true;
};
template <int Class, bool HasVtable, class... B>
using FirstGap =
    Gap<Class, first_gap<B...>(HasVtable).base, first_gap<B...>(HasVtable).follows, first_gap<B...>(HasVtable).size>;

// Where a virtual base lies depends on the complete object. So the padding at its own end is filled instead.
template <int Size, class B> struct Tail {};
template <class B> struct Tail<0, B> {
    static constexpr bool none = true;
};
template <class B> using TailOf = Tail<int((alignof(B) - data_size<B>() % alignof(B)) % alignof(B)), B>;

template <class T> struct Complete {
    static T object;  // Only its address is used, from which the compiler knows where a virtual base is.
};

// A class that comes from the host is also checked in generated code, which the optimiser folds. If a base is
// misplaced, a call of this undefined function remains, and link/checks.py refuses the kernel.
template <class Derived> void misplaced_base();
template <int> struct BaseTicket {
    friend void check_base(BaseTicket, char* object);
};
// It is instantiated explicitly, where even a private class may be named.
template <class Derived, class Base, int N> struct BaseCheck {
    friend void check_base(BaseTicket<N>, char* object) {
        if (object && (&(char&)(Base&)*(Derived*)object - object) % alignof(Base)) misplaced_base<Derived>();
    }
};
}  // namespace cppyy_cuda
