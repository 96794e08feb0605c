"""The C++ that cppyy accepted since we were imported, in order, with the headers as Cling saw them."""

import functools
import linecache
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from cppyy_cuda.reflect import cling

_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_PACKAGE = os.path.dirname(os.path.dirname(__file__))


@dataclass(frozen=True, eq=False)
class Chunk:
    """One `cppdef`, include or `cppexec`."""

    source: str
    caller: tuple[str, int]
    directory: str = field(default_factory=os.getcwd)
    time_ns: int = field(default_factory=time.time_ns)
    executed: bool = False
    repeat: int = 0  # how many came from the same line of Python before

    @functools.cached_property
    def origin(self) -> tuple[str, int]:
        """The file and line of the source's first line: in the Python file, where it is written out there."""
        file, call_line = self.caller
        lines = [line.strip() for line in self.source.split("\n")]
        python = linecache.getlines(file)
        starts = [
            start
            for start in range(len(python) - len(lines) + 1)
            if all(line in python[start + i] for i, line in enumerate(lines))
        ]
        if not starts:
            return f"<cppdef{f' {self.repeat + 1}' * bool(self.repeat)} at {os.path.basename(file)}:{call_line}>", 1
        return file, 1 + min(starts, key=lambda start: abs(start + 1 - call_line))


chunks: list[Chunk] = []
started_late = cling.was_in_use
_calls: Counter[tuple[str, int]] = Counter()
_snapshots: dict[str, bytes] = {}
before_declaring: list[Callable[[str], None]] = []


def header_text(path: str, read_at_ns: int) -> bytes | None:
    """A header as Cling read it at that time, or None if that version is gone."""
    real = os.path.realpath(path)
    if real not in _snapshots and os.stat(real).st_ctime_ns <= read_at_ns:
        with open(real, "rb") as file:
            _snapshots[real] = file.read()
    return _snapshots.get(real)


def snapshots() -> dict[str, bytes]:
    return _snapshots


def _keep_headers(text: bytes, directory: str, search: list[str]) -> None:
    """Copy the user's own headers now, so that they can be edited or deleted. `header_text` guards the rest."""
    for name in _INCLUDE.findall(text):
        candidates = (os.path.join(place, os.fsdecode(name)) for place in (directory, *search))
        path = next(filter(os.path.isfile, candidates), None)
        if path and not os.path.realpath(path).startswith("/usr/") and os.path.realpath(path) not in _snapshots:
            _keep_headers(header_text(path, sys.maxsize) or b"", os.path.dirname(path), search)


def _caller() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals.get("__name__") == "cppyy"
    ):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _record(source: str, executed: bool = False) -> None:
    caller = _caller()
    chunk = Chunk(source, caller, executed=executed, repeat=_calls[caller])
    _calls[caller] += 1
    if "include" in source:
        _keep_headers(source.encode(), chunk.directory, cling.added_include_dirs())
    chunks.append(chunk)


def _declaring(source: str, declare: Callable[[str], bool]) -> bool:
    for prepare in before_declaring:
        prepare(source)
    accepted = declare(source)
    if accepted:
        _record(source)
    return accepted


@functools.cache
def start() -> None:
    started_late()
    cling.declare("#define __host__\n#define __device__\n#define __forceinline__ inline")
    cling.intercept(_declaring, lambda line: _record(line, executed=True))
