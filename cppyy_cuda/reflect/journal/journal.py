"""The C++ that cppyy accepted since we were imported, in order, with the headers as Cling saw them."""

import contextlib
import functools
import hashlib
import linecache
import os
import re
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path

from cppyy_cuda import disk_cache
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import ambiguous_includes, includes, packing
from cppyy_cuda.reflect.journal.includes import Include

PACKAGE = str(Path(__file__).parents[2])


@dataclass(frozen=True, eq=False)
class Chunk:
    """One `cppdef`, include, `cppexec` or `cudadef`."""

    source: str
    caller: tuple[str, int]
    kind: str
    headers: dict[str, bytes]
    directory: str = field(default_factory=os.getcwd)
    time_ns: int = field(default_factory=time.time_ns)
    shown_as: tuple[str, int] | None = None
    repeat: int = 0  # how many came from the same line of Python before
    include_dirs: tuple[str, ...] = ()  # as they were then
    fault: str = ""  # This says why no kernel may use what it declares.
    is_witnessed: bool = True  # Otherwise we do not know just when Cling read it.
    is_overheard: bool = False  # Its `fault` is about its declarations alone, and its directives are as Cling had them.
    mistakable: frozenset[str] = frozenset()  # Cling may have read other files in place of these headers.

    @property
    def has_directives(self) -> bool:
        return any(sign in self.source for sign in ("#", "%:", "_Pragma"))

    @property
    def texts(self) -> list[bytes]:
        """Gives its source and its headers as they were written."""
        return [self.source.encode(), *self.headers.values()]

    @functools.cached_property
    def digest(self) -> str:
        doubts = self.fault, sorted(self.mistakable)
        identity = self.source, self.origin, self.kind, self.headers, self.include_dirs, doubts
        return hashlib.sha256(ascii(identity).encode()).hexdigest()

    @functools.cached_property
    def origin(self) -> tuple[str, int]:
        """The file and line of the source's first line: in the Python file, where it is written out there."""
        if self.shown_as:
            return self.shown_as
        file, call_line = self.caller
        lines = [line.strip() for line in self.source.split("\n")]
        python = linecache.getlines(file)
        starts = [
            start
            for start in range(len(python) - len(lines) + 1)
            if all(line in python[start + i] for i, line in enumerate(lines))
        ]
        if not starts:
            label = f"{self.kind} {self.repeat + 1}" if self.repeat else self.kind
            return f"<{label} at {os.path.basename(file)}:{call_line}>", 1
        return file, 1 + min(starts, key=lambda start: abs(start + 1 - call_line))


chunks: list[Chunk] = []
started_late = cling.was_in_use
_calls: Counter[tuple[str, int]] = Counter()
_executed_words: Counter[str] = Counter()
_snapshots: dict[str, bytes] = {}
_shown_as: ContextVar[tuple[str, int] | None] = ContextVar("shown_as", default=None)
preparers: list[Callable[[str], AbstractContextManager[str]]] = []  # each may change the source
libraries: list[str] = []
received: set[str] = set()  # source that came in a pickle, ahead of the module that would define it
cuda_chunks: list[Chunk] = []
_cuda_edition = 0
_settled = 0  # So many chunks have their final places.
CUDA_MARK = "/*cudadef "
PROCESS = uuid.uuid4().hex


def header_text(path: str, read_at_ns: int) -> bytes | None:
    """A header as Cling read it at that time, or None if that version is gone."""
    real = os.path.realpath(path)
    if real not in _snapshots and os.path.isfile(real) and os.stat(real).st_ctime_ns <= read_at_ns:
        _snapshots[real] = Path(real).read_bytes()
    return _snapshots.get(real)


def snapshot(path: str) -> bytes:
    """Gives our copy of a header, or nothing."""
    return _snapshots.get(os.path.realpath(path), b"")


@contextlib.contextmanager
def keeping_no_copies() -> Iterator[None]:
    """For a look at C++ that Cling may yet reject, after which the user would edit its headers."""
    with cling.lock:
        before = set(_snapshots)
        try:
            yield
        finally:
            for path in _snapshots.keys() - before:
                del _snapshots[path]


