"""`ufunc`, against NumPy."""

import cppyy_cuda  # isort: skip
import numba
import numpy as np
import pytest
from numba import cuda
from support import CC, Target, cpp

from cppyy_cuda.api import array_kinds, broadcasting, ufunc
from cppyy_cuda.jit.backends.numba_cuda import offline

F8 = np.dtype("f8")
SOURCE = """
double weigh(double x, double y) { return x + 10 * y; }
template <class T> T least(T a, T b) { return a < b ? a : b; }
void split(double x, int& whole, float& rest) { whole = x > 1; rest = x - whole; }
template <class T> bool both(T x, T& twice, T& thrice) { twice = 2 * x; thrice = 3 * x; return x > 0; }
struct Hill { double top; Hill(double top) : top(top) {} double at(double x) const { return top - x * x; }
    template <class T> T above(T x) const { return top + x; } };
Hill make(double x) { return x; }
"""


def element_of(f, *inputs):
    with offline.pretending_device(CC):
        return cppyy_cuda.ufunc(f).element_for(inputs)


@pytest.mark.parametrize(
    ("name", "inputs", "dtypes", "expected"),
    [
        ("weigh", (1.0, 2), "d", [21]),
        ("least", (np.float32(3), np.float32(2)), "f", [2]),
        ("split", (1.25,), "if", [1, 0.25]),
        ("both", (np.int32(2),), "?ii", [1, 4, 6]),
    ],
)
def test_an_element_has_the_results_and_the_references_that_were_left_out(name, inputs, dtypes, expected):
    element = element_of(getattr(cpp(SOURCE), name), *inputs)
    function = element.function

    def first_and_last(out):
        results = function(*inputs)
        out[0], out[1] = results[0], results[-1]

    assert "".join(dtype.char for dtype in element.results) == dtypes
    Target("gpu").gives(first_and_last, [expected[0], expected[-1]])


@pytest.mark.parametrize("method", ["at", "above"])
def test_the_kernel_of_a_bound_method_links(method):
    hill = cpp(SOURCE).Hill(9.0)
    kernel = ufunc._kernel(element_of(getattr(hill, method), hill, 1.0), (None, F8, F8), 2, True)
    signature = (*[numba.int64] * 2, numba.typeof(hill), *[numba.int64] * 6)
    assert "st.global.f64" in cppyy_cuda.compile(kernel, signature, cc=CC).ptx


def test_axes_are_joined_only_where_all_arrays_allow():
    assert broadcasting.merged((2, 1, 3, 4), [(96, 0, 32, 8), (12, 0, 4, 0)]) == ([6, 4], [[32, 8], [4, 0]])


@pytest.mark.parametrize(
    ("address", "strides", "words"), [(4100, (8,), "aligned"), (4096, (0,), "broadcast view"), (1032, (8,), "overlaps")]
)
def test_an_output_that_threads_cannot_write_is_refused(address, strides, words):
    read, written = array_kinds.View(1024, (4,), (8,), F8, None), array_kinds.View(address, (4,), strides, F8, None)
    with pytest.raises(ValueError, match=words):
        broadcasting.check([read, written], [written], (4,))


def test_what_is_no_function_of_numbers_is_refused():
    with pytest.raises(TypeError, match="C\\+\\+ function"):
        cppyy_cuda.ufunc(np.sin)
    with pytest.raises(TypeError, match="gives numbers"):
        element_of(cpp(SOURCE).make, 1.0)


def test_with_no_gpu_it_says_so(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="needs a GPU"):
        cppyy_cuda.ufunc(cpp(SOURCE).weigh)(np.ones(2), 1.0)


def arrays_of(kind):
    """Gives the way there from NumPy, and the way back."""
    if kind == "numpy":
        return np.array, np.asarray
    if kind == "numba":
        return cuda.to_device, lambda array: array.copy_to_host()
    library = pytest.importorskip(kind)
    if kind == "cupy":
        return library.array, library.asnumpy
    return lambda array: library.tensor(array, device="cuda"), lambda tensor: tensor.cpu().numpy()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["numpy", "numba", "cupy", "torch"])
def test_it_broadcasts_strided_arrays_and_answers_in_kind(kind):
    there, back = arrays_of(kind)
    ns, x, y = cpp(SOURCE), np.arange(24.0).reshape(2, 3, 4), np.arange(3.0).reshape(3, 1)
    weigh = cppyy_cuda.ufunc(ns.weigh)
    found = weigh(there(x)[:, :, ::2], there(y))
    assert type(found) is type(there(x))
    np.testing.assert_array_equal(back(found), x[:, :, ::2] + 10 * y)
    out = there(x)
    assert weigh(out, 1, out=out) is out
    weigh(y[:, 0], out[0, :, 1], out=out[0, :, 0])
    x = x + 10
    x[0, :, 0] = y[:, 0] + 10 * x[0, :, 1]
    np.testing.assert_array_equal(back(out), x)
    least = cppyy_cuda.ufunc(ns.least)(there(y.astype("f4")), np.float32(1.5))
    assert back(least).dtype == np.float32 and back(least).ravel().tolist() == [0, 1, 1.5]
    whole, rest = cppyy_cuda.ufunc(ns.split)(there(np.array([0.5, 1.25])))
    assert (back(whole).tolist(), back(rest).tolist()) == ([0, 1], [0.5, 0.25])
    assert back(cppyy_cuda.ufunc(ns.Hill(9.0).above)(there(y))).ravel().tolist() == [9, 10, 11]


@pytest.mark.gpu
def test_the_edges_of_shapes():
    cupy, weigh = pytest.importorskip("cupy"), cppyy_cuda.ufunc(cpp(SOURCE).weigh)
    assert weigh(1.0, 2.0) == 21 and weigh([1, 2], np.array(1.0)).tolist() == [11, 12]
    assert weigh(np.zeros((0, 3)), 1.0).shape == (0, 3)
    x = cupy.arange(5.0)
    assert weigh(x[::-1], x[2]).tolist() == [24, 23, 22, 21, 20]
    with pytest.raises(ValueError, match="overlaps"):
        weigh(x[1:], 0.0, out=x[:-1])
    with pytest.raises(ValueError, match="shape"):
        weigh(x, 0.0, out=cupy.zeros(1))
    with pytest.raises(TypeError, match="cannot hold"):
        weigh(x, 0.0, out=cupy.zeros(5, int))


@pytest.mark.gpu
def test_it_runs_in_the_callers_stream():
    cupy, weigh = pytest.importorskip("cupy"), cppyy_cuda.ufunc(cpp(SOURCE).weigh)
    x = cupy.zeros(1000)
    weigh(x, 1.0, out=x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        weigh(x, 1.0, out=x)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        stream.synchronize()
    assert x.tolist() == [30] * 1000
