"""Arrays as people have them: with strides, as vectors and mdspans, as rows of a class, and behind a pointer."""

import cppyy_cuda  # isort: skip
import cppyy
import numba
import numpy as np
import pytest
from cppyy import gbl
from support import ERRORS, Target, cpp, cuda

VIEWS = """
#include <algorithm>
#include <numeric>
#include <vector>
template <class V> double weighted(const V& v) {
    double s = 0, k = 1;
    for (double x : v) s += x * k++;
    return s;
}
template <class V> double by_index(V v) { return v[0] + 10 * v[v.size() - 1]; }
template <class V> double corner(V v) { return v(1, 0) + 100 * v[0][1] + 1e4 * v.extent(0) + 1e5 * v.stride(1); }
template <class V> void sort_down(V&& v) { std::sort(v.begin(), v.end(), [](auto a, auto b) { return a > b; }); }
template <class V> void doubled(V& v) { for (auto& x : v) x *= 2; }
template <class T> double raw(const T* p) { return p[1]; }
template <class V> double through_data(const V& v) { return v.data()[1]; }
template <class P> double stepped(P p) { return *(p + 1); }
template <class V> double bytes_of(const V& v) { return sizeof(v[0]); }
double listed(const std::vector<double>& v) { return weighted(v); }
double nested(const std::vector<std::vector<double>>& v) { return weighted(v[1]) + v.size(); }
long whole(const std::vector<long>& v) { return v[0]; }
void grow(std::vector<double>& v) { v.push_back(1); }
"""
MATRIX = np.arange(1.0, 13.0).reshape(3, 4)


def weighted(values):
    return float(np.ravel(values) @ np.arange(1, np.size(values) + 1))


def test_a_template_takes_any_strided_view(target):
    ns = cpp(VIEWS)

    def body(out, m):
        out[0] = ns.weighted(m[:, 1])
        out[1] = ns.weighted(m[1, ::-1])
        out[2] = ns.weighted(m[::2, 1:])
        out[3] = ns.weighted(m[1])
        out[4] = ns.weighted(m[:0, 0])
        out[5] = ns.by_index(m[::-1, 2])
        out[6] = ns.corner(m[:, ::2])
        out[7] = ns.bytes_of(m[:, 0])

    m = MATRIX
    sums = map(weighted, (m[:, 1], m[1, ::-1], m[::2, 1:], m[1], m[:0, 0]))
    target.gives(body, [*sums, 11 + 30, 5 + 300 + 3e4 + 2e5, 8], m.copy())


def test_a_transposed_array_is_read_in_its_own_order(target):
    ns = cpp(VIEWS)

    def body(out, m):
        out[0] = ns.weighted(m)
        out[1] = ns.corner(m)

    target.gives(body, [weighted(MATRIX.T), 2 + 500 + 4e4 + 4e5], MATRIX.copy().T)


def test_a_view_writes_to_the_array(target):
    ns = cpp(VIEWS)

    def body(out, m):
        ns.sort_down(m[:, 0])
        ns.doubled(m[0, 1::2])
        for i in range(4):
            out[i] = m[0, i]
        out[4] = m[2, 0]

    target.gives(body, [9, 4, 3, 8, 1], MATRIX.copy())


def test_a_view_folds_on_the_device():
    ns = cpp(VIEWS)

    def body(out):
        m = cuda.local.array((3, 2), np.float64)
        m[0, 0], m[0, 1], m[1, 0], m[1, 1], m[2, 0], m[2, 1] = 1, 2, 3, 4, 5, 6
        out[0] = ns.weighted(m[:, 1])
        out[1] = ns.by_index(m[::-1, 0])

    Target("gpu").gives(body, [2 + 8 + 18, 5 + 10])


@pytest.mark.parametrize("name", ["raw", "through_data", "stepped"])
def test_nothing_takes_strided_elements_for_adjacent_ones(target, name):
    function = getattr(cpp(VIEWS), name)

    def body(out, m):
        out[0] = function(m[:, 1])

    target.refuses(body, args=(MATRIX.copy(),))


def test_a_view_of_a_constant_array_is_not_writable(target):
    ns = cpp(VIEWS)

    def body(out):
        ns.doubled(MATRIX[:, 1])

    target.refuses(body, "const" if target.name == "cpu" else "modifiable")


