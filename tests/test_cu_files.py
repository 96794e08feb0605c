"""CUDA C++ as existing projects have it: whole .cu files, and their `__global__` functions through `kernel`."""

from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
import pytest
from cppyy import gbl
from isolation import isolated
from support import IS_MLIR, Target, cuda, program_of

from cppyy_cuda.cxx import launch_syntax

HEADER = """#pragma once
#include <cuda_runtime.h>
struct Gain { double by; __host__ __device__ double of(double x) const { return by * x; } };
__host__ __device__ double half_of(double x);
__global__ void reverse(double* x, int n);
void run(double* x, cudaStream_t stream);
"""
CU_FILE = """#include "app.h"
#include <cstdio>
#include <iostream>
#include <vector>
#define CHECK(call) do { cudaError_t e = (call); \\
    if (e != cudaSuccess) printf("%s", cudaGetErrorString(e)); } while (0)
#define LAUNCH(f, x) f<<<1, \\
    1>>>(x)
__host__ __device__ double half_of(double x) { return x / 2; }
template <class T, int K> __global__ void __launch_bounds__(32 * K) scale(T* x, int n) {
    if (threadIdx.x < n) x[threadIdx.x] *= K;
}
__global__ void __launch_bounds__(64, 2) reverse(double* x, int n) {
    extern __shared__ double room[];
    room[threadIdx.x] = half_of(x[threadIdx.x]);
    __syncthreads();
    x[threadIdx.x] = room[n - 1 - threadIdx.x];
}
void run(double* x, cudaStream_t stream) {
    std::vector<double> start(4);
    CHECK(cudaMemcpyAsync(x, start.data(), 32, cudaMemcpyHostToDevice, stream));
    scale<double, 2><<<dim3(1), dim3(32),
                       0, stream>>>(x, 4);
}
void again(double* x) { reverse<<<1, 4, 32>>>(x, 4); run(x, 0); std::cout << "done"; }
"""


def _through_sources():
    cppyy.cppdef(f"{HEADER.partition('once')[2]}template <class T, int K> __global__ void scale(T* x, int n);")
    cppyy_cuda.add_sources("app.cu")


WAYS = {
    "include": lambda: cppyy.include("app.cu"),
    "cppdef": lambda: cppyy.cppdef(CU_FILE),
    "cudadef": lambda: cppyy_cuda.cudadef(CU_FILE),
    "cudadef of an include": lambda: cppyy_cuda.cudadef('#include "app.cu"'),
    "add_sources": _through_sources,
}


def define(way):
    Path("app.h").write_text(HEADER)
    Path("app.cu").write_text(CU_FILE)
    WAYS[way]()


def ptx_of(launcher):
    return "".join(text for _, launch in launcher._kernels.values() for text in launch.program.ptx)


def using_a_file(way, target):
    define(way)

    def body(out):
        out[0] = gbl.half_of(5.0)

    Target(target).gives(body, [2.5])
    reverse, x = cppyy_cuda.kernel(gbl.reverse), np.arange(4.0)
    on_device = cuda.to_device(x)
    reverse[1, 4, cuda.stream(), 32](on_device, 4)
    cuda.synchronize()
    x = on_device.copy_to_host()
    assert x.tolist() == [1.5, 1, 0.5, 0]
    assert all(words in ptx_of(reverse) for words in ("bar.sync", ".maxntid 64", ".minnctapersm 2"))
    if way != "add_sources":
        cppyy_cuda.kernel(gbl.scale["double", 3])[1, 32](x, 2)
        assert x.tolist() == [4.5, 3, 0.5, 0] and ".maxntid 96" in ptx_of(cppyy_cuda.kernel(gbl.scale["double", 3]))


@pytest.mark.parametrize("way", WAYS)
def test_a_whole_file_is_accepted_and_its_kernels_launch(device, way):
    isolated(using_a_file, way, device.name)


def calling_host_parts(way):
    define(way)

    def body(out):
        gbl.again(out)

    with pytest.raises(Exception, match=r"cppyy_cuda.kernel|host code"):
        gbl.again(np.zeros(4))
    return str(Target("link").refuses(body))


def test_calling_a_host_part_says_why_it_cannot_run():
    message = isolated(calling_host_parts, "include")
    assert "again" in message and "app.cu:25" in message
    assert "again is host code" in isolated(calling_host_parts, "cudadef")


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("if (a) ::n::f<A<int>, 2> <<< g(1), (b >> 1) >>> (x, y); z;", "if (a) @(); z;"),
        ("return (*p)<<<1, 1>>>();", "return @();"),
        ('s = "f<<<1, 1>>>()"; // f<<<1, 1>>>()', None),
        ("friend S& operator<<<>(S&, V<V<V<T>>>(x));", None),
    ],
)
def test_a_launch_is_found_by_its_tokens(text, left):
    assert launch_syntax.without(text) == (left or text).replace("@", launch_syntax.REFUSING)


