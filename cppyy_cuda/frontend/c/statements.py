"""Statements that C++ rejects."""

from clang.cindex import CursorKind

from cppyy_cuda.frontend.c.tree import EditedText, Node

_MOST_CASES = 1024  # A longer range stays as it is, and NVRTC rejects it.


def loop(node: Node, text: EditedText) -> None:
    """The body of a `for` may declare the name of its counter again."""
    if node.children[0].kind == CursorKind.DECL_STMT and node.children[-1].kind == CursorKind.COMPOUND_STMT:
        text.wrap(node.children[-1], "{", "}")


def case_range(node: Node, text: EditedText) -> None:
    if len(node.children) != 3:
        return
    first, last, _ = node.children
    low, high = first.number(), last.number()
    if low is not None and high is not None and 0 <= low <= high < low + _MOST_CASES:
        text.replace(first.start, last.end, ": case ".join(map(str, range(low, high + 1))))
