"""`ufunc` on each target: the call that it makes, its results, its failures and NumPy's conventions."""

import datetime
import functools
import gc
import pickle
import threading
import weakref

import cppyy_cuda  # isort: skip
import cppyy
import numba
import numpy as np
import pytest
from numba import cuda
from support import ERRORS, cpp

from cppyy_cuda.arrays import views
from cppyy_cuda.elementwise import application, device_loops

SOURCE = """#include <array>
#include <chrono>
#include <cmath>
#include <complex>
#include <stdexcept>
#include <tuple>
#include <vector>
double weigh(double x, double y) { return x + 10 * y; }
double line(double x, double slope = 2, double base = 1) { return base + slope * x; }
double through(double x, const double* c) { return c[0] + x * c[1]; }
template <class T> T least(T a, T b) { return a < b ? a : b; }
int kind(int) { return 1; }
int kind(long) { return 2; }
int kind(float) { return 3; }
int kind(double) { return 4; }
int small(short x) { return x; }
void split(double x, int& whole, float& rest) { whole = x > 1; rest = x - whole; }
template <class T> bool both(T x, T& twice, T& thrice) { twice = 2 * x; thrice = 3 * x; return x > 0; }
void advance(double dt, double& at) { at += 2 * dt; }
void three(double x, double out[3]) { out[0] = x, out[1] = 2 * x, out[2] = 3 * x; }
void filled(double x, std::array<float, 2>& out) { out = {float(x), -1}; }
struct Body { double x, v; };
void move(Body& b, double dt) { b.x += b.v * dt; }
double speed(Body& b) { return b.v; }
Body launch(double v) { return {0, v}; }
std::pair<int, double> parts(double x) { return {int(x), x - int(x)}; }
std::tuple<bool, Body, std::array<short, 2>> many(int n) { return {n > 1, {1. * n, 2}, {short(n), 7}}; }
std::complex<double> turned(std::complex<double> z) { return z * std::complex<double>(0, 1); }
std::vector<double> owning(double x) { return {x}; }
unsigned long mixed(unsigned long x) { return x * 0x9E3779B97F4A7C15; }
enum class Side : char { left = 3, right = 5 };
Side side(double x) { return x < 0 ? Side::left : Side::right; }
double toward(double x, Side s) { return s == Side::left ? -x : x; }
double named(double x, const char* how) { return how[0] == 'h' ? x / 2 : x; }
std::chrono::milliseconds later(std::chrono::milliseconds t) { return t + std::chrono::seconds(1); }
std::chrono::duration<float> lasting(float s) { return std::chrono::duration<float>(s); }
double seconds(std::chrono::duration<double> t) { return t.count(); }
double root(double x) {
    if (x < -5) throw std::domain_error("far below zero");
    if (x < 0) throw std::domain_error("just below zero");
    return std::sqrt(x);
}
int halved(int n) { if (n % 2) throw 1; return n / 2; }
double dot(const double* a, const double* b, int n) { double s = 0; while (n--) s += a[n] * b[n]; return s; }
void reversed(const double* in, int n, double* out) { for (int i = 0; i < n; ++i) out[i] = in[n - 1 - i]; }
double trace(const double (&m)[2][2]) { return m[0][0] + m[1][1]; }
void doubled(double* row, int n) { while (n--) row[n] *= 2; }
struct Hill {
    double top;
    Hill(double top) : top(top) {}
    double operator()(double x) const { return top - x * x; }
    double at(double x, double by = 1) const { return top - by * x; }
    template <int N = 2> double power(double x) const { return std::pow(x, N) + top; }
    double which(float) const { return 1; }
    double which(double) const { return 2; }
};
struct Table { std::vector<double> y{1, 2, 4}; double at(int i) const { return y.at(i); } };
struct Filter { std::vector<double> y{0}; double step(double v) { return y[0] = y[0] / 2 + v; } };
struct Handle { double* room; double step(double v) { return *room += v; } };
"""


@pytest.fixture(scope="session")
def ns():
    return cpp(SOURCE)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def ufunc(request):
    return functools.partial(cppyy_cuda.ufunc, target=request.param)


def lists(results):
    return [each.tolist() for each in results]


# The call