def test_an_array_or_a_list_is_copied_to_a_const_vector(target):
    ns = cpp(VIEWS)

    def body(out, m):
        out[0] = ns.listed(m[0])
        out[1] = ns.listed(m[::-1, 1])
        out[2] = ns.nested(m)
        out[3] = ns.listed([m[0, 0], 2.5])

    target.gives(body, [weighted(MATRIX[0]), weighted(MATRIX[::-1, 1]), weighted(MATRIX[1]) + 3, 6], MATRIX.copy())


@pytest.mark.parametrize("name", ["whole", "grow"])
def test_a_vector_that_would_lose_fractions_or_writes_is_refused(target, name):
    function = getattr(cpp(VIEWS), name)

    def body(out, m):
        function(m[0])

    target.refuses(body, f"{name} takes", args=(MATRIX.copy(),))


def mdspans():
    if not hasattr(gbl, "mdspans"):
        cppyy_cuda.cudadef("""
            #include <cuda/std/mdspan>
            namespace mdspans {
            using namespace cuda::std;
            template <class Layout> using Matrix = mdspan<const double, dextents<int, 2>, Layout>;
            __device__ double by_rows(Matrix<layout_right> m) { return m(1, 0) + 100 * m.extent(0); }
            __device__ double by_columns(Matrix<layout_left> m) { return m(1, 0) + 100 * m.extent(0); }
            __device__ double any(Matrix<layout_stride> m) { return m(1, 1) + 100 * m.extent(1); }
            }""")
    return gbl.mdspans


def test_an_array_passes_to_an_mdspan_whose_layout_fits(device):
    ns = mdspans()

    def body(out, m, transposed):
        out[0] = ns.by_rows(m)
        out[1] = ns.by_columns(transposed)
        out[2] = ns.any(m[::2, ::2])
        out[3] = ns.any(transposed)

    device.gives(body, [305, 402, 211, 306], MATRIX.copy(), MATRIX.copy().T)


@pytest.mark.parametrize(("name", "array"), [("by_rows", MATRIX.copy().T), ("by_columns", MATRIX.copy())])
def test_an_mdspan_of_another_layout_is_refused(device, name, array):
    function = getattr(mdspans(), name)

    def body(out, m):
        out[0] = function(m)

    device.refuses(body, name, args=(array,))


CLASSES = """
struct Vec3 { double x, y, z; };
struct Mixed { double x; long y; double z; };
struct Body { float mass; int tag; double x; };
struct Number { double v, w; operator double() const { return v; } };
double depth(const Vec3* p) { return p[1].z; }
void lift(Vec3* p) { p[0].y = 50; }
double mixed(const Mixed* p) { return p[0].x; }
double moment(const Body* p) { return p[1].mass * p[1].x + p[1].tag; }
double one(const Body& b) { return b.x; }
"""
BODY = np.dtype([("mass", "f4"), ("tag", "i4"), ("x", "f8")])


def test_rows_pass_as_a_class_of_their_layout(target):
    ns = cpp(CLASSES)

    def body(out, rows):
        ns.lift(rows)
        out[0], out[1], out[2] = ns.depth(rows), ns.depth(rows[1:]), rows[0, 1]

    target.gives(body, [6, 9, 50], MATRIX.reshape(4, 3).copy())


def test_rows_of_another_length_stop_the_kernel():
    ns = cpp(CLASSES)

    def body(out, rows):
        out[0] = ns.depth(rows)

    with pytest.raises(RuntimeError, match="rows are not as long"):
        Target("cpu").run(body, 1, MATRIX.copy())


def test_a_structured_dtype_passes_as_a_class_of_its_layout(target):
    ns = cpp(CLASSES)

    def body(out, bodies):
        out[0], out[1] = ns.moment(bodies), ns.one(bodies[0])

    target.gives(body, [2 * 5 + 7, 3], np.array([(1, 0, 3), (2, 7, 5)], BODY))


@pytest.mark.parametrize(
    ("name", "array", "words"),
    [
        ("mixed", np.zeros((2, 3)), "layout"),
        ("depth", np.zeros((2, 6), "f4"), "layout"),
        ("moment", np.zeros(2, [("tag", "i4"), ("mass", "f4"), ("x", "f8")]), "layout"),
        ("depth", np.zeros(2, [("y", "f8"), ("x", "f8"), ("z", "f8")]), "another place"),
        ("depth", np.zeros((3, 2)).T, "depth"),
    ],
)
def test_a_layout_that_is_not_the_classs_is_refused(target, name, array, words):
    function = getattr(cpp(CLASSES), name)

    def body(out, a):
        out[0] = function(a)

    target.refuses(body, words, args=(array,))


