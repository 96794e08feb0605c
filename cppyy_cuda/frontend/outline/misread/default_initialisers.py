"""Finds the default member initialisers that make another aggregate of their own class.

In `struct Y { int i; int n = f(Y{2, i}); };`, the `i` in the braces is that of the object which `n` belongs to. NVRTC
takes that of the new object.
"""

import re
from collections.abc import Iterator

from clang.cindex import CursorKind

from cppyy_cuda.frontend.outline.model import File, Kind
from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a

_NAME_AND_BRACE = re.compile(r"\b(\w+)\s*(?:<[^;{}]*>\s*)?\{")
_REASON = "NVRTC would confuse the two objects in this default initialiser: give the class a constructor"


def with_their_own_class(text: ParsedText, file: File) -> Iterator[tuple[int, str]]:
    """Gives the offset of each such aggregate, with the reason."""
    for field in (each for each in file.declarations if each.kind == Kind.FIELD):
        for opening in _NAME_AND_BRACE.finditer(text.code, field.start, field.end):
            if opening[1] == field.owner and is_a(text.cursor_at(opening.end() - 1), CursorKind.INIT_LIST_EXPR):
                yield opening.start(), _REASON
