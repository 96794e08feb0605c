"""The fault: NVRTC rejects GNU's statement expression, `({ int t = f(); t * t; })`.

It becomes a lambda that is called at once, and returns the value of the last statement. A `return`, `goto`, `break` or
`continue` cannot leave a lambda. So one that is a whole statement, and whose value is not used, becomes a plain block.
Any other that such a jump leaves is rejected by name.
"""

import functools
import re
from collections.abc import Iterator

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_OPENING = re.compile(r"\(\s*\{")
_CLOSING = re.compile(r"\}\s*\)")
_END_OF_STATEMENT = re.compile(r"\s*;")
_BEFORE_A_STATEMENT = re.compile(
    r"([;{})]|\belse|\bdo|\bcase\b[^;?:]*:|[;{}]\s*\w+\s*:)\s*((?:\(\s*void\s*\)\s*)?(?:__extension__\s*)?)$"
)
_CONTROL = re.compile(r"\b(?:if|for|while)\s*$")
_LOOPS = ("for", "while", "do")
_WITHOUT_VALUE = ("{", ";", "if", "switch", "try", "throw", "return", "goto", "break", "continue", "asm", "__asm__")
_FUNCTION_NAMES = ("__func__", "__FUNCTION__", "__PRETTY_FUNCTION__")
_LEFT = 'static_assert(false, "a jump leaves a statement expression whose value is used");'


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Rewrites each statement expression."""
    return TextChanges([(chunk.file, edit) for chunk in unit.chunks for edit in _edits(chunk.file)])


@functools.lru_cache(maxsize=256)
def _edits(file: File) -> list[Edit]:
    edits: list[Edit] = []
    lambda_end = 0
    for opening in _OPENING.finditer(file.code):
        closer = brackets.partner(file.code, opening.end() - 1) or 0
        # An initialiser list has no `;` of its own, and one that holds a lambda does not start with a statement.
        if not (closing := _CLOSING.match(file.code, closer)) or file.code.find(";", opening.end(), closer) < 0:
            continue
        body = Statements(lexer.code(file.text, opening.end() - 1, closer + 1))
        if not _holds_statements(body, 0):
            continue
        if _is_left(body) and (start := _start_of_statement(file.code, opening.start(), closing.end())) is not None:
            # Unlike a bare block, this takes the `;` and leaves a following `else` alone.
            edits += [Edit(start, opening.end() - 1, "if (true) "), Edit(closer + 1, closing.end(), " else (void)0")]
        else:
            edits += _as_lambda(body, is_nested=closer < lambda_end)
            lambda_end = max(lambda_end, closer)
    return edits


def _has_no_value(body: Statements, at: int) -> bool:
    """Says whether the statement at `at` is of a kind that is no expression."""
    return body.text(at) in (*_WITHOUT_VALUE, *_LOOPS) and (body.text(at) != "{" or _holds_statements(body, at))


def _holds_statements(body: Statements, opener: int) -> bool:
    return body.text(body.next_of(";", opener + 1)) == ";" or _has_no_value(body, opener + 1)


def _as_lambda(body: Statements, *, is_nested: bool) -> Iterator[Edit]:
    # Inside a lambda these would name the lambda. Where one expression holds another, the inner one sees the capture.
    names = [token for token in body.tokens if token.text in _FUNCTION_NAMES]
    yield from (Edit(name.start, name.end, f"{OWN_PREFIX}{name.text}") for name in names)
    captures = "" if is_nested else "".join(sorted({f", &{OWN_PREFIX}{name.text} = {name.text}" for name in names}))
    yield Edit(body.tokens[0].start, body.tokens[0].end, f"[&{captures}] {{ {_LEFT if _is_left(body) else ''}")
    statements = [each for each in body.in_block(0) if body.text(each.start) != ";"]
    if statements and body.text(last := statements[-1].start) != "{" and not _has_no_value(body, last):
        if not body.is_label(last):
            yield insert(body.tokens[last].start, " return ")
    yield Edit(body.tokens[-1].start, body.tokens[-1].end, "}()")


def _start_of_statement(code: str, start: int, end: int) -> int | None:
    """Gives where the statement starts that has only this expression, or None if the expression is a part of more."""
    before = _BEFORE_A_STATEMENT.search(code, max(start - 200, 0), start)
    if not before or not _END_OF_STATEMENT.match(code, end):
        return None
    if before[1] == ")":
        opener = brackets.partner(code, before.start(1)) or 0
        if not _CONTROL.search(code, max(opener - 200, 0), opener):
            return None
    return before.start(2)


def _is_left(body: Statements) -> bool:
    """Says whether a jump may go from inside the braces to outside. The `return` of a lambda counts too."""
    loops, switches = (
        [range(at, body.end_of(at)) for at, text in enumerate(body.texts) if text in keywords]
        for keywords in (_LOOPS, ("switch",))
    )
    labels = {text for at, text in enumerate(body.texts) if body.text(at + 1) == ":" and body.text(at - 1) in ";{}:"}
    for at, text in enumerate(body.texts):
        is_in_a_loop = text in ("break", "continue") and any(at in loop for loop in loops)
        if (
            text in ("return", "co_return")
            or (text == "goto" and body.text(at + 1) not in labels)
            or (text == "continue" and not is_in_a_loop)
            or (text == "break" and not is_in_a_loop and not any(at in switch for switch in switches))
        ):
            return True
    return False
