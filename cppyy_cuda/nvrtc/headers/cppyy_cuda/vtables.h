// Finds the device's addresses of functions, and the vtable pointers of a class, for the address table.
//
// No constructor can be called for that, as its arguments are unknown. But a destructor also sets every vtable pointer
// before its body runs. So a derived class's destructor is run on zeroed memory, and its body ends the thread before
// any destructor of the user's can run.
//
// The host's objects thus have that derived class's vtable on the device. If the kernel itself may call the destructor
// in it, the class is compiled again with one that knows the dummy object by its address.
#pragma once

namespace cppyy_cuda {
enum class Destructor { UNUSED, STOPS, RUNS };  // This is as in rewrite/generated.py.
template <int N> __device__ void* dummy;

[[noreturn]] __forceinline__ __device__ void end_the_thread() {
    asm volatile("exit;" ::: "memory");
    __builtin_unreachable();
}
template <int N, class T, Destructor destructor> struct Dying : T {
    __device__ ~Dying() {
        if constexpr (destructor == Destructor::UNUSED) end_the_thread();
        else if (dummy<N> == this) dummy<N> = nullptr, end_the_thread();
        if constexpr (destructor == Destructor::STOPS)
            fail("an object from the host that all threads share cannot be destroyed through a virtual destructor. "
                 "Give each thread its own with per_thread, or make the object in the kernel", "delete", 0);
    }
};
template <int> struct Ticket {
    friend __device__ void write_vtables(Ticket, void* zeros);
};
// This is instantiated explicitly, where even a private class may be named. The friend function makes its code callable
// without that name.
template <class T, int N, unsigned long SizeOnHost, Destructor destructor> struct Vtables {
    using Derived = Dying<N, T, destructor>;
    static_assert(!SizeOnHost || sizeof(T) == SizeOnHost, "the class has another size on the device");
    static_assert(sizeof(Derived) == sizeof(T));
    friend __device__ void write_vtables(Ticket<N>, void* zeros) {
        if constexpr (destructor != Destructor::UNUSED) dummy<N> = zeros;
        ((Derived*)zeros)->Derived::~Derived();
    }
};

// A thread's own counter of a shared_ptr from the host, which marshal/headers/thread_plan.h fills in. It stands in for
// libstdc++'s `_Sp_counted_base`, whose destructors have the first two slots, and `_M_dispose` the third.
template <int N, class T, bool is_deleted> struct Disposer {
    int use_count, weak_count;
    T* object;

    virtual __device__ void complete_destructor() {}
    virtual __device__ void deleting_destructor() {}
    virtual __device__ void dispose() {
        T* own;  // The register's name tells link/analysis/owners.py which objects this may be.
        asm volatile("{ .reg .b64 cppyy_cuda_disposed_%2; mov.b64 cppyy_cuda_disposed_%2, %1;"
                     "mov.b64 %0, cppyy_cuda_disposed_%2; }" : "=l"(own) : "l"(object), "n"(N));
        if constexpr (is_deleted) delete own;
        else own->~T();
    }
};
// The address table gives this a destructor that stops the thread.
template <int N> struct Indestructible {
    __device__ ~Indestructible();
};
template <int> struct DisposerTicket {
    friend __device__ void write_disposer(DisposerTicket, void* place);
};
template <class T, int N, bool is_deleted> struct DisposerOf {
    friend __device__ void write_disposer(DisposerTicket<N>, void* place) { ::new (place) Disposer<N, T, is_deleted>; }
};

template <int> struct CalleeTicket {
    friend __device__ void write_address(CalleeTicket, void* place);
};
// Writes the address of a function. A pointer to a member function begins with the address too.
template <auto Pointer, int N> struct Callee {
    friend __device__ void write_address(CalleeTicket<N>, void* place) { *(decltype(Pointer)*)place = Pointer; }
};
}  // namespace cppyy_cuda
