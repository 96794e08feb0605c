"""The functions behind `grad=`, with no framework: what `grad="numeric"` gives where differences are hard."""

import math

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from derivative_cases import MODEL
from support import cpp, cuda

from cppyy_cuda.arrays.views import View
from cppyy_cuda.frameworks.forms import Abstract, Blank, CallForm
from cppyy_cuda.jit.backends.backend import CPU, CUDA

NAN = math.nan
# Each has an expression of x, and pairs of a point and the derivative there.
HARD = {
    "std::exp(x)": [(0, 1), (1e-300, 1), (1e-10, 1), (700, math.exp(700)), (-700, math.exp(-700))],
    "std::log(x)": [(1e-200, 1e200), (1e-3, 1e3), (1, 1), (1e15, 1e-15), (0, NAN), (-1, NAN)],
    "std::sin(2 * M_PI * x)": [(1024, 2 * math.pi), (0.25, 0)],
    "std::sin(1000 * x)": [(1, 1000 * math.cos(1000))],
    "1 / (x - 3)": [(3.0001, -1 / (3.0001 - 3) ** 2), (3, NAN)],
    "std::fabs(x)": [(0, NAN), (1e-9, 1), (-2, -1)],
    "std::fmax(x - 1, 0)": [(1, NAN), (0.999, 0), (1.001, 1), (0, 0)],
    "std::floor(x)": [(2, NAN), (2.5, 0)],
    "std::sqrt(x)": [(0, NAN), (1e-12, 5e5)],
    "x < 1 ? NAN : x * x": [(1, 2), (1 + 1e-12, 2)],
    "(x < 0 || x > 1 ? throw 1 : std::exp(x))": [
        (0, 1),
        (1, math.e),
        (1e-7, math.exp(1e-7)),
        (0.9999, math.exp(0.9999)),
    ],
    "1 - std::cos(x)": [(0, 0), (1e-3, math.sin(1e-3))],
    "x * x * x * x * x * x": [(0, 0), (1e-3, 6e-15)],
    "double(std::sin(float(x)))": [(1, NAN)],
    "x + 1e-6 * std::sin(1e15 * x * x)": [(0.7, NAN)],
}


def slopes(ufunc, *arrays):
    """Gives the derivative by the last array, as a framework's backward pass would get it."""
    form, described = CallForm(ufunc, (Blank.ARRAY,) * len(arrays)), [Abstract(x.shape, x.dtype) for x in arrays]
    backend = CUDA if ufunc.function.options.target == "cuda" else CPU
    results = form.results(described, (), backend, np.broadcast_shapes)
    product = form.product(described, results, [len(arrays) - 1], [0], is_forward=False)
    return form.derivative(described, (), product, backend).run([*arrays, np.ones(())])[0]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    return request.param


def test_a_numeric_derivative_is_right_or_no_number(target):
    cases = " ".join(f"case {at}: return {text};" for at, text in enumerate(HARD))
    ns = cpp(f"#include <cmath>\ndouble hard(int which, double x) {{ switch (which) {{ {cases} }} return 0; }}")
    which, x, expected = zip(*((at, *pair) for at, pairs in enumerate(HARD.values()) for pair in pairs), strict=True)
    found = slopes(cppyy_cuda.ufunc(ns.hard, grad="numeric", target=target), np.array(which, "i4"), np.array(x, float))
    rows = zip(which, x, found, expected, strict=True)
    close = np.isclose(found, expected, rtol=1e-7, atol=1e-11 * (np.array(expected) == 0), equal_nan=True)
    assert [(list(HARD)[at], *rest) for (at, *rest), is_right in zip(rows, close, strict=True) if not is_right] == []


def test_the_users_partial_derivatives_are_called_in_the_same_kernel(target):
    ns, t = cpp(MODEL), np.array([0.0, 2])
    found = slopes(cppyy_cuda.ufunc(ns.decay, grad=ns.slopes, target=target), t, np.array(0.5))
    np.testing.assert_allclose(found, -t * np.exp(-t / 2))


@pytest.mark.gpu
def test_a_form_runs_on_bare_buffers_in_their_stream_as_xla_gives_them():
    form, stream = CallForm(cppyy_cuda.ufunc(cpp(MODEL).root), (Blank.ARRAY,)), cuda.stream()
    for value in (4.0, 9.0):
        x, y = (cuda.to_device(np.full(3, value), stream=stream) for _ in range(2))
        buffers = [
            View(each.device_ctypes_pointer.value, (3,), (8,), x.dtype, 0, True, int(stream.handle)) for each in (x, y)
        ]
        form.run(buffers[:1], (), buffers[1:])
        assert y.copy_to_host().tolist() == [value**0.5] * 3


@pytest.mark.parametrize("declaration", ["float f(double x)", "double f(float x)"])
def test_differences_of_floats_are_refused(declaration):
    with pytest.raises(TypeError, match="function of doubles"):
        slopes(cppyy_cuda.ufunc(cpp(f"{declaration} {{ return x * x; }}").f, grad="numeric", target="cpu"), np.ones(1))
