"""The journal: the C++ that Cling has accepted since we were imported, in order, with the headers as Cling saw them.

Cling cannot print its declarations back as source, so device code is compiled from this record of its input. The
functions here turn some source into a `Chunk`, keep copies of the user's headers so that the files may be edited or
deleted afterwards, and put chunks into `session.chunks`. `recorder.py` calls them for each input. Chunks that are not
settled yet may still be put in another order, or removed when the host unloads them.
"""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from cppyy_cuda.paths import real_path, working_directory
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import ambiguous_includes, includes
from cppyy_cuda.reflect.journal.includes import Include
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

PACKAGE = str(Path(__file__).parents[2])
_shown_as: ContextVar[tuple[str, int] | None] = ContextVar("shown_as", default=None)


def started_late() -> bool:
    """Says whether Cling may have had C++ of the user's before we were imported, which the journal then lacks."""
    return cling.was_in_use()


def header_text(path: str, read_at_ns: int) -> bytes | None:
    """Gives a header as Cling read it at that time, or None if that version is gone.

    A file of which there is no copy yet is copied now, provided that it has not changed since.
    """
    real, copies = real_path(path), session.header_copies
    if real not in copies and os.path.isfile(real) and os.stat(real).st_ctime_ns <= read_at_ns:
        copies.setdefault(real, Path(real).read_bytes())
    return copies.get(real)


def snapshot(path: str) -> bytes:
    """Gives our copy of a header, or no bytes if there is none."""
    return session.header_copies.get(real_path(path), b"")


@contextlib.contextmanager
def keeping_no_copies() -> Iterator[None]:
    """Drops the copies of headers that its body makes.

    This is for examining C++ that Cling has yet to read. If Cling rejects it, the user will edit those headers.
    """
    with session.lock:
        before = set(session.header_copies)
        try:
            yield
        finally:
            with session.transaction():
                for path in session.header_copies.keys() - before:
                    del session.header_copies[path]


def _own_includes(
    source: str, directory: str, *, keep: bool, more: Sequence[str] = (), installed: Sequence[str] = ()
) -> list[Include]:
    """Follows the includes of `source` through the user's own headers, and with `keep` makes copies of those.

    The system's headers are not copied. `header_text` notices if one has changed.
    """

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
    """Gives the present text of each header that `source` may include, at any depth, by real path.

    They are sought in `directory`, in the folders `more`, on cppyy's include path and in the folders `installed`.
    Headers under /usr are left out, unless `installed` is given.
    """
    return includes.texts_by_path(_own_includes(source, directory, keep=False, more=more, installed=installed))


def caller() -> tuple[str, int]:
    """Gives the file and line of the innermost Python frame that is neither ours nor cppyy's."""
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(PACKAGE) or frame.f_globals.get("__name__") in ("cppyy", "ROOT._facade")
    ):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def new_chunk(source: str, kind: str = "cppdef") -> Chunk:
    """Makes the chunk for source that the user has just given, without adding it to the journal.

    Unless it is a "cudadef", which NVRTC reads afresh each time, Cling must have read it by now: its headers are
    copied, and checked against the files that Cling has read.
    """
    place = caller()
    with session.lock:
        session.chunks_by_caller[place] += 1
        included = _own_includes(source, working_directory(), keep=True) if kind != "cudadef" else []
        folders = tuple(cling.added_include_dirs()) if "include" in source or "#import" in source else ()
        return Chunk(
            source,
            place,
            kind,
            includes.texts_by_path(included),
            repeat=session.chunks_by_caller[place] - 1,
            shown_as=_shown_as.get(),
            include_dirs=folders,
            fault=ambiguous_includes.stale_answer(source, included) if kind != "cudadef" else "",
            mistakable=ambiguous_includes.among_read(included, working_directory()),
        )


def append(chunk: Chunk) -> None:
    """Adds a chunk that Cling has accepted to the end of the journal."""
    with session.transaction():
        if session.rejected:
            chunk, session.rejected = replace(chunk, rejected=session.rejected), ()
        session.chunks.append(chunk)
        if chunk.kind == "cppexec":
            session.executed_identifiers.update(set(re.findall(r"\w+", chunk.source)))
        if chunk.has_directives:
            cling.note_directives()


def note_rejected(source: str) -> None:
    """Notes an input that Cling has rejected. No copies are made of its headers, which the user is about to mend."""
    folders = tuple(cling.added_include_dirs()) if "include" in source else ()
    session.rejected += (Chunk(source, caller(), "cppdef", {}, shown_as=("<rejected>", 1), include_dirs=folders),)


def refusing_all(reason: str) -> Chunk:
    """Gives a chunk that refuses every kernel with this message.

    It has an unknown pragma, and no chunk with one is ever left out of a translation unit.
    """
    return Chunk("#pragma cppyy_cuda refused", caller(), "cppdef", {}, directory="/", fault=reason)


def changed_since(path: str) -> str:
    """Gives the message for a header whose version that Cling read is gone."""
    return (
        f"{path} has changed since cppyy read it, so the device would run other code than the host. "
        "Restart Python to use the new version."
    )


def unwitnessed(source: str, name: str, read_after_ns: int, directory: str = "/", *, is_pending: bool = False) -> Chunk:
    """Makes a chunk for text that Cling has read without our seeing it, at some time after `read_after_ns`.

    `name` is the file that messages show. Its headers are copied if they are unchanged since that time. Text that
    `is_pending` is read only once Cling needs it, as that of a dictionary is.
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
    ambiguous = ambiguous_includes.among_pending if is_pending else ambiguous_includes.among_read
    return replace(chunk, is_witnessed=False, mistakable=ambiguous(included, directory))


def unsettled() -> list[Chunk]:
    """Gives the chunks at the end of the journal that no kernel has read yet, and that may therefore still move."""
    return session.chunks[session.settled :]


def settle(in_order: Sequence[Chunk]) -> None:
    """Replaces the `unsettled` chunks by these, and makes the places of all chunks final."""
    with session.transaction():
        session.chunks[session.settled :] = in_order
        session.settled = len(session.chunks)


def unload_from(chunk: Chunk) -> None:
    """Removes an unsettled chunk and all after it, with the copies of the headers that only they have."""
    with session.transaction():
        first = session.chunks.index(chunk)
        kept = {header for earlier in session.chunks[:first] for header in earlier.headers}
        for header in {header for later in session.chunks[first:] for header in later.headers} - kept:
            session.header_copies.pop(header, None)
        del session.chunks[first:]


@contextlib.contextmanager
def showing_as(file: str, line: int) -> Iterator[None]:
    """Has messages place the C++ that this thread gives in its body at that file and line, such as a cell's."""
    token = _shown_as.set((file, line))
    try:
        yield
    finally:
        _shown_as.reset(token)


def redefinitions(text: str) -> int:
    """Gives a number that grows whenever a `cppexec` may have given a name in `text` another meaning."""
    return sum(session.executed_identifiers[name] for name in re.findall(r"\w+", text))


def digest() -> str:
    """Gives a hash of the whole journal, for keys of the disk cache."""
    return hashlib.sha256("".join(chunk.digest for chunk in session.chunks).encode()).hexdigest()