def test_the_extents_of_local_and_shared_arrays_are_deduced(device):
    ns = cpp("""
        template <class T, int N> int length(T (&)[N]) { return N; }
        template <class T, int N, int M> int shape(T (&)[N][M]) { return 10 * N + M; }
    """)

    def body(out):
        row, tile = cuda.local.array(5, np.float32), cuda.shared.array((2, 3), np.int32)
        out[0], out[1] = ns.length(row), ns.shape(tile)

    device.gives(body, [5, 23])


POINTERS = """
double* second(double* p) { return p + 1; }
const double* constant(const double* p) { return p; }
"""


def test_a_returned_pointer_serves_as_an_array(target):
    ns = cpp(POINTERS)

    def body(out, m):
        tile = numba.carray(ns.second(m[0]), (2, 2))
        tile[0, 0] = 40
        out[0], out[1], out[2] = tile[1, 0], numba.farray(ns.second(m[0]), (2, 2))[1, 0], m[0, 1]

    target.gives(body, [4, 3, 40], MATRIX.copy())


def test_atomics_take_a_returned_pointer(device):
    ns = cpp(POINTERS)

    def body(out, m):
        cuda.atomic.add(ns.second(m[0]), 1, 0.5)
        cuda.syncthreads()
        out[0] = m[0, 2]

    device.gives(body, [3 + 16], MATRIX.copy(), threads=32)


def test_atomics_do_not_write_through_a_const_pointer(device):
    ns = cpp(POINTERS)

    def body(out):
        cuda.atomic.add(ns.constant(out), 0, 1.0)

    device.refuses(body, "cannot write through")


def test_the_host_sets_an_element_from_an_instance(target):
    ns = cpp(CLASSES)
    bodies, instance = np.zeros(2, cppyy_cuda.dtype(ns.Body)), ns.Body(2, 7, 5)
    element = cppyy_cuda.record(instance)
    instance.x = 100
    bodies[1] = element

    def body(out, bodies):
        out[0] = ns.moment(bodies)

    assert bodies.tolist() == [(0, 0, 0), (2, 7, 5)]
    target.gives(body, [17], bodies)


def test_only_an_instance_makes_a_record():
    ns = cpp(CLASSES)
    with pytest.raises(TypeError, match=r"takes an instance of a C\+\+ class, not \(1, 2, 3\)"):
        cppyy_cuda.record((1, 2, 3))
    with pytest.raises(ValueError, match="null pointer"):
        cppyy_cuda.record(cppyy.bind_object(cppyy.nullptr, ns.Body))


@pytest.mark.gpu
@pytest.mark.numba_cuda_only
def test_an_array_with_gaps_is_refused_at_the_launch():
    total = cpp("double total(const double* v, long n) { double s = 0; while (n--) s += v[n]; return s; }").total

    def body(v, out):
        out[0] = total(v, v.size)

    def foreign(array):
        return type(
            "Foreign", (), {"__cuda_array_interface__": array.__cuda_array_interface__ | {"strides": array.strides}}
        )()

    numbers, out = cuda.to_device(np.arange(16.0)), np.zeros(1)
    rows = numbers.reshape(4, 4)
    typed, inferred = cuda.jit("void(f8[::1], f8[::1])")(body)[1, 1], cuda.jit(body)[1, 1]
    gufunc = numba.guvectorize(["void(f8[::1], f8[::1])"], "(n)->()", target="cuda")(body)
    for launch, array in ((typed, numbers[::2]), (typed, rows), (typed, rows[:, 1]), (inferred, foreign(numbers[::8]))):
        with pytest.raises(ERRORS, match="contiguous"):
            launch(array, out)
    for array in (rows[::2], rows[:, ::2], cuda.to_device(np.ones((4, 4), order="F"))):
        with pytest.raises(TypeError, match="contiguous"):
            gufunc(array)
    for launch, array, expected in (
        (typed, numbers[1:3], 3),
        (typed, rows[2:3, 1], 9),
        (inferred, foreign(numbers), 120),
    ):
        launch(array, out)
        assert out[0] == expected
    assert list(gufunc(rows).copy_to_host()) == [6, 22, 38, 54]
