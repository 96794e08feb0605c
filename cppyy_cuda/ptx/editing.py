"""Changes the text of PTX, one function or variable at a time."""

import re
from collections.abc import Callable, Iterable

from cppyy_cuda.ptx import symbol_graph
from cppyy_cuda.ptx.symbol_graph import Symbol

Change = tuple[tuple[int, int], str]  # This is a span of a symbol's text, and what takes its place.
_END_OF_HEADER = re.compile(r"^\.address_size.*\n", re.MULTILINE)


def with_symbols(text: str, new_text_of: Callable[[Symbol], str]) -> str:
    items = symbol_graph.items(text)
    parts = [text[: len(text) - sum(map(len, items))]]
    for item in items:
        symbol = symbol_graph.symbol_in(item, {})
        parts.append(new_text_of(symbol) if symbol else item)
    return "".join(parts)


def changed(symbol: Symbol, changes: Iterable[Change]) -> str:
    parts, at = [], 0
    for (start, end), new in sorted(changes):
        parts += [symbol.text[at:start], new]
        at = end
    return "".join([*parts, symbol.text[at:]])


def at_start(function: Symbol, code: str) -> Change:
    inside = function.text.index("{") + 1
    return (inside, inside), f"\n{code}\n"


def declaring(text: str, lines: Iterable[str]) -> str:
    return _END_OF_HEADER.sub(lambda header: "".join([header[0], *(f"{line}\n" for line in lines)]), text, count=1)
