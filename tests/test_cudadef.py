"""CUDA C++ that only NVRTC reads."""

import re
from pathlib import Path

import cppyy
import numpy as np
import pytest
from cppyy import gbl
from support import Target, cpp, cuda, link, run_python

import cppyy_cuda

PLAIN = """
#include <cstdint>
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuda/std/complex>
#include <cuda/std/span>
namespace native {
constexpr int width = 3;
constexpr double third = 1.0 / 3;
enum class Side : uint8_t { left = 2, right };
struct Vec {
    float x = 0, y = 0;
    __device__ Vec operator+(Vec o) const { return {x + o.x, y + o.y}; }
    __device__ void scale(float k) { x *= k, y *= k; }
    template <class T> __device__ T first() const { return T(x); }
    __device__ static int rank() { return 2; }
};
template <class T, int N> struct Stack {
    T items[N];
    int n = 0;
    __device__ void push(T x) { items[n++] = x; }
    __device__ T* begin() { return items; }
    __device__ T* end() { return items + n; }
};
struct Counted { double* deaths; __device__ ~Counted() { ++*deaths; } };
__device__ int pick(int) { return 1; }
__device__ int pick(float) { return 2; }
__device__ int pick(Side side, int more = 10) { return int(side) + more; }
__device__ short narrow(short x) { return x; }
__device__ void bump(double& x) { x += 1; }
__device__ double total(cuda::std::span<const double> values) { double s = 0; for (double v : values) s += v; return s; }
__device__ cuda::std::complex<double> squared(cuda::std::complex<double> z) { return z * z; }
__device__ __half product(__half a, __half b) { return a * b; }
__device__ __nv_bfloat16 doubled(__nv_bfloat16 a) { return a + a; }
__device__ float2 swapped(float2 v) { return {v.y, v.x}; }
template <class T> __device__ T broken(T x) { return x.nothing; }
__constant__ float table[] = {1, 2};
__device__ const float* entries() { return table; }
__global__ void whole_kernel() {}
__device__ int tally;
__device__ int next_ticket() { return atomicAdd(&tally, 1); }
}
__device__ float2 operator*(float2 v, float k) { return {v.x * k, v.y * k}; }
__device__ double drem(double x) { return -x; }
"""
LIBRARIES = """
#include <curand_kernel.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
namespace collective {
template <class T, class Operator> __device__ T block_reduce(T x, Operator op) {
    __shared__ typename cub::BlockReduce<T, 32>::TempStorage room;
    return cub::BlockReduce<T, 32>(room).Reduce(x, op);
}
template <class T> __device__ T block_scan(T x) {
    __shared__ typename cub::BlockScan<T, 32>::TempStorage room;
    return cub::BlockScan<T, 32>(room).InclusiveSum(x, x), x;
}
template <class T> __device__ void block_sort(T (&keys)[2]) {
    __shared__ typename cub::BlockRadixSort<T, 32, 2>::TempStorage room;
    cub::BlockRadixSort<T, 32, 2>(room).Sort(keys);
}
template <class T> __device__ T warp_sum(T x) {
    __shared__ typename cub::WarpReduce<T>::TempStorage room;
    return cub::WarpReduce<T>(room).Sum(x);
}
template <class T> __device__ T warp_scan(T x) {
    __shared__ typename cub::WarpScan<T>::TempStorage room;
    return cub::WarpScan<T>(room).ExclusiveSum(x, x), x;
}
template <class T, class Less> __device__ T warp_sort(T x, Less less) {
    __shared__ typename cub::WarpMergeSort<T, 1>::TempStorage room;
    T keys[] = {x};
    return cub::WarpMergeSort<T, 1>(room).Sort(keys, less), keys[0];
}
__device__ int tile_sum(int x) {
    namespace cg = cooperative_groups;
    return cg::reduce(cg::tiled_partition<4>(cg::this_thread_block()), x, cg::plus<int>());
}
}
"""


@pytest.fixture
def ns():
    cppyy_cuda.cudadef(PLAIN + LIBRARIES)
    return gbl.native


