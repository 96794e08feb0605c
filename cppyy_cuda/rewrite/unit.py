"""The input of the rewrite: one translation unit for the device.

The link chooses the preprocessed chunks and generates the tail that calls them. `Unit` works out which declarations the
tail can reach by name. Only those keep their code, which saves compile time and spares host-only functions a rejection.
"""

import functools
import operator
import re
from collections.abc import Set
from dataclasses import dataclass, field
from typing import NamedTuple

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, File, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.standard_library import StandardLibrary
from cppyy_cuda.marshal.binaries import SourceFile
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.rewrite import functions

MAIN = "main"  # This labels the unit of the journal's chunks. Each source file has a unit of its own.


@dataclass(frozen=True)
class Missing:
    """A declaration whose code the device does not get, so that a kernel which reaches it has an undefined symbol.

    With a `reason`, it cannot be compiled, and `place` is the line that is to blame. With none, it was only left out,
    and the link can ask for it through `Unit.wanted`.
    """

    declaration: Declaration
    reason: str = ""
    place: Place | None = None
    is_through_a_use: bool = False  # It only uses a removed declaration, which `reason` already names.


class CName(NamedTuple):
    """The label that a name of C gets on the device, and a prototype where only a standard header has declared it."""

    label: str
    prototype: str = ""


@dataclass(frozen=True)
class Linkage:
    """What it takes for the names of a source file to mean on the device what they do on the host.

    link/binding.py fills it in. A label tells one definition from the others of its name.
    """

    tags: dict[Declaration, str] = field(default_factory=dict)  # The symbols of these get these labels.
    c_names: dict[str, CName] = field(default_factory=dict)
    overridden: set[Declaration] = field(default_factory=set)  # The host's linker chose other definitions.
    refused: dict[Declaration, str] = field(default_factory=dict)  # What these functions do on the host is not known.

    def label_of(self, declaration: Declaration) -> str:
        """Gives the label in the device symbol of a function or a variable, or nothing."""
        is_renamed = declaration.name in self.c_names
        return self.tags.get(declaration) or (self.c_names[declaration.name].label if is_renamed else "")

    def labelled_names(self) -> set[tuple[str, str]]:
        """Gives each identifier that has a label, with that label."""
        of_c = {(name, each.label) for name, each in self.c_names.items()}
        return of_c | {(each.owner if each.is_implicit else each.name, label) for each, label in self.tags.items()}


@dataclass(frozen=True, eq=False)
class Unit:
    """What NVRTC compiles at once: the selected chunks of the journal, or one source file of a library.

    Its text is the prelude, `library` (the standard headers that the chunks need), the chunks and `tail`, in that
    order.
    """

    label: str  # This is `MAIN`, or an identifier that tells a source file from the others.
    environment: Environment
    library: StandardLibrary
    chunks: tuple[PreprocessedChunk, ...]
    tail: str = ""  # This is generated code, which follows the chunks.
    wanted: frozenset[str] = frozenset()  # The linker has asked for these names.
    renamed: frozenset[str] = frozenset()  # NVRTC has these names built in: see `workarounds.own_names`.
    linkage: Linkage = field(default_factory=Linkage)
    source_file: SourceFile | None = None
    launched: frozenset[str] = frozenset()  # The `__global__` functions of these names become device functions.
    stop: tuple[str, ...] = ()  # The functions of these names are not compiled, as in `configure(stop=...)`.
    # The virtual functions of these names are left out, until the link finds that the slot of one is called.
    withheld: frozenset[str] = frozenset()
    out_of_line: frozenset[Declaration] = frozenset()  # These, of the chunks or the library, are not inlined.
    math_out_of_line: frozenset[str] = frozenset()  # Nor are the built-in functions of these names.

    @property
    def from_cling(self) -> bool:
        """Whether the host's copy of this code was compiled by Cling, and not into a library."""
        return self.label == MAIN

    @property
    def name(self) -> str:
        """What logs and dumps call it: the name of its source file, or "main"."""
        return self.source_file.name if self.source_file else self.label

    @property
    def namespace(self) -> str:
        """The name that its anonymous namespaces get, which keeps them apart from those of other units."""
        return f"cppyy_cuda_file_{self.label}"

    @functools.cached_property
    def files(self) -> list[File]:
        """The standard library's text, and then that of each chunk."""
        return [self.library.file, *(chunk.file for chunk in self.chunks)]

    @functools.cached_property
    def declarations(self) -> list[Declaration]:
        """The declarations of the chunks, in order. Those of the standard library are not among them."""
        return [declaration for chunk in self.chunks for declaration in chunk.file.declarations]

    @functools.cached_property
    def variables(self) -> list[VariableDefinition]:
        """The variables that the chunks define, with the static locals."""
        defined = (each for holder in self.declarations for each in (*holder.statics, holder))
        return [each for each in defined if isinstance(each, VariableDefinition)]

    @functools.cached_property
    def cut(self) -> frozenset[Declaration]:
        """The definitions of the functions that `stop` names."""
        defined = (each for each in self.declarations if each.kind == Kind.FUNCTION) if self.stop else ()
        return frozenset(each for each in defined if symbols.is_named(each.qualified, self.stop))

    @functools.cached_property
    def called_by_the_library(self) -> set[str]:
        """The names of the virtual functions that the standard library may call."""
        overriding = {each.name for each in self.declarations if each.virtual} & self.library.file.identifiers
        return {name for name in overriding if re.search(rf"{name}(?<!\w{name})\s*\(", self.library.file.text)}

    @functools.cached_property
    def _reached(self) -> tuple[set[Declaration], set[str]]:
        roots = lexer.identifiers(self.tail) | self.wanted | self.called_by_the_library
        declarations = [each for each in self.declarations if not self.withholds(each)]
        return reachability.reached(declarations, roots, bodiless=set(filter(functions.can_be_cut, self.cut)))

    def withholds(self, declaration: Declaration) -> bool:
        """Says whether a declaration is the definition of a virtual function that is left out on purpose."""
        if not declaration.virtual or declaration.name not in self.withheld:
            return False
        return isinstance(declaration, FunctionDefinition) and functions.can_be_left_out(declaration)

    @property
    def kept(self) -> set[Declaration]:
        """The declarations that the tail or `wanted` can reach by name."""
        return self._reached[0]

    @property
    def identifiers(self) -> set[str]:
        """The identifiers in all that is kept."""
        return self._reached[1]

    def mentioning(self, names: Set[str]) -> set[Declaration]:
        """Gives the declarations of the chunks that have one of these identifiers."""
        return {declaration for chunk in self.chunks for _, _, declaration in chunk.file.mentions(names)}

    def has_same_text(self, other: "Unit") -> bool:
        """Says whether both units would be rewritten to the same text, so that one's code serves the other."""
        fields = operator.attrgetter(*"library chunks tail renamed kept linkage out_of_line math_out_of_line".split())
        return bool(fields(self) == fields(other))

    def is_installed(self, declaration: Declaration) -> bool:
        """Says whether a declaration is in an installed header, and so not the user's own."""
        return self.environment.is_installed(declaration.file.stretch_at(declaration.start).file)

    def line_at(self, place: Place) -> str:
        """Gives the user's own text there, or nothing if it is not in the user's code."""
        written = Place(place.file.rstrip(" "), place.line)
        return next(filter(None, (chunk.line_at(written) for chunk in self.chunks)), "")
