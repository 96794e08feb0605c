"""Finds where a unit may get a `long double`, and marks the functions in which that matters only if they are called.

Telling whether a kernel computes in the type takes a second compile (quad_precision.py). Many libraries have it only in
functions that few kernels call, or in specialisations for it. So each such function begins with a call of an empty
marker. A link with no optimisation keeps those calls, and if it reaches none, the second compile is not needed.
"""

import functools
import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

from cppyy_cuda import settings
from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.edits import insert
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.rewrite import quad_precision
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_KEEPS_CALLS = 13  # This major version of NVRTC is known to inline nothing before the link.
# With one of these in its head, a function may hand a type or a lambda to other code without being called.
_LEAKING = frozenset({"auto", "constexpr", "consteval", "try"})
_EXPLICIT = re.compile(r"template\s*<\s*>")
_COMPARED = re.compile(r"\bis_same(?:_v)?\s*<\s*(?:\w+\s*,\s*)?\Z")
_LONGEST_ARGUMENT = 80


class Uses(NamedTuple):
    """Where the code that a unit keeps may get a `long double`. The standard library's own text does not count."""

    place: Place
    # Only these functions can get one, each with the offset of its body. With none, the unit can only be given one by
    # another. It is None if any code may get one, so that the second compile is always needed.
    functions: dict[Declaration, int] | None


def _offsets(file: File) -> Iterator[int]:
    types = (match.start() for match in quad_precision.types_in(file.code))
    literals = (at for at, _ in quad_precision.literal_suffixes(file.code))
    return heapq.merge(types, literals, (at for at, _, _ in file.mentions(quad_precision.WIDE_NAMES)))


def _body_of(function: Declaration) -> int | None:
    """Gives the offset of the opening brace of a function that can have no effect unless it is called."""
    code = function.file.code
    opener = brackets.partner(code, function.end - 1) if function.kind is Kind.FUNCTION else None
    start = max(code.rfind(end, 0, function.start) for end in ";{}") + 1  # Its extent may leave out specifiers.
    return opener if opener and _LEAKING.isdisjoint(lexer.masked_identifiers(code[start:opener])) else None


def _end_of_harmless(declaration: Declaration, offset: int, unit: Unit) -> int:
    """Gives the end of the text around a use that gives the type to no code which does not have it already, or else 0.

    That is a specialisation or an instantiation for the type, a test for it, or a field of a class that nothing names.
    """
    code = declaration.file.code
    if _COMPARED.search(code, max(offset - _LONGEST_ARGUMENT, 0), offset):
        return offset + 1
    head = code[declaration.start : offset]
    match declaration.kind:
        case Kind.CLASS if re.search(rf"\b(?:struct|class)\s+{re.escape(declaration.name)}\s*<[^<>()]*\Z", head):
            return declaration.class_end
        case Kind.FUNCTION if _EXPLICIT.match(head) and "{" not in head and not declaration.is_constructor:
            return 0 if "auto" in declaration.identifiers else declaration.end
        case Kind.FIELD if declaration.owner.isidentifier() and declaration.owner not in unit.identifiers:
            return declaration.end
    return declaration.end if declaration.kind is Kind.INSTANTIATION else 0


def of(unit: Unit) -> Uses | None:
    """Gives a unit's uses, or None if it has none or the user accepts a double's precision."""
    if settings.current.long_double == "double":
        return None
    return _of(unit, can_mark=compiler.version()[0] == _KEEPS_CALLS and not settings.current.other_options)


@functools.lru_cache(maxsize=256)
def _of(unit: Unit, *, can_mark: bool) -> Uses | None:
    first: Place | None = None
    functions: dict[Declaration, int] = {}
    for file in (chunk.file for chunk in unit.chunks):
        settled = 0
        for offset in _offsets(file):
            if offset < settled or (around := file.declarations_around(offset)) and unit.kept.isdisjoint(around):
                continue
            first = first or file.place_of(offset)
            if can_mark and around and (settled := _end_of_harmless(around[0], offset, unit)):
                continue
            if not (can_mark and around and (body := _body_of(around[0])) and body < offset):
                return Uses(file.place_of(offset), None)
            functions[around[0]], settled = body, around[0].end
    if any(quad_precision.types_in(unit.tail)) or lexer.identifiers(unit.tail) & quad_precision.WIDE_NAMES:
        return Uses(first or Place("the kernel", 1), None)
    return Uses(first, functions) if first else None


def marker_of(unit: Unit) -> str:
    """Gives the symbol of a unit's marker."""
    return f"cppyy_cuda_has_long_double_{unit.label}"


def changes(unit: Unit, state: PassState) -> TextChanges:
    """Has each function of the unit's `Uses` begin with a call of the marker."""
    if not (uses := of(unit)) or not (bodies := uses.functions):
        return TextChanges()
    marker = marker_of(unit)
    calls = state.edits_in(bodies, lambda function: [insert(bodies[function] + 1, f"::{marker}();")])
    return TextChanges([*calls], before_library=f'extern "C" inline __device__ void {marker}() {{}}\n')
