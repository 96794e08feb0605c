// Storage for a static that has a dynamic initialiser, which rewrite/statics.py puts in the variable's place.
//
// If the host has initialised its own copy, a launch writes that value here and marks it FROM_HOST. Otherwise the first
// thread that needs the static builds it, under a spin lock. link/static_storage.py checks that the result is the
// host's.
#pragma once

namespace cppyy_cuda {
// The storage points to one of these, so that the link can read the static's type from this symbol's name.
template <class T> __device__ char type_tag;

template <class T> struct Stored { using type = T; };
template <class T> struct Stored<T&> { using type = T*; };

enum State : unsigned long long { EMPTY, BEING_BUILT, BUILT, FROM_HOST };

// The value comes first, and the state is 16 bytes before the end. launch/variables.py writes both.
template <class T> struct alignas(alignof(T) < 16 ? 16 : alignof(T)) Static {
    static constexpr size_t unit = alignof(T) < 16 ? 16 : alignof(T);
    char bytes[(sizeof(T) + unit - 1) / unit * unit + unit - 16];
    unsigned long long state;
    const char* type;
};

// One thread runs the initialiser while the others wait. This is not inlined, so that the link can find it by its name
// and see which variables the initialiser reaches.
template <class Name, class T, class Build> __attribute__((noinline)) void build_once(Static<T>* storage, Build build) {
#ifndef CPPYY_CUDA_OUTLINE
    // The points-to analysis (link/analysis/points_to.py) looks for a register of this name. It does not count the
    // writes through it, as to initialise a static is no race.
    Static<T>* shared;
    asm volatile("{ .reg .b64 cppyy_cuda_unwatched; mov.b64 cppyy_cuda_unwatched, %1; mov.b64 %0, cppyy_cuda_unwatched; }"
                 : "=l"(shared) : "l"(storage));
    // A thread's own copy is in local memory, which has no atomics and needs none. CUDA 13.0 cannot link `__isLocal`.
    int is_own_copy;
    asm("{ .reg .pred is_local; isspacep.local is_local, %1; selp.s32 %0, 1, 0, is_local; }" : "=r"(is_own_copy) : "l"(shared));
    volatile unsigned long long& state = shared->state;
    while (state != BUILT) {
        leave_if_another_failed();
        if (!is_own_copy && atomicCAS(&shared->state, EMPTY, BEING_BUILT) != EMPTY) continue;
        build((void*)shared->bytes);
        __threadfence();
        state = BUILT;
    }
    __threadfence();
#endif
}

template <class Name, class T, class Build> void initialise(Static<T>& shared, Build build) {
    if (shared.state != FROM_HOST) build_once<Name>(&shared, build);
}
}  // namespace cppyy_cuda
