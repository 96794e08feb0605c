"""Resolves `_Generic`, `__builtin_choose_expr` and `__builtin_types_compatible_p`, which C++ lacks.

C text comes in, and goes out with each of these replaced by the operand that it selects, or by its value. libclang does
not tell which that is, so each selection is rewritten as a constant expression whose value is the operand's index, and
libclang evaluates it. Nested selections take one round for each level.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clang.cindex import CursorKind

from cppyy_cuda.cxx import brackets, edits, lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.c.tree import Node

Span = tuple[int, int]

_CHOICE = re.compile(r"\b(_Generic|__builtin_choose_expr|__builtin_types_compatible_p)\s*\(")
_NUMBERED = re.compile(r"__builtin_choose_expr\(1 \+ 0 \* (\d+) \+ ")


class _Choice(NamedTuple):
    start: int
    end: int
    question: str  # This is a constant expression of C, whose value is the index of one of the options.
    options: list[Span]  # Where there are none, the value itself is the answer.


def _ready(text: str) -> Iterator[_Choice]:
    """Gives the choices whose conditions hold no other, so that no text is copied more than once."""
    code = lexer.masked(text)

    def spelled(start: int, end: int) -> str:
        return lexer.one_line(lexer.code(text, start, end))

    for match in _CHOICE.finditer(code):
        arguments = brackets.arguments(code, match.end() - 1)
        if not arguments or _CHOICE.search(code, *arguments[0]):
            continue
        condition, *others = arguments
        end = arguments[-1][1] + 1
        if match[1] == "_Generic":
            options = [(code.find(":", start, stop) + 1, stop) for start, stop in others]
            if any(start == 0 for start, _ in options):
                continue
            labels = [spelled(whole[0], option[0]) for whole, option in zip(others, options, strict=True)]
            numbered = ", ".join(f"{label} {index}" for index, label in enumerate(labels))
            yield _Choice(match.start(), end, f"_Generic({spelled(*condition)}, {numbered})", options)
        elif match[1] == "__builtin_choose_expr":
            yield _Choice(match.start(), end, f"!({spelled(*condition)})", others)
        else:
            yield _Choice(match.start(), end, spelled(match.start(), end), [])


def _is_on_bit_field(node: Node) -> bool:
    """Says whether a node is a `_Generic` on a bit-field.

    GCC gives each width a type of its own, and libclang does not.
    """
    if node.kind != CursorKind.GENERIC_SELECTION_EXPR:
        return False
    operand = node.children[0].as_written()
    return operand.kind == CursorKind.MEMBER_REF_EXPR and bool(operand.cursor.referenced.is_bitfield())


def _answers(text: str, choices: list[_Choice], read: Callable[[str], list[Node]]) -> dict[int, int]:
    """Gives the value of each choice's question that libclang can evaluate, by the choice's index.

    Each is asked in its own scope, as the condition of a `__builtin_choose_expr` that leaves the type alone.
    Choice 7, `c`, with the question `q`, becomes `__builtin_choose_expr(1 + 0 * 7 + q, c, 0)`. The `1 +` keeps the
    condition true, and `0 * 7` is a tag by which the node is found again.
    """
    changes = []
    for index, choice in enumerate(choices):
        changes.append(edits.insert(choice.start, f"__builtin_choose_expr(1 + 0 * {index} + {choice.question}, "))
        changes.append(Edit(choice.end - 1, choice.end, "), 0)"))
    asking = edits.apply(text, changes)
    indices = {match.start(): int(match[1]) for match in _NUMBERED.finditer(asking)}
    answers = {}
    for node in read(asking):
        if len(node.children) == 3 and node.start in indices and node.children[0].start > node.start:
            question = node.children[0]
            if (number := question.number()) is not None and not any(map(_is_on_bit_field, question.descendants())):
                answers[indices[node.start]] = number - 1
    return answers


def resolved(text: str, read: Callable[[str], list[Node]]) -> str:
    """Gives the text with its selections made. `read` parses a text into nodes.

    A selection that libclang cannot make stays, and NVRTC rejects it.
    """
    while _CHOICE.search(text) and (choices := list(_ready(text))) and (answers := _answers(text, choices, read)):
        changes = []
        for index, answer in answers.items():
            choice = choices[index]
            if choice.options:
                start, end = choice.options[answer]
                changes += [Edit(choice.start, start, "("), Edit(end, choice.end, ")")]
            else:
                changes.append(Edit(choice.start, choice.end, f"({answer})"))
        text = edits.apply(text, changes)
    return text
