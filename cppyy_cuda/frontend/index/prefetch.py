"""Runs work in a background thread that a kernel will need, while the program is on its way to that kernel's link.

The work's result is dropped: it only fills caches, which the link then finds ready. It suits work that mostly waits
for other processes, as it gets little of the GIL.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence

from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect.session import session


def _quietly(work: Callable[[], object], after: Sequence[threading.Thread]) -> None:
    for thread in after:
        thread.join()
    with contextlib.suppress(CompileError, OSError):  # The link will meet the same error, and report it.
        work()


def begin(work: Callable[[], object], *, needs_cling: bool = False) -> None:
    """Runs `work` in a new thread, after the earlier work that needs no Cling.

    It takes the session's lock if it `needs_cling`, and otherwise it must never.
    """
    thread = threading.Thread(target=_quietly, args=(work, session.background))
    if needs_cling:
        thread.start()
    else:
        session.start_in_background(thread)


def wait() -> None:
    """Waits for the work that needs no Cling. The caller waits for the rest by taking the session's lock."""
    session.wait_for_background()
