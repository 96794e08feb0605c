"""Where the host keeps a variable that has no name for Cling, or the proof that it still has its initial value."""

import ctypes
import functools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cppyy_cuda.marshal import elf
from cppyy_cuda.marshal.image import host_bytes
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling

_DATA, _ZEROS = ".data", ".bss"
built_here: dict[str, str] = {}  # `load_sources` notes the path of each file's library, by the file's unique name.


class HostAddress(NamedTuple):
    address: int
    guard: int = 0  # The byte there is set once a static local has been initialised. Other variables have none.

    @property
    def is_initialised(self) -> bool:
        return not self.guard or bool(ctypes.c_char.from_address(self.guard).value[0])


def _in_process(symbol: str) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(_process(), symbol))
    except ValueError:
        return 0


@functools.cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@dataclass(frozen=True)
class SourceFile:
    """A file of a library. The library is the one that has most of the `anchors`, which are its functions."""

    name: str
    anchors: tuple[str, ...]
    callers: tuple[str, ...]  # These stand in for the anchors if the library hides them all.
    unique_name: str = ""  # It has this in a library from `load_sources`.
    is_c: bool = False

    @property
    def name_in_library(self) -> str:
        return self.unique_name if self.unique_name in built_here else self.name

    def _addresses(self) -> list[int]:
        found = ([address for address in map(_in_process, names) if address] for names in (self.anchors, self.callers))
        return next(filter(None, found), [])

    @property
    def is_loaded(self) -> bool:
        return bool(self._addresses())

    def library(self) -> elf.SharedLibrary | None:
        if self.unique_name in built_here:
            return elf.library_at(built_here[self.unique_name])
        found = Counter(map(elf.library_around, self._addresses()))
        return found.most_common(1)[0][0] if found else None


@dataclass(frozen=True)
class Origin:
    symbols: tuple[str, ...]  # The host has it under one of these.
    size: int
    file: SourceFile | None = None  # Without one, it is in Cling's code or is exported.
    name_in_c: str = ""  # This is set if no other static of the file has the same.
    is_shared: bool = False  # It belongs to no one file.

    def find(self) -> HostAddress | None:
        if self.file is None:
            return next(filter(None, map(_in_cling, self.symbols)), None)
        library = self.file.library()
        return self._in_library(library, self.file.name_in_library) if library else None

    def _in_library(self, library: elf.SharedLibrary, file: str) -> HostAddress | None:
        """An optimiser may have shrunk or split the variable, and it is then as good as gone."""
        by_name = _by_name(library)
        for name in filter(None, (*self.symbols, self.name_in_c)):
            found = [s for s in by_name.get(name, ()) if s.file == file or not s.file and self.is_shared]
            if len(found) == 1 and found[0].size == self.size:
                guard = f"_ZGV{found[0].name[2:]}"
                guards = [symbol for symbol in by_name.get(guard, ()) if symbol.file == found[0].file]
                return HostAddress(
                    *(not s.file and library.address_of(s.name) or s.address for s in (found[0], *guards[:1]))
                )
        return None


_homes_in_cling: dict[str, HostAddress] = {}


def _in_cling(symbol: str) -> HostAddress | None:
    if symbol not in _homes_in_cling and (address := cling.symbol_address(symbol)):
        guard = cling.symbol_address(f"_ZGV{symbol[2:]}") if symbol.startswith("_ZZ") else 0
        _homes_in_cling[symbol] = HostAddress(address, guard)
    return _homes_in_cling.get(symbol)


@functools.cache
def _by_name(library: elf.SharedLibrary) -> dict[str, list[elf.ElfSymbol]]:
    """GCC numbers a static local of C, and the compilers differ in the tags that they add to a name of C++."""
    found: dict[str, list[elf.ElfSymbol]] = {}
    for symbol in library.variables:
        names = {symbol.name}
        if symbol.name.startswith(("_ZL", "_ZZ", "_ZN")) and "." not in symbol.name:
            names.add(symbols.readable(symbol.name))
        elif re.fullmatch(r"\w+\.\d+", symbol.name):
            names.add(f"{symbol.name.partition('.')[0]}.")
        for name in names:
            found.setdefault(name, []).append(symbol)
    return found


@dataclass(frozen=True)
class UnchangedDataGuard:
    """Says that a static without a symbol has its initial value, as no unnamed byte of its library has changed."""

    name: str
    file: SourceFile
    is_in_data: bool  # It is an aggregate that does not start as all zeros.

    def watch(self) -> "Watch | None":
        """Gives None if the library is not loaded, and so has no state."""
        library = self.file.library()
        if library is None:
            return Watch(()) if self.file.is_loaded else None
        # Clang may split a variable, and keep a flag among the zeros in place of a part.
        only_data = self.is_in_data and not _is_from_clang(library)
        remains = frozenset(symbol for symbol in _numbered(library) if self.name in symbol.name)
        remains |= {symbol for symbol in _local(library, self.file.name_in_library) if self.name in symbol.name}
        return _watch(library, (_DATA,) if only_data else (_DATA, _ZEROS), remains)

    def holds(self) -> bool:
        watch = self.watch()
        return watch is None or watch.is_unchanged()


@functools.cache
def _is_from_clang(library: elf.SharedLibrary) -> bool:
    return b"clang version" in library.data


@functools.cache
def _numbered(library: elf.SharedLibrary) -> list[elf.ElfSymbol]:
    return [symbol for symbol in library.variables if "." in symbol.name]


@functools.cache
def _local(library: elf.SharedLibrary, file: str) -> list[elf.ElfSymbol]:
    """Gives the symbols that may be of this file. Optimising the whole library loses the names of files."""
    is_known = any(symbol.file == file for symbol in library.variables)
    return [s for s in library.variables if s.file == file or s.file == "?" or not is_known and s.file]


@dataclass(frozen=True, eq=False)
class Watch:
    """Each part has a section's bytes as they are, as they were loaded, and a mask of those without a name."""

    parts: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...]

    def is_unchanged(self) -> bool:
        return bool(self.parts) and not any(((now != loaded) & unnamed).any() for now, loaded, unnamed in self.parts)


@functools.cache
def _watch(library: elf.SharedLibrary, names: tuple[str, ...], remains: frozenset[elf.ElfSymbol]) -> Watch:
    parts = []
    for section in (section for section in library.sections if section.name in names):
        start, unnamed = library.base + section.address, np.ones(section.size, bool)
        for symbol in set(library.variables) - remains:
            if start <= symbol.address < start + section.size:
                unnamed[symbol.address - start :][: symbol.size] = False
        now = host_bytes(start, section.size)
        parts.append((now, library.as_loaded(section), unnamed))
    return Watch(tuple(parts))
