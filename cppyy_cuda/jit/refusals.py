"""Turns a refusal into a short `TypingError`, and keeps it short on its way out through Numba's compiler.

Our typing rules raise `Refusal`. Numba expects its own `TypingError`, and then buries that: it makes new errors from
the text of old ones, and adds lines about its passes and each candidate that it tried. Three context managers undo it,
from the inside out:

    as_typing_errors    around one of our rules: a `Refusal` becomes a `TypingError`
    shortened           around type inference: a long error that quotes a refusal becomes that refusal again
    as_users_see_them   around a whole pipeline: what Numba has added since is removed

The user gets Numba's own class, with the cause first and then the lines of their Python that lead to it.
"""

import contextlib
import linecache
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cppyy_cuda.errors import Refusal, as_public
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import IRLoc
from cppyy_cuda.reflect import definitions

_MOST_CAUSE_LINES = 9
_MOST_FRAMES = 3
_PACKAGE = str(Path(__file__).parents[1])
_SHORT_TEXT = "cppyy_cuda_text"  # An error that we made has its text in this attribute too.


class _RefusalReport(NamedTuple):
    """The cause of a refusal, and the user's lines that lead to it, outermost first."""

    cause: str
    frames: tuple[str, ...] = ()

    def __str__(self) -> str:
        cause = definitions.readable(self.cause).splitlines()[:_MOST_CAUSE_LINES]
        frames = self.frames if len(self.frames) <= _MOST_FRAMES else (self.frames[0], *self.frames[1 - _MOST_FRAMES :])
        return "\n".join([*cause, *frames])


# Numba makes new errors from the text of the old ones, so only its text shows which refusal an error came from.
_recent: deque[_RefusalReport] = deque(maxlen=64)


def _error(backend: Backend, report: _RefusalReport, loc: IRLoc | None) -> Exception:
    """Makes the `TypingError` for a report, with `loc` as its new outermost frame if that is the user's code."""
    if loc is not None and not loc.filename.startswith(_PACKAGE) and loc.line:
        source = linecache.getline(loc.filename, loc.line).strip()[:160]
        frame = f'  File "{loc.filename}", line {loc.line}\n    {source}'.rstrip()
        if frame not in report.frames[:1]:
            report = report._replace(frames=(frame, *report.frames))
    _recent.append(report)
    text = str(report)
    typing_error = backend.typing_error(text)
    typing_error.args, typing_error.loc = (text,), loc  # Its constructor adds colours, and would quote `loc` again.
    setattr(typing_error, _SHORT_TEXT, text)
    return typing_error


def error(backend: Backend, cause: str, loc: IRLoc | None = None) -> Exception:
    """Returns the back end's `TypingError` for a refusal of the statement at `loc`."""
    return _error(backend, _RefusalReport(cause), loc)


@contextlib.contextmanager
def as_typing_errors(backend: Backend, loc: IRLoc | None = None) -> Iterator[None]:
    """Turns a `Refusal` into a `TypingError`, after which inference goes on, as the types may yet change."""
    try:
        yield
    except Refusal as refusal:
        raise error(backend, str(refusal), loc) from None


def _without_spaces(text: object) -> str:
    return "".join(str(text).split())


def origin(wrapped: Exception) -> _RefusalReport | None:
    """Returns the fullest recent refusal that an error of Numba's quotes, however indented, or None."""
    text = _without_spaces(wrapped)
    quoted = [report for report in _recent if _without_spaces(report) in text]
    return max(quoted, key=lambda report: len(str(report)), default=None)


def _location_in(backend: Backend, text: str) -> IRLoc | None:
    """Reads an error's location from its text, where alone numba-cuda keeps it, with a relative path."""
    places = re.findall(r'(?m)^File "(.*)", line (\d+):$', text)
    if not places:
        return None
    name, line = places[-1]
    return backend.ir.Loc(name if name.startswith("<") else os.path.abspath(name), int(line))


@contextlib.contextmanager
def shortened(backend: Backend) -> Iterator[None]:
    """Replaces an error of type inference by the refusal that it quotes, with one more frame.

    An error of Numba's own that names a C++ type is cut to its first paragraph. Any other stays as Numba wrote it.
    """
    try:
        yield
    except backend.typing_error as wrapped:
        plain = re.sub(r"\x1b\[\d+m", "", str(wrapped))
        headline = re.split(r"\n\s*\n|\nDuring: |, defined at ", plain)[0].strip()
        report = origin(wrapped) or (_RefusalReport(headline) if "C++ " in headline else None)
        if report is None:
            raise
        raise _error(backend, report, wrapped.loc or _location_in(backend, plain)) from None


@contextlib.contextmanager
def as_users_see_them(backend: Backend) -> Iterator[None]:
    """Gives each error that leaves a pipeline a public class, and each refusal its short text again."""
    try:
        with as_typing_errors(backend):
            yield
    except Exception as raised:
        if text := getattr(raised, _SHORT_TEXT, None):
            raised.args = (text,)
        if (public := as_public(raised)) is raised:
            raise
        raise public from None
