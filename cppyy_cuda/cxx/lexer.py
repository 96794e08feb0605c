"""Splits C++ into tokens, and has quick searches for text that is too long for that.

Text comes in, and tokens with their offsets go out. The lexer is one regular expression. It skips comments, and keeps
`::` and `->` whole, but makes a token of each other punctuation character, so `>>` is two. Throughout the package, C++
is held as UTF-8 bytes decoded as Latin-1, so that an offset in a string is libclang's byte offset.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

# These patterns are for other modules to combine. They need `re.DOTALL`.
COMMENT = r"//(?:\\\r?\n|[^\n])*|/\*.*?\*/"
NUMBER = r"\.?\d(?:[eEpP][+-]|'\w|[\w.])*"
WORD = r"[A-Za-z_\x80-\xff][\w\x80-\xff]*"
_QUOTED = r"""(?:u8|[uUL])?(?:R"(?P<fence>[^(\s]{0,16})\(.*?\)(?P=fence)"|"(?:\\.|\\\r\n|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,16}')"""  # noqa: E501
QUOTED = rf"(?P<quoted>{_QUOTED})"
_FLAGS = re.DOTALL | re.ASCII
_TOKEN = re.compile(rf"(?P<skip>{COMMENT}|\\\r?\n)|(?P<newline>\n)|{_QUOTED}|{NUMBER}|{WORD}|::|->|\S", _FLAGS)
_IDENTIFIERS = re.compile(rf"{COMMENT}|#line [^\n]*|{_QUOTED}|{NUMBER}|(?P<identifier>{WORD})", _FLAGS)
# A quote after a letter or digit is a digit separator, unless it follows a literal's prefix. Each branch starts with a
# plain character, which lets the search skip quickly.
_NOT_CODE = re.compile(
    r"""\#[^\n]*|/(?:/[^\n]*|\*(?s:.*?)\*/)|"(?:\\.|[^"\\\n])*\""""
    r"""|'(?:(?<!\w')|(?<=\b[uUL]')|(?<=\bu8'))(?:\\.|[^'\\\n])+'"""
)
_SPACE_BETWEEN_IDENTIFIERS = bytes(
    byte if chr(byte).isalnum() or byte == 95 or byte > 127 else 32 for byte in range(256)
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\r?\n|[^\n])*", re.MULTILINE)
_DEFINITION = re.compile(r"\s*#\s*(?:define|undef)\s+(\w+)")
KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char char8_t char16_t char32_t class co_await co_return
    co_yield concept const const_cast consteval constexpr constinit continue decltype default delete do double
    dynamic_cast else enum explicit extern false float for friend goto if inline int long mutable namespace new noexcept
    not nullptr operator or private protected public register reinterpret_cast requires return short signed sizeof
    static static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename
    union unsigned using virtual void volatile wchar_t while""".split()
)


class Token(NamedTuple):
    """One token, and its span in the text."""

    text: str
    start: int
    end: int
    directive: int  # This is the offset of the `#` whose line the token is on, or -1.


def decode(source: str) -> str:
    """Turns a Python string into the form that the lexer works on, with one character for each byte of its UTF-8."""
    return source.encode().decode("latin-1")


def readable(text: str) -> str:
    """Undoes `decode`, for text that a person will read."""
    return text.encode("latin-1").decode(errors="replace")


def tokens(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    """Gives the tokens between two offsets, those of preprocessor directives included."""
    result: list[Token] = []
    directive, line_is_empty = -1, True
    for match in _TOKEN.finditer(text, start, len(text) if end is None else end):
        if match["newline"]:
            directive, line_is_empty = -1, True
        elif not match["skip"]:
            if line_is_empty and match[0] == "#":
                directive = match.start()
            line_is_empty = False
            result.append(Token(match[0], *match.span(), directive))
    return result


def code(text: str, start: int, end: int) -> list[Token]:
    """Gives the tokens outside preprocessor lines."""
    return [token for token in tokens(text, start, end) if token.directive < 0]


def one_line(sequence: Sequence[Token]) -> str:
    """Spells tokens on one line, with a space wherever they had white space or a comment between them."""
    parts = [f" {b.text}" if a.end != b.start else b.text for a, b in itertools.pairwise(sequence)]
    return "".join([*(token.text for token in sequence[:1]), *parts])


def identifiers(text: str, start: int = 0, end: int | None = None) -> set[str]:
    """Gives the identifiers and keywords between two offsets, outside comments, literals and `#line` directives."""
    return {name for _, name in _IDENTIFIERS.findall(text, start, len(text) if end is None else end)} - {""}


def masked(preprocessed: str) -> str:
    """Blanks the directives, comments and quoted literals of preprocessed text, and keeps every offset.

    A plain search of the result finds nothing but code. The text must have no raw strings: see `literals.in_ascii`.
    """
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), preprocessed)


def masked_identifiers(code: str) -> set[str]:
    """Gives the identifiers and keywords of a result of `masked`, many times faster than `identifiers` does."""
    runs = set(code.encode("latin-1").translate(_SPACE_BETWEEN_IDENTIFIERS).split())
    return {run.decode("latin-1") for run in runs if not run[:1].isdigit()}


def directives(text: str) -> list[re.Match[str]]:
    """Gives a match for each preprocessor directive, with its continuation lines."""
    return list(_DIRECTIVE.finditer(text))


def macros(text: str) -> list[tuple[str, str]]:
    """Gives the name and the whole line of each `#define` and `#undef`."""
    return [(definition[1], line[0]) for line in directives(text) if (definition := _DEFINITION.match(line[0]))]
