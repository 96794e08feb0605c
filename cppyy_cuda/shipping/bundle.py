"""The C++ that some names need, in a form that another process can define."""

import contextlib
import functools
import os
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cppyy

from cppyy_cuda import settings, temporary
from cppyy_cuda.cuda_cpp import define
from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.index.chunk_index import Index
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import journal, renaming
from cppyy_cuda.reflect.journal.records import Chunk, Source
from cppyy_cuda.reflect.session import session

_ABSOLUTE_INCLUDE = re.compile(r'(#\s*include\s*["<])(/[^">\n]+)')
_CHANGED_MACRO = re.compile(r'#\s*(?:define\s+|undef\s+|pragma\s+p\w+_macro\s*\(\s*")(\w+)')
_received: set[str] = set()
_copies: set[str] = set()  # the folders that stand in for the sender's


@dataclass(frozen=True)
class Bundle:
    chunks: tuple[Chunk, ...]
    cuda_chunks: tuple[Chunk, ...]
    sources: tuple[Source, ...]
    files: dict[str, bytes]  # the user's own headers
    include_dirs: tuple[str, ...]
    libraries: tuple[str, ...]
    settings: settings.Settings
    renamed: dict[str, str]
    variables: tuple[str, ...]  # the mutable globals that the names may reach

    def define(self) -> None:
        """Whatever of it this process lacks."""
        with session.lock:
            known = {original.source: original for original in (*session.chunks, *session.cuda_chunks)}
            for original in (original for original in self.chunks if original.source in known):
                if sorted(original.headers.values()) != sorted(known[original.source].headers.values()):
                    raise pickle.UnpicklingError(f"this process has other versions of {', '.join(original.headers)}")
            new = [c for c in (*self.chunks, *self.cuda_chunks) if c.source not in known and c.source not in _received]
            texts = {source.text for source in session.sources.values()}
            new_sources = [source for source in self.sources if source.text not in texts]
            self._adopt_settings()
            root = self._place_files([original.directory for original in new]) if new or new_sources else ""
            for original in new:
                self._define(original, root)
            for source in new_sources:
                dirs = tuple(root + os.path.realpath(folder) for folder in source.include_dirs)
                session.add_sources({root + source.path: replace(source, path=root + source.path, include_dirs=dirs)})
            for library in set(self.libraries) - set(session.loaded_libraries):
                with contextlib.suppress(RuntimeError):  # a kernel needs only its sources
                    cppyy.load_library(library)
            renaming.rebind({name: new for name, new in self.renamed.items() if session.renamed.get(name) != new})

    def _adopt_settings(self) -> None:
        ours, theirs = settings.current, self.settings
        settings.configure(
            defines=dict.fromkeys((*ours.defines, *theirs.defines)).keys(),
            nvrtc_options=dict.fromkeys((*ours.nvrtc_options, *theirs.nvrtc_options)),
            on_throw="raise" if theirs.on_throw == "raise" else None,
            host_code="stop" if theirs.host_code == "stop" else None,
            per_thread=dict.fromkeys((*ours.per_thread, *theirs.per_thread)),
            stack=max(ours.stack, theirs.stack),
        )

    def _place_files(self, directories: list[str]) -> str:
        """The folder that has a copy of the sender's files; empty if they are here already, and the same."""
        same = all(os.path.isfile(path) and Path(path).read_bytes() == text for path, text in self.files.items())
        root = "" if same else os.path.join(temporary.scratch().path, "received")
        if root:
            for path, text in self.files.items():
                temporary.scratch().write(f"received{path}", text)
        for folder in dict.fromkeys(map(os.path.realpath, (*directories, *self.include_dirs))):
            if any(path.startswith(folder) for path in self.files) and root + folder not in _copies:
                _copies.add(root + folder)
                cppyy.add_include_path(root + folder)
        return root

    def _define(self, original: Chunk, root: str) -> None:
        def moved(include: re.Match[str]) -> str:
            path = os.path.realpath(include[2])
            return include[1] + (root + path if root and path in self.files else include[2])

        with journal.showing_as(*original.origin):
            (define.cudadef if original.kind == "cudadef" else cppyy.cppdef)(
                _ABSOLUTE_INCLUDE.sub(moved, original.source)
            )
        _received.add(original.source)
        session.received.add(original.source)


@functools.lru_cache(maxsize=4096)
def _as_written(chunk: PreprocessedChunk) -> tuple[set[str], set[str], bool]:
    """Gives the words of a piece before preprocessing, the macros that it changes, and whether it pastes words."""
    texts = chunk.written_texts()
    changed = {name for text in texts for name in _CHANGED_MACRO.findall(text)}
    return set().union(*map(lexer.identifiers, texts)), changed, any("##" in text for text in texts)


def _with_macros(index: Index, chunks: Sequence[PreprocessedChunk]) -> set[PreprocessedChunk]:
    """The receiver preprocesses the pieces again, so it also needs those that define their macros."""
    shipped, new = set(), set(chunks)
    while new:
        shipped |= new
        identifiers = set().union(*(_as_written(chunk)[0] for chunk in new))
        pastes = any(_as_written(chunk)[2] for chunk in new)
        changes = {chunk: _as_written(chunk)[1] for chunk in index.chunks if chunk not in shipped}
        defining = [chunk for chunk, names in changes.items() if names and (pastes or names & identifiers)]
        new = {*defining, *index.select(set().union(*(chunk.identifiers for chunk in defining)))} - shipped
    return shipped


def for_names(identifiers: frozenset[str]) -> Bundle:
    state = session.generation(), len(session.sources), len(session.loaded_libraries), settings.current
    return _for_names(identifiers, state)


@functools.lru_cache(maxsize=64)
def _for_names(identifiers: frozenset[str], state: object) -> Bundle:
    wanted = set(identifiers) | {
        new for name, new in session.renamed.items() if name.rpartition("::")[2] in identifiers
    }
    index = interpreter.index(compiler.usual_arch())
    chunks = index.select(wanted)
    shipped = _with_macros(index, chunks)
    originals = [original for original, chunk in zip(session.chunks, index.chunks, strict=False) if chunk in shipped]
    files = {path: text for original in originals for path, text in original.headers.items()}
    for original in session.cuda_chunks:
        files |= journal.own_headers(original.source, original.directory)
    for source in session.sources.values():
        files |= journal.own_headers(source.text, os.path.dirname(source.path), more=source.include_dirs)
    kept, _ = reachability.reached([found for chunk in chunks for found in chunk.file.declarations], wanted)
    mutable = (
        found for found in kept if isinstance(found, VariableDefinition) and not found.const and not found.templated
    )
    variables = (variable for variable in mutable if not index.environment.is_installed(variable.place.file))
    return Bundle(
        chunks=tuple(replace(original, shown_as=original.origin) for original in originals),
        cuda_chunks=tuple(replace(original, shown_as=original.origin) for original in session.cuda_chunks),
        sources=tuple(session.sources.values()),
        files=files,
        include_dirs=tuple(cling.added_include_dirs()),
        libraries=tuple(session.loaded_libraries),
        settings=settings.current,
        renamed={name: new for name, new in session.renamed.items() if any(new in c.source for c in originals) and new},
        variables=tuple(sorted(variable.qualified for variable in variables)),
    )
