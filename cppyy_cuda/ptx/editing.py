"""Edits the text of PTX, one function or variable at a time.

An edit replaces a span of the text, and nothing is printed from a parse tree. So all that a pass does not touch stays
exactly as the compiler wrote it.
"""

import re
from collections.abc import Callable, Iterable

from cppyy_cuda.ptx import symbol_graph
from cppyy_cuda.ptx.symbol_graph import Symbol

Change = tuple[tuple[int, int], str]  # This is a span of a symbol's text, and what takes its place.
_END_OF_HEADER = re.compile(r"^\.address_size.*\n", re.MULTILINE)


def with_symbols(text: str, new_text_of: Callable[[Symbol], str]) -> str:
    """Gives a text in which each function and variable is replaced by what `new_text_of` gives for it."""
    items = symbol_graph.items(text)
    parts = [text[: len(text) - sum(map(len, items))]]
    for item in items:
        symbol = symbol_graph.symbol_in(item, {})
        parts.append(new_text_of(symbol) if symbol else item)
    return "".join(parts)


def changed(symbol: Symbol, changes: Iterable[Change]) -> str:
    """Gives a symbol's text with these changes, which may come in any order but must not overlap."""
    parts, at = [], 0
    for (start, end), new in sorted(changes):
        parts += [symbol.text[at:start], new]
        at = end
    return "".join([*parts, symbol.text[at:]])


def renamed(text: str, old: str, new: str) -> str:
    """Replaces a symbol in instructions. One of C may be spelt as an opcode, a modifier or a register: `ld`, `f1`."""
    return re.sub(rf"(?<![\w$%.]){re.escape(old)}(?![\w$.])", lambda _: new, text)


def at_start(function: Symbol, code: str) -> Change:
    """Gives the change that inserts code at the start of a function's body."""
    inside = function.text.index("{") + 1
    return (inside, inside), f"\n{code}\n"


def declaring(text: str, lines: Iterable[str]) -> str:
    """Gives a text with these lines inserted after its header, where every function can see them."""
    return _END_OF_HEADER.sub(lambda header: "".join([header[0], *(f"{line}\n" for line in lines)]), text, count=1)