def test_keywords_and_defaults_are_cppyys(ns, ufunc):
    line, x = ufunc(ns.line), np.array([1.0, 2])
    assert lists([line(x), line(x, base=x), line(slope=x, x=3.0)]) == [[3, 5], [3, 6], [4, 7]]
    assert ufunc(ns.Hill(9.0).at)(x, by=2.0).tolist() == [7, 5]
    with pytest.raises(ERRORS, match="line"):
        line(x, width=1.0)


@pytest.mark.parametrize("name", ["weigh", "through"])
def test_a_forgotten_argument_is_no_output(ns, ufunc, name):
    with pytest.raises(ERRORS, match=name):
        ufunc(getattr(ns, name))(np.ones(2))


def test_the_dtype_chooses_the_overload_and_the_instance_of_a_template(ns, ufunc):
    assert [ufunc(ns.kind)(np.ones(1, code))[0] for code in ("i4", "i8", "f4", "f8")] == [1, 2, 3, 4]
    least = ufunc(ns.least)(np.array([1, 2], "f4"), np.float32(1.5))
    assert least.dtype == "f4" and least.tolist() == [1, 1.5]
    assert ufunc(ns.least["double"])(np.array([1, 2], "f4"), 1.5).dtype == "f8"


def test_a_method_keeps_its_template_arguments_and_its_overload(ns, ufunc):
    hill, x = ns.Hill(1.0), np.array([2.0])
    methods = (
        hill.power,
        hill.power[3],
        hill.which,
        hill.which.__overload__("float"),
        cppyy_cuda.per_thread(hill).power[4],
    )
    assert [ufunc(method)(x)[0] for method in methods] == [5, 9, 2, 1, 17]


def test_enumerators_and_text_are_arguments(ns, ufunc):
    x = np.array([4.0])
    assert [ufunc(ns.toward)(x, side)[0] for side in (ns.Side.left, ns.Side.right)] == [-4, 4]
    assert [ufunc(ns.named)(x, how)[0] for how in ("half", 'all"\n')] == [2, 4]


def test_an_integer_that_does_not_fit_fails_and_a_fraction_is_refused(ns, ufunc):
    with pytest.raises(RuntimeError, match=r"at index 1: .*too large"):
        ufunc(ns.small)(np.array([-32768, 32768]))
    with pytest.raises(ERRORS, match="fraction"):
        ufunc(ns.small)(np.array([1.5]))


def test_functors_and_python_functions(ns, ufunc):
    x = np.arange(3.0)
    assert ufunc(ns.Hill(9.0))(x).tolist() == [9, 8, 5]
    assert ufunc(lambda x, top=2.0: ns.Hill(top)(x))(x, top=4.0).tolist() == [4, 3, 0]
    assert lists(ufunc(lambda x, hill: (hill(x), ns.parts(x + 0.5)))(x[:1], ns.Hill(1.0))) == [[1], [0], [0.5]]


def test_a_python_function_follows_the_names_that_it_uses(ns, ufunc):
    def scaled(x):
        return ns.weigh(x, scale)

    for scale in (1.0, 2.0):
        assert ufunc(scaled)(0.0) == 10 * scale


def test_a_later_overload_is_seen(ufunc):
    ns = cpp(f"int pick(double) {{ return 1; }} // {ufunc.keywords}")
    pick, x = ufunc(ns.pick), np.ones(1, "f4")
    assert pick(x) == 1
    cppyy.cppdef(f"namespace {ns.__name__} {{ int pick(float) {{ return 2; }} }}")
    assert pick(x) == 2


def test_an_object_is_read_at_each_call_and_is_not_kept(ns, ufunc):
    table = ns.Table()
    at, seen = ufunc(table.at), []
    for value in (5, 6):
        table.y[1] = value
        seen += [at(np.int32(1)) for _ in range(2)]
    assert seen == [5, 5, 6, 6]
    reference = weakref.ref(table)
    del table, at
    gc.collect()
    assert reference() is None


def test_per_thread_gives_each_element_its_own_object(ns, ufunc):
    own = cppyy_cuda.per_thread(state := ns.Filter())
    assert ufunc(own.step)(np.ones(3)).tolist() == ufunc(lambda x, f: f.step(x))(np.ones(3), own).tolist() == [1, 1, 1]
    assert state.y[0] == 0


