"""Finds the attributes in a file's preprocessed text, since libclang exposes few of them.

A `File` comes in, and the span and the names of each `__attribute__((...))` and `[[...]]` go out. A pattern finds where
each starts, and bracket matching where it ends.
"""

import functools
import re
from typing import NamedTuple

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.frontend.outline.model import File

_START = re.compile(r"__attribute(?<!\w__attribute)(?:__)?\s*(\()\s*\(|(\[)\s*\[")


class AttributeList(NamedTuple):
    """One `__attribute__((...))` or `[[...]]`."""

    start: int
    end: int
    inside: str  # This is the text inside the double brackets.
    names: tuple[str, ...]  # These have no namespace, underscores or arguments: `gnu::__aligned__(8)` is `aligned`.


@functools.lru_cache(maxsize=4096)
def _names(inside: str) -> tuple[str, ...]:
    code = TokenCursor(lexer.tokens(inside))
    names = (code.text(at) for at in code.outermost() if code.text(at + 1) not in ("::", ":"))
    return tuple(
        name.removeprefix("__").removesuffix("__") for name in names if name.isidentifier() and name != "using"
    )


@functools.lru_cache(maxsize=256)
def lists_in(file: File) -> list[AttributeList]:
    """Gives every list of attributes in the file, in order."""
    lists = []
    for opening in _START.finditer(file.code):
        if closer := brackets.partner(file.code, opening.start(1 if opening[1] else 2)):
            inside = file.code[opening.end() : closer].rstrip()[:-1]
            lists.append(AttributeList(opening.start(), closer + 1, inside, _names(inside)))
    return lists


def offsets_of(name: str, file: File) -> list[int]:
    """Gives the start of each list that has the attribute of this name."""
    return [each.start for each in lists_in(file) if name in each.names]
