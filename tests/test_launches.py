"""State across launches: graphs, pinned memory, threads, forks, resets and stops."""

import multiprocessing
import os
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import cppyy
import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Device
from isolation import isolated
from support import cpp, cuda, link, program_of, run_python

import cppyy_cuda
from cppyy_cuda import temporary

TABLE = """double gain = 2; const std::vector<double> fixed{1, 2};
struct Table { std::vector<double> v; Table(int n, double x) : v(n, x) {} double at(int i) const { return gain * v[i] * fixed[0]; } };"""


def read(table, out):
    out[0] = table.at(1)


@pytest.mark.gpu
@pytest.mark.numba_cuda_only
def test_a_graph_replays_rightly_or_is_refused():
    ns, kernel, out = cpp(TABLE), cuda.jit(read), cuda.to_device(np.zeros(1))
    kernel[1, 1](ns.Table(100, 1.0), out)
    cuda.synchronize()  # The graph's stream does not wait for the default one.
    resident, device = cppyy_cuda.to_device(ns.Table(100, 5.0)), Device()
    device.set_current()
    builder, stream = device.create_graph_builder().begin_building(), device.create_stream()
    with pytest.raises(TypeError, match="to_device"):
        kernel[1, 1, builder](ns.Table(100, 7.0), out)
    kernel[1, 1, builder](resident, out)
    graph = builder.end_building().complete()
    del resident
    for gain in (2, 3):
        ns.gain = gain
        graph.launch(stream)
        stream.sync()
        assert out[0] == 5 * gain
    ns.gain = 2
    kernel[1, 1](ns.Table(100, 1.0), out)
    assert out[0] == 2


@pytest.mark.gpu
def test_pinned_memory_is_sent_as_of_the_launch():
    vector, stream = cppyy.gbl.std.vector["double"](1 << 20), cuda.stream()
    values, out = np.asarray(vector.data())[: 1 << 20], cuda.to_device(np.zeros(8))

    @cuda.jit
    def kernel(out, i, v):
        cuda.nanosleep(1_000_000)
        out[i] = v[len(v) - 1]

    with cuda.pinned(values):
        for i in range(8):
            values[-1] = i
            kernel[1, 1, stream](out, i, vector)
        values[-1] = -1
        stream.synchronize()
    assert out.copy_to_host().tolist() == list(range(8))


@pytest.mark.gpu
def test_threads_lose_no_update_of_a_device_variable():
    ns = cpp("__device__ unsigned bumps = 0; __device__ void bump(int n) { atomicAdd(&bumps, n); }")
    kernels = cuda.jit("void()")(lambda: ns.bump(1)), cuda.jit("void()")(lambda: ns.bump(2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: [kernels[n % 2][1, 1, cuda.stream()]() for _ in range(100)], range(4)))
    assert ns.bumps == 600


def _define_and_pickle():
    cppyy_cuda.cudadef("__device__ int one() { return 1; }")
    cppyy.cppdef(TABLE + "__device__ int lane() { return threadIdx.x; }")
    pickle.dumps((cuda.jit(lambda out: cppyy.gbl.lane()), cppyy.gbl.Table(2, 1.0)))
    return driver.cuCtxGetCurrent()[0]


@pytest.mark.gpu
def test_defining_and_pickling_do_not_start_cuda():
    assert isolated(_define_and_pickle) == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED


def _scratch_folders():
    def child(folders):
        cppyy_cuda.cudadef("#include <cstdint>\n__device__ int f() { return 1; }")
        folders.put(temporary.scratch().path)

    context = multiprocessing.get_context("fork")
    parents, folders = temporary.scratch().path, context.SimpleQueue()
    for _ in range(2):
        process = context.Process(target=child, args=(folders,))
        process.start()
        process.join()
        assert process.exitcode == 0
    return [(folder, os.path.isdir(folder)) for folder in (parents, folders.get(), folders.get())]


def test_forks_have_scratch_files_of_their_own_and_remove_them():
    folders = isolated(_scratch_folders)
    assert len(dict(folders)) == 3 and [exists for _, exists in folders] == [True, False, False]


@pytest.mark.gpu
def test_a_reset_context_gives_an_error(tmp_path):
    script = f"""
        import cppyy_cuda, cppyy, gc, numpy as np, pytest
        from support import cuda
        cppyy.cppdef({TABLE!r})
        def read(table, out):
            out[0] = table.at(1)
        table, out = cppyy.gbl.Table(9, 1.0), np.zeros(1)
        kernel, resident = cuda.jit(read), cppyy_cuda.to_device(table)
        kernel[1, 1](resident, out)
        cuda.get_current_device().reset()
        for given in (table, resident):
            with pytest.raises(Exception, match="reset|DESTROYED|INVALID_CONTEXT"):
                kernel[1, 1](given, out)
        del resident, kernel, given
        gc.collect()
    """
    run_python(script, tmp_path)


@pytest.fixture
def raising():
    cppyy_cuda.configure(on_throw="raise")
    yield
    cppyy_cuda.configure(on_throw="auto")


POSITIVE = """double positive(double x) { if (x < 0) throw std::domain_error("negative"); return x; }
double limit = -1; double cached() { static const double first = positive(limit); return first; }"""


def test_raising_keeps_lto_and_costs_only_kernels_that_can_stop(raising):
    ns = cpp(POSITIVE)

    def checked(out):
        out[0] = ns.positive(out[1])

    def safe(out):
        out[0] = ns.positive(2.0)

    assert program_of(checked).reports_failure
    called = re.findall(r"\bcall\b\S*\s+(\w+)", link(checked).ptx)
    assert called == ["_ZN10cppyy_cuda6reportEPKcS1_i", "__assertfail"]
    assert not program_of(safe).has_duties and not program_of(safe).reports_failure
    with pytest.raises(ValueError, match="on_throw"):
        cppyy_cuda.configure(on_throw="ignore")


@pytest.mark.gpu
def test_a_stop_raises_and_leaves_the_context_usable(raising):
    ns = cpp(POSITIVE)

    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = ns.positive(x[cuda.grid(1)])
        cuda.syncthreads()
        x[cuda.grid(1)] += ns.cached()

    for values in (np.ones(128), -np.ones(128)):
        with pytest.raises(RuntimeError, match="negative"):
            kernel[2, 64, cuda.stream()](cuda.to_device(values))
    ns.limit = 3
    kernel[2, 64](values := np.ones(128))
    assert set(values) == {4}


def _assign_to_cudadef():
    cppyy.cppdef("double known = 1;")
    cppyy_cuda.cudadef("__constant__ float dt; namespace cuda_only { __device__ int n; }")
    for scope, name in [(cppyy.gbl, "dt"), (cppyy.gbl.cuda_only, "n")]:
        with pytest.raises(AttributeError, match=name):
            setattr(scope, name, 1)
    cppyy.gbl.known, cppyy.gbl.pythons_own = 5, 6
    cppyy.cppdef("double get_known() { return known; }")
    return cppyy.gbl.get_known(), cppyy.gbl.pythons_own


def test_setting_a_variable_of_cudadef_raises():
    assert isolated(_assign_to_cudadef) == (5, 6)
