"""Keeps NVRTC's built-in names from standing in for the user's own.

NVRTC declares `rsqrt`, `max` and the like before any text is read, and no option hides them. They would win over a
template or a conversion, or replace a library's function. So where C++ declares such a name, the name is changed.
"""

import re
from collections.abc import Sequence, Set

from cppyy_cuda.frontend.outline.model import Kind
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.reflect.cuda import intrinsics

# What NVRTC declares beyond the host's C library.
_BUILT_IN = re.compile(
    r"(make_)?(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)?|dim3|(thread|block)Idx|(block|grid)Dim"
    r"|warpSize|clock64|atomic[A-Z]\w+|all|any|ballot|u?l?l?(min|max)|d(add|sub|mul)|double2u?(int|ll)"
    r"|(float|u?int|u?ll)2double|(rsqrt|rcbrt|r?norm([34]d)?|rhypot|(sin|cos|sincos)pi|erfc?inv|erfcx|normcdf(inv)?"
    r"|cyl_bessel_i[01]|fdivide|saturate|u?mul(24|hi|64hi))f?"
)
_FROM_STD = re.compile(r"using\s+(?:namespace\s+(?:::\s*)?std\b|(?:::\s*)?std\s*::\s*(?:min|max)\b)")
# CUDA's treat NaN and -0.0 otherwise. A definition replaces a built-in, and spares std's a change of name.
_AS_IN_STD = {"min": "b < a ? b : a", "max": "a < b ? b : a"}


def declared_in(chunks: Sequence[PreprocessedChunk]) -> frozenset[str]:
    """Gives the built-in names to which these give a meaning in the global namespace."""
    declarations = [found for chunk in chunks for found in chunk.file.declarations if not found.owner]
    used = {word for found in declarations if found.kind == Kind.USING_DIRECTIVE for word in found.identifiers}
    visible = (found for found in declarations if not found.scopes or found.scopes[-1] in used)
    return frozenset(d.name for d in visible if _BUILT_IN.fullmatch(d.name) and not _FROM_STD.match(d.text))


def _means_cudas_too(name: str, chunks: Sequence[PreprocessedChunk]) -> bool:
    if name not in intrinsics.FUNCTIONS and name not in intrinsics.EXTREMES:
        return False
    texts = (text for chunk in chunks if name in chunk.identifiers for text in chunk.written_texts())
    return name in intrinsics.declared or any(name in text and "__CUDA_ARCH__" in text for text in texts)


def preamble(names: Set[str], chunks: Sequence[PreprocessedChunk]) -> str:
    lines = []
    if any(_FROM_STD.search(chunk.file.text) for chunk in chunks):
        lines += [
            f"inline {real} {name}({real} a, {real} b) {{ return {result}; }}"
            for name, result in _AS_IN_STD.items()
            for real in ("float", "double")
        ]
    for name in sorted(names):
        if _means_cudas_too(name, chunks):
            call = f"{name}(a...)"
            lines.append(
                f"template <class... A> auto {OWN_PREFIX}{name}(A... a) -> decltype({call}) {{ return {call}; }}"
            )
        lines.append(f"#define {name} {OWN_PREFIX}{name}")
    return "\n".join([*lines, ""])
