// libstdc++'s header, and the policy by which a hash table grows, which the host has in its compiled library. The
// bucket counts are the host's, so that the order of the elements is the same.
#ifndef _CPPYY_CUDA_HASHTABLE_POLICY_H
#define _CPPYY_CUDA_HASHTABLE_POLICY_H
#include_next <bits/hashtable_policy.h>
#include <cppyy_cuda_bucket_counts.h>

namespace std::__detail {
inline size_t _Prime_rehash_policy::_M_next_bkt(size_t least) const {
    if (least == 0) return 1;
    const unsigned long* count = cppyy_cuda::BUCKET_COUNTS;
    while (*count < least && count[1]) ++count;
    _M_next_resize = *count * double(_M_max_load_factor);
    return *count;
}

inline pair<bool, size_t> _Prime_rehash_policy::_M_need_rehash(size_t buckets, size_t elements, size_t added) const {
    constexpr size_t FIRST_ROOM = 11;
    size_t room = elements + added;
    if (room <= _M_next_resize) return {false, 0};
    if (_M_next_resize == 0 && room < FIRST_ROOM) room = FIRST_ROOM;
    size_t filled = room / double(_M_max_load_factor), grown = buckets * _S_growth_factor;
    if (filled >= buckets) return {true, _M_next_bkt(filled < grown ? grown : filled + 1)};
    _M_next_resize = buckets * double(_M_max_load_factor);
    return {false, 0};
}
}  // namespace std::__detail
#endif
