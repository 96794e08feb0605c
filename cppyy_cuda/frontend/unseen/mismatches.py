"""Where flat text may not be what Cling read, and what the text that it did read may have declared."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import ALWAYS, PreprocessedChunk
from cppyy_cuda.frontend.preprocess.preprocessor import OutputPart
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import ambiguous_includes, journal, packing
from cppyy_cuda.reflect.journal.includes import Include
from cppyy_cuda.reflect.journal.records import Chunk

_POSSIBLE_NAME = re.compile(rb"\b(?:struct|class|enum|namespace)\s+(\w+)|[\w>*&]\s+[*&]*(\w+)\s*[(<]")
_OPERATOR_PARAMETERS = re.compile(rb"\boperator\b[^(;]*\(([^)]*)")
_POSSIBLE_TYPE = re.compile(rb"[A-Za-z_]\w*")
_ONCE = re.compile(rb"pragma\s+once|#\s*import\b")


def ambiguous_include(original: Chunk, part: OutputPart, files: Iterable[str]) -> str | None:
    """Gives one of the files that the preprocessor read, if Cling may have read another in its place."""
    named_by_macros = []  # The journal could not follow these.
    for inclusion in part.inclusions:
        if inclusion.beside != original.directory:
            continue
        path = os.path.realpath(os.path.join(original.directory, inclusion.name))
        if os.path.isfile(path) and path not in original.headers:
            named_by_macros.append(Include(inclusion.name, "", path, is_relative=not os.path.isabs(inclusion.name)))
    ambiguous = original.mistakable | ambiguous_includes.among_read(named_by_macros, original.directory)
    return next((path for path in files if os.path.realpath(path) in ambiguous), None) if ambiguous else None


def is_read_once(text: bytes) -> bool:
    return bool(_ONCE.search(text.lower()))


def skipped_copy(found: Iterable[str], read: frozenset[str]) -> str | None:
    """Gives a header that the preprocessor found and passed over as a copy of another, though Cling has read it."""
    for path in sorted(set(map(os.path.realpath, found)) - read):
        text = journal.snapshot(path)
        if is_read_once(text) and any(journal.snapshot(other) == text for other in read) and cling.has_read(path):
            return path
    return None


def names_in(texts: Iterable[bytes]) -> frozenset[str]:
    """Gives the functions, templates and types that unpreprocessed text may declare."""
    found: set[str] = set()
    for text in texts:
        found |= {name.decode() for pair in _POSSIBLE_NAME.findall(text) for name in pair if name}
        # An operator is called with no name of its own, so the types of its parameters stand for it.
        for parameters in _OPERATOR_PARAMETERS.findall(text):
            found |= {name.decode() for name in _POSSIBLE_TYPE.findall(parameters)}
        if packing.may_change(text):
            found.add(ALWAYS)
    return frozenset(found) - lexer.KEYWORDS


def has_sound_macros(chunk: PreprocessedChunk, original: Chunk) -> bool:
    return not chunk.fault or original.is_overheard and chunk.fault == original.fault


def refused(chunk: PreprocessedChunk, original: Chunk, fault: str) -> PreprocessedChunk:
    """Takes a piece for which Cling may have had other macros, and so have read the branches that were skipped."""
    if not has_sound_macros(chunk, original):
        fault = chunk.fault
    return replace(chunk, fault=fault, unread_names=names_in(original.texts))
