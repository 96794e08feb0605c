"""`kernel(f)`: its streams, its repeated launches, its shared memory, its clusters and its options. Also `pointer`."""

import cppyy_cuda  # isort: skip
import emulator
import numpy as np
import pytest
from numba import cuda
from support import cpp

from cppyy_cuda.api.kernel import GlobalKernel

pytestmark = pytest.mark.gpu
SOURCE = """#include <vector>
struct Table { std::vector<double> y{1, 2}; };
__global__ void add(double* x, float by, Table table) { x[threadIdx.x] += by * table.y[1]; }
__global__ void copy(const double* x, double* y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void far_end(double* out, int last) { extern __shared__ double room[]; room[last] = 7; __syncthreads(); *out = room[last]; }
template <int N> __global__ void __cluster_dims__(N, 1, 1) ranks(int* out) { asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(out[blockIdx.x])); }
"""


def test_a_repeated_launch_is_not_typed_again_and_has_its_own_arguments(monkeypatch):
    ns, anew, stock = cpp(SOURCE.replace("Table table", "const Table& table")), [], GlobalKernel._launch_anew
    monkeypatch.setattr(GlobalKernel, "_launch_anew", lambda *given: anew.append(1) or stock(*given))
    x, table = cuda.to_device(np.zeros(6)), ns.Table()
    for at in range(6):
        table.y[1] = 2 + (at == 5)
        cppyy_cuda.kernel(ns.add)[1, 1](x[at:][:1], float(at), table)
    assert x.copy_to_host().tolist() == [0, 2, 4, 6, 8, 15] and len(anew) == 1


def test_it_waits_for_the_streams_of_its_arrays_and_holds_them_back():
    copy, streams = cppyy_cuda.kernel(cpp(SOURCE).copy, lineinfo=True), [cuda.stream() for _ in range(3)]
    for value, given in enumerate((0, streams[2], 0, streams[2])):
        x, y = (
            cuda.to_device(np.full(4, number), stream=s) for number, s in zip((value + 1.0, 0.0), streams, strict=False)
        )
        copy[1, 4, given](x, y)
        found = y.copy_to_host(stream=streams[1])
        streams[1].synchronize()
        assert found.tolist() == [value + 1] * 4


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_it_takes_the_streams_of_other_libraries(name):
    library, copy = pytest.importorskip(name), cppyy_cuda.kernel(cpp(SOURCE).copy)
    x = library.arange(4, dtype=library.float64, **{"device": "cuda"} if name == "torch" else {})
    copy[1, 4, library.cuda.Stream()](x, y := library.zeros_like(x))
    assert y.tolist() == [0, 1, 2, 3]


def test_more_than_48_kib_of_shared_memory():
    far_end = cppyy_cuda.kernel(cpp(SOURCE).far_end)
    far_end[1, 1, 0, 64 << 10](out := np.zeros(1), 8191)
    assert out[0] == 7
    if not emulator.is_on():
        with pytest.raises(ValueError, match="shared memory"):
            far_end[1, 1, 0, 1 << 20](out, 1)


def test_clusters():
    ranks, out = cppyy_cuda.kernel(cpp(SOURCE).ranks[2]), np.zeros(4, "i4")
    if cuda.get_current_device().compute_capability < (9, 0):
        pytest.skip("clusters need compute capability 9.0")
    ranks[4, 1](out)
    assert out.tolist() == [2] * 4


def test_a_profiler_sees_the_name_of_the_function():
    copy = cppyy_cuda.kernel(cpp(SOURCE).copy)
    copy[1, 1](np.ones(1), np.ones(1))
    assert all("4copy" in kernel.entry_name for kernel, _ in copy._kernels.values())


def test_a_wrong_launch_is_refused():
    copy, x = cppyy_cuda.kernel(cpp(SOURCE).copy), cuda.device_array(1)
    for configuration, words in (((0, 1), "grid"), ((1, 1.5), "block"), ((1, 1, "default"), "stream")):
        with pytest.raises((TypeError, ValueError), match=words):
            copy[configuration](x, x)
    with pytest.raises(TypeError, match="lineifno"):
        cppyy_cuda.kernel(cpp(SOURCE).copy, lineifno=True)


def test_pointer_takes_only_what_cpp_would_read_in_order():
    with pytest.raises(TypeError, match="contiguous"):
        cppyy_cuda.pointer(cuda.device_array((2, 2), order="F"))


def test_a_field_of_a_device_copy_cannot_be_set():
    with pytest.raises(AttributeError, match="to_device again"):
        cppyy_cuda.to_device(cpp(SOURCE).Table()).y = 1
