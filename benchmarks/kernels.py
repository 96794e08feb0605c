"""Each workload as a Numba kernel that calls the C++, and as one in pure Numba or over hand-written wrappers."""

import cppyy_cuda  # isort: skip
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cppyy
import numpy as np
from cppyy import gbl
from numba import cuda, float32, int32

HERE = Path(__file__).parent
cppyy.include(str(HERE / "workloads.h"))
cppyy.include(str(HERE / "libraries.h"))
cppyy.cppdef("#define STB_PERLIN_IMPLEMENTATION\n#include <stb/stb_perlin.h>")
cppyy_cuda.cudadef(f'#include "{HERE / "device_libraries.cuh"}"')
work, glm = gbl.work, gbl.glm
VEC3, PARTICLE, VEC4 = map(cppyy_cuda.dtype, (work.Vec3, work.Particle, glm.vec4))

wrapped_axpy = cuda.declare_device("wrapped_axpy", "f4(f4, f4, f4)")
wrapped_black_scholes = cuda.declare_device("wrapped_black_scholes", "f8(f8, f8, f8)")
wrapped_pull = cuda.declare_device("wrapped_pull", "i4(u8, i4, i4, u8)")
wrapped_step = cuda.declare_device("wrapped_step", "i4(u8, i8, f4)")
wrapped_solve = cuda.declare_device("wrapped_solve", "i4(u8, u8, u8, i8)")
wrapped_noise = cuda.declare_device("wrapped_noise", "f4(f4, f4)")
wrapped_block_sum = cuda.declare_device("wrapped_block_sum", "f4(f4)")


def saxpy(axpy):
    def kernel(n, out, x, y):
        i = cuda.grid(1)
        if i < n:
            out[i] = axpy(float32(2), x[i], y[i])

    return kernel


def options(price):
    def kernel(n, out, spot, strike, years):
        i = cuda.grid(1)
        if i < n:
            out[i] = price(spot[i], strike[i], years[i])

    return kernel


@cuda.jit(device=True)
def black_scholes(spot, strike, years):
    spread = 0.3 * math.sqrt(years)
    d = (math.log(spot / strike) + 0.02 * years) / spread + 0.5 * spread
    return 0.5 * (
        spot * math.erfc(-d * 0.5**0.5) - strike * math.exp(-0.02 * years) * math.erfc((spread - d) * 0.5**0.5)
    )


