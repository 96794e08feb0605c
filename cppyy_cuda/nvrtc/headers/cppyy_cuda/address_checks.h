// The slow path of an address check: stops the thread if an address is of the host's memory.
//
// link/passes/address_checks.py puts the calls in, and launch/host_ranges.py fills the table.
#pragma once
#include <cppyy_cuda/fail.h>

struct cppyy_cuda_HostRanges {
    unsigned char filter[CPPYY_CUDA_FILTER_BYTES];  // The inline part of a check reads this.
    char kernel[256], message[512];
    long count;

    // These follow the record: the start and the end of each range, in ascending order.
    __device__ unsigned long bound(long index) const { return ((const unsigned long*)(this + 1))[index]; }
};

extern "C" {
__device__ const cppyy_cuda_HostRanges* cppyy_cuda_host_ranges;

__device__ void cppyy_cuda_check_address(unsigned long address) {
    const cppyy_cuda_HostRanges& table = *cppyy_cuda_host_ranges;
    long passed = 0;
    for (long end = table.count; passed < end;) {
        long middle = (passed + end) / 2;
        if (table.bound(middle) <= address)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed % 2) cppyy_cuda::fail(table.message, table.kernel, 0);
}
}
