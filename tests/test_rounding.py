"""Host C++ rounds each operation as the host does, on every path to a cubin, unless fusing is asked for."""

import contextlib
import json
import pickle
from fractions import Fraction

import cppyy
import numba
import numpy as np
import pytest
from support import CC, DEBUG, cpp, cuda, link

import cppyy_cuda
from cppyy_cuda import settings

VALUES = np.array([0.1, 0.7, 0.1 * 0.7])
FUSED = float(Fraction(0.1) * Fraction(0.7) - Fraction(0.1 * 0.7))
SOURCE = """
#include <cstdio>
#include <stdexcept>
double leftover(double a, double b, double c) { return a * b - c; }
double product(double a, double b) { return a * b; }
double checked(double a, double b, double c) {
    if (a < 0) { fclose(fopen("log", "w")); throw std::domain_error("a"); }
    return a * b - c;
}
float ratio(float a, float b) { return a / b; }
"""


@contextlib.contextmanager
def configured(**changes):
    before = settings.current
    try:
        cppyy_cuda.configure(**changes)
        yield
    finally:
        settings.current = before


def leftovers():
    """Gives a kernel's body that computes `a * b - c` in C++, across the two languages, and in Python."""
    ns = cpp(SOURCE)

    def body(out, v):
        out[0] = ns.leftover(v[0], v[1], v[2])
        out[1] = ns.product(v[0], v[1]) - v[2]
        out[2] = v[0] * v[1] - v[2]

    return body


def test_the_host_does_not_fuse():
    body, plain, jitted = leftovers(), np.ones(3), np.ones(3)
    body(plain, VALUES)
    numba.njit(body)(jitted, VALUES)
    assert [*plain, *jitted] == [0] * 6


OTHER_FILE = cuda.CUSource('extern "C" __device__ int unused() { return 1; }')


@pytest.mark.parametrize("options", [{}, {"lto": False}, DEBUG, {"link": [OTHER_FILE]}], ids=lambda o: "-".join(o))
def test_no_link_fuses(device, options):
    device.gives(leftovers(), [0, 0, 0], VALUES, **options)


def test_edited_ptx_and_cached_kernels_and_ufuncs_do_not_fuse(device):
    ns = cpp(SOURCE)

    def body(out, v):
        out[0] = ns.checked(v[0], v[1], v[2])

    for _ in range(2):
        device.gives(body, [0], VALUES, cache=True)
    with configured(fma=True):
        device.gives(body, [FUSED], VALUES, cache=True)
    assert cppyy_cuda.ufunc(ns.leftover)(*(cuda.to_device(VALUES[i : i + 1]) for i in range(3))).copy_to_host() == [0]
    assert "mul.rn.f64" in cppyy_cuda.compile(ns.leftover, (numba.float64,) * 3, cc=CC, device=True).ptx


def test_fusing_can_be_asked_for(device):
    device.gives(leftovers(), [FUSED] * 3, VALUES, fastmath=True)
    for changes in ({"fma": True}, {"nvrtc_options": ["--fmad=true"]}):
        with configured(**changes):
            device.gives(leftovers(), [FUSED] * 3, VALUES)


def test_cuda_cpp_alone_and_plain_python_keep_cudas_default(device):
    cppyy_cuda.cudadef("__device__ double cuda_leftover(double a, double b, double c) { return a * b - c; }")
    ns, gbl = cpp(SOURCE), cppyy.gbl

    def only_cuda(out, v):
        out[0] = gbl.cuda_leftover(v[0], v[1], v[2])

    def both(out, v):
        out[0] = gbl.cuda_leftover(v[0], v[1], v[2]) + ns.leftover(v[0], v[1], v[2])

    def plain(out, v):
        out[0] = v[0] * v[1] - v[2]

    device.gives(only_cuda, [FUSED], VALUES)
    device.gives(plain, [FUSED], VALUES)
    device.gives(both, [0], VALUES)
    with configured(nvrtc_options=["--fmad=false"]):
        device.gives(only_cuda, [0], VALUES)


@pytest.mark.parametrize("lto", [True, False])
def test_each_of_nvrtc_options_takes_effect_or_is_refused(lto):
    ns = cpp(SOURCE)

    def body(out, v):
        out[0] = ns.ratio(v[0], v[1])

    v = np.ones(2, np.float32)
    with configured(nvrtc_options=["--ftz=true", "--prec-div=false", "--maxrregcount=32", "--fmad=false"]):
        assert "div.full.ftz.f32" in link(body, v, lto=lto).ptx
    for option, advice in (("-G", "debug=True"), ("--restrict", "Remove it")):
        with configured(nvrtc_options=[option]), pytest.raises(cppyy_cuda.CompileError, match=f"{option}.*{advice}"):
            link(body, v, lto=lto)


def test_the_settings_travel_in_a_pickle():
    with configured(fma=True, long_double="double"):
        pickled = pickle.dumps(cpp(SOURCE).leftover)
    with configured():
        pickle.loads(pickled)
        assert (settings.current.fma, settings.current.long_double) == (True, "double")


def test_load_sources_does_not_fuse_for_a_processor_that_could(tmp_path):
    (tmp_path / "native.c").write_text("double native_leftover(double a, double b, double c) { return a * b - c; }")
    command = {"directory": str(tmp_path), "file": "native.c", "command": "cc -O2 -march=native -c native.c"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([command]))
    cppyy_cuda.load_sources(tmp_path / "compile_commands.json")
    cppyy.cppdef('extern "C" double native_leftover(double, double, double);')
    assert cppyy.gbl.native_leftover(*VALUES) == 0
