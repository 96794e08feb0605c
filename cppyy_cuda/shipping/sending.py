"""Finds the C++ that a pickled value needs, and reads the globals that this C++ may use.

The identifiers that the value mentions come in, and a `CppRecord` goes out. The journal's index gives the chunks that
those identifiers reach. The receiver preprocesses them again, so they are closed over the chunks that define their
macros, as a fixed point. All `cudadef` code and all added source files go too.
"""

import ctypes
import dataclasses
import functools
import os
import pickle
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cppyy

from cppyy_cuda import settings
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import Refusal
from cppyy_cuda.frontend.index import interpreter
from cppyy_cuda.frontend.index.chunk_index import Index
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import map_names
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import cling, probe
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk, Library, Source
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import Array, Class, Void
from cppyy_cuda.shipping import instances, payload
from cppyy_cuda.shipping.pickle_format import ChunkRecord, CppRecord, SourceRecord

_CHANGED_MACRO = re.compile(r'#\s*(?:define\s+|undef\s+|pragma\s+p\w+_macro\s*\(\s*")(\w+)')


class NeededCpp(NamedTuple):
    """The C++ that some identifiers need, and the qualified names of the mutable globals that they may reach."""

    record: CppRecord
    variables: tuple[str, ...]


class _MacroUse(NamedTuple):
    """What a chunk does with macros, going by its text before preprocessing."""

    identifiers: set[str]  # Any of these may be a macro that it expands.
    changed: set[str]  # It defines, undefines, pushes or pops these.
    pastes: bool  # It has `##`, so it may expand a macro whose name is nowhere in its text.


@functools.lru_cache(maxsize=4096)
def _macro_use(chunk: PreprocessedChunk) -> _MacroUse:
    texts = chunk.written_texts()
    changed = {name for text in texts for name in _CHANGED_MACRO.findall(text)}
    return _MacroUse(set().union(*map(lexer.identifiers, texts)), changed, any("##" in text for text in texts))


def _with_macros(index: Index, chunks: Sequence[PreprocessedChunk]) -> set[PreprocessedChunk]:
    """Returns the chunks, with those that change a macro that they may expand, and all that those need in turn."""
    shipped, new = set(), set(chunks)
    while new:
        shipped |= new
        identifiers = set().union(*(_macro_use(chunk).identifiers for chunk in new))
        pastes = any(_macro_use(chunk).pastes for chunk in new)
        changes = {chunk: _macro_use(chunk).changed for chunk in index.chunks if chunk not in shipped}
        defining = [chunk for chunk, names in changes.items() if names and (pastes or names & identifiers)]
        new = {*defining, *index.select(set().union(*(chunk.identifiers for chunk in defining)))} - shipped
    return shipped


def _chunk_record(chunk: Chunk) -> ChunkRecord:
    file, line = chunk.origin
    return ChunkRecord(chunk.source, (file, line), chunk.directory, chunk.kind == "cudadef", tuple(chunk.headers))


def _source_record(source: Source, library: Library, number: int) -> SourceRecord:
    return SourceRecord(
        path=source.path,
        text=source.text,
        defines=source.defines,
        include_dirs=source.include_dirs,
        forced_includes=source.forced_includes,
        language=source.language,
        options=source.options,
        compiler=source.compiler,
        fault=source.fault,
        library=number,
        binary=library.binary,
    )


def _own_headers(chunks: Iterable[Chunk]) -> dict[str, bytes]:
    """Returns the user's headers for these chunks, the `cudadef` code and the source files, by real path."""
    files: dict[str, bytes] = {}
    for chunk in session.cuda_chunks:
        files |= journal.own_headers(chunk.source, chunk.directory)
    for source in session.sources.values():
        forced = "".join(f'#include "{name}"\n' for name in source.forced_includes)
        files |= journal.own_headers(forced + source.text, os.path.dirname(source.path), more=source.include_dirs)
    # Where a header has been edited, the version that Cling read counts.
    return files | {path: text for chunk in chunks for path, text in chunk.headers.items()}


def needed_for(identifiers: Iterable[str]) -> NeededCpp:
    """Returns the C++ that another process needs to compile code that mentions these identifiers."""
    with session.lock:
        state = session.generation(), tuple(session.sources.values()), len(session.loaded_libraries), settings.current
        return _needed_for(frozenset(identifiers), state)


@functools.lru_cache(maxsize=64)
def _needed_for(identifiers: frozenset[str], state: object) -> NeededCpp:
    """`state` only keys the cache."""
    wanted = {*identifiers, *(new for name, new in session.renamed.items() if name.rpartition("::")[2] in identifiers)}
    index = interpreter.index(compiler.usual_arch())
    selected = index.select(wanted)
    shipped = _with_macros(index, selected)
    chunks = [chunk for chunk, indexed in zip(session.chunks, index.chunks, strict=False) if indexed in shipped]
    defaults = dataclasses.asdict(settings.Configuration())
    record = CppRecord(
        chunks=tuple(map(_chunk_record, (*chunks, *session.cuda_chunks))),
        sources=tuple(
            _source_record(file, library, number)
            for number, library in enumerate(session.libraries)
            for file in library.files
        ),
        files=_own_headers(chunks),
        include_dirs=tuple(cling.added_include_dirs()),
        libraries=tuple(session.loaded_libraries),
        settings={name: value for name, value in vars(settings.current).items() if value != defaults[name]},
        renamed={name: new for name, new in session.renamed.items() if new and any(new in c.source for c in chunks)},
    )
    reached, _ = reachability.reached([item for chunk in selected for item in chunk.file.declarations], wanted)
    variables = (item for item in reached if isinstance(item, VariableDefinition))
    mutable = (variable for variable in variables if not variable.const and not variable.templated)
    own = (variable.qualified for variable in mutable if not index.environment.is_installed(variable.place.file))
    return NeededCpp(record, tuple(sorted(own)))


def values_of(variables: Iterable[str]) -> dict[str, object]:
    """Returns the value of each of these globals that can travel: its bytes, or the object itself if it owns memory.

    A global with raw pointers or function pointers is left out. Raises `pickle.PicklingError` for an array of objects
    that own memory.
    """
    return {name: value for name in variables if (value := _value_of(name)) is not None}


def _value_of(name: str) -> object:
    try:
        address, ctype = probe.variable(name)
    except Refusal:
        return None
    if isinstance(ctype, Void) or not address:
        return None
    if not pointer_maps.has_pointers(map_names.name_of(ctype)):
        return ctypes.string_at(address, ctype.size)
    findings = instances.image_for_pickling(Root(map_names.name_of(ctype), address, ctype.size, name)).findings
    element = ctype.innermost if isinstance(ctype, Array) else ctype
    if findings.unfollowed or findings.callees or not isinstance(element, Class):
        return None
    if not isinstance(ctype, Class):
        raise pickle.PicklingError(f"the global {name} is an array of objects that own memory, which cannot travel")
    return cppyy.bind_object(address, payload.find(ctype.name))