def _own_includes(
    source: str, directory: str, *, keep: bool, more: Sequence[str] = (), installed: Sequence[str] = ()
) -> list[Include]:
    """With `keep` the headers are copied, so that they can be edited or deleted. `header_text` guards the rest."""

    def read(path: str) -> bytes | None:
        if path.startswith("/usr/") and not installed:
            return None
        return (header_text(path, sys.maxsize) or b"") if keep else Path(path).read_bytes()

    if "include" not in source:
        return []
    return list(includes.follow(source, directory, [*more, *cling.added_include_dirs(), *installed], read))


def own_headers(
    source: str, directory: str, *, more: Sequence[str] = (), installed: Sequence[str] = ()
) -> dict[str, bytes]:
    """Gives the user's own headers that `source` may include, and those in the `installed` folders, by real path."""
    return includes.texts_by_path(_own_includes(source, directory, keep=False, more=more, installed=installed))


def _caller() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(PACKAGE) or frame.f_globals.get("__name__") in ("cppyy", "ROOT._facade")
    ):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def new_chunk(source: str, kind: str = "cppdef") -> Chunk:
    caller = _caller()
    _calls[caller] += 1
    included = _own_includes(source, os.getcwd(), keep=True) if kind != "cudadef" else []
    folders = tuple(cling.added_include_dirs()) if "include" in source or "#import" in source else ()
    return Chunk(
        source,
        caller,
        kind,
        includes.texts_by_path(included),
        repeat=_calls[caller] - 1,
        shown_as=_shown_as.get(),
        include_dirs=folders,
        fault=ambiguous_includes.stale_answer(source, included) if kind != "cudadef" else "",
        mistakable=ambiguous_includes.among_read(included, os.getcwd()),
    )


def _record(source: str, kind: str, written: str = "") -> None:
    """`written` is the source as the user gave it, if that has been changed."""
    chunk = new_chunk(source, kind)
    chunks.append(replace(chunk, shown_as=replace(chunk, source=written).origin) if written else chunk)
    if kind == "cppexec":
        _executed_words.update(set(re.findall(r"\w+", source)))
    if chunks[-1].has_directives:
        cling.note_directives()


def _may_change_packing(source: str) -> bool:
    texts = [source.encode(), *own_headers(source, os.getcwd()).values()]
    return any(map(packing.may_change, texts))


def refusing_all(fault: str) -> Chunk:
    """Gives a chunk that refuses every kernel, as no piece with an unknown pragma is ever left out."""
    return replace(new_chunk("#pragma cppyy_cuda refused"), fault=fault)


def changed_since(path: str) -> str:
    return (
        f"{path} has changed since cppyy read it, so the device would run other code than the host. "
        "Restart Python to use the new version."
    )


def unwitnessed(source: str, name: str, read_after_ns: int, directory: str = "/", *, is_pending: bool = False) -> Chunk:
    """Gives a chunk for text that Cling has read at some time, with the headers that are unchanged since then.

    Text that `is_pending` is read only once Cling needs it.
    """
    included = _own_includes(source, directory, keep=False)
    headers = includes.texts_by_path(included)
    copies = {path: header_text(path, read_after_ns) for path in headers}
    headers |= {path: copy for path, copy in copies.items() if copy is not None}
    folders = tuple(cling.added_include_dirs())
    cling.note_directives()
    chunk = Chunk(
        source, (name, 1), "cppdef", headers, directory, time_ns=read_after_ns, shown_as=(name, 1), include_dirs=folders
    )
    mistakable = (ambiguous_includes.among_pending if is_pending else ambiguous_includes.among_read)(
        included, directory
    )
    return replace(chunk, is_witnessed=False, mistakable=mistakable)


def unsettled() -> list[Chunk]:
    return chunks[_settled:]


def settle(in_order: Sequence[Chunk]) -> None:
    """Puts these in the place of the chunks that nothing has read yet."""
    global _settled
    chunks[_settled:] = in_order
    _settled = len(chunks)


