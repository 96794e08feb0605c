// Finds the device's addresses of functions, and the vtable pointers of a class, for the address table.
//
// No constructor can be called for that, as its arguments are unknown. But a destructor also sets every vtable pointer
// before its body runs. So a derived class's destructor is run on zeroed memory, and its body ends the thread before
// any destructor of the user's can run.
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
// This is instantiated explicitly, where even a private class may be named. The friend function makes its code callable
// without that name.
template <class T, int N, unsigned long SizeOnHost> struct Vtables {
    static_assert(!SizeOnHost || sizeof(T) == SizeOnHost, "the class has another size on the device");
    static_assert(sizeof(Dying<T>) == sizeof(T));
    friend __device__ void write_vtables(Ticket<N>, void* zeros) { ((Dying<T>*)zeros)->Dying<T>::~Dying(); }
};

template <int> struct CalleeTicket {
    friend __device__ void write_address(CalleeTicket, void* place);
};
// Writes the address of a function. A pointer to a member function begins with the address too.
template <auto Pointer, int N> struct Callee {
    friend __device__ void write_address(CalleeTicket<N>, void* place) { *(decltype(Pointer)*)place = Pointer; }
};
}  // namespace cppyy_cuda
