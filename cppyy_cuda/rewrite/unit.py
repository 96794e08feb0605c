"""One translation unit for the device: the chosen pieces, and which of their declarations are wanted."""

import functools
import re
from dataclasses import dataclass

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, File
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.standard_library import StandardLibrary
from cppyy_cuda.marshal.origins import SourceFile
from cppyy_cuda.nvrtc.headers import Environment

MAIN = "main"  # This labels the unit of the journal's pieces. Each source file has a unit of its own.


@dataclass(frozen=True)
class Missing:
    """Something that the unit leaves undefined on purpose."""

    declaration: Declaration
    reason: str = ""  # This is set if it cannot be compiled, and empty if it was only left out.
    place: Place | None = None


@dataclass(frozen=True, eq=False)
class Unit:
    label: str
    environment: Environment
    library: StandardLibrary
    chunks: tuple[PreprocessedChunk, ...]
    tail: str = ""  # This is generated code, which follows the pieces.
    wanted: frozenset[str] = frozenset()  # The linker has asked for these names.
    renamed: frozenset[str] = frozenset()  # NVRTC has these names built in: see `own_names`.
    overridden: frozenset[Declaration] = frozenset()  # These are weak, and the host's linker chose others.
    source_file: SourceFile | None = None
    launched: frozenset[str] = frozenset()  # The `__global__` functions of these names become device functions.

    @property
    def from_cling(self) -> bool:
        return self.label == MAIN

    @property
    def name(self) -> str:
        """What logs and dumps call it: the name of its source file, or "main"."""
        return self.source_file.name if self.source_file else self.label

    @property
    def namespace(self) -> str:
        return f"cppyy_cuda_file_{self.label}"

    @functools.cached_property
    def files(self) -> list[File]:
        return [self.library.file, *(chunk.file for chunk in self.chunks)]

    @functools.cached_property
    def declarations(self) -> list[Declaration]:
        return [found for chunk in self.chunks for found in chunk.file.declarations]

    @functools.cached_property
    def _reached(self) -> tuple[set[Declaration], set[str]]:
        # No symbol is missed if the standard library calls a virtual function that was left out.
        overriding = {found.name for found in self.declarations if found.virtual} & self.library.file.identifiers
        overriding = {name for name in overriding if re.search(rf"{name}(?<!\w{name})\s*\(", self.library.file.text)}
        return reachability.reached(self.declarations, lexer.identifiers(self.tail) | self.wanted | overriding)

    @property
    def kept(self) -> set[Declaration]:
        return self._reached[0]

    @property
    def identifiers(self) -> set[str]:
        """Gives the words of all that is kept."""
        return self._reached[1]

    def has_same_text(self, other: "Unit") -> bool:
        ours, theirs = ((unit.library, unit.chunks, unit.tail, unit.renamed, unit.kept) for unit in (self, other))
        return ours == theirs

    def is_installed(self, found: Declaration) -> bool:
        return self.environment.is_installed(found.file.stretch_at(found.start).file)

    def line_at(self, place: Place) -> str:
        """Gives the user's own text there, or nothing if it is not in the user's code."""
        written = Place(place.file.rstrip(" "), place.line)
        return next(filter(None, (chunk.line_at(written) for chunk in self.chunks)), "")
