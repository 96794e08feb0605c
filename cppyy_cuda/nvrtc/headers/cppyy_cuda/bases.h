// NVRTC's code generator may put a base with tail padding at a misaligned place, although its front end has it right.
// So the check is in code: if it fails, a call of an undefined function is left for the link to find.
#pragma once

namespace cppyy_cuda {
template <class Derived> __device__ void misplaced_base();
template <int> struct BaseTicket {
    friend __device__ void check_base(BaseTicket, char* object);
};
// Instantiated explicitly, where even a private class may be named.
template <class Derived, class Base, int N> struct BaseCheck {
    friend __device__ void check_base(BaseTicket<N>, char* object) {
        if (object && (&(char&)(Base&)*(Derived*)object - object) % alignof(Base)) misplaced_base<Derived>();
    }
};
}  // namespace cppyy_cuda
