"""Reads the `#include` directives and `__has_include` probes of C or C++ as it is written.

Text comes in, and each header's name goes out with its span. No preprocessor runs, so conditions are ignored and macros
are not expanded. Bytes are read as Latin-1, which keeps their offsets, and a name in them is decoded as a path is.
"""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cppyy_cuda.cxx import lexer

_OPERAND = r'(?:(?P<delimiter>["<])(?P<name>[^">\n]+)[">])?'
# Each pattern starts with a plain character, which lets the search skip quickly.
_DIRECTIVE = re.compile(rf"\#[ \t]*include(?P<next>_next)?\b[ \t]*{_OPERAND}")
_DIRECTIVE_OR_SKIPPED = re.compile(rf"{_DIRECTIVE.pattern}|{lexer.COMMENT}|{lexer.QUOTED}", re.DOTALL)
_BEFORE_A_DIRECTIVE = re.compile(r"(?:\ufeff|\xef\xbb\xbf)?(?:.*\*/)?[ \t]*")
_PROBE = re.compile(rf"__has_include(?P<next>_next)?\s*\(\s*{_OPERAND}")
_DEFINE = re.compile(r"\bdefine\s+\Z")


class IncludeDirective(NamedTuple):
    """One `#include`, or one use of `__has_include`."""

    name: str  # This is without its quotes or brackets. It is empty if a macro gives it.
    is_quoted: bool  # The name is in quotes, so it is first looked for beside the including file.
    is_next: bool  # It is `#include_next` or `__has_include_next`.
    start: int  # This is the offset of the `#`.
    end: int  # This is the offset after the closing quote or bracket, or where the macro starts.
    name_span: tuple[int, int]

    @property
    def operand(self) -> str:
        """The name with its quotes or brackets."""
        return f'"{self.name}"' if self.is_quoted else f"<{self.name}>"


def _as_text(source: str | bytes) -> str:
    return source if isinstance(source, str) else source.decode("latin-1")


def _directive(match: re.Match[str], source: str | bytes) -> IncludeDirective:
    start, end = match.span("name") if match["name"] else (match.end(), match.end())
    name = os.fsdecode(source[start:end])
    return IncludeDirective(name, match["delimiter"] == '"', bool(match["next"]), *match.span(), (start, end))


def read(source: str | bytes, *, skip_comments: bool = False) -> Iterator[IncludeDirective]:
    """Yields every `#include` and `#include_next` in order, also those whose name a macro gives.

    A line of a block comment or a raw string that looks like a directive is yielded too, unless `skip_comments` is
    set, which is many times slower.
    """
    text = _as_text(source)
    for match in (_DIRECTIVE_OR_SKIPPED if skip_comments else _DIRECTIVE).finditer(text):
        at = match.start()
        if text[at] == "#" and _BEFORE_A_DIRECTIVE.fullmatch(text, text.rfind("\n", 0, at) + 1, at):
            yield _directive(match, source)


def named(source: str | bytes, *, skip_comments: bool = False) -> list[IncludeDirective]:
    """Returns the directives of the usual kind: `#include` with a name in quotes or brackets."""
    return [each for each in read(source, skip_comments=skip_comments) if each.name and not each.is_next]


def sole(text: str) -> IncludeDirective | None:
    """Returns the directive if the text is one `#include` of a name and white space, and otherwise None."""
    first = next(read(text), None)
    is_whole = first and first.name and not first.is_next and text[first.start : first.end] == text.strip()
    return first if is_whole else None


def replace(text: str, replacement: Callable[[IncludeDirective], str | None], *, skip_comments: bool = False) -> str:
    """Replaces each of the `named` directives with what `replacement` returns for it. None keeps it as it is."""
    parts, at = [], 0
    for directive in named(text, skip_comments=skip_comments):
        if (new := replacement(directive)) is not None:
            parts += [text[at : directive.start], new]
            at = directive.end
    return "".join([*parts, text[at:]])


def rename(text: str, new_name: Callable[[str], str]) -> str:
    """Replaces the name in each of the `named` directives, and keeps all around it."""

    def renamed(directive: IncludeDirective) -> str:
        start, end = directive.name_span
        return text[directive.start : start] + new_name(directive.name) + text[end : directive.end]

    return replace(text, renamed)


def blanked(text: str) -> str:
    """Replaces each directive, to the end of its line, with as many spaces, so that all offsets stay."""
    parts, at = [], 0
    for directive in read(text):
        if directive.start >= at:
            end = text.find("\n", directive.end)
            end = len(text) if end < 0 else end
            parts += [text[at : directive.start], " " * (end - directive.start)]
            at = end
    return "".join([*parts, text[at:]])


def probes(source: str | bytes) -> Iterator[IncludeDirective]:
    """Yields each use of `__has_include` or `__has_include_next`. A fallback's `#define` of one is no use."""
    text = _as_text(source)
    for match in _PROBE.finditer(text):
        if not _DEFINE.search(text, max(match.start() - 80, 0), match.start()):
            yield _directive(match, source)
