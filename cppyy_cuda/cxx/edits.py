"""Changes to flat text that leave every line at its number."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from cppyy_cuda.cxx import lexer

_MOVE = re.compile("\u2039(\\d+):(\\d+)\u203a")  # No text has these marks, as it is decoded as Latin-1.
_LINE_BREAK_OR_DIRECTIVE = re.compile(r"\n(?:#(?:line|pragma pack)[^\n]*)?")


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def insert(at: int, text: str) -> Edit:
    return Edit(at, at, text)


def moved(start: int, end: int) -> str:
    """Stands, in the text of an edit, for a span that is removed: on one line, and with the edits inside it."""
    return f"\u2039{start}:{end}\u203a"


def _with_moves(text: str, ordered: list[Edit]) -> list[Edit]:
    """Gives the edits that stay where they are, with the text of what they move."""
    starts, taken = [edit.start for edit in ordered], set()

    def spelled(move: re.Match[str]) -> str:
        start, end = int(move[1]), int(move[2])
        within = ordered[bisect_left(starts, start) : bisect_right(starts, end)]
        inner = [edit for edit in within if edit.end <= end and edit != Edit(start, end)]
        taken.update(inner)
        shifted = (Edit(edit.start - start, edit.end - start, _MOVE.sub(spelled, edit.text)) for edit in inner)
        changed = apply(text[start:end], shifted)
        return lexer.one_line(lexer.code(changed, 0, len(changed)))

    texts = [_MOVE.sub(spelled, edit.text) for edit in ordered]
    return [edit._replace(text=new) for edit, new in zip(ordered, texts, strict=True) if edit not in taken]


def apply(text: str, edits: Iterable[Edit]) -> str:
    """An edit that starts inside an earlier or larger one is dropped, unless that is `moved`."""
    ordered = sorted(dict.fromkeys(edits), key=lambda e: (e.start, e.start != e.end, -e.end))
    if any("\u2039" in edit.text for edit in ordered):
        ordered = _with_moves(text, ordered)
    parts, at = [], 0
    for edit in ordered:
        if edit.start >= at:
            parts += [text[at : edit.start], edit.text, *_LINE_BREAK_OR_DIRECTIVE.findall(text, edit.start, edit.end)]
            at = edit.end
    return "".join([*parts, text[at:]])
