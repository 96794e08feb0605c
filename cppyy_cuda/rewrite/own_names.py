"""Keeps NVRTC's built-in names from standing in for the user's own.

NVRTC declares `rsqrt`, `max` and the like before any text is read, and no option hides them. They would win over a
template or a conversion, or replace a library's function. So where C++ declares such a name, the name is changed.
"""

import re
from collections.abc import Iterator, Sequence

from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.reflect import intrinsics
from cppyy_cuda.rewrite.edits import Edit
from cppyy_cuda.rewrite.model import Declaration, File
from cppyy_cuda.rewrite.outline import USING_DIRECTIVE

# What NVRTC declares beyond the host's C library.
_BUILT_IN = re.compile(
    r"(make_)?(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)?|dim3|(thread|block)Idx|(block|grid)Dim"
    r"|warpSize|clock64|atomic[A-Z]\w+|all|any|ballot|u?l?l?(min|max)|d(add|sub|mul)|double2u?(int|ll)"
    r"|(float|u?int|u?ll)2double|(rsqrt|rcbrt|r?norm([34]d)?|rhypot|(sin|cos|sincos)pi|erfc?inv|erfcx|normcdf(inv)?"
    r"|cyl_bessel_i[01]|fdivide|saturate|u?mul(24|hi|64hi))f?"
)
_MACRO_NAME = re.compile(r"\b(?:define|undef|ifdef|ifndef|defined)[\s(]+(\w+)")
_FROM_STD = re.compile(r"\busing\s+(?:namespace\s+(?:::)?std\b|(?:::)?std::(?:min|max)\b)")
# CUDA's treat NaN and -0.0 otherwise. A definition replaces a built-in, and spares std's a change of name.
_AS_IN_STD = {"min": "b < a ? b : a", "max": "a < b ? b : a"}


def declared_in(declarations: Sequence[Declaration]) -> set[str]:
    """The built-in names to which these give a meaning in the global namespace."""
    used = {word for found in declarations if found.name == USING_DIRECTIVE for word in found.words}
    clashing = (found for found in declarations if _BUILT_IN.fullmatch(found.name) and not found.owner)
    return {d.name for d in clashing if (not d.scopes or d.scopes[-1] in used) and not _FROM_STD.match(d.text)}


def _means_cudas_too(name: str, files: Sequence[File]) -> bool:
    on_device_only = any({name, "__CUDA_ARCH__"} <= file.words for file in files)
    is_function = name in intrinsics.FUNCTIONS or name in intrinsics.EXTREMES
    return is_function and (name in intrinsics.declared or on_device_only)


def _pasted(names: set[str], files: Sequence[File]) -> Iterator[str]:
    """A macro may paste a changed name into a longer one, which must come out as it did."""
    for name in sorted(names):
        longer = {word for file in files for word in file.words if name in word and word.isidentifier()} - names
        for word in sorted(longer):
            for found in re.finditer(name, word):
                yield f"#define {word[: found.start()]}{OWN_PREFIX}{word[found.start() :]} {word}"


def preamble(names: set[str], files: Sequence[File]) -> str:
    lines = ["#include <cppyy_cuda/prelude.h>"]
    if names & _AS_IN_STD.keys():
        lines.append("#include <bits/c++config.h>")  # now, as it undefines those two
    if any(_FROM_STD.search(file.text) for file in files if "using" in file.words):
        lines += [
            f"inline {real} {name}({real} a, {real} b) {{ return {result}; }}"
            for name, result in _AS_IN_STD.items()
            for real in ("float", "double")
        ]
    for name in sorted(names):
        if _means_cudas_too(name, files):
            call = f"{name}(a...)"
            lines.append(
                f"template <class... A> auto {OWN_PREFIX}{name}(A... a) -> decltype({call}) {{ return {call}; }}"
            )
        lines.append(f"#define {name} {OWN_PREFIX}{name}")
    return "\n".join([*lines, *_pasted(names, files), ""])


def macro_edits(names: set[str], file: File) -> Iterator[Edit]:
    """A file's own `#undef max` or `#ifndef max` is about the changed name."""
    if not names & file.words:
        return
    for directive in file.directives:
        for found in _MACRO_NAME.finditer(file.text, *directive.span()):
            if found[1] in names:
                yield Edit(*found.span(1), OWN_PREFIX + found[1])
