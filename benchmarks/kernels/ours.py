"""Numba kernels that call the C++ through cppyy_cuda."""

import cppyy_cuda  # isort: skip
import math

import cppyy
from compiler import cuda
from cppyy import gbl
from numpy import float32, int32

from kernels import shapes
from kernels.workloads import CPP

cppyy.include(str(CPP / "workloads.h"))
cppyy.include(str(CPP / "libraries.h"))
cppyy.cppdef("#define STB_PERLIN_IMPLEMENTATION\n#include <stb/stb_perlin.h>")
cppyy_cuda.cudadef(f'#include "{CPP / "device_libraries.cuh"}"')
work, glm = gbl.work, gbl.glm


def with_structs(workload, arrays):
    """Arrays of the workload's class, where the other contenders have rows of floats."""
    if not workload.struct:
        return arrays
    dtype = cppyy_cuda.dtype(getattr(gbl, workload.struct))
    return [a.ravel().view(dtype) if a.ndim == 2 and a.strides[0] == dtype.itemsize else a for a in arrays]


def n_body(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        out[i] = work.pull(bodies, n, bodies[i])


def n_body_python(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        at, total = work.Vec3(bodies[i]), work.Vec3()
        for j in range(n):
            d = bodies[j] - at
            total = total + d * d.inverse_cube()
        out[i] = total


def triangle(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        at, total = work.Vec3(bodies[i]), work.Vec3()
        for j in range(i + 1, n):
            d = bodies[j] - at
            total = total + d * d.inverse_cube()
        out[i] = total


def particles(n, everyone):
    i = cuda.grid(1)
    if i < n:
        everyone[i].step(float32(0.01))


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


def monte_carlo(n, out):
    i, state, total = cuda.grid(1), gbl.curandStatePhilox4_32_10_t(), float32(0)
    gbl.curand_init(1, i, 0, state)
    for _ in range(256):
        total += shapes.payoff(gbl.curand_normal(state))
    out[i] = total


def columns(n, out, matrix):
    i = cuda.grid(1)
    if i < n:
        out[i] = work.sum_of_squares(matrix[:, i])


KERNELS = {
    "saxpy": shapes.saxpy(work.axpy),
    "options": shapes.options(work.black_scholes),
    "n_body": n_body,
    "n_body_python": n_body_python,
    "particles": particles,
    "rays": rays,
    "solves": shapes.solves(work.solve),
    "perlin": shapes.perlin(cuda.jit(device=True)(lambda x, y: gbl.stb_perlin_noise3(x, y, 0.5, 0, 0, 0))),
    "reduction": shapes.reduction(gbl.block_sum),
    "monte_carlo": monte_carlo,
    "grid_stride": shapes.grid_stride(work.axpy),
    "triangle": triangle,
    "columns": columns,
}
