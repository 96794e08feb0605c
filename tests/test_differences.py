"""What the two compilers would do differently, were nothing done about it, has the host's value or is refused."""

import contextlib
from pathlib import Path

import cppyy_cuda  # noqa: F401  # isort: skip
import cppyy
from expressions import agrees
from isolation import isolated


def counting():
    Path("once.h").write_text("#pragma once\nconst int in_header = __COUNTER__;")
    cppyy.cppdef('#include "once.h"\n#define NEXT __COUNTER__\n#define HERE __LINE__')
    for wrong in ("int a = NEXT + NEXT + nothing;", '#include "missing.h"\nint b = __COUNTER__;'):
        with contextlib.suppress(SyntaxError):
            cppyy.cppdef(wrong)
    cppyy.cppdef("""
        int first() { return NEXT; }
        int line() { return __LINE__ + 10 * HERE; }""")
    agrees("gbl.first() + 100 * gbl.line()")
    cppyy.cppdef('#include "once.h"\nint second() { return NEXT; }')
    agrees("gbl.second()")


def test_counter_and_line_are_clings(device):
    isolated(counting)