def launching_with_objects():
    cppyy.cppdef("""
        struct Table { std::vector<double> cells{1, 2, 3}; };
        double offset = 10;
        namespace app { template <class T> __global__ void look(const Table& t, T* out) { out[threadIdx.x] = t.cells[threadIdx.x] + offset; } }
        double plain(double x) { return x; }""")
    look, out = cppyy_cuda.kernel(gbl.app.look), np.zeros(3, "f4")
    with pytest.raises(TypeError, match="plain is not __global__"):
        cppyy_cuda.kernel(gbl.plain)
    look[1, 3](gbl.Table(), out)
    return out.tolist() == [11, 12, 13]


@pytest.mark.gpu
def test_a_kernel_takes_objects_and_deduces_its_template():
    assert isolated(launching_with_objects)


GRID = """#include <cooperative_groups.h>
    __device__ void wait_for_all() { cooperative_groups::this_grid().sync(); }
    __device__ int size_of(cooperative_groups::grid_group g) { return g.size(); }"""


def across_the_grid():
    cppyy_cuda.cudadef(GRID)

    def body(out):
        out[cuda.grid(1)] = cuda.grid(1)
        gbl.wait_for_all()
        last = out[255]
        gbl.wait_for_all()
        out[cuda.grid(1)] = last

    def counting(out):
        out[0] = gbl.size_of(cuda.cg.this_grid())

    cuda.jit(body)[8, 32](out := np.zeros(256))
    assert out.tolist() == [255] * 256
    if not IS_MLIR:  # That back end cannot pass a grid group to C++.
        cuda.jit(counting)[2, 32](out)
        assert out[0] == 64


@pytest.mark.gpu
def test_a_barrier_across_the_grid_makes_the_launch_cooperative():
    isolated(across_the_grid)


def with_cuda_types(target):
    cppyy.cppdef("""#include <cuComplex.h>
        __device__ float square(const cuFloatComplex* z) { return cuCrealf(cuCmulf(*z, *z)); }
        struct Job { cudaStream_t stream; cudaError_t error; int n; __device__ int size() const { return n + sizeof(Job); } };
        __device__ float look(cudaTextureObject_t t) { return tex2D<float>(t, 0.5f, 0.5f); }""")

    def body(out, z):
        out[0], out[1] = gbl.square(z), gbl.Job().size()

    def looking(out, texture):
        out[0] = gbl.look(texture)

    Target(target).gives(body, [-3, 16], np.array([1 + 2j], "c8"))
    return "tex.2d" in program_of(looking, np.uint64(0)).ptx[0]


def test_cudas_own_types_in_cppdef(device):
    assert isolated(with_cuda_types, device.name)


def with_the_habits_of_launchers(target):
    cppyy.cppdef("__device__ unsigned width() { return blockDim.x; }")
    cppyy.cppdef("""#include <cuda_runtime.h>
        __device__ unsigned threads() { return min(blockDim.x, 64u) * gridDim.x; }
        __global__ void count(double* x) { *x = threads() + warpSize; }
        #ifdef __CUDA_RUNTIME_H__
        int blocks_for(int n) { dim3 blockDim(16), gridDim((n + blockDim.x - 1) / blockDim.x); return gridDim.x; }
        #endif
        void launch(double* x, cudaDeviceProp& device, cudaLaunchConfig_t& config) {
            config.blockDim = dim3(device.warpSize);
            cudaStreamCreateWithFlags(&config.stream, cudaStreamNonBlocking);
            count<<<config.gridDim, config.blockDim>>>(x);
        }""")

    def body(out):
        out[0] = gbl.blocks_for(33)

    assert gbl.blocks_for(33) == 3
    Target(target).gives(body, [3])
    for reading in (gbl.width, gbl.threads):
        with pytest.raises(Exception, match="blockDim exists only on the GPU"):
            reading()
    count, x = cppyy_cuda.kernel(gbl.count), np.zeros(1)
    count[2, 8](x)
    return x[0] == 48


def test_host_code_may_use_the_runtimes_flags_and_reuse_built_in_names(device):
    assert isolated(with_the_habits_of_launchers, device.name)


def test_thrust_is_refused_by_name():
    with pytest.raises(cppyy_cuda.CompileError, match="NVRTC cannot compile Thrust"):
        cppyy_cuda.cudadef("#include <thrust/device_vector.h>")
