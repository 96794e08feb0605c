"""Checks expressions in a script that has set up an interpreter of its own."""

import sys

import cppyy_cuda  # isort: skip
import cppyy
import messages
import numba
from support import ERRORS, Target


def _body(expression):
    scope = {"gbl": cppyy.gbl, "ROOT": sys.modules.get("ROOT"), "__name__": __name__}
    exec(f"def body(out): out[0] = {expression}", scope)
    return scope["body"]


def agrees(expression):
    """The device's value is the host's."""
    try:
        Target("gpu").agrees(_body(expression), 1)
    except AssertionError as error:
        raise AssertionError(expression) from error


def links(expression):
    assert cppyy_cuda.compile(_body(expression), (numba.float64[::1],), cc=(9, 0)).cubin


def refused(expression, words):
    try:
        found = Target("gpu").run(_body(expression), 1)
    except ERRORS as error:
        messages.check(error)
        assert words in str(error), (expression, str(error))
    else:
        raise AssertionError(f"{expression} was not refused, and gave {found}")
