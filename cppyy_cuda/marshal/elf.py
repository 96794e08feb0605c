"""What a loaded shared library's file says of its variables."""

import ctypes
import functools
import mmap
import os
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

_SECTION = np.dtype("u4,u4,u8,u8,u8,u8,u4,u4,u8,u8")
_SYMBOL = np.dtype("u4,u1,u1,u2,u8,u8")
_RELOCATION = np.dtype("u8,u4,u4,i8")
_SYMBOL_TABLE, _RELOCATIONS, _NO_BITS, _DYNAMIC_SYMBOLS, _PACKED_RELOCATIONS = 2, 4, 8, 11, 19
_ALLOCATED, _EXECUTABLE, _THREAD_LOCAL = 2, 4, 0x400
_OBJECT, _FUNCTION, _FILE, _LOCAL = 1, 2, 4, 0
_RELATIVE, _ABSOLUTE = 8, 1
_RTLD_NOLOAD, _RTLD_DL_LINKMAP = 4, 2


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class ElfSymbol(NamedTuple):
    name: str
    address: int
    size: int
    file: str  # This is set for a file's own symbol. It is `?` if several files have that name.


@dataclass(frozen=True, eq=False)
class SharedLibrary:
    path: str
    base: int
    data: bytes

    @functools.cached_property
    def sections(self) -> list[Section]:
        table = int.from_bytes(self.data[0x28:0x30], "little")
        count, names = np.frombuffer(self.data, "u2", 2, 0x3C).tolist()
        rows = np.frombuffer(self.data, _SECTION, count, table).tolist()
        return [Section(self._text(rows[names][4] + row[0]), *row[1:7]) for row in rows]

    def _text(self, offset: int) -> str:
        return os.fsdecode(self.data[offset : self.data.index(0, offset)])

    def _rows(self, section: Section, record: np.dtype) -> np.ndarray:
        return np.frombuffer(self.data, record, section.size // record.itemsize, section.offset)

    @functools.cached_property
    def variables(self) -> list[ElfSymbol]:
        return self._symbols(_OBJECT)

    @functools.cached_property
    def functions(self) -> list[ElfSymbol]:
        return self._symbols(_FUNCTION)

    def _symbols(self, kind: int) -> list[ElfSymbol]:
        """Gives those with a name, in the order of their addresses."""
        found, file, files = set(), "", Counter[str]()
        for table in (section for section in self.sections if section.kind in (_SYMBOL_TABLE, _DYNAMIC_SYMBOLS)):
            names = self.sections[table.link].offset
            for name, info, _, section, value, size in self._rows(table, _SYMBOL).tolist():
                if info & 15 == _FILE:
                    file = os.path.basename(self._text(names + name))
                    files[file] += 1
                elif info & 15 == kind and section and size:
                    owner = file if info >> 4 == _LOCAL else ""
                    found.add(ElfSymbol(self._text(names + name), self.base + value, size, owner))
        shared = {file for file, count in files.items() if file and count > 1}
        told_apart = (symbol._replace(file="?") if symbol.file in shared else symbol for symbol in found)
        return sorted(told_apart, key=lambda symbol: symbol.address)

    def section_around(self, address: int) -> Section | None:
        """Gives a section of data."""
        for section in self.sections:
            is_data = section.flags & (_ALLOCATED | _EXECUTABLE | _THREAD_LOCAL) == _ALLOCATED
            if is_data and 0 <= address - self.base - section.address <= section.size:
                return section
        return None

    def as_loaded(self, section: Section) -> np.ndarray:
        """Gives the bytes that a section had once it was relocated, before any of the library's code ran."""
        loaded = np.zeros(section.size, np.uint8)
        if section.kind != _NO_BITS:
            loaded[:] = np.frombuffer(self.data, np.uint8, section.size, section.offset)
        words = np.ndarray((max(section.size - 7, 0),), "i8", loaded, strides=(1,))
        for place, value in self.pointers.items():
            if 0 <= place - self.base - section.address < len(words):
                words[place - self.base - section.address] = value
        return loaded

    @functools.cached_property
    def pointers(self) -> dict[int, int]:
        """Gives the address of each word of data that was given an address at the load, and that address."""
        found = {}
        for table in self.sections:
            if table.kind == _RELOCATIONS:
                for place, kind, symbol, addend in self._rows(table, _RELOCATION).tolist():
                    if kind in (_RELATIVE, _ABSOLUTE):
                        origin = self.base if kind == _RELATIVE else self._bound(self.sections[table.link], symbol)
                        found[self.base + place] = origin + addend
            elif table.kind == _PACKED_RELOCATIONS:
                for place in _unpacked(self._rows(table, np.dtype("u8")).tolist()):
                    section = next(s for s in self.sections if s.flags & _ALLOCATED and 0 <= place - s.address < s.size)
                    stored = np.frombuffer(self.data, "i8", 1, section.offset + place - section.address)[0]
                    found[self.base + place] = self.base + int(stored)
        return found

    def references(self) -> dict[str, list[tuple[int, ElfSymbol | None, int]]]:
        """Gives for each variable of an object file the offset, the symbol and the addend of each address in it."""
        table = next(section for section in self.sections if section.kind == _SYMBOL_TABLE)
        rows, names = self._rows(table, _SYMBOL).tolist(), self.sections[table.link].offset
        defined = (row for row in rows if row[1] & 15 in (_OBJECT, _FUNCTION))
        owners = {row[3]: ElfSymbol(self._text(names + row[0]), 0, row[5], "") for row in defined}
        relocations = {section.name: section for section in self.sections if section.kind == _RELOCATIONS}
        found = {}
        for number, section in enumerate(self.sections):
            if number in owners and not section.flags & _EXECUTABLE and f".rela{section.name}" in relocations:
                entries = self._rows(relocations[f".rela{section.name}"], _RELOCATION).tolist()
                found[owners[number].name] = [(at, owners.get(rows[to][3]), addend) for at, _, to, addend in entries]
        return found

    def _bound(self, symbols: Section, number: int) -> int:
        return self.address_of(self._text(self.sections[symbols.link].offset + self._rows(symbols, _SYMBOL)[number][0]))

    @functools.cached_property
    def _scopes(self) -> tuple[ctypes.CDLL, ...]:
        return ctypes.CDLL(None), ctypes.CDLL(self.path, _RTLD_NOLOAD)

    def address_of(self, symbol: str) -> int:
        """Gives the definition that the dynamic linker binds this library's uses to, or 0."""
        for scope in self._scopes:
            try:
                return ctypes.addressof(ctypes.c_char.in_dll(scope, symbol))
            except ValueError:
                continue
        return 0


def _unpacked(entries: list[int]) -> list[int]:
    """An even entry is a place. An odd one has a bit for each of the 63 words that follow."""
    places, following = [], 0
    for entry in entries:
        if entry % 2 == 0:
            places.append(entry)
            following = entry + 8
        else:
            places += [following + 8 * bit for bit in range(63) if entry >> bit + 1 & 1]
            following += 8 * 63
    return places


def _mapped_file(address: int) -> str:
    """Gives the path that Linux has for a mapping, which holds in any working folder."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, _, _, _, _, *path = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return os.fsdecode(b"".join(path))
    return ""


@functools.cache
def _library(first_byte: int, base: int) -> SharedLibrary | None:
    path = _mapped_file(first_byte)
    if not os.path.isfile(path):  # It has been deleted or built again since it was loaded.
        return None
    return SharedLibrary(path, base, Path(path).read_bytes())


def _loaded_at(address: int) -> tuple[int, int] | None:
    details, link_map = (ctypes.c_void_p * 4)(), ctypes.POINTER(ctypes.c_size_t)()
    if not ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), details, ctypes.byref(link_map), _RTLD_DL_LINKMAP):
        return None
    return details[1] or 0, link_map[0]


def library_at(path: str) -> SharedLibrary | None:
    """It must be loaded. Its handle is its entry in the loader's list, which starts with its base."""
    base = ctypes.c_size_t.from_address(ctypes.CDLL(path, _RTLD_NOLOAD)._handle).value
    return library_around(base)


def imports_or_defines(data: mmap.mmap, part_of_a_name: bytes) -> bool:
    """Looks only at the names of a library's dynamic symbols, so a large file is not read."""
    (table,), (count,) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from("<H", data, 0x3C)
    rows = np.frombuffer(data[table : table + count * _SECTION.itemsize], _SECTION).tolist()
    names = (rows[row[6]] for row in rows if row[1] == _DYNAMIC_SYMBOLS)
    return any(data.find(part_of_a_name, row[4], row[4] + row[5]) >= 0 for row in names)


def is_in_a_library(address: int) -> bool:
    return _loaded_at(address) is not None


def library_around(address: int) -> SharedLibrary | None:
    """Gives None also for a library whose file is gone."""
    loaded = _loaded_at(address)
    return _library(*loaded) if loaded else None
