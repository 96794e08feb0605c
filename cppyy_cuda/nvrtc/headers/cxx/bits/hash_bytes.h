// libstdc++'s header, and its hash of strings and floating-point numbers, which is Austin Appleby's MurmurHash64A.
#ifndef _CPPYY_CUDA_HASH_BYTES_H
#define _CPPYY_CUDA_HASH_BYTES_H
#include_next <bits/hash_bytes.h>

namespace std {
inline size_t _Hash_bytes(const void* data, size_t size, size_t seed) {
    constexpr size_t MULTIPLIER = 0xc6a4a7935bd1e995;
    auto folded = [](size_t x) { return x ^ x >> 47; };
    size_t hash = seed ^ size * MULTIPLIER;
    for (size_t start = 0; start < size; start += 8) {
        size_t word = 0;
        for (size_t i = 0; i < 8 && start + i < size; ++i) word |= size_t(((const unsigned char*)data)[start + i]) << 8 * i;
        bool is_whole = start + 8 <= size;
        hash = (hash ^ (is_whole ? folded(word * MULTIPLIER) * MULTIPLIER : word)) * MULTIPLIER;
    }
    return folded(folded(hash) * MULTIPLIER);
}
}  // namespace std
#endif