def test_functions_and_constants(device, ns):
    pick, host = ns.pick, cpp("double plus_one(double x) { return x + 1; }")

    def body(out):
        out[0] = pick(7) + 10 * pick(np.float32(1)) + 100 * ns.pick(ns.Side.right)
        room = cuda.local.array(ns.width, np.float64)
        room[0], room[1], room[2] = 1, 2, ns.third
        ns.bump(room[0])
        out[1] = host.plus_one(ns.total(room))
        out[2] = ns.squared(1 + 2j).imag
        out[3] = gbl.drem(ns.entries()[1] * ns.table[0])  # not the C library's

    device.gives(body, [1321, 5 + 1 / 3, 4, -2])
    assert ns.width == 3


def test_objects(device, ns):
    def body(out):
        total = ns.Vec()
        alias = total
        alias.y = 1.0
        for i in range(out.size):
            total = total + ns.Vec(np.float32(i), np.float32(1))
        total.scale(2.0)
        stack = ns.Stack["long", 4]()
        stack.push(total.first["int"]())
        stack.push(ns.Vec.rank())
        out[0], out[1], out[2] = total.y, alias.y, 0
        for item in stack:
            out[2] += item

    device.gives(body, [8, 1, 8])


def test_small_values_stay_in_registers(ns):
    def body(out):
        total = ns.Vec()
        for x in out:
            total = total + ns.Vec(np.float32(x), np.float32(1))
        out[0] = total.x * total.y

    assert ".local" not in link(body).ptx


def test_destructors_run(device, ns):
    @cuda.jit(device=True)
    def make(out):
        for _ in range(3):
            ns.Counted(out)

    def body(out):
        out[0] = 0
        make(out)

    device.gives(body, [3])


def test_halves_and_vectors(device, ns):
    def body(out, h):
        out[0] = ns.product(h[0], h[1])
        out[1] = np.float32(ns.doubled(cuda.types.bfloat16(1.5)))
        out[2] = (ns.swapped(cuda.float32x2(1, 2)) * np.float32(3)).x

    device.gives(body, [3.75, 3, 6], np.array([1.5, 2.5], np.float16))


def test_refusals(ns):
    target, host = Target("link"), cpp("struct OnlyHost { int a; };")
    target.refuses(lambda out: ns.narrow(out[0]), "narrowed")
    target.refuses(lambda out: ns.pick(out, out), "no overload of native::pick", "pick(float)")
    target.refuses(lambda out: ns.bump(1.0), "reference")
    target.refuses(lambda out: ns.Vec().z, "no public member z")
    target.refuses(lambda out: ns.absent(), "native::absent")
    target.refuses(lambda out: ns.pick(more=1), "in order")
    target.refuses(lambda out: ns.broken(host.OnlyHost()), "Include its header")
    target.refuses(lambda out: ns.whole_kernel(), "is __global__")
    Target("cpu").refuses(lambda out: ns.pick(1), "only in kernels")

    def body(out):
        out[0] = ns.broken(1)

    target.refuses(body, "x.nothing", "test_cudadef.py")
    with pytest.raises(TypeError, match="only a kernel"):
        ns.pick(1)
    assert not hasattr(gbl, "nowhere_at_all")


@pytest.mark.parametrize(
    ("source", "error", "cause"),
    [
        (b"int a;", TypeError, "a string, not bytes"),
        (None, TypeError, "a string, not NoneType"),
        (Path("src/a.cu"), TypeError, '#include "src/a.cu"'),
        ("src/a.cu", ValueError, '#include "src/a.cu"'),
        ("\n// \udc80", ValueError, "line 2 .* UTF-8"),
    ],
    ids=["bytes", "None", "a path", "a file's name", "a surrogate"],
)
def test_an_argument_that_is_not_source_is_named(source, error, cause):
    with pytest.raises(error, match=cause):
        cppyy_cuda.cudadef(source)


