"""What an error says. conftest.py puts every refusal of the suite through the rules of messages.py."""

import pickle

import cppyy
import messages
import numba
import numpy as np
import pytest
from support import IS_MLIR, Target, cpp, cuda

import cppyy_cuda
from cppyy_cuda.errors import Refusal
from cppyy_cuda.link import build
from cppyy_cuda.workers import Overrun

SOURCE = """
struct Point { double width; double length() const { return width; } };
double distance(Point p) { return p.width; }
double first(const double* p) { return *p; }
namespace units { constexpr double metre = 1; }
"""


def body_of(expression):
    scope = {"ns": cpp(SOURCE), "__name__": __name__}
    exec(f"def body(out, m):\n    out[0] = {expression}", scope)
    return scope["body"]


def refusal(target, expression):
    return str(target.refuses(body_of(expression), args=(np.zeros((2, 2)),)))


@pytest.mark.parametrize(
    ("expression", "nearest"),
    [
        ("ns.distanse(ns.Point())", "distance"),
        ("ns.Point().lenght()", "length"),
        ("ns.Point().widht", "width"),
        ("ns.Piont().width", "Point"),
        ("ns.units.meter", "metre"),
    ],
)
def test_a_misspelt_name_suggests_the_nearest(target, expression, nearest):
    assert f"Did you mean {nearest}?" in refusal(target, expression).splitlines()[0]


def test_the_cause_comes_first_in_the_users_names(target):
    ns = cpp(SOURCE)

    def body(out):
        out[0] = (ns.Point() + ns.Point()).width

    cause, *rest = str(target.refuses(body)).splitlines()
    assert "+" in cause and "Point" in cause
    assert f'  File "{__file__}", line {body.__code__.co_firstlineno + 1}' in rest


def test_advice_on_strides_appears_only_where_it_applies(target):
    assert "Numba does not check that in a gufunc" in refusal(target, "ns.first(m[:, 0])")
    assert "contiguous" not in refusal(target, "ns.distance(m[:, 0])")


@pytest.mark.parametrize("text", ["line\n" * 16, "Failed in nopython mode", "no cppyy_cuda_type_12 here"])
def test_the_rules_catch_a_bad_message(text):
    with pytest.raises(AssertionError):
        messages.check(text)


def test_the_rules_catch_a_private_class():
    disguised = type("TypingError", (numba.TypingError,), {"__module__": "numba.core.errors"})
    for error in (Refusal("no"), Overrun("no"), disguised("no")):
        with pytest.raises(AssertionError, match="private class"):
            messages.check(error)


def test_a_refusal_is_exactly_numbas_typing_error_and_can_be_pickled(target):
    class Derived(cpp("struct Open { virtual ~Open() {} };").Open):
        pass

    def names_a_python_subclass(out):
        Derived()

    wanted = (numba if target.name == "cpu" else cuda).core.errors.TypingError
    lists = [] if IS_MLIR else ["len([ns.Point()])"]  # numba-cuda-mlir has none, and says so with an error of its own.
    for body in map(body_of, ["ns.distance(1, 2)", *lists]):
        error = target.refuses(body, args=(np.zeros((2, 2)),))
        copy = pickle.loads(pickle.dumps(error))
        assert type(error) is type(copy) is wanted and str(error) in str(copy) and "During" not in str(error)
    assert type(target.refuses(names_a_python_subclass, "Python subclass")) is wanted


def test_a_bad_argument_is_exactly_a_type_error():
    ns = cpp(SOURCE)
    null, width_of = cppyy.bind_object(cppyy.nullptr, ns.Point), numba.njit(lambda point: point.width)
    with pytest.raises(TypeError, match="null pointer") as before_compiling:
        numba.typeof(cppyy.bind_object(cppyy.nullptr, cpp("struct Chain { Chain* next; };").Chain))
    assert width_of(ns.Point(2)) == 2
    with pytest.raises(TypeError, match="null pointer") as after_compiling:
        width_of(null)
    assert before_compiling.type is after_compiling.type is TypeError


@pytest.mark.numba_cuda_only  # The other's `compile_ptx` is refused.
def test_a_compiler_past_its_limit_is_exactly_a_compile_error(monkeypatch):
    def overrun(*arguments):
        raise Overrun("NVRTC was stopped", "its log")

    monkeypatch.setattr(build, "build", overrun)
    with pytest.raises(cppyy_cuda.CompileError, match="was stopped") as caught:
        cuda.compile_ptx(body_of("ns.distance(ns.Point())"), (numba.float64[::1], numba.float64), cc=(9, 0))
    error = Target("link").refuses(body_of("ns.distance(ns.Point())"), "was stopped", args=(1.0,))
    assert caught.type is type(error) is cppyy_cuda.CompileError and error.log == "its log"
