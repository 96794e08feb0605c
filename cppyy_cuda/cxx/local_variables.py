"""Finds the declarations of local variables that have an initialiser, among the tokens of a function.

No names are looked up, so a statement that reads as a declaration counts as one, such as `a & b(c);`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor

_SPECIFIERS = {"const", "volatile", "static", "constexpr", "typename", "struct", "class"}
_FUNDAMENTAL = set(
    "bool char char8_t char16_t char32_t double float int long short signed unsigned void wchar_t".split()
)
_BEFORE_A_NAME = {"const", "volatile", "&", "*"}


@dataclass(frozen=True)
class Local:
    """The declaration of a local variable with an initialiser. Each position is a token's index."""

    start: int
    type: range  # This has no specifiers, and no `&` or `*`.
    name: int  # This is the opening bracket of a structured binding.
    sign: int  # This starts the initialiser. It is `=`, `{`, `(`, or the `:` of a range-based `for`.
    end: int  # This is the `;` or `)` that follows the declaration, after any further declarators.
    may_be_a_class: bool  # Its type is a name or `auto`, and it is no pointer.


def locals_in(code: TokenCursor) -> Iterator[Local]:
    """Yields the declarations that start a statement, or the head of an `if`, a `switch` or a loop."""
    for at, around in enumerate(code.parents):
        if around is not None and (
            code.text(around) == "{" or code.text(around - 1) in ("for", "if", "switch", "while")
        ):
            starts = at - 1 == around or code.text(at - 1) in (";", "}", ":", ")", "else")
            if starts and (local := _local_at(code, at)):
                yield local


def _after_type(code: TokenCursor, at: int) -> int:
    """Gives the index after the type that starts at `at`, or `at` if none does."""
    if (text := code.text(at)) in _FUNDAMENTAL:
        return next(end for end in range(at, len(code.tokens) + 1) if code.text(end) not in _FUNDAMENTAL)
    if text in lexer.KEYWORDS:
        return at + 1 if text == "auto" else code.after(at + 1) if text == "decltype" else at
    return code.after_name(at)


def _local_at(code: TokenCursor, start: int) -> Local | None:
    first = start
    while code.text(first) in _SPECIFIERS:
        first += 1
    if (name := (after_type := _after_type(code, first))) == first:
        return None
    while code.text(name) in _BEFORE_A_NAME:
        name += 1
    if not code.text(name).isidentifier() and (code.text(first), code.text(name)) != ("auto", "["):
        return None
    sign = code.after(name)
    while code.text(sign) == "[":
        sign = code.after(sign)
    if code.text(sign) not in ("=", "{", "(", ":"):
        return None
    is_named = code.text(first) == "auto" or code.text(first) not in lexer.KEYWORDS
    may_be_a_class = is_named and "*" not in code.texts[after_type:name]
    return Local(start, range(first, after_type), name, sign, code.next_of(";", sign), may_be_a_class)
