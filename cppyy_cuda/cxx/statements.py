"""The statements of a body, found from its tokens. In flat text no macro hides one."""

from collections.abc import Sequence

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.lexer import Token


class Statements:
    """A statement is a range of indices. A label counts as a statement of its own."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = tokens
        self.texts = [token.text for token in tokens]
        self.partners: dict[int, int] = {}
        self.parents: list[int | None] = []  # Each token has the bracket that is open around it.
        opened: list[int] = []
        for at, text in enumerate(self.texts):
            if text in lexer.CLOSERS.values() and opened:
                self.partners[opened.pop()] = at
            self.parents.append(opened[-1] if opened else None)
            if text in lexer.CLOSERS:
                opened.append(at)

    def text(self, at: int) -> str:
        return self.texts[at] if 0 <= at < len(self.texts) else ""

    def after(self, at: int) -> int:
        """Gives the index after a token, or after the whole group that it opens."""
        return self.partners.get(at, at) + 1

    def next_of(self, wanted: str, at: int) -> int:
        """Finds a token outside any further brackets, or else the end of the group."""
        while self.text(at) not in (wanted, "", *lexer.CLOSERS.values()):
            at = self.after(at)
        return at

    def is_label(self, at: int) -> bool:
        return self.text(at) == "case" or self.text(at).isidentifier() and self.text(at + 1) == ":"

    def end_of(self, at: int) -> int:
        """Gives the index after the statement that starts at `at`."""
        while (self.text(at), self.text(at + 1)) == ("[", "["):
            at = self.after(at)
        first = self.text(at)
        if first == "{":
            return self.after(at)
        if first in ("if", "for", "while", "switch"):
            end = self._end_of_substatement(self.after(self.next_of("(", at)))
            return self._end_of_substatement(end + 1) if first == "if" and self.text(end) == "else" else end
        if first == "do":
            return self.next_of(";", self._end_of_substatement(at + 1)) + 1
        if first == "try":
            handlers = self.handlers_after(self.after(at + 1))
            return handlers[-1].stop if handlers else self.after(at + 1)
        end = self.next_of(":" if self.is_label(at) else ";", at)
        return end + 1 if self.text(end) in (":", ";") else max(end, at + 1)

    def _end_of_substatement(self, at: int) -> int:
        while self.is_label(at):
            at = self.end_of(at)
        return self.end_of(at)

    def handlers_after(self, at: int) -> list[range]:
        found = []
        while self.text(at) == "catch":
            found.append(range(at, self.after(self.after(at + 1))))
            at = found[-1].stop
        return found

    def in_block(self, opener: int) -> list[range]:
        found, at = [], opener + 1
        while at < self.partners.get(opener, opener):
            found.append(range(at, self.end_of(at)))
            at = found[-1].stop
        return found

    def after_name(self, at: int) -> int:
        """Gives the index after a name that may be qualified, and may have template arguments."""
        at += self.text(at) == "::"
        while self.text(at).isidentifier():
            at += 1
            if self.text(at) == "<":
                at = self.after_angles(at) or at
            if self.text(at) != "::":
                break
            at += 1
        return at

    def after_argument(self, at: int) -> int:
        """Gives the index of the comma or the bracket that ends an argument."""
        while self.text(at) not in (",", "", *lexer.CLOSERS.values()):
            after_angles = self.after_angles(at) if self.text(at) == "<" else None
            is_template = after_angles and self.text(after_angles) in ("(", "{", "::", ",", ")")
            at = after_angles if after_angles and is_template else self.after(at)
        return at

    def after_angles(self, at: int) -> int | None:
        depth = 0
        while self.text(at) not in (";", "", *lexer.CLOSERS.values()):
            depth += (self.text(at) == "<") - (self.text(at) == ">")
            at = self.after(at)
            if depth == 0:
                return at
        return None
