// Keeps the counts of shared_ptrs. patches.py makes libstdc++ call these functions.
//
// A count from the host has a high bit set. It then never changes, so no thread destroys an object that others use.
// link/analysis/owners.py finds where a kernel could tell, and a thread's own copy of such a count has no such bit.
#pragma once

namespace cppyy_cuda {
constexpr int PINNED_COUNT = 1 << 30;
#ifdef CPPYY_CUDA_OUTLINE
int add_count(int* count, int change);
bool add_owner(int* count, bool, int, int);
template <class Count> const Count& asked(const Count& count);
#else
inline int add_count(int* count, int change) {
    return *(volatile int*)count & PINNED_COUNT ? PINNED_COUNT : __atomic_fetch_add(count, change, 0);
}
// Adds one to a count unless it is zero, and says whether it was not. This replaces the compare-and-swap loop of
// `weak_ptr::lock`, which launch/spin_waits.py cannot tell from a wait, and ignores that call's last arguments.
inline bool add_owner(int* count, bool, int, int) {
    return *(volatile int*)count & PINNED_COUNT || atomically(count, [](int old) { return old + (old != 0); });
}
// Shows the analysis whose count the code reads. `count` is a `__shared_count` or a `__weak_count`: one pointer.
template <class Count> __forceinline__ const Count& asked(const Count& count) {
    void* counter;
    memcpy(&counter, &count, sizeof counter);
    asm volatile("{ .reg .b64 cppyy_cuda_asked; mov.b64 cppyy_cuda_asked, %0; }" : : "l"(counter));
    return count;
}
#endif
}  // namespace cppyy_cuda
