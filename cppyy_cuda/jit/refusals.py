"""Keeps a refusal short on its way through Numba, which wraps each error in lines about its own passes."""

import contextlib
import functools
import linecache
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.reflect import definitions

_MOST_CAUSE_LINES = 9
_MOST_FRAMES = 3
_PACKAGE = str(Path(__file__).parents[1])


class _Told(NamedTuple):
    cause: str
    frames: tuple[str, ...] = ()  # The outermost is first.

    def __str__(self) -> str:
        cause = definitions.readable(self.cause).splitlines()[:_MOST_CAUSE_LINES]
        frames = self.frames if len(self.frames) <= _MOST_FRAMES else (self.frames[0], *self.frames[1 - _MOST_FRAMES :])
        return "\n".join([*cause, *frames])


# Numba makes new errors from the text of the old ones, so only its text shows which refusal an error came from.
_recent: deque[_Told] = deque(maxlen=64)


@functools.cache
def _short_error_class(backend: Backend) -> type[Exception]:
    class TypingError(backend.core("errors").TypingError):  # type: ignore[misc]
        def __init__(self, text: str, loc: Any = None) -> None:
            super().__init__(text)
            self.text, self.loc = text, loc

        def __str__(self) -> str:
            return self.text

        def __reduce__(self) -> tuple[Any, ...]:
            return type(self).__base__, (self.text,)

    TypingError.__qualname__, TypingError.__module__ = "TypingError", "numba.core.errors"
    return TypingError


def _error(backend: Backend, told: _Told, loc: Any) -> Exception:
    if loc is not None and not loc.filename.startswith(_PACKAGE) and loc.line:
        source = linecache.getline(loc.filename, loc.line).strip()[:160]
        frame = f'  File "{loc.filename}", line {loc.line}\n    {source}'.rstrip()
        if frame not in told.frames[:1]:
            told = told._replace(frames=(frame, *told.frames))
    _recent.append(told)
    return _short_error_class(backend)(str(told), loc)


def error(backend: Backend, cause: str, loc: Any = None) -> Exception:
    return _error(backend, _Told(cause), loc)


@contextlib.contextmanager
def as_typing_errors(backend: Backend, loc: Any = None) -> Iterator[None]:
    """Numba goes on with inference after its own error, as the types may yet change."""
    try:
        yield
    except Refusal as refusal:
        raise error(backend, str(refusal), loc) from None


def _squeezed(text: object) -> str:
    return "".join(str(text).split())


def origin(wrapped: Exception) -> _Told | None:
    text = _squeezed(wrapped)
    found = [told for told in _recent if _squeezed(told) in text]
    return max(found, key=lambda told: len(str(told)), default=None)


def _place(backend: Backend, text: str) -> Any:
    """numba-cuda's errors keep their place only in their text, with a relative path."""
    places = re.findall(r'(?m)^File "(.*)", line (\d+):$', text)
    if not places:
        return None
    name, line = places[-1]
    return backend.ir.Loc(name if name.startswith("<") else os.path.abspath(name), int(line))


@contextlib.contextmanager
def shortened(backend: Backend) -> Iterator[None]:
    """Errors that have nothing to do with C++ stay as Numba wrote them."""
    try:
        yield
    except backend.core("errors").TypingError as wrapped:
        plain = re.sub(r"\x1b\[\d+m", "", str(wrapped))
        headline = re.split(r"\n\s*\n|\nDuring: |, defined at ", plain)[0].strip()
        told = origin(wrapped) or (_Told(headline) if "C++ " in headline else None)
        if told is None:
            raise
        raise _error(backend, told, wrapped.loc or _place(backend, plain)) from None
