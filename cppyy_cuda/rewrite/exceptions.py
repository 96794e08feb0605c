"""Turns `throw` into a stop, cuts the code that can only lead to one, and drops the handlers that nothing can reach."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.cxx.locations import Place, quote
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind

_WAYS_OUT = {"return", "break", "continue", "goto", "co_return", "co_yield", "co_await", "longjmp", "siglongjmp"}
_WAYS_IN = {"case", "default"}
# What these do is seen even though the kernel stops.
_SEEN = {"cout", "cerr", "clog", "printf", "fprintf", "puts", "fputs", "putchar", "asm", "__asm", "__asm__"}
_SEEN_BY_OTHER_THREADS = ("__sync", "__atomic", "atomic", "__threadfence")
_ENDS_THE_PROCESS = {"exit", "abort", "terminate", "quick_exit", "_Exit"}


@dataclass(frozen=True)
class Handler:
    """A `try` whose `catch` would let the program go on."""

    guarded: frozenset[Place]
    catch: Place


@dataclass(frozen=True)
class Rewritten:
    edits: tuple[Edit, ...]
    handlers: tuple[Handler, ...]

    def removes(self, offset: int) -> bool:
        return any(edit.start <= offset < edit.end for edit in self.edits)


def find_throwers(declarations: Sequence[Declaration], of_others: Set[str]) -> frozenset[str]:
    """Gives the names that mean nothing but functions that can only throw. `of_others` may mean something else too."""
    by_name: dict[str, list[Declaration]] = defaultdict(list)
    for found in declarations:
        by_name[found.name].append(found)
    files = {found.file for found in declarations}
    throwers: set[str] = set()
    new = {"throw"}
    while new:
        suspects = {found.name for file in files for _, _, found in file.mentions(new)} - throwers - of_others
        new = {name for name in suspects if name.isidentifier() and _all_throw(by_name[name], frozenset(throwers))}
        throwers |= new
    return frozenset(throwers)


def _all_throw(overloads: Sequence[Declaration], throwers: frozenset[str]) -> bool:
    defined = {found.identity for found in overloads if found.kind == Kind.FUNCTION}
    for found in overloads:
        if found.virtual or found.is_constructor:
            return False
        if isinstance(found, FunctionDefinition):
            if (
                found.body is None
                or found.identifiers & _WAYS_OUT
                or not _Body(found, throwers).only_throws(found.body)
            ):
                return False
        elif not found.identity or found.identity not in defined:
            return False
    return True


@functools.lru_cache(maxsize=8192)
def rewrite(found: Declaration, throwers: frozenset[str], *, as_void: bool) -> Rewritten:
    """With `as_void`, a `throw` in an expression has no value, which is what an arm beside a void one needs."""
    body = _Body(found, throwers)
    handlers: list[Handler] = []
    changes = [*body.stops(as_void=as_void), *body.without_handlers(handlers)]
    return Rewritten(tuple(changes), tuple(handlers))


class _Body:
    def __init__(self, found: Declaration, throwers: frozenset[str]) -> None:
        self.file, self.code = found.file, Statements(found.tokens)
        self.throwers = {
            name for name in throwers & found.identifiers if name != found.name and self._is_only_called(name)
        }

    def _is_only_called(self, name: str) -> bool:
        """Otherwise the name may be a parameter's, a local's or a member's."""
        return all(self._call_around(at) for at, text in enumerate(self.code.texts) if text == name)

    def _call_around(self, name: int) -> range | None:
        """Gives the statement that is nothing but a call of the name at this index, less its semicolon."""
        code, first = self.code, name
        while code.text(first - 1) == "::":
            first -= 2 if code.text(first - 2).isidentifier() and code.text(first - 2) not in lexer.KEYWORDS else 1
        opener = code.after_name(first)
        end = code.after(opener)
        is_statement = code.text(first - 1) in (";", "{", "}", ")", ":", "else") and code.text(end) == ";"
        return range(first, end) if code.text(opener) == "(" and is_statement else None

    def _callee(self, statement: range) -> str:
        code = self.code
        opener = code.after_name(statement.start)
        if code.text(opener) != "(" or code.after(opener) != statement.stop - 1:
            return ""
        names = [text for text in code.texts[statement.start : opener] if text != "::"]
        return names[names.index("<") - 1] if "<" in names else "".join(names[-1:])

    def _stops(self, statement: range, also: Set[str] = frozenset()) -> bool:
        """Says whether a statement can only end in a stop. A call of one of `also` is a stop too."""
        code, first = self.code, self.code.text(statement.start)
        if first == "throw" or self._callee(statement) in self.throwers | also:
            return True
        opener = statement.start + (first == "do")
        if code.text(opener) != "{" or self._has_jumps(statement):
            return False
        return any(self._stops(inner, also) for inner in code.in_block(opener))

    def _has_jumps(self, statement: range) -> bool:
        code = self.code
        has_label = any(code.is_label(at) and code.text(at - 1) in ";{}" for at in statement)
        return has_label or not (_WAYS_OUT | _WAYS_IN).isdisjoint(code.texts[statement.start : statement.stop])

    def _is_seen(self, statement: range) -> bool:
        texts = self.code.texts[statement.start : statement.stop]
        return any(text in _SEEN or text.startswith(_SEEN_BY_OTHER_THREADS) for text in texts)

    def only_throws(self, opener: int) -> bool:
        whole = range(opener, self.code.after(opener))
        return self.code.text(opener) == "{" and self._stops(whole) and not self._is_seen(whole)

    def _edit(self, tokens: range, text: str = "") -> Edit:
        return Edit(self.code.tokens[tokens.start].start, self.code.tokens[tokens.stop - 1].end, text)

    def _raising(self, tokens: range, *, as_void: bool) -> Edit:
        said = lexer.one_line(self.code.tokens[tokens.start : tokens.stop])[:300]
        function = "raise_void" if as_void else "raise"
        return self._edit(tokens, f"cppyy_cuda::{function}({quote(said)}, __FILE__, __LINE__)")

    def _throw_expression(self, throw: int) -> range:
        code, at, questions = self.code, throw + 1, 0
        while code.text(at) not in (";", ",", "", *lexer.CLOSERS.values()) and (code.text(at) != ":" or questions):
            questions += (code.text(at) == "?") - (code.text(at) == ":")
            is_template = code.text(at) == "<" and code.text(code.after_angles(at) or at) in ("(", "{", "::")
            at = (code.after_angles(at) if is_template else None) or code.after(at)
        return range(throw, at)

    def stops(self, *, as_void: bool) -> Iterator[Edit]:
        code, blocks = self.code, set()
        for at, text in enumerate(code.texts):
            if text == "throw" and (code.text(at + 1), code.text(at + 2)) != ("(", ")"):
                yield self._raising(self._throw_expression(at), as_void=as_void)
            elif text in self.throwers and (call := self._call_around(at)):
                yield self._raising(call, as_void=False)
            else:
                continue
            block = code.parents[at]
            while block is not None and code.text(block) == "{":
                blocks.add(block)
                block = code.parents[block]
        for block in sorted(blocks):
            yield from self._leading_to_stops(block)

    def _leading_to_stops(self, block: int) -> Iterator[Edit]:
        """Cuts the statements before a stop that have no other way out. They mostly compose its message."""
        code, statements = self.code, self.code.in_block(block)
        for number, stop in enumerate(statements):
            if not self._stops(stop) or not self._leaves_only_the_stop(stop):
                continue
            # What follows a label may use a name that is declared before it.
            later = set(filter(str.isidentifier, code.texts[stop.stop : code.partner(block)])) - lexer.KEYWORDS
            for statement in reversed(statements[:number]):
                is_needed = not later.isdisjoint(code.texts[statement.start : statement.stop])
                if is_needed or self._has_jumps(statement) or self._is_seen(statement) or self._stops(statement):
                    break
                yield self._edit(statement)

    def _leaves_only_the_stop(self, stop: range) -> bool:
        """Says whether all else in a statement that stops is cut, so that it needs no earlier declaration."""
        opener = stop.start + (self.code.text(stop.start) == "do")
        if self.code.text(opener) != "{":
            return True
        *before, last = (inner for inner in self.code.in_block(opener) if self.code.text(inner.start) != ";")
        is_cut = not any(self._stops(inner) or self._is_seen(inner) for inner in before)
        return is_cut and self._stops(last) and self._leaves_only_the_stop(last)

    def without_handlers(self, found: list[Handler]) -> Iterator[Edit]:
        code = self.code
        for at in (at for at, text in enumerate(code.texts) if text == "try"):
            end = code.next_of("catch", at)
            yield self._edit(range(at, at + 1))
            for handler in code.handlers_after(end):
                yield self._edit(handler)
                if not self._stops(range(code.after(handler.start + 1), handler.stop), _ENDS_THE_PROCESS):
                    guarded = frozenset(self.file.place_of(token.start) for token in code.tokens[at:end])
                    found.append(Handler(guarded, self.file.place_of(code.tokens[handler.start].start)))
