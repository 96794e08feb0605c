"""Captures the diagnostics that Cling writes to `std::cerr`.

cppyy has one capture for the whole process, which does not nest. But we ask Cling questions in the middle of a
`cppdef`, and so may other threads. `let_nest` therefore replaces cppyy's two functions by ones that keep a stack of
captures. Each capture is a transaction of the session, so that no other thread writes into it, and Ctrl-C cannot leave
it open.
"""

import contextlib
from collections.abc import Iterator
from typing import Protocol

import cppyy

from cppyy_cuda.reflect.session import session


class CapturedText(Protocol):
    err: str  # The diagnostics, once the capture has ended.


@contextlib.contextmanager
def diagnostics() -> Iterator[CapturedText]:
    """Runs its body as a transaction of the session, and keeps what Cling prints meanwhile from the user."""
    with session.transaction(), cppyy._stderr_capture() as captured:
        yield captured


def let_nest() -> None:
    """Lets cppyy's captures nest, each with only its own text, and keeps those of different threads apart."""
    begin, end = cppyy._begin_capture_stderr, cppyy._end_capture_stderr
    so_far: list[str] = []  # The text of each open capture, the innermost last.
    transactions: list[contextlib.ExitStack] = []

    def begin_nested() -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(session.transaction(is_strict=False))
            if so_far:
                so_far[-1] += end()
            begin()
            so_far.append("")
            transactions.append(stack.pop_all())

    def end_nested() -> str:
        with transactions.pop():
            text = so_far.pop() + end()
            if so_far:
                begin()
        return str(text)

    cppyy._begin_capture_stderr, cppyy._end_capture_stderr = begin_nested, end_nested
