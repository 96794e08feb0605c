"""Finds the calls in a source file that mean one of C's math functions on the host, but an overload under NVRTC.

With `<cmath>` alone, a global `sqrt` or `abs` is C's function and has no overloads, so `abs(2.5)` is 2 on the host.
NVRTC always has the overloads. `find` asks libclang which calls may resolve to one. `before_the_overloads` keeps those
that the host's preprocessor meets before `<math.h>` or `<stdlib.h>`. The result is `File.math_calls`, which
`rewrite.workarounds.global_math` acts on.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from clang import cindex
from clang.cindex import Cursor, CursorKind, TypeKind

from cppyy_cuda.frontend.outline.model import File

# These are the functions of C's <math.h> that C++ overloads.
FUNCTION_NAMES = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim
floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan
nearbyint nextafter nexttoward pow remainder remquo rint round scalbln scalbn sin sinh sqrt tan tanh tgamma
trunc""".split()
_NAMES = {"abs", *FUNCTION_NAMES} - {"nan"}
_CALL = re.compile(rf"(?<!std::)\b({'|'.join(sorted(_NAMES))})\s*\(")
_USING = re.compile(r"using std::(\w+);")
_NUMBERS = range(TypeKind.BOOL.value, TypeKind.LONGDOUBLE.value + 1)
_CALLEES = (CursorKind.DECL_REF_EXPR.value, CursorKind.OVERLOADED_DECL_REF.value)


def _candidates(callee: Cursor) -> list[Cursor]:
    """Gives the function that is called, or in a template those that the name has found so far."""
    named = callee.referenced if callee._kind_id in _CALLEES else None
    if named is None or named._kind_id != CursorKind.OVERLOADED_DECL_REF.value:
        return [] if named is None else [named]
    library = cindex.conf.lib
    functions = [library.clang_getOverloadedDecl(named, at) for at in range(library.clang_getNumOverloadedDecls(named))]
    return [function for function in functions if function is not None]


def _number_taken_by(function: Cursor) -> TypeKind | None:
    """Gives the type of the first parameter, if the function is one for numbers."""
    if function._kind_id != CursorKind.FUNCTION_DECL.value or function.type.kind != TypeKind.FUNCTIONPROTO:
        return None
    kinds = [parameter.get_canonical()._kind_id for parameter in function.type.argument_types()]
    is_for_numbers = all(kind in _NUMBERS or kind == TypeKind.POINTER.value for kind in kinds)
    return TypeKind.from_id(kinds[0]) if is_for_numbers and kinds and kinds[0] in _NUMBERS else None


def _may_get_an_overload(name: str, candidates: Sequence[Cursor], source: cindex.File) -> bool:
    """Where the file has an overload of its own for a number, that is the one which both compilers choose."""
    own = {_number_taken_by(function) for function in candidates if function.location.file.name == source.name}
    standard = {_number_taken_by(function) for function in candidates if function.location.file.name != source.name}
    as_in_c = TypeKind.INT if name == "abs" else TypeKind.DOUBLE
    return own <= {None} and bool(standard - {None, as_in_c})


def find(file: File, unit: cindex.TranslationUnit, source: cindex.File) -> Iterator[tuple[int, str]]:
    """Gives the offset and the name of each call that may get one of the overloads. This runs in a worker."""
    for call in _CALL.finditer(file.code):
        callee = Cursor.from_location(unit, cindex.SourceLocation.from_offset(unit, source, call.start()))
        if _may_get_an_overload(call[1], _candidates(callee), source):
            yield call.start(), call[1]


def before_the_overloads(
    file: File, on_the_host: File, libstdcxx_dirs: Sequence[str], directory: str
) -> dict[int, str]:
    """Gives those of `file.math_calls` that precede the C headers of libstdc++, which make the overloads global.

    `on_the_host` is the same source preprocessed with the host's own headers, and `directory` is where it is.
    """
    headers = {os.path.join(folder, name) for folder in libstdcxx_dirs for name in ("math.h", "stdlib.h")}
    overloaded: frozenset[str] = frozenset()
    known_until: dict[str, list[tuple[int, frozenset[str]]]] = defaultdict(list)
    for stretch in on_the_host.stretches:
        if stretch.file in headers:
            overloaded |= set(_USING.findall(on_the_host.text, stretch.start, stretch.end))
        known_until[os.path.normpath(os.path.join(directory, stretch.file))].append((stretch.lines.stop, overloaded))
    calls = {}
    for offset, name in file.math_calls.items():
        place = file.place_of(offset)
        around = (names for end, names in known_until[os.path.normpath(place.file)] if place.line < end)
        if name not in next(around, overloaded):
            calls[offset] = name
    return calls
