"""Applies edits to preprocessed text, so that every line keeps its number.

Text and a set of replacements by offset come in, and the new text goes out. All offsets are into the original, so edits
can be made independently and in any order. The line breaks, `#line` and `#pragma pack` directives of a replaced span
are kept, so that diagnostics and line information still name the user's lines.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from cppyy_cuda.cxx import lexer

_MOVE = re.compile("\u2039(\\d+):(\\d+)\u203a")  # No text has these marks, as it is decoded as Latin-1.
_LINE_BREAK_OR_DIRECTIVE = re.compile(r"\n(?:#(?:line|pragma pack)[^\n]*)?")


class Edit(NamedTuple):
    """Replaces the text from `start` to `end` with `text`. With no text it deletes, and with no span it inserts."""

    start: int
    end: int
    text: str = ""


def insert(at: int, text: str) -> Edit:
    """Gives the edit that inserts text at an offset."""
    return Edit(at, at, text)


def moved(start: int, end: int) -> str:
    """Gives a marker, for the text of an edit, that stands for the original text of a span.

    `apply` replaces the marker with that text, on one line and with the edits inside the span applied. Another edit
    must delete the span from where it was.
    """
    return f"\u2039{start}:{end}\u203a"


def _with_moves(text: str, ordered: list[Edit]) -> list[Edit]:
    """Replaces the markers of `moved`, and leaves out the edits that went along with the moved text."""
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
    """Gives the text with the edits made.

    Equal edits count once. Insertions at one offset keep their order, and come before a replacement that starts there.
    An edit that starts inside an earlier or a larger one is dropped, unless that span is `moved`.
    """
    ordered = sorted(dict.fromkeys(edits), key=lambda e: (e.start, e.start != e.end, -e.end))
    if any("\u2039" in edit.text for edit in ordered):
        ordered = _with_moves(text, ordered)
    parts, at = [], 0
    for edit in ordered:
        if edit.start >= at:
            parts += [text[at : edit.start], edit.text, *_LINE_BREAK_OR_DIRECTIVE.findall(text, edit.start, edit.end)]
            at = edit.end
    return "".join([*parts, text[at:]])
