"""What a loaded shared library's file says of its variables."""

import ctypes
import functools
import os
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
_OBJECT, _FILE, _LOCAL = 1, 4, 0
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


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    file: str  # This is set for a file's own symbol. It is `?` if several files have that name.


@dataclass(frozen=True, eq=False)
class Library:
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
    def variables(self) -> list[Symbol]:
        """Gives those with a name, in the order of their addresses."""
        found, file, files = set(), "", Counter[str]()
        for table in (section for section in self.sections if section.kind in (_SYMBOL_TABLE, _DYNAMIC_SYMBOLS)):
            names = self.sections[table.link].offset
            for name, info, _, section, value, size in self._rows(table, _SYMBOL).tolist():
                if info & 15 == _FILE:
                    file = os.path.basename(self._text(names + name))
                    files[file] += 1
                elif info & 15 == _OBJECT and section and size:
                    owner = file if info >> 4 == _LOCAL else ""
                    found.add(Symbol(self._text(names + name), self.base + value, size, owner))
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
        for table in self.sections:
            if table.kind == _RELOCATIONS:
                for place, kind, symbol, addend in self._rows(table, _RELOCATION).tolist():
                    if 0 <= place - section.address < len(words) and kind in (_RELATIVE, _ABSOLUTE):
                        origin = self.base if kind == _RELATIVE else self._bound(self.sections[table.link], symbol)
                        words[place - section.address] = origin + addend
            elif table.kind == _PACKED_RELOCATIONS:
                for place in _unpacked(self._rows(table, np.dtype("u8")).tolist()):
                    if 0 <= place - section.address < len(words):
                        words[place - section.address] += self.base
        return loaded

    def _bound(self, symbols: Section, number: int) -> int:
        return self.address_of(self._text(self.sections[symbols.link].offset + self._rows(symbols, _SYMBOL)[number][0]))

    def address_of(self, symbol: str) -> int:
        """Gives the definition that the dynamic linker binds this library's uses to, or 0."""
        for scope in (ctypes.CDLL(None), ctypes.CDLL(self.path, _RTLD_NOLOAD)):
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
def _library(first_byte: int, base: int) -> Library | None:
    path = _mapped_file(first_byte)
    if not os.path.isfile(path):  # It has been deleted or built again since it was loaded.
        return None
    return Library(path, base, Path(path).read_bytes())


def _loaded_at(address: int) -> tuple[int, int] | None:
    details, link_map = (ctypes.c_void_p * 4)(), ctypes.POINTER(ctypes.c_size_t)()
    if not ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), details, ctypes.byref(link_map), _RTLD_DL_LINKMAP):
        return None
    return details[1] or 0, link_map[0]


def library_around(address: int) -> Library | None:
    """Gives None also for a library whose file is gone."""
    loaded = _loaded_at(address)
    return _library(*loaded) if loaded else None
