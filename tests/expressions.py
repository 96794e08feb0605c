"""Checks expressions in a script that has set up an interpreter of its own."""

import math
import sys

import cppyy_cuda  # isort: skip
import cppyy
import folding
import messages
import numba
from support import ERRORS, note_device_value


def _body(expression):
    scope = {"gbl": cppyy.gbl, "ROOT": sys.modules.get("ROOT"), "__name__": __name__}
    exec(f"def body(out): out[0] = {expression}", scope)
    return scope["body"]


def agrees(expression):
    """The device's value, which must fold, is the host's."""
    _body(expression)(expected := [0.0])
    found = folding.fold(_body(expression), 1)
    assert found and math.isclose(found[0], expected[0], rel_tol=1e-12), (expression, found, expected)
    note_device_value()


def links(expression):
    assert cppyy_cuda.compile(_body(expression), (numba.float64[::1],), cc=(9, 0)).cubin


def refused(expression, words):
    try:
        found = folding.fold(_body(expression), 1)
    except ERRORS as error:
        messages.check(error)
        assert words in str(error), (expression, str(error))
    else:
        raise AssertionError(f"{expression} was not refused, and gave {found}")
