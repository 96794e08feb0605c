"""Finds the statements of a function's body.

Tokens of preprocessed C++ come in, so that no macro hides a statement, and ranges of indices go out. The parser is a
recursive descent that knows the statements' keywords, and skips expressions and declarations as bracketed text.
"""

from cppyy_cuda.cxx.cursor import TokenCursor


class Statements(TokenCursor):
    """A token cursor that also steps over statements.

    A statement is a range of token indices. In a block, a label counts as a statement of its own.
    """

    def is_label(self, at: int) -> bool:
        """Says whether a statement that starts at `at` is a label: `name:`, `default:` or `case ...:`."""
        return self.text(at) == "case" or self.text(at).isidentifier() and self.text(at + 1) == ":"

    def end_of(self, at: int) -> int:
        """Returns the index after the statement that starts at `at`, with all its substatements."""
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
        """Returns each `catch (...) {...}` of the run of handlers that starts at `at`."""
        handlers = []
        while self.text(at) == "catch":
            handlers.append(range(at, self.after(self.after(at + 1))))
            at = handlers[-1].stop
        return handlers

    def in_block(self, opener: int) -> list[range]:
        """Returns the statements directly inside the braces that open at `opener`."""
        statements, at, closer = [], opener + 1, self.after(opener) - 1
        while at < closer:
            statements.append(range(at, self.end_of(at)))
            at = statements[-1].stop
        return statements
