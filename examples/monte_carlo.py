"""Prices an option with cuRAND's generator, CUB's reduction and a payoff written in Python.

pip install nvidia-curand
"""

import cppyy_cuda  # isort: skip
import math

import numba
import numpy as np
from cppyy import gbl
from numba import cuda

BLOCKS, THREADS, PATHS = 1024, 256, 256
SPOT, STRIKE, VOLATILITY = 100.0, 105.0, 0.2

cppyy_cuda.cudadef("""
#include <cub/block/block_reduce.cuh>
#include <curand_kernel.h>

template <class Payoff, class State>
__device__ double mean_payoff(Payoff payoff, State& state, double spot, double volatility, int paths) {
    double sum = 0;
    for (int i = 0; i < paths; ++i)
        sum += payoff(spot * exp(volatility * (curand_normal_double(&state) - volatility / 2)));
    return sum / paths;
}

template <int Threads> __device__ double block_mean(double x) {
    using Reduce = cub::BlockReduce<double, Threads>;
    __shared__ typename Reduce::TempStorage room;
    return Reduce(room).Sum(x) / Threads;
}
""")


@cuda.jit(device=True)
def call(price):
    return max(price - STRIKE, 0.0)


@cuda.jit
def simulate(seed, means):
    state = gbl.curandStatePhilox4_32_10_t()
    gbl.curand_init(seed, cuda.grid(1), 0, state)
    mean = gbl.block_mean[THREADS](gbl.mean_payoff(call, state, SPOT, VOLATILITY, PATHS))
    if cuda.threadIdx.x == 0:
        means[cuda.blockIdx.x] = mean


def black_scholes():
    d = math.log(SPOT / STRIKE) / VOLATILITY + VOLATILITY / 2
    return (SPOT * math.erfc(-d / 2**0.5) - STRIKE * math.erfc((VOLATILITY - d) / 2**0.5)) / 2


def main():
    if not cuda.is_available():
        return print(
            f"No GPU: linked {cppyy_cuda.compile(simulate, (numba.int64, numba.float64[::1]))}, and ran nothing."
        )
    means = cuda.device_array(BLOCKS)
    simulate[BLOCKS, THREADS](1, means)
    means = means.copy_to_host()
    price, error = means.mean(), means.std() / np.sqrt(BLOCKS)
    print(f"{BLOCKS * THREADS * PATHS} paths give {price:.4f} +- {error:.4f}; the formula gives {black_scholes():.4f}")
    assert abs(price - black_scholes()) < 5 * error


if __name__ == "__main__":
    main()
