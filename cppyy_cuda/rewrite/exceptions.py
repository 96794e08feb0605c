"""Edits that turn `throw` into a stop, and drop the handlers that nothing can reach any more.

These work on tokens, so that they also apply inside macros and templates.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cppyy_cuda.rewrite import lexer
from cppyy_cuda.rewrite.edits import Edit, quote
from cppyy_cuda.rewrite.model import File, Function

_BUILDS_MESSAGE = re.compile(r"o?stringstream|string|to_string|sn?printf|str|format|\w*(?:error|exception)")
_LEAVES_BLOCK = {"return", "break", "continue", "goto", "case", "default", "co_return"}
_PRINTS = {"cout", "cerr", "clog", "printf", "fprintf"}
_BEFORE_STATEMENT = (";", "{", "}")


@dataclass(frozen=True)
class Handler:
    """A `try` whose `catch` would let the program go on."""

    file: File
    lines: range
    catch_line: int


def _throws_outright(tokens: list[lexer.Token], start: int, throwers: set[str]) -> bool:
    """Whether one of the statements from `start` on, under no condition, is a throw."""
    texts = [tokens[at].text for at in lexer.outermost(tokens, start)]
    if texts[:1] in (["do"], ["{"], ["("]) and len(texts) <= 6:  # a macro's wrapping
        return _throws_outright(tokens, start + 1 + (texts[0] == "do"), throwers)
    for at, text in enumerate(texts):
        if text == "throw" or text in throwers:
            while texts[at - 1 : at] == ["::"]:
                at -= 2 if at > 1 and texts[at - 2].isidentifier() else 1
            if at == 0 or texts[at - 1] in _BEFORE_STATEMENT:
                return True
    return False


def find_throwers(functions: Mapping[str, list[Function]], macros: Mapping[str, list[str]]) -> frozenset[str]:
    """The names of the functions and macros that do nothing but throw."""
    found: set[str] = set()

    def function_throws(function: Function) -> bool:
        may = not function.words.isdisjoint({"throw", *found}) and not function.words & {"return", "try"}
        return (
            may
            and not function.virtual
            and function.body is not None
            and _throws_outright(function.tokens, function.body + 1, found)
        )

    def expansion(line: str) -> list[lexer.Token]:
        tokens = lexer.tokens(line)[2:]
        has_parameters = len(tokens) > 1 and tokens[1].text == "(" and tokens[1].start == tokens[0].end
        return tokens[(lexer.partner(tokens, 1) or 0) + 1 if has_parameters else 1 :]

    def macro_throws(lines: list[str]) -> bool:
        # It may have another definition for builds without exceptions, which is empty or aborts.
        if not any(word in line for line in lines for word in ("throw", *found)):
            return False
        bodies = [body for body in map(expansion, lines) if body and "abort" not in [token.text for token in body]]
        return bool(bodies) and all(_throws_outright(body, 0, found) for body in bodies)

    before = -1
    while before != (before := len(found)):
        found |= {name for name, overloads in functions.items() if all(map(function_throws, overloads))}
        found |= {name for name, lines in macros.items() if macro_throws(lines)}
    return frozenset(found)


@functools.lru_cache(maxsize=2048)
def rewrite(file: File, throwers: frozenset[str]) -> tuple[list[Edit], list[Handler]]:
    """`throwers` are the names of functions that do nothing but throw."""
    edits: list[Edit] = []
    handlers: list[Handler] = []
    if file.words & {"throw", "try", "catch", *throwers}:
        everything = lexer.tokens(file.text)
        groups: dict[int, list[lexer.Token]] = {}
        for token in everything:
            groups.setdefault(token.directive, []).append(token)
        for directive, tokens in groups.items():
            if directive < 0 or len(tokens) > 3 and tokens[1].text == "define":
                edits += _throws(file, tokens, throwers)
                edits += _handlers(file, tokens, handlers)
    return edits, handlers


def _text(tokens: list[lexer.Token], at: int) -> str:
    return tokens[at].text if 0 <= at < len(tokens) else ""


def _operand_end(tokens: list[lexer.Token], throw: int) -> int:
    """The index after a throw-expression."""
    depth = questions = 0
    for at in range(throw + 1, len(tokens)):
        text = tokens[at].text
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
        questions += ((text == "?") - (text == ":")) * (depth == 0)
        if depth < 0 or questions < 0 or depth == 0 and text == ";":
            return at
    return len(tokens)


def _stop(file: File, tokens: list[lexer.Token], first: int, end: int) -> Edit:
    start, stop = tokens[first].start, tokens[end - 1].end
    said = " ".join(file.text[start:stop].replace("\\\n", " ").split())[:300]
    return Edit(
        start, stop, f"cppyy_cuda::raise({quote(said.encode('ascii', 'replace').decode())}, __FILE__, __LINE__)"
    )


def _throws(file: File, tokens: list[lexer.Token], throwers: frozenset[str]) -> Iterator[Edit]:
    for at, token in enumerate(tokens):
        if token.text == "throw":
            if (_text(tokens, at + 1), _text(tokens, at + 2)) == ("(", ")"):
                continue
            first, end = at, _operand_end(tokens, at)
            yield _stop(file, tokens, first, end)
        elif token.text in throwers and _text(tokens, at + 1) == "(" and (closer := lexer.partner(tokens, at + 1)):
            first, end = at, closer + 1
            while _text(tokens, first - 1) == "::":
                first -= 2 if _text(tokens, first - 2).isidentifier() else 1
            is_macro = token.text.isupper()  # which may bring its own semicolon
            if _text(tokens, first - 1) not in (*_BEFORE_STATEMENT, ")", "else") or not (
                is_macro or _text(tokens, end) == ";"
            ):
                continue
            if _builds_message(tokens[at + 1 : end]) or _message_before(tokens, first):
                stop = _stop(file, tokens, first, end)
                yield stop if _text(tokens, end) == ";" or token.directive >= 0 else stop._replace(text=f"{stop.text};")
        else:
            continue
        if opener := _message_before(tokens, first):
            yield Edit(tokens[opener].end, tokens[first].start)


def _builds_message(tokens: list[lexer.Token]) -> bool:
    return any(_BUILDS_MESSAGE.fullmatch(token.text) for token in tokens)


def _message_before(tokens: list[lexer.Token], statement: int) -> int | None:
    """The `{` of a block that only leads up to this throw, and composes text on the way, which takes the host."""
    if _text(tokens, statement - 1) not in (";", "}"):
        return None
    depth = 0
    for at in range(statement - 1, 0, -1):
        text = tokens[at].text
        depth += (text == "}") - (text == "{")
        if depth < 0:
            return at if _builds_message(tokens[at:statement]) else None
        if text in _LEAVES_BLOCK or text in _PRINTS:
            return None
    return None


def _handlers(file: File, tokens: list[lexer.Token], found: list[Handler]) -> Iterator[Edit]:
    whole: set[int] = set()
    for at, token in enumerate(tokens):
        if token.text == "try":
            rest = (
                i for i in range(at, len(tokens)) if tokens[i].text == "{" and tokens[i - 1].text in ("try", ")", "}")
            )
            opener = next(rest, None)
            end = lexer.partner(tokens, opener) if opener else None
            if end is None or _text(tokens, end + 1) != "catch":
                yield Edit(token.start, token.end, "if (true)")  # the rest is in another macro
                continue
            yield Edit(token.start, token.end)
            lines = range(file.line_of(token.start), file.line_of(tokens[end].start) + 1)
            while _text(tokens, end + 1) == "catch":
                catch = end + 1
                end = lexer.partner(tokens, (lexer.partner(tokens, catch + 1) or catch) + 1) or catch
                whole.add(catch)
                yield Edit(tokens[catch].start, tokens[end].end)
                if not {"throw", "exit", "abort"} & {t.text for t in tokens[catch:end]}:
                    found.append(Handler(file, lines, file.line_of(tokens[catch].start)))
        elif token.text == "catch" and at not in whole and _text(tokens, at + 1) == "(":
            yield Edit(token.start, tokens[lexer.partner(tokens, at + 1) or at].end, "else if (false)")
