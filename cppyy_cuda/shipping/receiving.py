"""Defines in this process the C++ that came in a pickle, and sets the globals that came with it.

A `CppRecord` comes in, and the session gains whatever of it is missing. Chunks and source files are recognised by their
texts. If the sender's headers are not here, or differ, copies go into a temporary folder under the sender's absolute
paths, and every path is relocated into that folder.
"""

import contextlib
import ctypes
import dataclasses
import itertools
import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path

import cppyy

from cppyy_cuda import settings, temporary
from cppyy_cuda.cuda_cpp import define
from cppyy_cuda.cxx import include_directives
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.journal import journal, renaming
from cppyy_cuda.reflect.journal.records import Library, Source
from cppyy_cuda.reflect.session import session
from cppyy_cuda.shipping import pickle_format
from cppyy_cuda.shipping.pickle_format import ChunkRecord, CppRecord, SourceRecord

# These two are registries and no caches: Cling keeps what it was given for as long as the process lives.
_defined: set[str] = set()  # The chunks that came in pickles, as the senders wrote them.
_include_dirs: set[str] = set()  # The folders that were added to Cling's include path for them.


def define_missing(cpp: CppRecord) -> None:
    """Defines the chunks, adds the source files, loads the libraries and adopts the settings that this process lacks.

    Raises `pickle.UnpicklingError`, before it changes anything, if this process has one of the chunks with other
    headers, or does not know one of the settings.
    """
    with session.lock:
        known = {chunk.source: chunk for chunk in (*session.chunks, *session.cuda_chunks)}
        for chunk in (chunk for chunk in cpp.chunks if chunk.source in known and not chunk.is_cuda):
            if sorted(cpp.files[path] for path in chunk.headers) != sorted(known[chunk.source].headers.values()):
                raise pickle.UnpicklingError(f"this process has other versions of {', '.join(chunk.headers)}")
        _adopt_settings(cpp.settings)
        chunks = [chunk for chunk in cpp.chunks if chunk.source not in known and chunk.source not in _defined]
        added = {(os.path.basename(path), source.text, source.defines) for path, source in session.sources.items()}
        sources = [s for s in cpp.sources if (os.path.basename(s.path), s.text, s.defines) not in added]
        root = _place_files(cpp, [chunk.directory for chunk in chunks]) if chunks or sources else ""
        for chunk in chunks:
            _define(chunk, cpp.files, root)
        for (_, binary), files in itertools.groupby(sources, lambda source: (source.library, source.binary)):
            session.add_library(Library(tuple(_relocated(source, cpp.files, root) for source in files), binary))
        for library in (library for library in cpp.libraries if library not in session.loaded_libraries):
            with contextlib.suppress(RuntimeError):  # A kernel needs only the library's sources.
                cppyy.load_library(library)
        renaming.rebind({name: new for name, new in cpp.renamed.items() if session.renamed.get(name) != new})


def _adopt_settings(theirs: Mapping[str, object]) -> None:
    """Merges the sender's settings into ours, so that neither side's kernels lose what they asked for.

    Lists are joined, and of two sizes the larger counts. Any other setting is taken where ours has its default.
    """
    defaults, merged = dataclasses.asdict(settings.Configuration()), dict[str, object]()
    pickle_format.refuse_unknown(theirs, defaults)
    for name, value in theirs.items():
        ours = getattr(settings.current, name)
        if isinstance(value, tuple):
            merged[name] = tuple(dict.fromkeys((*ours, *value)))
        elif isinstance(value, int):
            merged[name] = max(ours, value)
        else:  # To trap would end the context under a kernel that counts on an exception.
            merged[name] = value if ours == defaults[name] or (name, value) == ("on_throw", "raise") else ours
    settings.update(merged)


def _place_files(cpp: CppRecord, directories: Sequence[str]) -> str:
    """Makes the sender's headers available to Cling, and returns the prefix that their paths have here.

    The prefix is empty if all are here already, and the same. `directories` are the chunks' working directories.
    """
    same = all(os.path.isfile(path) and Path(path).read_bytes() == text for path, text in cpp.files.items())
    root = "" if same else os.path.join(temporary.scratch().path, "received")
    if root:
        for path, text in cpp.files.items():
            temporary.scratch().write(f"received{path}", text)
    for folder in dict.fromkeys(map(os.path.realpath, (*directories, *cpp.include_dirs))):
        if any(path.startswith(folder) for path in cpp.files) and root + folder not in _include_dirs:
            _include_dirs.add(root + folder)
            cppyy.add_include_path(root + folder)
    return root


def _path_here(path: str, files: Mapping[str, bytes], root: str) -> str:
    """Returns the path of our copy of a header that the sender named by an absolute path, or else that path."""
    real = os.path.realpath(path) if root and os.path.isabs(path) else ""
    return root + real if real in files else path


def _relocated(source: SourceRecord, files: Mapping[str, bytes], root: str) -> Source:
    return Source(
        path=root + source.path,
        text=source.text,
        defines=source.defines,
        include_dirs=tuple(root + os.path.realpath(folder) for folder in source.include_dirs),
        forced_includes=tuple(_path_here(path, files, root) for path in source.forced_includes),
        language=source.language,
        options=source.options,
        compiler=source.compiler,
        fault=source.fault,
    )


def _define(chunk: ChunkRecord, files: Mapping[str, bytes], root: str) -> None:
    source = include_directives.rename(
        chunk.source, lambda name: _path_here(name, files, root) if os.path.isabs(name) else name
    )
    with journal.showing_as(*chunk.origin), contextlib.nullcontext() if chunk.is_cuda else session.transaction():
        (define.cudadef if chunk.is_cuda else cppyy.cppdef)(source)
        _defined.add(chunk.source)
        session.received.add(chunk.source)


def assign(values: Mapping[str, object]) -> None:
    """Sets globals by name, each from its bytes or by moving an instance into it."""
    with session.lock:
        for name, value in values.items():
            address, _ = probe.variable(name)
            if isinstance(value, bytes):
                ctypes.memmove(address, value, len(value))
            else:
                cppyy.bind_object(address, type(value)).__assign__(cppyy.gbl.std.move(value))
