"""The same work with no C++."""

import math
import re

import numpy as np
from numba import cuda, float32, int32, uint32, uint64
from numba.cuda import libdevice

from kernels import shapes
from kernels.workloads import stb_perlin

device = cuda.jit(device=True)


@device
def axpy(a, x, y):
    return a * x + y


@device
def black_scholes(spot, strike, years):
    spread = 0.3 * math.sqrt(years)
    d = (math.log(spot / strike) + 0.02 * years) / spread + 0.5 * spread
    discounted = strike * math.exp(-0.02 * years)
    return 0.5 * (spot * math.erfc(-d * 0.5**0.5) - discounted * math.erfc((spread - d) * 0.5**0.5))


@device
def attracted(total, bodies, at, j):
    dx, dy, dz = bodies[3 * j] - at[0], bodies[3 * j + 1] - at[1], bodies[3 * j + 2] - at[2]
    squared = dx * dx + dy * dy + dz * dz + float32(0.01)
    k = float32(1) / (squared * math.sqrt(squared))
    return total[0] + dx * k, total[1] + dy * k, total[2] + dz * k


def n_body(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        at, total = (bodies[3 * i], bodies[3 * i + 1], bodies[3 * i + 2]), (float32(0), float32(0), float32(0))
        for j in range(n):
            total = attracted(total, bodies, at, j)
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = total


def triangle(n, out, bodies):
    i = cuda.grid(1)
    if i < n:
        at, total = (bodies[3 * i], bodies[3 * i + 1], bodies[3 * i + 2]), (float32(0), float32(0), float32(0))
        for j in range(i + 1, n):
            total = attracted(total, bodies, at, j)
        out[3 * i], out[3 * i + 1], out[3 * i + 2] = total


def particles(n, everyone):
    i = cuda.grid(1)
    if i < n:
        for k in range(6 * i, 6 * i + 3):
            speed = everyone[k + 3] - everyone[k] * float32(0.01)
            everyone[k], everyone[k + 3] = everyone[k] + speed * float32(0.01), speed


@device
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@device
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@device
def normalised(v):
    k = float32(1) / math.sqrt(dot(v, v))
    return v[0] * k, v[1] * k, v[2] * k


def rays(n, out, spheres):
    i = cuda.grid(1)
    if i < n:
        half = float32(1024)
        way = normalised((float32(int32(i & 2047)) - half, float32(int32(i >> 11)) - half, half))
        normal, nearest = (float32(0), float32(0), float32(0)), float32(1e9)
        for j in range(64):
            x, y, z = centre = spheres[4 * j], spheres[4 * j + 1], spheres[4 * j + 2]
            along = dot(centre, way)
            inside = spheres[4 * j + 3] - dot(centre, centre) + along * along
            if inside > float32(0) and along - math.sqrt(inside) < nearest:
                nearest = along - math.sqrt(inside)
                normal = normalised((way[0] * nearest - x, way[1] * nearest - y, way[2] * nearest - z))
        out[i] = way[1] - normal[1] * dot(normal, way) * float32(2)


@device
def solve(m, right, x):
    a, b, c = (m[0] + 4, m[1], m[2]), (m[3], m[4] + 4, m[5]), (m[6], m[7], m[8] + 4)
    k = 1 / dot(a, cross(b, c))
    x[0], x[1], x[2] = dot(right, cross(b, c)) * k, dot(right, cross(c, a)) * k, dot(right, cross(a, b)) * k


def _table(name, dtype):
    """One of stb's own, so that the noise is the same. In constant memory it would be many times slower."""
    text = re.search(rf"{name}\[.*?=(.*?);", re.sub("//.*", "", stb_perlin()), re.DOTALL)[1]
    return cuda.to_device(np.array(re.findall(r"-?\d+", text), int).astype(dtype))


SHUFFLE, SLOPE_AT, SLOPES = _table("randtab", "u1"), _table("randtab_grad_idx", "u1"), _table("basis", "f4")


@device
def lerp(a, b, t):
    return a + (b - a) * t


@device
def cell(x):
    """The lattice points on both sides, the distance from the first, and its eased weight."""
    floor = int32(x) - (x < float32(int32(x)))
    t = x - float32(int32(floor))
    return floor & 255, (floor + 1) & 255, t, ((t * float32(6) - float32(15)) * t + float32(10)) * t * t * t


@device
def corner(at, x, y, z):
    k = 3 * SLOPE_AT[at]
    return SLOPES[k] * x + SLOPES[k + 1] * y + SLOPES[k + 2] * z


@device
def edge(at, x, y, depth):
    near, far, z, weight = depth
    return lerp(corner(SHUFFLE[at] + near, x, y, z), corner(SHUFFLE[at] + far, x, y, z - float32(1)), weight)


@device
def face(at, x, height, depth):
    low, high, y, weight = height
    return lerp(edge(SHUFFLE[at] + low, x, y, depth), edge(SHUFFLE[at] + high, x, y - float32(1), depth), weight)


@device
def noise(across, up):
    (left, right, x, weight), height, depth = cell(across), cell(up), cell(float32(0.5))
    return lerp(face(left, x, height, depth), face(right, x - float32(1), height, depth), weight)


@device
def block_sum(x):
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


@device
def philox(count, stream):
    """Philox4x32-10 with a seed of 1."""
    a, b, c, d, key, other_key = uint32(count), uint32(0), uint32(stream), uint32(0), uint32(1), uint32(0)
    for _ in range(10):
        p, q = uint64(a) * uint64(0xD2511F53), uint64(c) * uint64(0xCD9E8D57)
        a, b = uint32(uint32(q >> uint64(32)) ^ b ^ key), uint32(q)
        c, d = uint32(uint32(p >> uint64(32)) ^ d ^ other_key), uint32(p)
        key, other_key = uint32(key + 0x9E3779B9), uint32(other_key + 0xBB67AE85)
    return a, b, c, d


@device
def two_payoffs(a, b):
    radius = math.sqrt(float32(-2) * math.log((float32(a) + float32(0.5)) * float32(2**-32)))
    sine, cosine = libdevice.fast_sincosf((float32(b) + float32(0.5)) * float32(2 * math.pi * 2**-32))
    return shapes.payoff(radius * sine) + shapes.payoff(radius * cosine)


def monte_carlo(n, out):
    i, total = cuda.grid(1), float32(0)
    for count in range(64):
        a, b, c, d = philox(count, i)
        total += two_payoffs(a, b) + two_payoffs(c, d)
    out[i] = total


def columns(n, out, matrix):
    i = cuda.grid(1)
    if i < n:
        total = float32(0)
        for j in range(matrix.shape[0]):
            total += matrix[j, i] * matrix[j, i]
        out[i] = total


KERNELS = {
    "saxpy": shapes.saxpy(axpy),
    "options": shapes.options(black_scholes),
    "n_body": n_body,
    "n_body_python": n_body,
    "particles": particles,
    "rays": rays,
    "solves": shapes.solves(solve),
    "perlin": shapes.perlin(noise),
    "reduction": shapes.reduction(block_sum),
    "monte_carlo": monte_carlo,
    "grid_stride": shapes.grid_stride(axpy),
    "triangle": triangle,
    "columns": columns,
}
