"""Changes to a text that leave every line at its number."""

from collections.abc import Iterable
from typing import NamedTuple

from cppyy_cuda.rewrite import lexer


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def insert(at: int, text: str) -> Edit:
    return Edit(at, at, text)


def quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _remains(removed: str) -> str:
    """The line breaks and preprocessor lines of removed text: a `#define` or `#endif` in it still counts."""
    kept, at = [], 0
    first_line_end = removed.find("\n")
    for directive in lexer.directives(removed):
        if directive.start() > first_line_end >= 0 and directive[0].strip("# \t").startswith(_STRUCTURAL):
            kept += ["\n" * removed.count("\n", at, directive.start()), directive[0]]
            at = directive.end()
    rest = removed[at:]
    continued = rest.count("\\\n") + rest.count("\\\r\n")
    return "".join(kept) + ("\\\n" if continued == rest.count("\n") else "\n") * rest.count("\n")


_STRUCTURAL = ("if", "el", "endif", "define", "undef")


def apply(text: str, edits: Iterable[Edit]) -> str:
    """An edit that starts inside an earlier or larger one is dropped."""
    parts, at = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda e: (e.start, e.start != e.end, -e.end)):
        if edit.start >= at:
            parts += [text[at : edit.start], edit.text, _remains(text[edit.start : edit.end])]
            at = edit.end
    return "".join([*parts, text[at:]])
