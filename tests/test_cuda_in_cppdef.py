"""CUDA's built-in names in plain cppdef."""

import cppyy
import numpy as np
import pytest
from isolation import isolated
from support import cpp, cuda, link, run_python

INTRINSICS = r"""
    __constant__ float weights[2] = {1, 2};
    __device__ __forceinline__ unsigned lane() { unsigned n; asm volatile("mov.u32 %0, %%laneid;" : "=r"(n)); return n; }
    __device__ float fused(float a, float b) { float r; asm("fma.rn.f32 %0, %1, %2, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
    template <class T> __device__ T warp_sum(T x) {
        for (int d = warpSize / 2; d; d /= 2) x += __shfl_xor_sync(~0u, x, d);
        return x;
    }
    __device__ int odd_lanes() { return __popc(__ballot_sync(~0u, threadIdx.x & 1)); }
    __device__ int count() {
        __shared__ int n;
        if (threadIdx.x == 0) n = 0;
        __syncthreads();
        atomicAdd(&n, 1);
        __syncthreads();
        return min(n, 1000) + max(blockDim.x, 1u);
    }
    __device__ float neighbour(float x) {
        extern __shared__ float room[];
        room[threadIdx.x] = x;
        __syncthreads();
        return room[(threadIdx.x + 1) % blockDim.x];
    }
    __device__ float fast(float x) { return __expf(x) * rsqrtf(4.f) + __fmul_rn(x, weights[1]); }
    __host__ __device__ float4 scaled(float4 v, float k) { return make_float4(v.x * k, v.y * k, v.z * k, v.w * k); }
    __host__ __device__ int where() {
    #ifdef __CUDA_ARCH__
        return 1;
    #else
        return 0;
    #endif
    }
"""


def test_intrinsics(device):
    ns = cpp(INTRINSICS)

    def body(out):
        values = ns.warp_sum(ns.lane()), ns.odd_lanes(), ns.count(), ns.fused(2.0, 3.0), ns.fast(0.0), ns.where()
        if cuda.threadIdx.x == 0:
            out[0], out[1], out[2], out[3], out[4], out[5] = values

    device.gives(body, [496, 16, 64, 9, 0.5, 1], threads=32)


@pytest.mark.gpu
def test_dynamic_shared_memory():
    ns, out = cpp(INTRINSICS), np.zeros(4)

    @cuda.jit
    def kernel(out):
        out[cuda.threadIdx.x] = ns.neighbour(cuda.threadIdx.x)

    kernel[1, 4, 0, 16](out)
    assert list(out) == [1, 2, 3, 0]


@pytest.mark.parametrize(
    "call",
    ["lane()", "fused(1, 2)", "warp_sum['int'](1)", "odd_lanes()", "count()", "neighbour(1)", "fast(1)"],
)
def test_the_host_raises(call):
    ns = cpp(INTRINSICS)
    for _ in range(2):
        with pytest.raises(Exception, match="only on the GPU"):
            eval(f"ns.{call}")
    assert ns.where() == 0
    assert ns.scaled(cppyy.gbl.make_float4(1, 2, 3, 4), 2).w == 8


def test_numbas_vectors_are_cudas(device):
    ns = cpp(INTRINSICS)

    def body(out):
        v = cuda.float32x4(1, 2, 3, 4)
        for _ in range(out.size):
            v = ns.scaled(v, 2.0)
        out[0], out[1] = v.x, ns.scaled(v, 0.5).w

    device.gives(body, [4, 8])


def test_halves_in_cppdef(device):
    ns = cpp(
        """#include <cuda_fp16.h>
        template <class T> T twice(T x) { return x + x; }
        __device__ half halved(__half x) { return __hmul(x, __float2half(0.5f)); }
        int whole(int x) { return x; }"""
    )

    def body(out, h):
        out[0], out[1] = ns.twice(h[0]), ns.halved(h[1])

    def narrowing(out, h):
        out[0] = ns.whole(h[0])

    halves = np.array([1.5, 2.5], np.float16)
    device.gives(body, [3, 1.25], halves)
    device.refuses(narrowing, "narrowed", args=(halves,))


@pytest.mark.gpu
def test_device_variables_are_one_for_the_host_and_all_kernels():
    ns = cpp(
        "__constant__ double step = 1; __device__ double total; __device__ void add() { atomicAdd(&total, step); }"
    )
    adding, out = cuda.jit(lambda: ns.add()), np.zeros(1)

    @cuda.jit
    def reading(out):
        out[0] = ns.total

    adding[2, 32]()
    ns.step = 0.5
    adding[1, 32]()
    reading[1, 1](out)
    assert ns.total == out[0] == 80


def test_names_of_the_users_own_stay_theirs(tmp_path):
    script = """
        from support import Target
        from cppyy import cppdef, gbl
        cppdef('''struct float3 { double a; }; struct Launch { int blockDim = 2; }; float rsqrtf(float x) { return -x; }
            double own(float3 v) { int warpSize = 3; return v.a + warpSize + Launch().blockDim + rsqrtf(1); }''')

        def body(out):
            out[0] = gbl.own(gbl.float3(1.0))

        for name in ("cpu", "gpu"):
            Target(name).gives(body, [5])
        print("done")
        """
    assert "done" in run_python(script, tmp_path).stdout


def test_intrinsics_are_single_instructions():
    ns = cpp(INTRINSICS)

    def body(out):
        out[0] = ns.warp_sum(np.float32(out[0]))

    assert "shfl.sync.bfly" in link(body).ptx
    assert "call" not in link(body).ptx


def beside_extern_shared():
    cppyy.cppdef("""namespace a::b { __global__ void f(int n) { extern __shared__ __align__(8) double room[]; room[n] = 7; __syncthreads(); }
        int beside() { return 3; } }""")
    cppyy.cppdef("int later(bool on_device) { if (on_device) __syncthreads(); return 4; }")
    return cppyy.gbl.a.b.beside(), cppyy.gbl.later(False)


def test_an_extern_shared_array_leaves_the_hosts_functions_working():
    assert isolated(beside_extern_shared) == (3, 4)
