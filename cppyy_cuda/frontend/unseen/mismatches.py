"""Finds where our preprocessor's output may not be what Cling read, and makes such a chunk faulty.

The journal's chunk and the preprocessor's result come in. The two can differ in which file a name led to, in how
`#pragma once` tells files apart, and in their macros. The text of a faulty chunk cannot be trusted to show what it
declares, so `names_in` over-approximates that from the text as it was written.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import ALWAYS, PreprocessedChunk
from cppyy_cuda.frontend.preprocess.preprocessor import OutputPart
from cppyy_cuda.paths import real_path
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import ambiguous_includes, journal, packing
from cppyy_cuda.reflect.journal.includes import Include
from cppyy_cuda.reflect.journal.records import Chunk

_POSSIBLE_NAME = re.compile(rb"\b(?:struct|class|enum|namespace)\s+(\w+)|[\w>*&]\s+[*&]*(\w+)\s*[(<]")
_OPERATOR_PARAMETERS = re.compile(rb"\boperator\b[^(;]*\(([^)]*)")
_POSSIBLE_TYPE = re.compile(rb"[A-Za-z_]\w*")
_ONCE = re.compile(rb"pragma\s+once|#\s*import\b")


def ambiguous_include(original: Chunk, part: OutputPart, files: Iterable[str]) -> str | None:
    """Gives one of the `files` that the preprocessor read for a chunk, if Cling may have read another in its place."""
    named_by_macros = []  # The journal could not follow these.
    for inclusion in part.inclusions:
        if inclusion.beside != original.directory:
            continue
        path = real_path(os.path.join(original.directory, inclusion.name))
        if os.path.isfile(path) and path not in original.headers:
            named_by_macros.append(Include(inclusion.name, "", path, is_relative=not os.path.isabs(inclusion.name)))
    ambiguous = original.mistakable | ambiguous_includes.among_read(named_by_macros, original.directory)
    return next((path for path in files if real_path(path) in ambiguous), None) if ambiguous else None


def is_read_once(text: bytes) -> bool:
    """Says whether a header may have `#pragma once` or `#import`."""
    return bool(_ONCE.search(text.lower()))


def skipped_copy(present: Iterable[str], read: frozenset[str]) -> str | None:
    """Gives a header that the preprocessor passed over as a copy of another, though Cling has read it, or None.

    `present` has the paths that were found, and `read` the real paths of those that were read. GCC takes two files with
    `#pragma once` for one if they have the same text and time.
    """
    for path in sorted(set(map(real_path, present)) - read):
        text = journal.snapshot(path)
        if is_read_once(text) and any(journal.snapshot(other) == text for other in read) and cling.has_read(path):
            return path
    return None


def names_in(texts: Iterable[bytes]) -> frozenset[str]:
    """Gives the functions, templates and types that unpreprocessed text may declare."""
    names: set[str] = set()
    for text in texts:
        names |= {name.decode() for pair in _POSSIBLE_NAME.findall(text) for name in pair if name}
        # An operator is called with no name of its own, so the types of its parameters stand for it.
        for parameters in _OPERATOR_PARAMETERS.findall(text):
            names |= {name.decode() for name in _POSSIBLE_TYPE.findall(parameters)}
        if packing.may_change(text):
            names.add(ALWAYS)
    return frozenset(names) - lexer.KEYWORDS


def has_sound_macros(chunk: PreprocessedChunk, original: Chunk) -> bool:
    """Says whether the chunk's directives are known to have done here what they did in Cling, even if it is faulty."""
    return not chunk.fault or original.is_overheard and chunk.fault == original.fault


def refused(chunk: PreprocessedChunk, original: Chunk, fault: str) -> PreprocessedChunk:
    """Gives the chunk with a reason for refusal, for when Cling may have had other macros than we do.

    Cling may then have read the branches that we skipped, so all that its written text may declare selects it.
    """
    if not has_sound_macros(chunk, original):
        fault = chunk.fault
    return replace(chunk, fault=fault, unread_names=names_in(original.texts))
