// The storage of a static that gets the host's value, or is initialised on the device if the host has none yet.
#pragma once

namespace cppyy_cuda {
// The link reads a static's type from the name of this.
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

// One thread builds it while the others wait. The link looks at what this reaches, so it keeps its name.
template <class Name, class T, class Build> __attribute__((noinline)) void build_once(Static<T>* storage, Build build) {
#ifndef CPPYY_CUDA_OUTLINE
    // link/analysis/points_to.py knows this register, and does not count the writes through it.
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
