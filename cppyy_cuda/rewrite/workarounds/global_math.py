"""With `<cmath>` alone, a global `sqrt` or `abs` is C's function and has no overloads. NVRTC always has them.

So in a source file, `abs(2.5)` is 2 on the host. libclang finds the calls that may get an overload, the host's
preprocessor tells which of them come before `<math.h>`, and NVRTC asks at each whether `std` is open there.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from clang import cindex
from clang.cindex import Cursor, CursorKind, TypeKind

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import Declaration, File
from cppyy_cuda.frontend.preprocess import implicit_includes

_NAMES = {"abs", *implicit_includes.MATH} - {"nan"}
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
    found = [library.clang_getOverloadedDecl(named, at) for at in range(library.clang_getNumOverloadedDecls(named))]
    return [function for function in found if function is not None]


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
    """Gives those of its calls that precede the C headers of libstdc++, which make the overloads global."""
    headers = {os.path.join(folder, name) for folder in libstdcxx_dirs for name in ("math.h", "stdlib.h")}
    overloaded: frozenset[str] = frozenset()
    known_until: dict[str, list[tuple[int, frozenset[str]]]] = defaultdict(list)
    for stretch in on_the_host.stretches:
        if stretch.file in headers:
            overloaded |= set(_USING.findall(on_the_host.text, stretch.start, stretch.end))
        known_until[os.path.normpath(os.path.join(directory, stretch.file))].append((stretch.lines.stop, overloaded))
    found = {}
    for offset, name in file.math_calls.items():
        place = file.place_of(offset)
        around = (names for end, names in known_until[os.path.normpath(place.file)] if place.line < end)
        if name not in next(around, overloaded):
            found[offset] = name
    return found


def preamble(files: Sequence[File]) -> str:
    """Declares the functions by which a call learns what its name finds. They follow the standard library."""
    names = sorted({name for file in files for name in file.math_calls.values()})
    probes = (f"CPPYY_CUDA_PROBE({name}, {'int' if name == 'abs' else 'double'})\n" for name in names)
    return "".join(["\n#include <cppyy_cuda/global_math.h>\n", *probes]) if names else ""


def _start_of_name(code: Statements, at: int) -> int:
    while code.text(at - 1) == "::":
        is_namespace = code.text(at - 2).isidentifier() and code.text(at - 2) not in lexer.KEYWORDS
        if not is_namespace:
            return at - 1
        at -= 2
    return at


def as_on_the_host(found: Declaration) -> Iterator[Edit]:
    """Converts the first argument of each call as C's function would, which leaves the overloads no chance."""
    code = Statements(found.tokens)
    for at, token in enumerate(code.tokens):
        if token.start not in found.file.math_calls or code.text(at + 1) != "(":
            continue
        closer, end = code.after(at + 1) - 1, code.after_argument(at + 2)
        if code.text(end - 1) == ".":  # It expands a pack, and each element is converted.
            end -= 3
        callee = lexer.one_line(code.tokens[_start_of_name(code, at) : at + 1])
        others = lexer.one_line(code.tokens[end + 1 : closer]) if code.text(end) == "," else ""
        yield insert(code.tokens[at + 1].end, f"CPPYY_CUDA_AS_IN_C({callee}, {others})(")
        yield insert(code.tokens[end].start, ")")
