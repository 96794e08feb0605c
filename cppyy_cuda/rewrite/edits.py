"""Changes to flat text that leave every line at its number."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_LINE_BREAK_OR_DIRECTIVE = re.compile(r"\n(?:#(?:line|pragma pack)[^\n]*)?")


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def insert(at: int, text: str) -> Edit:
    return Edit(at, at, text)


def apply(text: str, edits: Iterable[Edit]) -> str:
    """An edit that starts inside an earlier or larger one is dropped."""
    parts, at = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda e: (e.start, e.start != e.end, -e.end)):
        if edit.start >= at:
            parts += [text[at : edit.start], edit.text, *_LINE_BREAK_OR_DIRECTIVE.findall(text, edit.start, edit.end)]
            at = edit.end
    return "".join([*parts, text[at:]])
