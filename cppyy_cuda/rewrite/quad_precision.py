"""Rewrites a unit so that its arithmetic in `long double` shows in the call graph.

NVRTC folds constant expressions of `long double` as the host does, but the code that it generates has doubles, and no
trace of the difference. So a unit that names the type is compiled once more, never to be run, with `__float128` in its
place. NVRTC lowers each operation on that type to a call of a support routine, as GCC does with libgcc's. Those are
defined here as empty functions, which keeps them from being inlined. link/long_double.py looks for the calls.
"""

import functools
import re
from collections.abc import Iterator

from cppyy_cuda.cxx import edits, lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline import math_calls

ARCH = "100"  # No earlier architecture has `__float128`.
OPTIONS = ("--device-float128", "-G")
_ALIAS = "cppyy_cuda_quad"  # The prelude takes the type's own name for a macro.
_ARITHMETIC = [f"__nv_{name}_fp128" for name in ("add", "sub", "mul", "div", "rem")]
_COMPARISONS = [f"__nv_fcmp_{name}" for name in "oeq oge ogt ole olt one ord ueq uge ugt ule ult une uno".split()]
_ROUTINES = "".join(
    f'extern "C" __noinline__ {result} {name}({_ALIAS}, {_ALIAS}) {{ return {{}}; }}\n'
    for result, names in ((_ALIAS, _ARITHMETIC), ("bool", _COMPARISONS))
    for name in names
)
# These convert from an integer of 64 bits or more, or to any integer. A double would not give the same.
_CONVERSION = re.compile(r"_ZNK?10__nv_fp128(?:C[12]E[lmxyno]|cv[^dfb]Ev)")

_SPECIFIERS = "const volatile static extern inline constexpr constinit typedef mutable register thread_local".split()
_TYPE = re.compile(rf"(?:long|double)(?<!\wlong)(?<!\wdouble)((?:\s+(?:{'|'.join(_SPECIFIERS)}))*)\s+(?:double|long)\b")
_CONSTANTS = [f"__builtin_{name}l" for name in ("huge_val", "inf", "nan", "nans")]
_CONSTANT = re.compile(rf"(?:{'|'.join(_CONSTANTS)})\b")
_SUFFIX = re.compile(r"[\d.]([lL]|h|min|[mun]?s|il)\b")  # The standard's other literals give the type too.
_FLOATING = re.compile(
    r"(?<![\w.])(?:(?=\.?\d)[\d']*\.[\d']*(?:e[+-]?\d+)?|\d[\d']*e[+-]?\d+|0x[\da-f.']+p[+-]?\d+)\Z", re.I
)
_LITERAL_OPERATOR = re.compile(r"\boperator[\s\"]+\w+\s*\(\s*(?:const\s+)?\Z")
_LONGEST_LITERAL = 200
_TABLE = re.compile(rf"=\s*(\{{(?:[-+*/()<>,{{}}\s]|{lexer.NUMBER}|\w++|(?!))*+);")
_SEVERAL_ARGUMENTS = re.compile(r"[(<][^()<>]*,")
_ELEMENT = re.compile(r"[^,{}\s][^,{}]*")

_COMPLEX = "abs arg proj sqrt exp log pow cos sin tan cosh sinh tanh acos asin atan acosh asinh atanh".split()
_OF_THE_RANGE = ("isinf", "isfinite", "isnormal", "fpclassify")
MATH_FUNCTIONS = frozenset({*math_calls.FUNCTION_NAMES, *_OF_THE_RANGE, *(f"c{name}" for name in _COMPLEX)} - {"nan"})
WIDE_FUNCTIONS = frozenset(f"{prefix}{name}l" for name in MATH_FUNCTIONS for prefix in ("", "__builtin_"))
# Code that has one of these may get the type without spelling it.
WIDE_NAMES = WIDE_FUNCTIONS | {*_CONSTANTS, "nanl", "strtold", "stold", "wcstold", "_Float64x"}


def types_in(code: str) -> Iterator[re.Match[str]]:
    """Gives each spelling of `long double` in masked code."""
    return (match for match in _TYPE.finditer(code) if match[0].startswith("long") != match[0].endswith("long"))


def literal_suffixes(code: str) -> Iterator[tuple[int, str]]:
    """Gives the offset and the text of each suffix by which a literal of masked code has the type."""
    suffixes = ((each.start(1), each[1]) for each in _SUFFIX.finditer(code))
    return ((at, suffix) for at, suffix in suffixes if _FLOATING.search(code, max(at - _LONGEST_LITERAL, 0), at))


def _zeros_for_tables(code: str) -> list[Edit]:
    """Gives edits that zero each table that may be of `long double`, as NVRTC crashes on any other `__float128`.

    An element may be cast to the table's type, which in a template may be `long double` by another name.
    """
    changes: list[Edit] = []
    for table in _TABLE.finditer(code):
        head = code[max(code.rfind(end, 0, table.start()) for end in ";{}") + 1 : table.start()]
        casts = lexer.identifiers(table[1]) - {"static_cast"}
        is_wide = any(types_in(head)) or any(literal_suffixes(table[1])) or casts and "constexpr" not in head
        if is_wide and casts <= lexer.identifiers(head) and not _SEVERAL_ARGUMENTS.search(table[1]):
            elements = _ELEMENT.finditer(code, *table.span(1))
            changes += [Edit(each.start(), each.start() + len(each[0].rstrip()), "0") for each in elements]
    return changes


@functools.lru_cache(maxsize=1)
def substituted(text: str) -> str:
    """Gives a unit's text with `__float128` for each `long double`, and with the support routines.

    The parameter of a literal operator stays, as C++ allows no other type there.
    """
    code = lexer.masked(text)
    if zeros := _zeros_for_tables(code):
        code = lexer.masked(text := edits.apply(text, zeros))
    changes = [
        Edit(match.start(), match.end(), _ALIAS + match[1] + "\n" * text.count("\n", match.end(1), match.end()))
        for match in types_in(code)
        if not _LITERAL_OPERATOR.search(code, max(match.start() - _LONGEST_LITERAL, 0), match.start())
    ]
    changes += [Edit(at, at + 1, "Q") for at, suffix in literal_suffixes(code) if suffix in "lL"]
    changes += [Edit(*name.span(), f"({_ALIAS}){name[0][:-1]}") for name in _CONSTANT.finditer(code)]
    return f"typedef __float128 {_ALIAS};\n{_ROUTINES}{edits.apply(text, changes)}"


def is_operation(symbol: str) -> bool:
    """Says whether a function of the rewritten unit is a support routine whose result depends on the precision."""
    return symbol in _ARITHMETIC or symbol in _COMPARISONS or bool(_CONVERSION.fullmatch(symbol))