@pytest.mark.parametrize("target", ["parallel", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_threads_may_not_change_one_object(ns, target):
    with pytest.raises((*ERRORS, RuntimeError), match="per_thread"):
        cppyy_cuda.ufunc(ns.Filter().step, target=target)(np.ones(3))


def test_on_the_cpu_per_thread_refuses_a_shallow_copy(ns):
    handle, room = ns.Handle(), np.zeros(1)
    handle.room = room
    with pytest.raises(cppyy_cuda.CompileError, match="copy constructor"):
        cppyy_cuda.ufunc(cppyy_cuda.per_thread(handle).step, target="cpu")(np.ones(3))
    assert room[0] == 0


# Outputs and results


def test_references_that_are_left_out_are_outputs(ns, ufunc):
    x = np.array([0.5, 1.25])
    whole, rest = ufunc(ns.split)(x)
    assert (whole.dtype, rest.dtype, lists([whole, rest])) == ("i4", "f4", [[0, 1], [0.5, 0.25]])
    assert lists(ufunc(ns.both)(np.array([-2], "i4"))) == [[False], [-4], [-6]]
    assert ufunc(ns.three)(x).tolist() == [[0.5, 1, 1.5], [1.25, 2.5, 3.75]]
    assert ufunc(ns.filled)(x).tolist() == [[0.5, -1], [1.25, -1]]


def test_an_output_starts_at_zero_or_at_what_is_given(ns, ufunc):
    advance, at = ufunc(ns.advance), np.array([10.0, 20])
    assert advance(np.ones(2)).tolist() == [2, 2]
    assert advance(1.0, out=at) is at and advance(1.0, at) is None and at.tolist() == [14, 24]
    assert advance(1.0, out=at.astype("f4"), where=[True, False]).tolist() == [16, 24]
    for lost in ([1.0], np.broadcast_to(at, (2,)), 1.0):
        with pytest.raises((ValueError, TypeError), match="array"):
            advance(1.0, lost)
    with pytest.raises(ValueError, match="several elements would write"):
        advance(np.ones((3, 2)), at)


def test_a_write_to_a_struct_is_kept_or_refused(ns, ufunc):
    bodies = np.array([(0, 1), (0, 0), (0, 2)], cppyy_cuda.dtype(ns.Body))
    ufunc(ns.move)(bodies[::2], 3.0)
    assert bodies["x"].tolist() == [3, 0, 6]
    bodies.setflags(write=False)
    assert ufunc(ns.speed)(bodies).tolist() == [1, 0, 2]
    with pytest.raises(ValueError, match="would be lost"):
        ufunc(ns.move)(bodies, 3.0)
    assert bodies["x"].tolist() == [3, 0, 6]


def test_results_of_each_kind(ns, ufunc):
    x = np.array([1.5, -2.25])
    assert ufunc(ns.launch)(x).tolist() == [(0, 1.5), (0, -2.25)]
    assert lists(ufunc(ns.parts)(x)) == [[1, -2], [0.5, -0.25]]
    assert lists(ufunc(ns.many)(np.array([1, 2], "i4"))) == [[False, True], [(1, 2), (2, 2)], [[1, 7], [2, 7]]]
    assert ufunc(ns.turned)(x + 1j).tolist() == [-1 + 1.5j, -1 - 2.25j]
    assert ufunc(ns.side)(x).tolist() == [5, 3]
    assert ufunc(ns.mixed)(np.array([2**63 + 3], "u8")).tolist() == [ns.mixed(2**63 + 3)]
    with pytest.raises(TypeError, match=r"result of .*owning"):
        ufunc(ns.owning)(x)


def test_halves_go_in_and_come_out(ns, ufunc):
    x = np.array([1.5, -2], "f2")
    assert ufunc(ns.weigh)(x, x).tolist() == [16.5, -22]
    half = ufunc(ns.weigh)(x, 0.0, dtype="f2")
    assert half.dtype == "f2" and half.tolist() == [1.5, -2]


def test_durations_keep_their_unit(ns, ufunc):
    assert ufunc(ns.later)(np.array([2], "m8[s]")) == np.timedelta64(3000, "ms")
    assert ufunc(ns.seconds)(datetime.timedelta(milliseconds=1500)) == 1.5
    assert ufunc(ns.lasting)(np.array([0.5, 1e12], "f4")).tolist() == [500_000_000, None]
    with pytest.raises(ERRORS, match="later"):
        ufunc(ns.later)(np.array([2], "m8[us]"))
    with pytest.raises(ValueError, match="NaT"):
        ufunc(ns.later)(np.array([2, "NaT"], "m8[s]"))


def test_a_signature_gives_rows_and_tables_with_any_strides(ns, ufunc):
    table = np.arange(6.0).reshape(2, 3)
    assert ufunc(ns.dot, signature="(n),(n)->()")(table.T, table.T[1], 2).tolist() == [12, 17, 22]
    assert ufunc(ns.reversed, signature="(n),()->(n)")(table[:, ::2], 2).tolist() == [[2, 0], [5, 3]]
    assert ufunc(ns.trace, signature="(2,2)->()")(np.arange(8.0).reshape(2, 2, 2).T).tolist() == [6, 8]
    assert ufunc(lambda row: row[0] - row[-1], signature="(n)->()")(table.T).tolist() == [-3] * 3
    ufunc(ns.reversed, signature="(n),()->(n)")(table, 3, out=table)
    ufunc(ns.doubled, signature="(n),()->")(table.T, 2)
    assert table.tolist() == [[4, 2, 0], [10, 8, 6]]
    with pytest.raises(ValueError, match="length 2 for the signature's dimension n"):
        ufunc(ns.dot, signature="(n),(n)->()")(table, table.T, 2)


# Failures


def test_the_first_element_that_fails_is_named_with_its_own_message(ns, ufunc):
    root, x = ufunc(ns.root), np.array([[4.0, 1, -1], [-9, -9, 16]], order="F")
    with pytest.raises(RuntimeError, match=r"root failed at index \(0, 2\): .*just below zero"):
        root(x)
    with pytest.raises(RuntimeError, match="halved failed at index 1"):
        ufunc(ns.halved)(np.array([2, 3], "i4"))
    assert root(x, where=x > 0).tolist() == [[2, 1, 0], [0, 0, 4]]


def test_a_failed_element_can_be_nan(ns, ufunc):
    x = np.array([[4.0, -1], [-9, 16]]).T
    np.testing.assert_array_equal(ufunc(ns.root, errors="nan")(x), [[2, np.nan], [np.nan, 4]])
    bodies = ufunc(lambda x: ns.launch(ns.root(x)), errors="nan")(x[0])
    np.testing.assert_array_equal(bodies.tolist(), [(0, 2), (np.nan, np.nan)])
    with pytest.raises(TypeError, match="can be NaN"):
        ufunc(ns.halved, errors="nan")(np.array([2], "i4"))


def test_an_exception_of_a_python_function_is_not_lost(ufunc):
    def checked(x):
        if x < 0:
            raise ValueError("negative")
        return x

    with pytest.raises(RuntimeError, match="checked failed at index 1"):
        ufunc(checked)(np.array([1.0, -1]))
    np.testing.assert_array_equal(ufunc(checked, errors="nan")(np.array([1.0, -1])), [1, np.nan])


def test_all_cores_share_the_work_and_report_the_first_failure(ns):
    root, x = cppyy_cuda.ufunc(ns.root, target="parallel"), np.arange(1e5)
    np.testing.assert_array_equal(root(x), np.sqrt(x))
    x[[99_000, 60_001]] = -9, -1
    with pytest.raises(RuntimeError, match="at index 60001: just below zero"):
        root(x)


def test_a_throw_on_any_thread_of_a_prange_raises(ns):
    @numba.njit(parallel=True)
    def roots(x):
        for i in numba.prange(x.size):
            x[i] = ns.root(x[i])

    for bad in (0, 999):
        x = np.ones(1000)
        x[bad] = -1
        with pytest.raises(RuntimeError, match="just below zero"):
            roots(x)
    roots(x := np.full(1000, 4.0))
    assert set(x) == {2}


# NumPy's conventions


def test_out_where_dtype_and_order(ns, ufunc):
    weigh, x = ufunc(ns.weigh), np.arange(6.0).reshape(2, 3)
    assert weigh(1.0, 2) == 21 and type(weigh(1.0, 2)) is np.float64 and weigh(x[:0], 1.0).shape == (0, 3)
    assert weigh(x.T, x.T).flags.f_contiguous and weigh([1, 2], 1.0, dtype="f4").dtype == "f4"
    assert weigh(1.0, [1, 2], out=np.zeros((2, 2), ">f4"), where=[False, True]).tolist() == [[0, 21]] * 2
    row = x[0]
    weigh(row[:-1], 0.0, out=row[1:])
    assert row.tolist() == [0, 0, 1]
    odd = np.frombuffer(bytearray(17), "f8", 2, 1)
    assert weigh(odd, 1.0, out=odd).tolist() == [10, 10]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"out": np.broadcast_to(0.0, 2)}, ValueError, "read-only"),
        ({"out": np.zeros(1)}, ValueError, "shape"),
        ({"out": np.zeros(2, int)}, TypeError, "cannot hold"),
        ({"out": (np.zeros(2), np.zeros(2))}, ValueError, "2 arrays"),
        ({"dtype": int}, TypeError, "cannot hold"),
        ({"where": np.ones(2)}, TypeError, "bool"),
        ({"y": np.ma.array([1.0, 2])}, TypeError, "masked"),
        ({"y": np.array(["a", "b"])}, TypeError, "no type"),
    ],
)
def test_a_wrong_call_is_refused(ns, options, error, words):
    with pytest.raises(error, match=words):
        cppyy_cuda.ufunc(ns.weigh, target="cpu")(np.ones(2), **{"y": 1.0, **options})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "gpu"}, "target"),
        ({"errors": "skip"}, "errors"),
        ({"signature": "(n)"}, "signature"),
        ({"signatur": ""}, "signatur"),
        ({"grad": "auto"}, "grad"),
    ],
)
def test_a_wrong_option_is_refused(ns, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        cppyy_cuda.ufunc(ns.weigh, **options)


def test_it_has_its_functions_name_and_is_made_once(ns):
    assert cppyy_cuda.ufunc(ns.weigh) is cppyy_cuda.ufunc(ns.weigh) and cppyy_cuda.ufunc(ns.weigh).__name__ == "weigh"
    assert cppyy_cuda.ufunc(ns.least["int"]) is cppyy_cuda.ufunc(ns.least["int"]) is not cppyy_cuda.ufunc(ns.least)
    with pytest.raises(TypeError, match="C\\+\\+ function"):
        cppyy_cuda.ufunc(np.sin)


def test_with_no_gpu_it_runs_on_the_cpu_unless_told_otherwise(ns, monkeypatch):
    monkeypatch.setattr(application, "has_gpu", lambda: False)
    monkeypatch.setattr(device_loops.DeviceLoop, "__init__", None)
    assert cppyy_cuda.ufunc(ns.weigh)(np.ones(1), 1.0) == 11
    with pytest.raises(RuntimeError, match="no GPU"):
        cppyy_cuda.ufunc(ns.weigh, target="cuda")(np.ones(1), 1.0)


def test_each_kind_of_function_pickles(ns):
    hill = ns.Hill(1.0)
    kinds = [
        ns.line,
        hill,
        hill.power[3],
        hill.which.__overload__("float"),
        cppyy_cuda.per_thread(hill).at,
        lambda x: hill(x) - 1,
    ]
    copies = [pickle.loads(pickle.dumps(cppyy_cuda.ufunc(f, target="cpu", errors="nan"))) for f in kinds]
    assert [copy(2.0) for copy in copies] == [5, -3, 9, 1, -1, -4]
    assert copies[0] is cppyy_cuda.ufunc(ns.line, target="cpu", errors="nan")


def test_threads_may_call_one_ufunc(ns, ufunc):
    at, found = ufunc(ns.Table().at), {}
    threads = [threading.Thread(target=lambda i=i: found.update({i: at(np.full(5, i % 3, "i4"))[4]})) for i in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {i: 2 ** (i % 3) for i in range(6)}


def test_axes_are_joined_only_where_all_arrays_allow():
    assert views.merged((2, 1, 3, 4), [(96, 0, 32, 8), (12, 0, 4, 0)], range(4)) == ([6, 4], [[32, 8], [4, 0]])


# Arrays on the device


def arrays_of(kind):
    """Gives the way there from NumPy, and the way back."""
    if kind == "numba":
        return cuda.to_device, lambda array: array.copy_to_host()
    library = pytest.importorskip(kind)
    if kind == "cupy":
        return library.array, library.asnumpy
    return lambda array: library.tensor(array, device="cuda"), lambda tensor: tensor.cpu().numpy()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["numba", "cupy", "torch"])
def test_it_broadcasts_strided_arrays_and_answers_in_kind(ns, kind):
    there, back = arrays_of(kind)
    weigh, x, y = cppyy_cuda.ufunc(ns.weigh), np.arange(24.0).reshape(2, 3, 4), np.arange(3.0).reshape(3, 1)
    found = weigh(there(x)[:, :, ::2], there(y))
    assert type(found) is type(there(x))
    np.testing.assert_array_equal(back(found), x[:, :, ::2] + 10 * y)
    out = there(x)
    assert weigh(out, 1, out=out) is out
    weigh(y[:, 0], out[0, :, 1], out=out[0, :, 0])
    x = x + 10
    x[0, :, 0] = y[:, 0] + 10 * x[0, :, 1]
    np.testing.assert_array_equal(back(out), x)
    with pytest.raises(TypeError, match="on the GPU"):
        cppyy_cuda.ufunc(ns.weigh, target="cpu")(out, 1.0)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["numba", "cupy", "torch"])
