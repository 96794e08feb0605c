"""Takes C++ exceptions out of a declaration, since the device has none.

A declaration's tokens come in, and edits go out. Each `throw` becomes a stop, which ends the kernel and reports the
text of the throw. The statements just before it that compose a message are cut, since they use strings or streams that
the device lacks. Any other stays, as it may set a status. A call of a function that only throws is a stop too. Each
`try` and its handlers are dropped, and the link refuses a kernel that could stop where a handler would have let
it go on.
"""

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
# A statement that has one of these is never cut, as its effect can be observed even though the kernel stops.
_OBSERVABLE = {"cout", "cerr", "clog", "printf", "fprintf", "puts", "fputs", "putchar", "asm", "__asm", "__asm__"}
_SYNCHRONISING = ("__sync", "__atomic", "atomic", "__threadfence")
_ASSIGNING = {"=", "+=", "-=", "*=", "/=", "|=", "&=", "^=", "++", "--"}
_NUMBERS = {"bool", "short", "int", "long", "unsigned", "float", "double", "size_t"}
_STATEMENT_KEYWORDS = {"if", "for", "while", "do", "switch", "delete"}
_ENDS_THE_PROCESS = {"exit", "abort", "terminate", "quick_exit", "_Exit"}


@dataclass(frozen=True)
class Handler:
    """A `try` whose `catch` would let the program go on, so that a stop inside it would not match the host."""

    guarded: frozenset[Place]  # These are the lines of the `try` block.
    catch: Place


@dataclass(frozen=True)
class WithoutExceptions:
    """The edits that take exceptions out of a declaration, and the handlers whose loss the link must check."""

    edits: tuple[Edit, ...]
    handlers: tuple[Handler, ...]

    def removes(self, offset: int) -> bool:
        """Says whether the text at this offset is cut or replaced."""
        return any(edit.start <= offset < edit.end for edit in self.edits)


def find_throwers(declarations: Sequence[Declaration], of_others: Set[str]) -> frozenset[str]:
    """Gives the names of which every overload can only throw, directly or by calling another of them.

    Names in `of_others` are left out, as they are also declared elsewhere. This iterates to a fixed point, starting
    from the functions that have a `throw`.
    """
    by_name: dict[str, list[Declaration]] = defaultdict(list)
    for each in declarations:
        by_name[each.name].append(each)
    files = {each.file for each in declarations}
    throwers: set[str] = set()
    new = {"throw"}
    while new:
        suspects = {each.name for file in files for _, _, each in file.mentions(new)} - throwers - of_others
        new = {name for name in suspects if name.isidentifier() and _all_throw(by_name[name], frozenset(throwers))}
        throwers |= new
    return frozenset(throwers)


def _all_throw(overloads: Sequence[Declaration], throwers: frozenset[str]) -> bool:
    """Says whether each of these is a function that can only throw, or the prototype of one."""
    defined = {overload.identity for overload in overloads if overload.kind == Kind.FUNCTION}
    for overload in overloads:
        if overload.virtual or overload.is_constructor:
            return False
        if isinstance(overload, FunctionDefinition):
            if (
                overload.body is None
                or overload.identifiers & _WAYS_OUT
                or not _Body(overload, throwers).only_throws(overload.body)
            ):
                return False
        elif not overload.identity or overload.identity not in defined:
            return False
    return True


@functools.lru_cache(maxsize=8192)
def rewrite(declaration: Declaration, throwers: frozenset[str], *, as_void: bool) -> WithoutExceptions:
    """Takes the exceptions out of a declaration. `throwers` are names from `find_throwers`.

    A `throw` becomes an expression that converts to any type, so that it can be an arm of `?:`. With `as_void` its type
    is `void`, which it needs where the other arm is void.
    """
    body = _Body(declaration, throwers)
    handlers: list[Handler] = []
    changes = [*body.stops(as_void=as_void), *body.without_handlers(handlers)]
    return WithoutExceptions(tuple(changes), tuple(handlers))


