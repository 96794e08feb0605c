"""numba-cuda's own features, with C++ calls in them."""

import re
import sys

import numba
import numpy as np
import pytest
from support import CC, DEBUG, cpp, cuda, link

import cppyy_cuda
from cppyy_cuda.reflect.session import session

SOURCE = "template <class T> T twice(T x) { return x + x; } double root(double x) { return std::sqrt(x); } float wave(float x) { return std::sin(x); }"
OPTIONS = [
    {},
    {"lto": False},
    {"fastmath": True},
    {"lineinfo": True},
    DEBUG,
    {"max_registers": 32},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_options(device, options):
    ns = cpp(SOURCE + 'double gain = 3; struct C { std::vector<int> v{1, 2}; }; void unused() { std::ofstream("f"); }')

    @cuda.jit(device=True)
    def inner(x):
        return ns.twice(x)

    @cuda.jit(device=True, inline="always")
    def inlined(x):
        return ns.root(inner(x))

    @numba.njit
    def from_cpu(x):
        return ns.twice(x)

    def body(out):
        out[0] = inlined(8.0) + from_cpu(1) + inner(1) + ns.gain + ns.C().v[1]

    device.gives(body, [13], **options)


def test_no_call_is_left_after_linking():
    ns = cpp(SOURCE)

    def body(out):
        out[0] = ns.root(ns.twice(out[0]))

    compiled = link(body)
    assert not re.search(r"\bcall\b", compiled.ptx)
    assert "__device__ double root(double x)" in compiled.source
    assert 'extern "C" __device__ int cppyy_cuda_shim_' in compiled.source


def test_fastmath_reaches_the_cpp_and_only_when_asked():
    ns = cpp(SOURCE)

    def body(out):
        out[0] = ns.wave(np.float32(out[0]))

    assert "sin.approx" in link(body, fastmath=True).ptx
    assert "approx" not in link(body).ptx


@pytest.mark.numba_cuda_only
def test_lineinfo_shows_cpp_lines(tmp_path):
    import cppyy

    (tmp_path / "lines.h").write_text("inline double lines_h(double x) {\n    return x * x;\n}\n")
    cppyy.include(str(tmp_path / "lines.h"))

    def body(out):
        out[0] = cppyy.gbl.lines_h(out[0])

    compiled = link(body, lineinfo=True)
    assert f'"{tmp_path}/lines.h"' in compiled.ptx
    assert b"lines.h" in compiled.cubin


def test_own_linked_code_beside_ours(device):
    ns = cpp(
        SOURCE
        + 'extern "C" double from_the_users_file(double); double outer(double x) { return from_the_users_file(x); }'
    )
    source = cuda.CUSource(
        'extern "C" __device__ int triple(double* r, double x) { *r = 3 * x; return 0; }\n'
        'extern "C" __device__ double from_the_users_file(double x) { return x + 1; }'
    )
    triple = cuda.declare_device("triple", "float64(float64)", link=source)

    def body(out):
        out[0] = triple(ns.twice(1.0)) + ns.outer(1.0)

    device.gives(body, [8])


def test_compile_takes_a_dispatcher_with_its_options():
    ns = cpp(SOURCE)

    @cuda.jit(fastmath=True)
    def kernel(out):
        out[0] = ns.wave(out[0])

    assert "approx" in cppyy_cuda.compile(kernel, (numba.float32[::1],)).ptx
    with pytest.raises(TypeError, match="tuple of Numba types"):
        cppyy_cuda.compile(kernel, np.zeros(1), cc=CC)


def test_a_kernel_works_after_errors(device, monkeypatch):
    monkeypatch.setattr(session, "libraries", ())  # The files that other tests have added would change the advice.
    monkeypatch.setattr(session, "sources", {})
    ns = cpp(SOURCE + "double elsewhere(double);\ntemplate <class T> T broken(T x) { return x.nothing; }")

    def undefined(out):
        out[0] = ns.elsewhere(1.0)

    def ill_formed(out):
        out[0] = ns.broken(1.0)

    def good(out):
        out[0] = ns.twice(1.0)

    device.refuses(undefined, "elsewhere", "add_sources")
    device.refuses(ill_formed, "x.nothing")
    device.gives(good, [2])


@pytest.mark.gpu
def test_signatures_forall_specialize_and_streams():
    ns = cpp(SOURCE)

    def body(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = ns.twice(a[i])

    lazy, stream = cuda.jit(body), cuda.stream()
    floats, integers = cuda.to_device(np.ones(9, np.float32)), cuda.to_device(np.ones(9, np.int64))
    lazy[1, 32, stream](floats)
    stream.synchronize()
    lazy.forall(9)(integers)
    lazy.specialize(floats)[1, 32](floats)
    cuda.jit("void(float32[::1])")(body)[1, 32](floats)
    cuda.jit("void(float32[::1])", lto=False)(body)[1, 32](floats)
    assert floats.copy_to_host().tolist() == [16] * 9
    assert integers.copy_to_host().tolist() == [2] * 9
    assert all("call" not in ptx for ptx in lazy.inspect_lto_ptx().values())


@pytest.mark.gpu
@pytest.mark.numba_cuda_only
def test_ufuncs_and_reductions():
    ns = cpp(SOURCE + "double larger(double a, double b) { return a > b ? a : b; }")
    x = np.arange(6.0)

    @numba.vectorize(["float64(float64)"], target="cuda")
    def doubled(v):
        return ns.twice(v)

    @numba.guvectorize(["void(float64[:], float64[:])"], "(n)->(n)", target="cuda")
    def rows(v, out):
        for i in range(v.size):
            out[i] = ns.twice(v[i])

    assert doubled(x).tolist() == rows(x.reshape(2, 3)).ravel().tolist() == (2 * x).tolist()
    assert cuda.reduce(lambda a, b: ns.larger(a, b))(x) == 5


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_of_other_libraries(library):
    module, ns = pytest.importorskip(library), cpp("void fill(float* p, int n) { while (n--) p[n] = n; }")
    array = module.zeros(3, dtype=module.float32, **({"device": "cuda"} if library == "torch" else {}))

    @cuda.jit
    def kernel(a):
        ns.fill(a, a.size)

    kernel[1, 1](array)
    cuda.synchronize()
    assert array.tolist() == [0, 1, 2]


def test_the_twin_runs_in_parallel():
    ns = cpp(SOURCE + "struct C { double v; double get() const { return v; } };")

    @numba.njit(parallel=True)
    def body(out):
        for i in numba.prange(out.size):
            out[i] = ns.twice(ns.C(float(i)).get())

    body(out := np.zeros(4))
    assert out.tolist() == [0, 2, 4, 6]


@pytest.mark.gpu
@pytest.mark.numba_cuda_only
def test_none_of_our_code_runs_in_the_launch_of_a_kernel_with_no_cpp():
    @cuda.jit
    def kernel(out, n, x, pair):
        out[0] = n + x + pair[1]

    arguments, files = (cuda.device_array(1), 1, np.float32(2), (3, 4)), set()
    kernel[1, 1](*arguments)
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        kernel[1, 1](*arguments)
    finally:
        sys.setprofile(None)
    assert any(name.endswith("dispatcher.py") for name in files)
    assert [name for name in files if name.startswith(cppyy_cuda.__path__[0])] == []