def test_source_with_an_error_leaves_no_trace(tmp_path):
    script = """
        import cppyy, cppyy_cuda, pytest
        from cppyy import gbl
        from support import Target
        with pytest.raises(cppyy_cuda.CompileError, match=r"(?s)undeclared.*script.py:6"):
            cppyy_cuda.cudadef("__device__ int f() { return undeclared; }")
        with pytest.raises(cppyy_cuda.CompileError, match="pip install nvidia-curand"):
            cppyy_cuda.cudadef("#include <curand_of_tomorrow.h>")
        cppyy.cppdef("int four() { return 4; }")
        for option in ("--nonsense", "-Xcudafe=--nonsense", "-maxrregcount=many"):
            cppyy_cuda.configure(nvrtc_options=[option])
            with pytest.raises(cppyy_cuda.CompileError, match=f"rejects an option.*{option}"):
                cppyy_cuda.cudadef("__device__ int f() { return 3; }")
            with pytest.raises(cppyy_cuda.CompileError, match=f"rejects an option.*{option}"):
                cppyy_cuda.compile(lambda: gbl.four(), (), device=True, cc=(9, 0))
        cppyy_cuda.configure(nvrtc_options=[])
        cppyy_cuda.cudadef("__device__ int f() { return 4; }")

        def body(out):
            out[0] = gbl.f()

        Target("gpu").gives(body, [4])
        print("done")
        """
    assert "done" in run_python(script, tmp_path).stdout


def test_a_header_that_both_have_read(device, tmp_path):
    (tmp_path / "both.h").write_text("#pragma once\nnamespace both { struct Line { double a, b; }; }")
    script = f"""
        from support import Target
        import cppyy, cppyy_cuda
        cppyy.include("both.h")
        cppyy_cuda.cudadef('''#include "both.h"
            namespace both {{ __device__ Line steeper(Line line) {{ return {{line.a * 2, line.b}}; }} }}''')
        cppyy.cppdef("double at(both::Line line, double x) {{ return line.a * x + line.b; }}")
        steeper = cppyy.gbl.both.steeper

        def body(out, line):
            out[0] = cppyy.gbl.at(steeper(line), 10.0)

        Target("{device.name}").gives(body, [41], cppyy.gbl.both.Line(2, 1))
        """
    run_python(script, tmp_path)


@pytest.mark.gpu
def test_an_integer_must_fit_its_parameter(ns):
    def body(out, n):
        out[0] = ns.narrow(n)

    kernel = cuda.jit(body)
    kernel[1, 1](np.zeros(1), -30000)
    with pytest.raises(RuntimeError, match="too large"):
        kernel[1, 1](np.zeros(1), 40000)


@pytest.mark.gpu
def test_kernels_share_a_device_variable(ns):
    def body(out):
        out[0] = ns.next_ticket()

    assert [Target("gpu").run(body, 1)[0] for _ in range(3)] == [0, 1, 2]


def test_curand_with_states_in_an_array(device, ns):
    states = np.zeros(2, cppyy_cuda.dtype(gbl.curandStatePhilox4_32_10_t))

    def body(out, states):
        gbl.curand_init(0, 0, 0, states[1])
        out[0] = gbl.curand(states[1])
        copy = gbl.curandStatePhilox4_32_10_t(states[1])
        out[1] = gbl.curand(copy)
        out[2] = gbl.curand_normal(copy) != gbl.curand_normal2(states[1]).y

    # The first two words of the test vector that Random123 publishes for a key and counter of zero.
    device.gives(body, [0x6627E8D5, 0xE169C58D, 1], states)


@cuda.jit(device=True)
def larger(a, b):
    return max(a, b)


@cuda.jit(device=True)
def greater(a, b):
    return a > b


def test_cub_and_cooperative_groups(device, ns):
    c = cppyy.gbl.collective

    def body(out):
        i = np.int32(cuda.threadIdx.x)
        keys = cuda.local.array(2, np.int32)
        keys[0], keys[1] = 100 - i, 200 - i
        c.block_sort["int"](keys)
        first = c.block_reduce(i * 1.5, larger), c.warp_sum(i), keys[0], c.warp_sort(i, greater)
        gbl.cooperative_groups.this_thread_block().sync()
        last = c.block_scan(i), c.warp_scan(i), c.tile_sum(i)
        if i == 0:
            out[0], out[1], out[2], out[3] = first
        if i == 31:
            out[4], out[5], out[6] = last

    device.gives(body, [46.5, 496, 69, 31, 496, 465, 118], threads=32)
    assert not re.search(r"\bcall\b", link(body).ptx)
