// Finds the device's addresses of functions, and the vtable pointers of a class without constructing one.
// A destructor sets them all before its body runs; this one's body ends the thread, so no more of it runs.
#pragma once

namespace cppyy_cuda {
template <class T> struct Dying : T {
    __device__ ~Dying() {
        asm volatile("exit;" ::: "memory");
        __builtin_unreachable();
    }
};
template <int> struct Ticket {
    friend __device__ void write_vtables(Ticket, void* zeros);
};
// Instantiated explicitly, where even a private class may be named.
template <class T, int N, unsigned long SizeOnHost> struct Vtables {
    static_assert(!SizeOnHost || sizeof(T) == SizeOnHost, "the class has another size on the device");
    static_assert(sizeof(Dying<T>) == sizeof(T));
    friend __device__ void write_vtables(Ticket<N>, void* zeros) { ((Dying<T>*)zeros)->Dying<T>::~Dying(); }
};

template <int> struct CalleeTicket {
    friend __device__ void write_address(CalleeTicket, void* place);
};
// A pointer to a method starts with the address too.
template <auto Pointer, int N> struct Callee {
    friend __device__ void write_address(CalleeTicket<N>, void* place) { *(decltype(Pointer)*)place = Pointer; }
};
}  // namespace cppyy_cuda
