"""Does work on another core that a kernel will need, while the program is on its way to that kernel's link."""

import contextlib
import os
import threading
from collections.abc import Callable

from cppyy_cuda.errors import CompileError

_threads: list[threading.Thread] = []
_with_cling: list[threading.Thread] = []


def _quietly(work: Callable[[], object]) -> None:
    with contextlib.suppress(CompileError, OSError):  # The link will meet the same error, and report it.
        work()


def begin(work: Callable[[], object], *, needs_cling: bool = False) -> None:
    thread = threading.Thread(target=_quietly, args=(work,))
    thread.start()
    threads = _with_cling if needs_cling else _threads
    threads[:] = [*(other for other in threads if other.is_alive()), thread]


def wait() -> None:
    """Work that needs Cling is left out: the caller may hold Cling's lock, and else waits by taking it."""
    for thread in list(_threads):
        thread.join()


def _before_a_fork() -> None:
    """A fork would inherit half-made pipes, and a lock that nobody is left to release."""
    for thread in [*_threads, *_with_cling]:
        thread.join()


os.register_at_fork(before=_before_a_fork)
