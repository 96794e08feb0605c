"""Names that the host has and a unit lacks, in places where C++ would pass over a template rather than fail."""

import ctypes
import functools
import re
from collections.abc import Iterator

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.rewrite.unit import Unit

_UNEVALUATED = re.compile(r"\b(?:decltype|sizeof|noexcept|__typeof__)\s*\(|\brequires\s*(?:\([^{};]*\)\s*)?\{")
_BRACKET = re.compile(r"[(){}]")
_PLAIN_CALL = re.compile(r"(?<![\w.>:])([A-Za-z_]\w*)\s*\(")
# The prelude or NVRTC itself declares these.
_BUILT_IN = frozenset("abs labs llabs clock free malloc printf memchr memcmp memcpy memmove memset pow".split())
_BUILT_IN |= {"strcmp", "strlen", "strncmp"}


def _operands(code: str) -> Iterator[tuple[int, int]]:
    end = 0
    for opening in _UNEVALUATED.finditer(code):
        if opening.start() >= end:
            depth = 1
            for bracket in _BRACKET.finditer(code, opening.end()):
                depth += 1 if bracket[0] in "({" else -1
                if depth == 0:
                    end = bracket.start()
                    yield opening.end(), end
                    break


@functools.lru_cache(maxsize=1024)
def _tried_calls(file: File) -> set[str]:
    """Gives the names that are called where a failure only discards a candidate, unless they are also a variable's."""
    names = set()
    for start, end in _operands(file.code):
        for call in _PLAIN_CALL.finditer(file.code, start, end):
            if call[1] not in lexer.KEYWORDS and _is_the_hosts(call[1]):
                around = file.declarations_around(call.start())
                if not any(re.search(rf"\b{call[1]}\b(?!\s*\()", found.text) for found in around):
                    names.add(call[1])
    return names


@functools.cache
def _is_the_hosts(name: str) -> bool:
    if name.startswith("_") and name in headers.x86_intrinsics():
        return True
    return any(hasattr(ctypes.CDLL(library), name) for library in ("libc.so.6", "libm.so.6"))


def in_unit(unit: Unit) -> set[str]:
    tried = set().union(*(_tried_calls(chunk.file) for chunk in unit.chunks)) - _BUILT_IN
    if not tried:
        return tried
    return tried - unit.library.file.identifiers - {found.name for found in unit.declarations if not found.owner}
