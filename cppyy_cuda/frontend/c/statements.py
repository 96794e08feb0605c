"""Rules for the statements of C that C++ rejects.

The node of a `for` or a `case` comes in, and is edited if it redeclares its counter's name or has GNU's range of
values.
"""

from clang.cindex import CursorKind

from cppyy_cuda.frontend.c.tree import EditedText, Node

_MOST_CASES = 1024  # A longer range stays as it is, and NVRTC rejects it.


def loop(node: Node, text: EditedText) -> None:
    """Puts further braces around the body of a `for`, since in C that may declare the name of the counter again."""
    if node.children[0].kind == CursorKind.DECL_STMT and node.children[-1].kind == CursorKind.COMPOUND_STMT:
        text.wrap(node.children[-1], "{", "}")


def case_range(node: Node, text: EditedText) -> None:
    """Expands `case 1 ... 3:` into one label for each value."""
    if len(node.children) != 3:
        return
    first, last, _ = node.children
    low, high = first.number(), last.number()
    if low is not None and high is not None and 0 <= low <= high < low + _MOST_CASES:
        text.replace(first.start, last.end, ": case ".join(map(str, range(low, high + 1))))
