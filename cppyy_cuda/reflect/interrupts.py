"""Postpones Ctrl-C to the end of a critical section.

Python runs a signal's handler in the main thread between two bytecodes, so a `KeyboardInterrupt` can be raised
anywhere, for instance after Cling has accepted a declaration and before the journal has it. Inside `deferred`, the
handler is replaced by one that only notes the signal, and the real one is called when the outermost section ends.
Blocking the signal would not do, as another thread would then receive it and Python would still run the handler.
"""

import _thread
import contextlib
import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_Handler = Callable[[int, FrameType | None], object]

# Programs stop their work by raising from the handlers of these: for Ctrl-C, a shutdown and a time limit.
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
_sigaction = ctypes.PyDLL(None).sigaction
_SignalAction = ctypes.c_long * 32  # This has room for a `struct sigaction`.


class _Sections(threading.local):
    depth = 0  # The thread is inside so many critical sections.
    strict = 0  # So many of those may not be ready for an exception from their bodies.
    open_at = 0  # The depth from which `allowed_in` has been called, or 0.


_sections = _Sections()


def _set_handler(number: int, handler: _Handler) -> None:
    """Changes Python's handler alone. `signal.signal` would also replace one that C or C++ code has installed."""
    action = _SignalAction()
    _sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)


@contextlib.contextmanager
def deferred(*, is_strict: bool = True) -> Iterator[None]:
    """Runs its body with no Python handler of SIGINT, SIGTERM or SIGALRM, and then calls those that were due.

    Sections nest, and the handlers run at the end of the outermost. Only the main thread is ever interrupted, so in
    any other this does nothing. A section that needs only its own entry and exit protected is not `is_strict`, and
    then does not hinder `allowed_in`.
    """
    handlers: dict[int, _Handler] = {}
    pending: dict[int, FrameType | None] = {}

    def postpone(number: int, frame: FrameType | None) -> None:
        is_allowed = _sections.depth == _sections.open_at and frame and frame.f_code is not allowed_in.__code__
        if is_allowed or not _sections.depth:
            handlers[number](number, frame)
        else:
            pending[number] = frame

    outer, strict = _sections.depth, _sections.strict
    try:
        _sections.depth, _sections.strict = outer + 1, strict + is_strict
        if not outer and threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    _set_handler(number, postpone)
        yield
    finally:
        try:
            for replaced, handler in reversed(handlers.items()):
                if signal.getsignal(replaced) is postpone:  # Otherwise the body has installed a handler of its own.
                    _set_handler(replaced, handler)
        finally:
            _sections.depth, _sections.strict = outer, strict
        for due, frame in pending.items():
            handlers[due](due, frame)


def allowed_in(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Calls a function from a critical section, and lets signals interrupt the Python code that it runs.

    This is for work that may take long and whose exception the section can handle: a compiler's run, or the user's
    C++ with its callbacks into Python. A signal that arrives while only C++ runs is still deferred, so the result is
    not lost. Inside another strict section the call is an ordinary one, as that may not be ready for an exception.
    """
    outer = _sections.open_at
    try:
        _sections.open_at = _sections.depth if _sections.strict == 1 else 0
        return function(*arguments, **keywords)
    finally:
        _sections.open_at = outer


class _InterruptibleLock(_thread.RLock):  # type: ignore[misc]
    """A reentrant lock whose `with` releases it after any interrupt, also under Python 3.14.

    That version runs signal handlers between an `__enter__` in C and the body, where nothing would call `__exit__`. It
    runs none on the return from an `__enter__` in Python.
    """

    def __enter__(self) -> bool:  # type: ignore[override]
        depth = self._recursion_count()  # type: ignore[attr-defined]
        try:
            return self.acquire()
        except BaseException:
            if self._recursion_count() > depth:  # type: ignore[attr-defined]
                self.release()
            raise


def reentrant_lock() -> threading.RLock:
    """Gives a new lock, which an interrupt at the start of a `with` statement does not leave held."""
    return _InterruptibleLock() if sys.version_info >= (3, 14) else threading.RLock()
