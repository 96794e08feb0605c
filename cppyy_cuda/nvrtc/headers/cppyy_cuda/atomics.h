// GCC's atomic built-ins. Each is sequentially consistent, whatever order it is asked for.
#pragma once

namespace cppyy_cuda {
// The device cannot do atomics on a thread's own memory, where no other thread can look anyway.
template <class T, class Change> T atomically(volatile T* place, Change change) {
    static_assert(sizeof(T) <= 8 && 8 % sizeof(T) == 0, "an atomic on the device has 1, 2, 4 or 8 bytes");
    T* p = const_cast<T*>(place);
    if (__isLocal(p)) {
        T old = *p;
        *p = change(old);
        return old;
    }
    // The containing 8-byte word serves every size.
    auto* word = (unsigned long long*)((size_t)p & ~size_t(7));
    size_t offset = (size_t)p & 7;
    for (unsigned long long seen = *(volatile unsigned long long*)word;;) {
        unsigned long long wanted = seen;
        T old;
        memcpy(&old, (char*)&seen + offset, sizeof(T));
        T next = change(old);
        memcpy((char*)&wanted + offset, &next, sizeof(T));
        __threadfence();
        unsigned long long found = atomicCAS(word, seen, wanted);
        if (found == seen) return __threadfence(), old;
        seen = found;
    }
}

// Integers wrap, and a pointer moves by bytes.
template <class T> struct AtomicArithmetic { using type = size_t; };
template <> struct AtomicArithmetic<float> { using type = float; };
template <> struct AtomicArithmetic<double> { using type = double; };
template <> struct AtomicArithmetic<long double> { using type = long double; };
template <class T> using Operand = typename AtomicArithmetic<T>::type;

template <int Size> struct Unsigned;
template <> struct Unsigned<1> { using type = unsigned char; };
template <> struct Unsigned<2> { using type = unsigned short; };
template <> struct Unsigned<4> { using type = unsigned; };
template <> struct Unsigned<8> { using type = unsigned long; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;
template <class T> Bits<T> bits_at(const T* p) {
    Bits<T> bits;
    memcpy(&bits, (const void*)p, sizeof bits);
    return bits;
}
}  // namespace cppyy_cuda

#define CPPYY_CUDA_ATOMIC(name, operation)                                               \
    template <class T, class U> T __atomic_fetch_##name(volatile T* p, U x, int) {       \
        using R = cppyy_cuda::Operand<T>;                                                \
        return cppyy_cuda::atomically(p, [x](T old) { return T(R(old) operation R(x)); }); \
    }                                                                                    \
    template <class T, class U> T __atomic_##name##_fetch(volatile T* p, U x, int) {     \
        using R = cppyy_cuda::Operand<T>;                                                \
        return T(R(__atomic_fetch_##name(p, x, 0)) operation R(x));                      \
    }
CPPYY_CUDA_ATOMIC(add, +)
CPPYY_CUDA_ATOMIC(sub, -)
CPPYY_CUDA_ATOMIC(and, &)
CPPYY_CUDA_ATOMIC(or, |)
CPPYY_CUDA_ATOMIC(xor, ^)
inline void __atomic_thread_fence(int) { __threadfence(); }
inline void __atomic_signal_fence(int) {}
template <class T> T __atomic_load_n(const volatile T* p, int) {
    T x = *p;
    __threadfence();
    return x;
}
template <class T, class U> void __atomic_store_n(volatile T* p, U x, int) {
    __threadfence();
    *p = x;
}
template <class T, class U> T __atomic_exchange_n(volatile T* p, U x, int) {
    return cppyy_cuda::atomically(p, [x](T) { return T(x); });
}
template <class T, class U> bool __atomic_compare_exchange_n(volatile T* p, T* expected, U x, bool, int, int) {
    T wanted = *expected;
    *expected = cppyy_cuda::atomically(p, [=](T old) { return old == wanted ? T(x) : old; });
    return *expected == wanted;
}

// These take objects of any type, and compare their bytes.
template <class T, class U> void __atomic_load(const volatile T* p, U* result, int) {
    auto bits = __atomic_load_n((const volatile cppyy_cuda::Bits<T>*)p, 0);
    memcpy((void*)result, &bits, sizeof bits);
}
template <class T, class U> void __atomic_store(volatile T* p, U* x, int) {
    __atomic_store_n((volatile cppyy_cuda::Bits<T>*)p, cppyy_cuda::bits_at(x), 0);
}
template <class T, class U, class V> void __atomic_exchange(volatile T* p, U* x, V* result, int) {
    auto bits = __atomic_exchange_n((volatile cppyy_cuda::Bits<T>*)p, cppyy_cuda::bits_at(x), 0);
    memcpy((void*)result, &bits, sizeof bits);
}
template <class T, class U, class V> bool __atomic_compare_exchange(volatile T* p, U* expected, V* x, bool, int, int) {
    auto bits = cppyy_cuda::bits_at(expected);
    auto* place = (volatile cppyy_cuda::Bits<T>*)p;
    bool was_equal = __atomic_compare_exchange_n(place, &bits, cppyy_cuda::bits_at(x), false, 0, 0);
    memcpy((void*)expected, &bits, sizeof bits);
    return was_equal;
}
inline bool __atomic_test_and_set(volatile void* p, int) { return __atomic_exchange_n((volatile char*)p, 1, 0); }
inline void __atomic_clear(volatile void* p, int) { __atomic_store_n((volatile char*)p, 0, 0); }
constexpr bool __atomic_always_lock_free(size_t size, const volatile void*) { return size <= 8; }
constexpr bool __atomic_is_lock_free(size_t size, const volatile void*) { return size <= 8; }