@contextlib.contextmanager
def showing_as(file: str, line: int) -> Iterator[None]:
    """For C++ that is written somewhere else than in the Python that hands it over."""
    token = _shown_as.set((file, line))
    try:
        yield
    finally:
        _shown_as.reset(token)


def set_cuda_chunks(new: list[Chunk]) -> None:
    global _cuda_edition
    _cuda_edition += new[: len(cuda_chunks)] != cuda_chunks
    cuda_chunks[:] = new


def cuda_mark() -> str:
    """Marks generated C++ as being for `cudadef` code. It changes when such code is replaced."""
    return f"{CUDA_MARK}{_cuda_edition}*/"


def generation() -> tuple[int, ...]:
    """Changes whenever the answer to a question about C++ may."""
    return len(chunks), len(cuda_chunks), _cuda_edition


def redefinitions(text: str) -> int:
    """Grows whenever a `cppexec` may have given a name in `text` another meaning."""
    return sum(_executed_words[word] for word in re.findall(r"\w+", text))


def digest() -> str:
    return hashlib.sha256("".join(chunk.digest for chunk in chunks).encode()).hexdigest()


class _Recorder:
    """The host tells this of Cling's input."""

    def __init__(self) -> None:
        self._loads: dict[str, tuple[Chunk, int]] = {}  # Each file has its chunk, and the count of our inputs then.

    def declaring(self, source: str, declare: Callable[[str], bool]) -> bool:
        with cling.lock, contextlib.ExitStack() as stack:
            if source in received:
                received.remove(source)
                return True
            written = source
            for prepare in preparers:
                source = stack.enter_context(prepare(source))
            accepted = declare(source)
            if accepted:
                _record(source, "cppdef", written if written != source else "")
            elif _may_change_packing(source):
                _record(packing.in_force(), "cppdef")
        return accepted

    def executed(self, source: str) -> None:
        _record(source, "cppexec")

    def loaded(self, path: str) -> None:
        _record(f'#include "{path}"', "cppdef")
        self._loads[path] = chunks[-1], cling.own_inputs

    def overheard(self, source: str, *, is_executed: bool) -> None:
        def unless_the_hosts(include: re.Match[bytes]) -> bytes:
            paths = (os.path.join(folder, os.fsdecode(include[1])) for folder in host.header_dirs())
            return b"" if any(map(os.path.isfile, paths)) else include[0]

        own = includes.DIRECTIVE.sub(unless_the_hosts, source.encode()).decode()
        _record(own, "cppexec" if is_executed else "cppdef")
        fault = (
            "This kernel uses a name from C++ that ROOT was given by other C++, or in an unnamed macro, where "
            f"cppyy_cuda cannot follow it: `{' '.join(source.split())[:100]}`. Give it to gInterpreter.Declare instead."
        )
        chunks[-1] = replace(chunks[-1], shown_as=("<input to ROOT>", 1))
        if not chunks[-1].fault:
            chunks[-1] = replace(chunks[-1], fault=fault, is_overheard=True)

    def unloaded(self, path: str | None) -> None:
        """Only while none of our own declarations has gone with it can the journal go back too."""
        chunk, own_inputs = self._loads.pop(path or "", (None, -1))
        if own_inputs == cling.own_inputs and chunk in unsettled():
            first = chunks.index(chunk)
            kept = {header for earlier in chunks[:first] for header in earlier.headers}
            for header in {header for later in chunks[first:] for header in later.headers} - kept:
                _snapshots.pop(header, None)
            del chunks[first:]
            return
        file, line = _caller()
        fault = (
            f"At {file}:{line} ROOT unloaded {path or 'code'} and all that came after it, or ran a command that may "
            "have, so the device could run other code than the host. Restart Python."
        )
        chunks.append(refusing_all(fault))


@functools.cache
def start() -> None:
    if started_late() or cling.command_line_defines():
        cling.note_directives()
    disk_cache.tell_apart_by(host.folder, cling.language_version())
    intrinsics.define_keywords()
    cling.on_load(libraries.append)
    cling.intercept(_Recorder())
