"""C++ text as tokens. Text is decoded as Latin-1 throughout, so that an offset is libclang's byte offset."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_COMMENT = r"//(?:\\\r?\n|[^\n])*|/\*.*?\*/"
_LITERAL = (
    r'(?:u8|[uUL])?R"(?P<fence>[^(\s]{0,16})\(.*?\)(?P=fence)"|"(?:\\.|\\\r\n|[^"\\\n])*"'
    r"|'(?:\\.|[^'\\\n]){1,10}'|\.?\d(?:[eEpP][+-]|'\w|[\w.])*"
)
_WORD = r"[A-Za-z_\x80-\xff][\w\x80-\xff]*"
_TOKEN = re.compile(rf"(?P<skip>{_COMMENT}|\\\r?\n)|(?P<newline>\n)|{_LITERAL}|{_WORD}|::|->|\S", re.DOTALL | re.ASCII)
_WORDS = re.compile(rf"{_COMMENT}|{_LITERAL}|(?P<word>{_WORD})", re.DOTALL | re.ASCII)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\r?\n|[^\n])*", re.MULTILINE)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    start: int
    end: int
    directive: int  # the offset of the `#` whose line this is on, or -1


def tokens(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    found: list[Token] = []
    directive, line_is_empty = -1, True
    for match in _TOKEN.finditer(text, start, len(text) if end is None else end):
        if match["newline"]:
            directive, line_is_empty = -1, True
        elif not match["skip"]:
            if line_is_empty and match[0] == "#":
                directive = match.start()
            line_is_empty = False
            found.append(Token(match[0], *match.span(), directive))
    return found


def code(text: str, start: int, end: int) -> list[Token]:
    """The tokens outside preprocessor lines."""
    return [token for token in tokens(text, start, end) if token.directive < 0]


def words(text: str, start: int = 0, end: int | None = None) -> set[str]:
    return {word for _, word in _WORDS.findall(text, start, len(text) if end is None else end)} - {""}


def directives(text: str) -> list[re.Match[str]]:
    return list(_DIRECTIVE.finditer(text))


def partner(found: Sequence[Token], index: int) -> int | None:
    """The index of the bracket that matches the one at `index`, forwards or backwards."""
    here = found[index].text
    step = 1 if here in _CLOSERS else -1
    other = _CLOSERS.get(here) or next(opener for opener, closer in _CLOSERS.items() if closer == here)
    depth = 0
    for at in range(index, len(found) if step > 0 else -1, step):
        depth += (found[at].text == here) - (found[at].text == other)
        if depth == 0:
            return at
    return None


def outermost(found: Sequence[Token], start: int = 0) -> list[int]:
    """The indices from `start` that are inside no bracket opened since, up to the first bracket closed unopened."""
    indices, depth = [], 0
    for at in range(start, len(found)):
        depth -= found[at].text in _CLOSERS.values()
        if depth <= 0:
            indices.append(at)
        if depth < 0:
            break
        depth += found[at].text in _CLOSERS
    return indices
