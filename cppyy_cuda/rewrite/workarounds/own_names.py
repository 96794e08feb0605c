"""The fault: NVRTC's built-in names win over the user's own, and no option hides them.

It declares `rsqrt`, `max` and the like before it reads any text. They would win over a template or a conversion, or
replace a library's function. So where the user's C++ declares such a name, a macro renames it throughout the unit. The
link chooses `Unit.renamed`, starting from `declared_in`, since all units of a kernel must agree.
"""

import re
from collections.abc import Sequence

from cppyy_cuda.frontend.outline.model import Kind
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

# NVRTC declares these beyond the names of the host's C library.
_BUILT_IN = re.compile(
    r"(make_)?(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)?|dim3|(thread|block)Idx|(block|grid)Dim"
    r"|warpSize|clock64|atomic[A-Z]\w+|all|any|ballot|u?l?l?(min|max)|d(add|sub|mul)|double2u?(int|ll)"
    r"|(float|u?int|u?ll)2double|(rsqrt|rcbrt|r?norm([34]d)?|rhypot|(sin|cos|sincos)pi|erfc?inv|erfcx|normcdf(inv)?"
    r"|cyl_bessel_i[01]|fdivide|saturate|u?mul(24|hi|64hi))f?"
)
_FROM_STD = re.compile(r"using\s+(?:namespace\s+(?:::\s*)?std\b|(?:::\s*)?std\s*::\s*(?:min|max)\b)")
# CUDA's `min` and `max` treat NaN and -0.0 otherwise than std's, and win over those templates. A definition replaces
# the built-in, so std's need not be renamed.
_AS_IN_STD = {"min": "b < a ? b : a", "max": "a < b ? b : a"}


def declared_in(chunks: Sequence[PreprocessedChunk]) -> frozenset[str]:
    """Gives the built-in names that these chunks declare in the global namespace, or in one that they open."""
    declarations = [each for chunk in chunks for each in chunk.file.declarations if not each.owner]
    used = {name for each in declarations if each.kind == Kind.USING_DIRECTIVE for name in each.identifiers}
    visible = (each for each in declarations if not each.scopes or each.scopes[-1] in used)
    return frozenset(d.name for d in visible if _BUILT_IN.fullmatch(d.name) and not _FROM_STD.match(d.text))


def _means_cudas_too(name: str, chunks: Sequence[PreprocessedChunk]) -> bool:
    """Says whether the code may also call CUDA's function of this name, which then stays among the overloads."""
    if name not in intrinsics.FUNCTIONS and name not in intrinsics.EXTREMES:
        return False
    texts = (text for chunk in chunks if name in chunk.identifiers for text in chunk.written_texts())
    return name in intrinsics.declared or any(name in text and "__CUDA_ARCH__" in text for text in texts)


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Defines a macro for each name of `unit.renamed`, and gives `min` and `max` std's meaning where it is open."""
    chunks, lines = unit.chunks, []
    if any(_FROM_STD.search(chunk.file.text) for chunk in chunks):
        lines += [
            f"inline {real} {name}({real} a, {real} b) {{ return {result}; }}"
            for name, result in _AS_IN_STD.items()
            for real in ("float", "double")
        ]
    for name in sorted(unit.renamed):
        if _means_cudas_too(name, chunks):
            call = f"{name}(a...)"
            lines.append(
                f"template <class... A> auto {OWN_PREFIX}{name}(A... a) -> decltype({call}) {{ return {call}; }}"
            )
        lines.append(f"#define {name} {OWN_PREFIX}{name}")
    return TextChanges(before_library="\n".join([*lines, ""]))
