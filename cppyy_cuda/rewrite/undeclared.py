"""Finds the host's functions that a unit lacks, where the lack would change the meaning and be no error.

In `decltype(getpid())`, `sizeof` or a requires-expression, a failure only discards a template (SFINAE), so the device
would silently choose another overload. A unit comes in, and the names go out that are called in such an operand, are
functions of the host's C library or x86 intrinsics, and are not declared in the unit. `removal` poisons them.
"""

import ctypes
import functools
import re

from cppyy_cuda.cxx import lexer, unevaluated
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.rewrite.unit import Unit

_PLAIN_CALL = re.compile(r"(?<![\w.>:])([A-Za-z_]\w*)\s*\(")
# The prelude or NVRTC itself declares these.
_BUILT_IN = frozenset("abs labs llabs clock free malloc printf memchr memcmp memcpy memmove memset pow".split())
_BUILT_IN |= {"strcmp", "strlen", "strncmp"}


@functools.lru_cache(maxsize=1024)
def _tried_calls(file: File) -> set[str]:
    """Gives the host's functions that are called in unevaluated operands, unless a variable there has the name."""
    names = set()
    for start, end in unevaluated.operands(file.code):
        for call in _PLAIN_CALL.finditer(file.code, start, end):
            if call[1] not in lexer.KEYWORDS and _is_the_hosts(call[1]):
                around = file.declarations_around(call.start())
                if not any(re.search(rf"\b{call[1]}\b(?!\s*\()", each.text) for each in around):
                    names.add(call[1])
    return names


@functools.lru_cache(maxsize=4096)
def _is_the_hosts(name: str) -> bool:
    if name.startswith("_") and name in headers.x86_intrinsics():
        return True
    return any(hasattr(ctypes.CDLL(library), name) for library in ("libc.so.6", "libm.so.6"))


def in_unit(unit: Unit) -> set[str]:
    """Gives the names of such functions in a unit."""
    tried = set().union(*(_tried_calls(chunk.file) for chunk in unit.chunks)) - _BUILT_IN
    if not tried:
        return tried
    return tried - unit.library.file.identifiers - {each.name for each in unit.declarations if not each.owner}
