"""Splits the tokens of a .cu file into declarations and members.

No parser that we can ask knows all of CUDA, and the file may have errors. So this is an island parser: it finds where
each declaration starts and ends from brackets, semicolons and a few keywords, and tells only functions and classes from
the rest. Tokens that have not been preprocessed come in, and a tree of `TokenDeclaration`s goes out.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from cppyy_cuda.cxx.brackets import CLOSER_OF
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.lexer import Token

CLASS_KEYS = ("struct", "class", "union")
_ACCESS = ("public", "protected", "private")
_AFTER_PARAMETERS = (")", "const", "noexcept", "override", "&", "try")


class TokenDeclarationKind(Enum):
    """As much of what a declaration declares as its brackets tell."""

    FUNCTION = auto()  # It has a body.
    CLASS = auto()  # It has members.
    OTHER = auto()


@dataclass(eq=False)
class TokenDeclaration:
    """One declaration at namespace or class scope, as a run of tokens."""

    kind: TokenDeclarationKind
    tokens: Sequence[Token]
    head: Sequence[Token]  # It ends before a body, a list of bases or of initialisers, or the semicolon.
    owner: "TokenDeclaration | None"  # This is the class that it is a member of.
    members: list["TokenDeclaration"] = field(default_factory=list)
    tail: Sequence[Token] = ()  # This follows the closing brace of a class.

    @property
    def specifiers(self) -> int:
        """Gives the index of what follows each `template <...>` and `extern "C"`."""
        at = TokenCursor(self.tokens).after_template_heads()
        return at + 2 if _is_linkage(self.tokens, at) else at

    @functools.cached_property
    def outline(self) -> list[Token]:
        """The head from its specifiers on, with brackets of any kind left empty: `A<> f()` for `A<int> f(int x)`."""
        depth, kept = 0, []
        for at in TokenCursor(self.head).outermost(self.specifiers):
            text, is_symbol = self.head[at].text, _is_in_an_operators_name(self.head, at)
            depth -= text == ">" and depth > 0 and not is_symbol
            if depth == 0:
                kept.append(self.head[at])
            depth += text == "<" and not is_symbol
        return kept

    @functools.cached_property
    def outline_texts(self) -> list[str]:
        """The text of each token of `outline`."""
        return [token.text for token in self.outline]

    def and_members(self) -> Iterator["TokenDeclaration"]:
        """Yields this declaration, and then all those inside it."""
        yield self
        for member in self.members:
            yield from member.and_members()


def _is_linkage(tokens: Sequence[Token], at: int) -> bool:
    return at + 2 < len(tokens) and tokens[at].text == "extern" and tokens[at + 1].text.startswith('"')


def _is_in_an_operators_name(tokens: Sequence[Token], at: int) -> bool:
    while at and tokens[at].text in "<=>!+-*/%&|^":
        at -= 1
    return tokens[at].text == "operator"


def _is_an_initialisers_sign(tokens: Sequence[Token], at: int) -> bool:
    """Says whether this is the `=` of an initialiser, and not part of a comparison or an operator's name."""
    before, after = (tokens[i].text if 0 <= i < len(tokens) else "" for i in (at - 1, at + 1))
    compares = before in ("=", "!", "<", ">") and tokens[at - 1].end == tokens[at].start or after == "="
    return tokens[at].text == "=" and not compares and not _is_in_an_operators_name(tokens, at)


def _inside_of_scope(tokens: Sequence[Token], at: int) -> int | None:
    """Gives the index after the brace, if a namespace or an `extern "C"` block opens here."""
    if _is_linkage(tokens, at) and tokens[at + 2].text == "{":
        return at + 3
    if [token.text for token in tokens[at : at + 2]] == ["inline", "namespace"] or tokens[at].text == "namespace":
        end = next((i for i in range(at, len(tokens)) if tokens[i].text in ("{", ";")), at)
        return end + 1 if tokens[end].text == "{" else None
    return None


def _after(code: TokenCursor, opener: int) -> int:
    """Gives the index after a group. One that is never closed takes all the rest."""
    return (code.partner(opener) or len(code.tokens) - 1) + 1


def _function(
    code: TokenCursor, start: int, head_end: int, body: int, owner: TokenDeclaration | None
) -> TokenDeclaration:
    """Parses a function whose body opens at `body`, with the handlers of a function-try-block."""
    tokens = code.tokens
    end = _after(code, body)
    while end + 2 < len(tokens) and (tokens[end].text, tokens[end + 1].text) == ("catch", "("):
        handler = _after(code, end + 1)
        end = _after(code, handler) if handler < len(tokens) and tokens[handler].text == "{" else handler
    return TokenDeclaration(TokenDeclarationKind.FUNCTION, tokens[start:end], tokens[start:head_end], owner)


def _class(code: TokenCursor, start: int, head_end: int, body: int, owner: TokenDeclaration | None) -> TokenDeclaration:
    """Parses a class whose body opens at `body`, up to its semicolon."""
    tokens = code.tokens
    after = _after(code, body)
    end = next((i + 1 for i in range(after, len(tokens)) if tokens[i].text == ";"), len(tokens))
    declaration = TokenDeclaration(
        TokenDeclarationKind.CLASS, tokens[start:end], tokens[start:head_end], owner, tail=tokens[after:end]
    )
    declaration.members = split(tokens[body + 1 : after - 1], declaration)
    return declaration


def _first(code: TokenCursor, start: int, owner: TokenDeclaration | None) -> TokenDeclaration:
    """Parses the one declaration that starts at `start`."""
    tokens = code.tokens
    seen: set[str] = set()
    at, head_end, has_an_initialiser = code.after_template_heads(start), 0, False
    while at < len(tokens) and tokens[at].text not in (";", "}"):
        text, before = tokens[at].text, tokens[at - 1].text
        has_an_initialiser = has_an_initialiser or _is_an_initialisers_sign(tokens, at)
        if text in (":", "try") and not head_end:
            head_end = at
        if text == "{" and not has_an_initialiser:
            ends_as_a_function = tokens[(head_end or at) - 1].text in _AFTER_PARAMETERS or "->" in seen
            if seen.intersection(CLASS_KEYS) and "enum" not in seen and not ("(" in seen and ends_as_a_function):
                return _class(code, start, head_end or at, at, owner)
            initialises_a_member = head_end and before not in (")", "}", ".", "try")
            if "(" in seen and not initialises_a_member:
                return _function(code, start, head_end or at, at, owner)
        seen.add(text)
        at = _after(code, at) if text in CLOSER_OF else at + 1
        if text == "{" and "enum" not in seen and at < len(tokens) and tokens[at].text.isidentifier():
            break  # This was a body after all, and the next declaration must not be taken for part of it.
    end = at + (at < len(tokens) and tokens[at].text == ";")
    return TokenDeclaration(TokenDeclarationKind.OTHER, tokens[start:end], tokens[start:at], owner)


def split(tokens: Sequence[Token], owner: TokenDeclaration | None = None) -> list[TokenDeclaration]:
    """Gives the declarations among tokens that have no directives, as members of `owner` if there is one.

    Those in namespaces and `extern "C"` blocks are given as if they were outside. Any tokens are accepted.
    """
    declarations: list[TokenDeclaration] = []
    code, at = TokenCursor(tokens), 0
    while at < len(tokens):
        if tokens[at].text in (";", "}"):
            at += 1
        elif owner and tokens[at].text in _ACCESS:
            at += 2
        elif inside := _inside_of_scope(tokens, at):
            at = inside
        else:
            declarations.append(_first(code, at, owner))
            at += len(declarations[-1].tokens)
    return declarations