class _Body:
    """The statements of one declaration, and the throwers that it calls."""

    def __init__(self, declaration: Declaration, throwers: frozenset[str]) -> None:
        self.file, self.code = declaration.file, Statements(declaration.tokens)
        self.throwers = {
            name
            for name in throwers & declaration.identifiers
            if name != declaration.name and self._is_only_called(name)
        }

    def _is_only_called(self, name: str) -> bool:
        """Says whether every use of a name is a call statement. If not, it may be a parameter, a local or a member."""
        return all(self._call_around(at) for at, text in enumerate(self.code.texts) if text == name)

    def _call_around(self, name: int) -> range | None:
        """Gives the statement that is nothing but a call of the name at this index, less its semicolon."""
        code, first = self.code, self.code.start_of_name(name)
        opener = code.after_name(first)
        end = code.after(opener)
        is_statement = code.text(first - 1) in (";", "{", "}", ")", ":", "else") and code.text(end) == ";"
        return range(first, end) if code.text(opener) == "(" and is_statement else None

    def _callee(self, statement: range) -> str:
        """Gives the unqualified name that a statement calls, or "" if the statement is more than one call."""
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
        """Says whether control can enter a statement other than at its start, or leave it other than at its end."""
        code = self.code
        has_label = any(code.is_label(at) and code.text(at - 1) in ";{}" for at in statement)
        return has_label or not (_WAYS_OUT | _WAYS_IN).isdisjoint(code.texts[statement.start : statement.stop])

    def _is_observable(self, statement: range) -> bool:
        texts = self.code.texts[statement.start : statement.stop]
        return any(text in _OBSERVABLE or text.startswith(_SYNCHRONISING) for text in texts)

    def only_throws(self, opener: int) -> bool:
        """Says whether the body that opens at this index always throws, and does nothing observable before."""
        whole = range(opener, self.code.after(opener))
        if self.code.text(opener) != "{" or not self._stops(whole) or self._is_observable(whole):
            return False
        kept = self._apart_from_the_message(self.code.in_block(opener))
        texts = (self.code.texts[each.start : each.stop] for each in kept if not self._stops(each))
        return all(map(_ASSIGNING.isdisjoint, texts))

    def _apart_from_the_message(self, statements: Sequence[range]) -> list[range]:
        """Gives those of some statements before a stop that do not serve to compose its message.

        One that does has a string literal, or declares anything but a number, or uses what such a statement declares.
        """
        code, of_the_message, kept = self.code, set[str](), []
        for statement in statements:
            texts = code.texts[statement.start : statement.stop]
            first = statement.start + (texts[0] == "const")
            is_number, after = code.text(first) in _NUMBERS, code.after_name(first)
            declares = code.text(first) not in _STATEMENT_KEYWORDS and after > first
            declares = declares and (code.text(after).isidentifier() or code.text(after) in ("*", "&", "&&"))
            declares |= not is_number and code.text(first) in lexer.KEYWORDS - _STATEMENT_KEYWORDS - {"this"}
            has_text = any(text.endswith('"') for text in texts)
            if not (has_text or declares and not is_number or of_the_message.intersection(texts)):
                kept.append(statement)
            elif declares or is_number:
                outermost = (at for at in statement if code.parents[at] == code.parents[statement.start])
                names = (at for at in outermost if code.text(at + 1) in ("=", "(", "{", "[", ",", ";"))
                of_the_message.update(filter(str.isidentifier, map(code.text, names)))
        return [statement for statement in kept if code.text(statement.start) != ";"]

    def _edit(self, tokens: range, text: str = "") -> Edit:
        return Edit(self.code.tokens[tokens.start].start, self.code.tokens[tokens.stop - 1].end, text)

    def _raising(self, tokens: range, *, as_void: bool) -> Edit:
        """Replaces these tokens with a stop that reports their text."""
        said = lexer.one_line(self.code.tokens[tokens.start : tokens.stop])[:300]
        function = "raise_void" if as_void else "raise"
        return self._edit(tokens, f"cppyy_cuda::{function}({quote(said)}, __FILE__, __LINE__)")

    def _throw_expression(self, throw: int) -> range:
        code, at, questions = self.code, throw + 1, 0
        while not code.ends_group(at) and code.text(at) not in (";", ",") and (code.text(at) != ":" or questions):
            questions += (code.text(at) == "?") - (code.text(at) == ":")
            is_template = code.text(at) == "<" and code.text(code.after_angles(at) or at) in ("(", "{", "::")
            at = (code.after_angles(at) if is_template else None) or code.after(at)
        return range(throw, at)

    def stops(self, *, as_void: bool) -> Iterator[Edit]:
        """Yields the edits that turn each `throw` and call of a thrower into a stop, and cut what leads to it."""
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
        """Cuts the statements before a stop that have no other way out, and that compose its message."""
        code, statements = self.code, self.code.in_block(block)
        for number, stop in enumerate(statements):
            if not self._stops(stop) or not self._leaves_only_the_stop(stop):
                continue
            # What follows a label may use a name that is declared before it.
            later = set(filter(str.isidentifier, code.texts[stop.stop : code.partner(block)])) - lexer.KEYWORDS
            first = number
            for statement in reversed(statements[:number]):
                is_needed = not later.isdisjoint(code.texts[statement.start : statement.stop])
                if is_needed or self._has_jumps(statement) or self._is_observable(statement) or self._stops(statement):
                    break
                first -= 1
            kept = self._apart_from_the_message(statements[first:number])
            yield from (self._edit(statement) for statement in statements[first:number] if statement not in kept)

    def _leaves_only_the_stop(self, stop: range) -> bool:
        """Says whether all else in a statement that stops is cut, so that it needs no earlier declaration."""
        opener = stop.start + (self.code.text(stop.start) == "do")
        if self.code.text(opener) != "{":
            return True
        *before, last = (inner for inner in self.code.in_block(opener) if self.code.text(inner.start) != ";")
        is_cut = not any(self._stops(inner) or self._is_observable(inner) for inner in before)
        is_cut = is_cut and not self._apart_from_the_message(before)
        return is_cut and self._stops(last) and self._leaves_only_the_stop(last)

    def without_handlers(self, handlers: list[Handler]) -> Iterator[Edit]:
        """Yields the edits that drop each `try` and `catch`, and appends to `handlers` those that could go on."""
        code = self.code
        for at in (at for at, text in enumerate(code.texts) if text == "try"):
            end = code.next_of("catch", at)
            yield self._edit(range(at, at + 1))
            for handler in code.handlers_after(end):
                yield self._edit(handler)
                if not self._stops(range(code.after(handler.start + 1), handler.stop), _ENDS_THE_PROCESS):
                    guarded = frozenset(self.file.place_of(token.start) for token in code.tokens[at:end])
                    handlers.append(Handler(guarded, self.file.place_of(code.tokens[handler.start].start)))
