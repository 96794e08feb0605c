// Workloads over NVIDIA's device libraries.
#pragma once
#include <cub/block/block_reduce.cuh>
#include <curand_kernel.h>

template <class T> __device__ T block_sum(T x) {
    __shared__ typename cub::BlockReduce<T, 256>::TempStorage room;
    return cub::BlockReduce<T, 256>(room).Sum(x);
}
