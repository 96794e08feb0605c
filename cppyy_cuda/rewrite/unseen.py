"""C++ that cppyy was given before we were imported. The device cannot have it, and must not silently do without."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cppyy_cuda.nvrtc import headers
from cppyy_cuda.reflect import cling, intrinsics, inventory, journal
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import Chunk
from cppyy_cuda.rewrite import lexer
from cppyy_cuda.rewrite.model import Declaration, Function, Variable
from cppyy_cuda.rewrite.piece import Piece


def advice(name: str) -> str:
    of_root = " If it is one of ROOT's own, include its header." if host.knows_unincluded_headers else ""
    return (
        f"cppyy_cuda has not seen the source of {name}: it was defined before cppyy_cuda was imported. "
        f"Put `import cppyy_cuda` before the first C++ that cppyy is given, and restart Python.{of_root}"
    )


def macros_of_cling(names: Iterable[str]) -> set[str]:
    """Leaves out reserved names and our own stand-ins for CUDA's, which are not the user's to have defined."""
    return cling.macros_among(name for name in names if name[0] != "_" and name not in intrinsics.VARIABLES)


def _is_unseen(file: str, known: frozenset[str]) -> bool:
    """Takes the file that Cling names for a macro or a declaration, and the real paths of the headers that we have."""
    if number := re.fullmatch(r"input_line_(\d+)", file):
        return host.inputs_at_start < int(number[1]) < cling.first_input()
    # Cling keeps a relative name, and the working directory may have changed since.
    directories = {chunk.directory for chunk in journal.chunks}
    paths = {os.path.realpath(os.path.join(directory, file)) for directory in directories}
    if not os.path.isabs(file) and any(map(cling.has_read, paths & known)):
        return False
    if not os.path.isfile(file):  # A `#line` has given this name, or a module that was built elsewhere.
        return not os.path.isabs(file) and not any(file in chunk.source for chunk in journal.chunks)
    path = os.path.realpath(file)
    is_installed = headers.is_under(path, (*host.header_dirs(), journal.PACKAGE))
    return not (is_installed or path in known or headers.system().is_standard(file))


def _files_of(pieces: Iterable[Piece]) -> frozenset[str]:
    return frozenset(os.path.realpath(path) for piece in pieces for path in piece.account.digests)


def defined_elsewhere(names: Iterable[str], piece: Piece) -> set[str]:
    """Gives the macros that Cling has from earlier input, or from a header that the piece has not read."""
    known, places = _files_of([piece]), inventory.files_of_macros(name for name in names if name[0] != "_")
    return {name for name, file in places.items() if _is_unseen(file, known)}


def is_defined_in(chunks: Iterable[Chunk], macro: str) -> bool:
    """Says whether the text of a chunk or of its headers may define the macro."""
    definition = re.compile(rf"define\s+{macro}\b".encode())
    return any(definition.search(text) for chunk in chunks for text in chunk.texts)


def empty_in_cling(macros: Mapping[str, str]) -> set[str]:
    """Takes the lines that define macros, and gives those whose body has more than names, but is empty to Cling."""
    bodies = {name: line.partition(f" {name} ")[2] for name, line in macros.items() if name[0] != "_"}
    filled = [name for name, body in bodies.items() if re.search(r"(?<!\w)\d|[^\w\s(),]", body)]
    return {name for name, value in cling.macro_values(filled).items() if not value}


@dataclass(frozen=True)
class Exposure:
    """Where an earlier macro or overload would change what a unit means, with no error from NVRTC."""

    macros: frozenset[str] = frozenset()  # The journal tests these, and Cling has none of them.
    names: frozenset[tuple[str, str]] = frozenset()  # Each function and variable has its namespace and its name.
    files: frozenset[str] = frozenset()  # The journal has read these.
    words: frozenset[str] = frozenset()  # The code has these, which no macro of the journal's has replaced.

    @staticmethod
    def of(own_code: Sequence[Declaration], pieces: Sequence[Piece]) -> "Exposure":
        if not journal.started_late():
            return Exposure()
        tested = {name for piece in pieces for name in piece.undefined_macros}
        names = (
            ("::".join(found.scopes), found.name)
            for found in own_code
            if isinstance(found, Function | Variable) and not found.owner and found.name.isidentifier()
        )
        words = frozenset(word for found in own_code for word in lexer.words(found.text))
        return Exposure(frozenset(tested - macros_of_cling(tested)), frozenset(names), _files_of(pieces), words)

    def _replaced_words(self) -> set[str]:
        """Gives the words for which Cling has a macro from unseen input. It tells no place for an empty one."""
        macros = macros_of_cling(self.words)
        places = inventory.files_of_macros(sorted(macros))
        placed = {name for name in macros & places.keys() if _is_unseen(places[name], self.files)}
        return placed | {name for name in macros - places.keys() if not is_defined_in(journal.chunks, name)}

    def influence(self) -> str | None:
        if self.macros and (defined := macros_of_cling(self.macros)):
            return f"the macro {min(defined)}"
        if replaced := self._replaced_words():
            return f"the macro {min(replaced)}"
        for namespace in sorted({namespace for namespace, _ in self.names}):
            names = sorted(name for scope, name in self.names if scope == namespace)
            for name, declarations in inventory.declarations(namespace, names).items():
                if any(
                    _is_unseen(found.file, self.files)
                    for found in declarations
                    if found.kind.startswith(("Function", "Var"))
                ):
                    return f"another {name}"
        return None