def n_body(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        out[i] = work.pull(bodies, n, bodies[i])


def n_body_wrapped(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        wrapped_pull(bodies.ctypes.data, n, i, out.ctypes.data)


def n_body_python(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        at, total = work.Vec3(bodies[i]), work.Vec3()
        for j in range(n):
            d = bodies[j] - at
            total = total + d * d.inverse_cube()
        out[i] = total


def n_body_numba(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        x, y, z = bodies[3 * i], bodies[3 * i + 1], bodies[3 * i + 2]
        ax = ay = az = float32(0)
        for j in range(n):
            dx, dy, dz = bodies[3 * j] - x, bodies[3 * j + 1] - y, bodies[3 * j + 2] - z
            squared = dx * dx + dy * dy + dz * dz + float32(0.01)
            k = float32(1) / (squared * math.sqrt(squared))
            ax, ay, az = ax + dx * k, ay + dy * k, az + dz * k
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = ax, ay, az


def particles(n, everyone):
    i = cuda.grid(1)
    if i < n:
        everyone[i].step(float32(0.01))


def particles_wrapped(n, everyone):
    i = cuda.grid(1)
    if i < n:
        wrapped_step(everyone.ctypes.data, i, float32(0.01))


def particles_numba(n, everyone):
    i = cuda.grid(1)
    if i < n:
        for k in range(6 * i, 6 * i + 3):
            speed = everyone[k + 3] - everyone[k] * float32(0.01)
            everyone[k], everyone[k + 3] = everyone[k] + speed * float32(0.01), speed


def rays(n, out, spheres):
    i = cuda.grid(1)
    if i < n:
        half = float32(1024)
        way = glm.normalize(glm.vec3(float32(int32(i & 2047)) - half, float32(int32(i >> 11)) - half, half))
        normal, nearest = glm.vec3(float32(0)), float32(1e9)
        for j in range(64):
            centre = glm.vec3(spheres[j])
            along = glm.dot(centre, way)
            inside = spheres[j].w - glm.dot(centre, centre) + along * along
            if inside > float32(0) and along - math.sqrt(inside) < nearest:
                nearest = along - math.sqrt(inside)
                normal = glm.normalize(way * nearest - centre)
        out[i] = glm.reflect(way, normal).y


def solves(n, out, matrices, rights):
    i = cuda.grid(1)
    if i < n:
        work.solve(matrices[i], rights[i], out[i])


def solves_wrapped(n, out, matrices, rights):
    i = cuda.grid(1)
    if i < n:
        wrapped_solve(matrices.ctypes.data, rights.ctypes.data, out.ctypes.data, i)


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
def shuffling_sum(x):
    partial = cuda.shared.array(8, float32)
    for distance in (16, 8, 4, 2, 1):
        x += cuda.shfl_down_sync(0xFFFFFFFF, x, distance)
    if cuda.laneid == 0:
        partial[cuda.threadIdx.x // 32] = x
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        for warp in range(1, 8):
            x += partial[warp]
    return x


def monte_carlo(n, out):
    i, state, total = cuda.grid(1), gbl.curandStatePhilox4_32_10_t(), float32(0)
    gbl.curand_init(1, i, 0, state)
    for _ in range(256):
        total += max(math.exp(float32(0.2) * gbl.curand_normal(state)) - float32(1), float32(0))
    out[i] = total


@dataclass(frozen=True)
class Workload:
    name: str
    rival: str  # in hand_written.cu
    threads: int
    arrays: Callable  # from a function that gives random numbers; the first array holds the result
    ours: Callable
    numba: Callable | None = None  # these two take arrays of structs as flat floats
    wrapped: Callable | None = None


def _bodies(random, n):
    return [np.zeros(n, VEC3), random(3 * n).view(VEC3)]


def _spheres(random, n):
    return [
        np.zeros(n, "f4"),
        (random(64, 4) * np.float32([16, 16, 4, 1]) + np.float32([-8, -8, 8, 0])).ravel().view(VEC4),
    ]


device = cuda.jit(device=True)
WORKLOADS = [
    Workload(
        "saxpy",
        "saxpy",
        1 << 26,
        lambda r, n: [r(n), r(n), r(n)],
        saxpy(work.axpy),
        saxpy(device(lambda a, x, y: a * x + y)),
        saxpy(wrapped_axpy),
    ),
    Workload(
        "Black-Scholes",
        "options",
        1 << 25,
        lambda r, n: [r(n).astype("f8") + 1 for _ in range(4)],
        options(work.black_scholes),
        options(black_scholes),
        options(wrapped_black_scholes),
    ),
    Workload("N-body, loop in C++", "n_body", 1 << 16, _bodies, n_body, n_body_numba, n_body_wrapped),
    Workload("N-body, Python for loop", "n_body", 1 << 16, _bodies, n_body_python, n_body_numba),
    Workload(
        "Particles, array of structs",
        "particles",
        1 << 24,
        lambda r, n: [r(6 * n).view(PARTICLE)],
        particles,
        particles_numba,
        particles_wrapped,
    ),
    Workload("GLM ray tracer", "rays", 1 << 22, _spheres, rays),
    Workload(
        "Eigen 3x3 solves",
        "solves",
        1 << 23,
        lambda r, n: [r(n, k).astype("f8") for k in (3, 9, 3)],
        solves,
        None,
        solves_wrapped,
    ),
    Workload(
        "Perlin noise",
        "perlin",
        1 << 26,
        lambda r, n: [np.zeros(n, "f4")],
        perlin(device(lambda x, y: gbl.stb_perlin_noise3(x, y, 0.5, 0, 0, 0))),
        None,
        perlin(wrapped_noise),
    ),
    Workload(
        "CUB reduction",
        "reduction",
        1 << 23,
        lambda r, n: [r(n // 256), r(16 * n)],
        reduction(gbl.block_sum),
        reduction(shuffling_sum),
        reduction(wrapped_block_sum),
    ),
    Workload("cuRAND Monte Carlo", "monte_carlo", 1 << 20, lambda r, n: [np.zeros(n, "f4")], monte_carlo),
]