def test_a_repeated_call_takes_the_shortcut_and_still_sees_what_differs(ns, kind, monkeypatch):
    there, back = arrays_of(kind)
    weigh, advance, root = map(cppyy_cuda.ufunc, (ns.weigh, ns.advance, ns.root))
    at, x, index = cppyy_cuda.ufunc((table := ns.Table()).at), there(np.arange(6.0)), there(np.array([0, 2], "i4"))
    general, calls = application.apply, []
    monkeypatch.setattr(application, "apply", lambda *given: calls.append(1) or general(*given))
    for step in range(8):
        calls.clear()
        table.y[2] = min(step, 1) + (step == 7)
        assert back(weigh(x[:3], float(step))).tolist() == [10 * step + n for n in range(3)]
        assert back(weigh(x[:3], 1.0, out=there(np.zeros(3)))).tolist() == [10, 11, 12]
        assert back(advance(x[:2])).tolist() == [0, 2] and back(root(x[:2])).tolist() == [0, 1]
        assert back(at(index)).tolist() == [1, table.y[2]]
        assert not step or not calls
    weigh(x[:3], 1.0, out=x[1:4])
    assert back(x).tolist() == [0, 10, 11, 12, 4, 5]
    with pytest.raises(RuntimeError, match="index 1"):
        root(there(np.array([1.0, -1])))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_large_contiguous_arrays_move_as_vectors(ns, dtype, monkeypatch):
    monkeypatch.setattr(device_loops, "LEAST_FOR_VECTORS", 32)
    least, (x, y) = cppyy_cuda.ufunc(ns.least), np.random.default_rng(1).integers(-99, 99, (2, 1003)).astype(dtype)
    on_device = cuda.to_device(x), cuda.to_device(y)
    for part in (slice(0, -1), slice(1, None)):
        found = least(*(each[part] for each in on_device)).copy_to_host()
        np.testing.assert_array_equal(found, np.minimum(x, y)[part])
    loops = least.function.element_for([views.of_numpy(x)] * 2, (), device_loops.CUDA).loops
    assert any(
        ".v" in line for loop in loops.values() for line in "".join(loop.program.ptx).split() if "ld.global" in line
    )


@pytest.mark.gpu
def test_a_foreign_array_is_not_written_if_it_is_read_only(ns):
    class Foreign:
        owner = cuda.to_device(np.array([1.0, 2]))
        __cuda_array_interface__ = owner.__cuda_array_interface__ | {"data": (owner.device_ctypes_pointer.value, True)}

    weigh = cppyy_cuda.ufunc(ns.weigh)
    assert weigh(Foreign(), 1.0).copy_to_host().tolist() == [11, 12]
    with pytest.raises(ValueError, match="read-only"):
        weigh(1.0, 1.0, out=Foreign())


def test_arrays_on_two_devices_are_refused():
    first = views.View(4096, (2,), (8,), np.dtype("f8"), 0)
    with pytest.raises(ValueError, match="different devices"):
        cppyy_cuda.ufunc(lambda x, y: x + y)(first, first._replace(device=1))


@pytest.mark.gpu
def test_it_runs_in_the_callers_stream_and_in_a_graph(ns):
    cupy = pytest.importorskip("cupy")
    root, x = cppyy_cuda.ufunc(ns.root), cupy.full(1000, 256.0)
    root(x, out=x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        root(x, out=x)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        stream.synchronize()
    assert x.tolist() == [2] * 1000
