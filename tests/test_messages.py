"""What an error says. conftest.py puts every refusal of the suite through the rules of messages.py."""

import messages
import numpy as np
import pytest
from support import cpp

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
