"""Moves through a list of C++ tokens a bracketed group, a name or an argument at a time.

Tokens from `lexer` come in, and indices into them go out. Round, square and curly brackets are paired in one pass with
a stack, when a pair is first asked for. Angle brackets cannot be paired without knowing which names are templates, so
they are counted on request, from a `<` or a `>` that the caller takes to be one.
"""

from collections.abc import Sequence
from functools import cached_property

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.brackets import CLOSER_OF, OPENER_OF
from cppyy_cuda.cxx.lexer import Token


class TokenCursor:
    """A list of tokens, with the means to step over its parts.

    It has no position of its own: each method takes an index, `at`, and returns another. An index out of range is
    allowed, and has the text "". A "group" is an opening `(`, `[` or `{`, its partner and all between them.

    In `f(a, b) + c`, `after(1)` is the index of `+`, and `outermost()` gives those of `f ( ) + c`.
    """

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens

    @cached_property
    def texts(self) -> list[str]:
        """The text of each token."""
        return [token.text for token in self.tokens]

    @cached_property
    def _partners(self) -> dict[int, int]:
        # Each kind has its own stack, so that a `(` which two arms of an `#if` both open does not upset the braces.
        partners: dict[int, int] = {}
        stacks: dict[str, list[int]] = {}
        for opener, closer in CLOSER_OF.items():
            stacks[opener] = stacks[closer] = []
        for at, text in enumerate(self.texts):
            if text in stacks:
                if text in CLOSER_OF:
                    stacks[text].append(at)
                elif stacks[text]:
                    partners[at] = stacks[text].pop()
                    partners[partners[at]] = at
        return partners

    @cached_property
    def parents(self) -> list[int | None]:
        """For each token, the index of the innermost bracket that is open around it, or None."""
        parents: list[int | None] = []
        opened: list[int] = []
        for at, text in enumerate(self.texts):
            if text in OPENER_OF and opened:
                opened.pop()
            parents.append(opened[-1] if opened else None)
            if text in CLOSER_OF:
                opened.append(at)
        return parents

    def text(self, at: int) -> str:
        """Returns the text of a token, or "" if there is none at that index."""
        return self.tokens[at].text if 0 <= at < len(self.tokens) else ""

    def partner(self, at: int) -> int | None:
        """Returns the index of the bracket that closes or opens the one at `at`, or None if there is none."""
        return self._partners.get(at)

    def after(self, at: int) -> int:
        """Returns the index after a token, or after the whole group that it opens."""
        partner = self._partners.get(at, at)
        return (partner if partner > at else at) + 1

    def ends_group(self, at: int) -> bool:
        """Says whether a walk must stop here: at a closing bracket, or past the last token."""
        return at >= len(self.tokens) or self.tokens[at].text in OPENER_OF

    def next_of(self, wanted: str, at: int) -> int:
        """Returns the index of the next token with this text, skipping groups, or else that of the end of the group."""
        while not self.ends_group(at) and self.tokens[at].text != wanted:
            at = self.after(at)
        return at

    def outermost(self, at: int = 0) -> list[int]:
        """Returns the indices from `at` on, without those strictly inside a group.

        If `at` is itself inside a group, the list ends with that group's closing bracket.
        """
        indices, tokens = [], self.tokens
        while at < len(tokens):
            indices.append(at)
            text = tokens[at].text
            if text in CLOSER_OF and (closer := self._partners.get(at)):
                indices.append(at := closer)
            elif text in CLOSER_OF or text in OPENER_OF:
                break
            at += 1
        return indices

    def after_angles(self, at: int) -> int | None:
        """Returns the index after the `>` that closes a `<` at `at`.

        The result is None if no `<` is there, or if the statement or the group ends first, as after a comparison.
        """
        if self.text(at) != "<":
            return None
        depth = 0
        while not self.ends_group(at) and (text := self.tokens[at].text) != ";":
            depth += (text == "<") - (text == ">")
            at = self.after(at)
            if depth == 0:
                return at
        return None

    def opening_angle(self, at: int) -> int | None:
        """Returns the index of the `<` that a `>` at `at` closes. This is `after_angles` backwards."""
        if self.text(at) != ">":
            return None
        depth = 0
        while (text := self.text(at)) not in (";", "") and text not in CLOSER_OF:
            depth += (text == ">") - (text == "<")
            if depth == 0:
                return at
            at = self._partners.get(at, at) - 1
        return None

    def after_any_brackets(self, at: int) -> int:
        """Is like `after`, but also skips template arguments. It is for declarations, where `<` does not compare."""
        return self.after_angles(at) or self.after(at)

    def after_template_heads(self, at: int = 0) -> int:
        """Returns the index after each `template <...>` that starts at `at`, or `at` if there is none."""
        while self.text(at) == "template":
            at = self.after_angles(at + 1) or self._after_unclosed_head(at + 1)
        return at

    def _after_unclosed_head(self, at: int) -> int:
        """Skips all of a declaration whose head has a comparison, or the first token of an explicit instantiation."""
        return len(self.tokens) if self.text(at) == "<" else self.after(at)

    def after_name(self, at: int) -> int:
        """Returns the index after a name such as `::a::b<int>::c`, or `at` if none starts there."""
        at += self.text(at) == "::"
        while self.text(at).isidentifier():
            at = self.after_angles(at + 1) or at + 1
            if self.text(at) != "::":
                break
            at += 1
        return at

    def start_of_name(self, at: int, *, over_templates: bool = False) -> int:
        """Returns the index at which the qualifiers of the identifier at `at` start: from `c`, that of `::a::b::c`.

        Template arguments are crossed only on request, as in an expression `a < b && c > ::d` looks the same.
        """
        while self.text(at - 1) == "::":
            scope = (over_templates and self.opening_angle(at - 2) or at - 1) - 1
            if not self.text(scope).isidentifier() or self.text(scope) in lexer.KEYWORDS:
                return at - 1
            at = scope
        return at

    def after_argument(self, at: int) -> int:
        """Returns the index of the comma or the closing bracket that ends the argument of a call.

        A `<` is taken to open template arguments if its `>` is followed by what cannot start an operand.
        """
        while not self.ends_group(at) and self.text(at) != ",":
            after_angles = self.after_angles(at)
            is_template = after_angles and self.text(after_angles) in ("(", "{", "::", ",", ")")
            at = after_angles if after_angles and is_template else self.after(at)
        return at
