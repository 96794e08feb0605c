"""Proves that a static which has lost its symbol still has its initial value.

A stripped library does not say where its statics are, so a launch cannot send their values. The kernel is then compiled
with the static's initialiser, and with an unchanged-data guard that each launch checks. The guard compares the
library's data sections in memory with those in its file. If no byte has changed outside the variables that do have a
symbol, neither has the static.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cppyy_cuda.marshal import elf
from cppyy_cuda.marshal.binaries import SourceFile
from cppyy_cuda.marshal.image import host_bytes

_FIXED = (".got", ".data.rel.ro", ".relro_padding", ".ctors", ".dtors")


@dataclass(frozen=True)
class UnchangedDataGuard:
    """The assumption that the static `name` of `file` has its initial value."""

    name: str
    file: SourceFile
    is_in_data: bool  # It is an aggregate that does not start as all zeros, so it is not in `.bss`.

    def holds(self) -> bool:
        """Says whether that is proved now. It is for a library that is not loaded, and not for one with no file."""
        library = self.file.library()
        if library is None:
            return not self.file.binary()
        # Clang may split a variable, and keep a flag among the zeros in place of a part.
        only_data = self.is_in_data and not _is_from_clang(library)
        # What an optimiser has left of the static has a symbol that resembles its name, and must not change either.
        remains = frozenset(s for s in _numbered_or_local(library, self.file.name_in(library)) if self.name in s.name)
        sections = _watched(library, remains, with_zeros=not only_data)
        return bool(sections) and not any(((now != loaded) & mask).any() for now, loaded, mask in sections)


class _WatchedSection(NamedTuple):
    now: np.ndarray  # This is a view of the process's memory.
    as_loaded: np.ndarray
    mask: np.ndarray  # This is set for the bytes that must not change.


@functools.lru_cache(maxsize=64)
def _is_from_clang(library: elf.SharedLibrary) -> bool:
    return b"clang version" in library.data


@functools.lru_cache(maxsize=1024)
def _numbered_or_local(library: elf.SharedLibrary, file: str) -> list[elf.ElfSymbol]:
    """Gives the variables that a compiler has renamed, as to `count.0`, and those that may be local to this file.

    Link-time optimisation loses the names of files. Any local symbol may then be this file's.
    """
    is_known = any(symbol.file == file for symbol in library.variables)
    return [s for s in library.variables if "." in s.name or s.file in (file, "?") or not is_known and s.file]


@functools.lru_cache(maxsize=256)
def _watched(
    library: elf.SharedLibrary, remains: frozenset[elf.ElfSymbol], *, with_zeros: bool
) -> list[_WatchedSection]:
    """Gives the sections that may hold a variable, whatever their names. The loader writes the others."""
    watched, kinds = [], ("SHT_PROGBITS", "SHT_NOBITS") if with_zeros else ("SHT_PROGBITS",)
    for section in (s for s in library.sections if s.is_writable and s.kind in kinds and not s.name.startswith(_FIXED)):
        start, mask = library.base + section.address, np.ones(section.size, bool)
        for symbol in set(library.variables) - remains:
            if start <= symbol.address < start + section.size:
                mask[symbol.address - start :][: symbol.size] = False
        watched.append(_WatchedSection(host_bytes(start, section.size), library.as_loaded(section), mask))
    return watched
