"""The kernels that contenders share, each around the function that it is given."""

import math

from compiler import cuda
from numpy import float32, int32


def saxpy(axpy):
    def kernel(n, out, x, y):
        i = cuda.grid(1)
        if i < n:
            out[i] = axpy(float32(2), x[i], y[i])

    return kernel


def grid_stride(axpy):
    def kernel(n, out, x, y):
        for i in range(cuda.grid(1), n, cuda.gridsize(1)):
            out[i] = axpy(float32(2), x[i], y[i])

    return kernel


def options(price):
    def kernel(n, out, spot, strike, years):
        i = cuda.grid(1)
        if i < n:
            out[i] = price(spot[i], strike[i], years[i])

    return kernel


def solves(solve):
    def kernel(n, out, matrices, rights):
        i = cuda.grid(1)
        if i < n:
            solve(matrices[i], rights[i], out[i])

    return kernel


def perlin(noise):
    def kernel(n, out):
        i = cuda.grid(1)
        if i < n:
            out[i] = noise(float32(int32(i & 8191)) / float32(64), float32(int32(i >> 13)) / float32(64))

    return kernel


def reduction(block_sum):
    def kernel(n, out, x):
        total = float32(0)
        for k in range(16):
            total += x[cuda.blockIdx.x * 4096 + k * 256 + cuda.threadIdx.x]
        total = block_sum(total)
        if cuda.threadIdx.x == 0:
            out[cuda.blockIdx.x] = total

    return kernel


@cuda.jit(device=True)
def payoff(normal):
    return max(math.exp(float32(0.2) * normal) - float32(1), float32(0))
