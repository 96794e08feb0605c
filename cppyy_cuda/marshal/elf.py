"""Reads the sections, symbols and relocations in the ELF file of a loaded library, or in an object file.

An address or a path comes in, and a `SharedLibrary` goes out, whose addresses are those of this process. pyelftools
reads the file's structure. It is too slow for the tables themselves: it took 4.4 s for libCling's 158,000 symbols and
2.1 s for its 338,000 relocations, against 0.18 s and 0.42 s with NumPy, and 205 ms against 8 ms for libstdc++'s
symbols. So NumPy reads the rows of the sections that pyelftools has located.
"""

import ctypes
import functools
import hashlib
import io
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cppyy_cuda.marshal import loader

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_SYMBOL = np.dtype("u4,u1,u1,u2,u8,u8")  # Elf64_Sym
_RELOCATION = np.dtype("u8,u4,u4,i8")  # Elf64_Rela
_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR, _SHF_TLS = 1, 2, 4, 0x400
_STT_OBJECT, _STT_FUNC, _STT_FILE, _STT_TLS, _STT_GNU_IFUNC, _STB_LOCAL, _STB_WEAK = 1, 2, 4, 6, 10, 0, 2
_R_X86_64_64, _R_X86_64_GLOB_DAT, _R_X86_64_JUMP_SLOT, _R_X86_64_RELATIVE = 1, 6, 7, 8
_NO_FILES = ("", "<artificial>")  # These stand before the symbols that the linker or link-time optimisation made local.


class Section(NamedTuple):
    """A section's header. Its address is the file's, without the library's base."""

    name: str
    kind: str  # This is as "SHT_SYMTAB".
    flags: int
    address: int
    offset: int
    size: int
    link: int

    @property
    def is_writable(self) -> bool:
        """Says whether it is loaded and can be written, with one copy for all threads."""
        return self.flags & (_SHF_WRITE | _SHF_ALLOC | _SHF_TLS) == _SHF_WRITE | _SHF_ALLOC


class ElfSymbol(NamedTuple):
    """A function or variable that a file defines."""

    name: str
    address: int
    size: int
    file: str  # A local symbol has its source file's name, or `?` if that is lost or is the name of several.


@dataclass(frozen=True, eq=False)
class SharedLibrary:
    """An ELF file's bytes, and the address at which it was loaded. Each table is read when it is first needed."""

    path: str
    base: int
    data: bytes
    modified_ns: int = 0

    @functools.cached_property
    def file(self) -> "ELFFile":
        """Gives pyelftools' view of the file."""
        from elftools.elf.elffile import ELFFile  # Its import takes 90 ms, and most sessions read no library.

        return ELFFile(io.BytesIO(self.data))

    @functools.cached_property
    def sections(self) -> list[Section]:
        """Gives the sections in the order of their numbers."""
        return [
            Section(s.name, s["sh_type"], s["sh_flags"], s["sh_addr"], s["sh_offset"], s["sh_size"], s["sh_link"])
            for s in self.file.iter_sections()
        ]

    def _name(self, symbols: Section, offset: int) -> str:
        start = self.sections[symbols.link].offset + offset
        return os.fsdecode(self.data[start : self.data.index(0, start)])

    def _rows(self, section: Section, record: np.dtype[np.void]) -> np.ndarray:
        return np.frombuffer(self.data, record, section.size // record.itemsize, section.offset)

    @functools.cached_property
    def variables(self) -> list[ElfSymbol]:
        """Gives the variables that have a symbol and a size, in the order of their addresses."""
        return self._symbols(_STT_OBJECT)

    @functools.cached_property
    def thread_locals(self) -> list[ElfSymbol]:
        """Gives the thread-local variables. The address of each is the base plus its offset in a thread's block."""
        return self._symbols(_STT_TLS)

    @functools.cached_property
    def functions(self) -> list[ElfSymbol]:
        """Gives the functions that have a symbol and a size, in the order of their addresses."""
        return self._symbols(_STT_FUNC)

    @functools.cached_property
    def indirect_functions(self) -> list[ElfSymbol]:
        """Gives the functions of which the loader chooses a version. Each has the address of the code that chooses."""
        return self._symbols(_STT_GNU_IFUNC)

    def _symbols(self, kind: int) -> list[ElfSymbol]:
        symbols, file, files = set(), "", Counter[str]()
        for table in (section for section in self.sections if section.kind in ("SHT_SYMTAB", "SHT_DYNSYM")):
            for name, info, _, section, value, size in self._rows(table, _SYMBOL).tolist():
                if info & 15 == _STT_FILE:  # The local symbols that follow are this file's.
                    file = os.path.basename(self._name(table, name))
                    files[file] += 1
                elif info & 15 == kind and section and size:
                    owner = "" if info >> 4 != _STB_LOCAL else "?" if file in _NO_FILES else file
                    symbols.add(ElfSymbol(self._name(table, name), self.base + value, size, owner))
        ambiguous = {file for file, count in files.items() if file and count > 1}
        marked = (symbol._replace(file="?") if symbol.file in ambiguous else symbol for symbol in symbols)
        return sorted(marked, key=lambda symbol: symbol.address)

    def _tables(self, kind: str) -> list[Section]:
        return [section for section in self.sections if section.kind == kind]

    @functools.cached_property
    def digest(self) -> str:
        """Gives a hash of the file."""
        return hashlib.sha256(self.data).hexdigest()

    @property
    def has_local_symbols(self) -> bool:
        """Says whether the file is known to list even its hidden functions, as it does unless it is stripped."""
        return any(symbol.file for symbol in self.variables)

    @functools.cached_property
    def file_names(self) -> list[str]:
        """Gives the names, without folders, of the source files that the symbol table lists, in the link's order."""
        rows = ((table, self._rows(table, _SYMBOL)) for table in self._tables("SHT_SYMTAB"))
        names = (self._name(table, name) for table, all in rows for name in all["f0"][all["f1"] == _STT_FILE].tolist())
        return [os.path.basename(name) for name in names if name not in _NO_FILES]

    @functools.cached_property
    def exports(self) -> dict[str, bool]:
        """Gives the dynamic symbols that the file defines, and for each whether it is weak."""
        rows = ((table, row) for table in self._tables("SHT_DYNSYM") for row in self._rows(table, _SYMBOL).tolist())
        return {self._name(table, row[0]): row[1] >> 4 == _STB_WEAK for table, row in rows if row[3] and row[0]}

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """Gives the symbols that the file defines, exported or hidden, less those known to be one source file's."""
        hidden = (symbol.name for symbol in (*self.functions, *self.variables) if symbol.file == "?")
        return frozenset((*self.exports, *hidden))

    @functools.cached_property
    def imports(self) -> dict[str, int]:
        """Gives the symbols that the file leaves to the loader, which may be its own, each with its slot in the GOT.

        A symbol that only an initialiser points to has no slot, and gets 0.
        """
        slots: dict[str, int] = {}
        for table in self._tables("SHT_RELA"):
            rows, symbols = self._rows(table, _RELOCATION), self.sections[table.link]
            names = self._rows(symbols, _SYMBOL)["f0"]
            for place, kind, symbol, _ in rows[rows["f2"] != 0].tolist():
                name = self._name(symbols, int(names[symbol]))
                has_slot = kind in (_R_X86_64_GLOB_DAT, _R_X86_64_JUMP_SLOT)
                slots[name] = self.base + place if has_slot else slots.get(name, 0)
        return slots

    def bound(self, symbol: str) -> int:
        """Gives the address that this library uses for one of its `imports`, or 0.

        A slot that leads into the library's own stubs has not been bound yet, so the loader is asked what it would do.
        """
        address = ctypes.c_size_t.from_address(self.imports[symbol]).value if self.imports[symbol] else 0
        stubs = (section for section in self._stubs if 0 <= address - self.base - section.address < section.size)
        return self.address_of(symbol) if not address or any(stubs) else address

    @functools.cached_property
    def _stubs(self) -> list[Section]:
        return [section for section in self.sections if section.name.startswith(".plt")]

    def section_around(self, address: int) -> Section | None:
        """Gives the section of data that has this address, or ends at it."""
        for section in self.sections:
            is_data = section.flags & (_SHF_ALLOC | _SHF_EXECINSTR | _SHF_TLS) == _SHF_ALLOC
            if is_data and 0 <= address - self.base - section.address <= section.size:
                return section
        return None

    def as_loaded(self, section: Section) -> np.ndarray:
        """Gives the bytes that a section had once it was relocated, before any of the library's code ran."""
        loaded = np.zeros(section.size, np.uint8)
        if section.kind != "SHT_NOBITS":
            loaded[:] = np.frombuffer(self.data, np.uint8, section.size, section.offset)
        words = np.ndarray((max(section.size - 7, 0),), "i8", loaded, strides=(1,))
        for place, value in self.pointers.items():
            if 0 <= place - self.base - section.address < len(words):
                words[place - self.base - section.address] = value
        return loaded

    @functools.cached_property
    def pointers(self) -> dict[int, int]:
        """Maps the address of each word of data that the loader has relocated to the address that it put there."""
        pointers = {}
        for table in self.sections:
            if table.kind == "SHT_RELA":
                for place, kind, symbol, addend in self._rows(table, _RELOCATION).tolist():
                    if kind == _R_X86_64_RELATIVE:
                        pointers[self.base + place] = self.base + addend
                    elif kind == _R_X86_64_64:
                        pointers[self.base + place] = self._bound(self.sections[table.link], symbol) + addend
        for place in self._packed_relocations():  # These have their addend in the place itself.
            section = next(s for s in self.sections if s.flags & _SHF_ALLOC and 0 <= place - s.address < s.size)
            stored = np.frombuffer(self.data, "i8", 1, section.offset + place - section.address)[0]
            pointers[self.base + place] = self.base + int(stored)
        return pointers

    def _packed_relocations(self) -> list[int]:
        from elftools.elf.relocation import RelrRelocationSection

        numbers = (number for number, section in enumerate(self.sections) if section.kind == "SHT_RELR")
        tables = (table for table in map(self.file.get_section, numbers) if isinstance(table, RelrRelocationSection))
        return [relocation["r_offset"] for table in tables for relocation in table.iter_relocations()]

    def references(self) -> dict[str, list[tuple[int, ElfSymbol | None, int]]]:
        """Gives the addresses in each variable of an object file, which has a section for each symbol.

        An address is its offset in the variable, the symbol that it refers to, and an addend. The symbol is None if
        the file does not define it.
        """
        table = next(section for section in self.sections if section.kind == "SHT_SYMTAB")
        rows = self._rows(table, _SYMBOL).tolist()
        owners = {
            section: ElfSymbol(self._name(table, name), 0, size, "")
            for name, info, _, section, _, size in rows
            if info & 15 in (_STT_OBJECT, _STT_FUNC)
        }
        relocations = {section.name: section for section in self.sections if section.kind == "SHT_RELA"}
        references = {}
        for number, section in enumerate(self.sections):
            if number in owners and not section.flags & _SHF_EXECINSTR and f".rela{section.name}" in relocations:
                entries = self._rows(relocations[f".rela{section.name}"], _RELOCATION).tolist()
                name = owners[number].name
                references[name] = [(at, owners.get(rows[to][3]), addend) for at, _, to, addend in entries]
        return references

    def _bound(self, symbols: Section, number: int) -> int:
        return self.address_of(self._name(symbols, self._rows(symbols, _SYMBOL)[number][0]))

    @functools.cached_property
    def _own_scope(self) -> ctypes.CDLL:
        return ctypes.CDLL(self.path, os.RTLD_NOLOAD)

    def address_of(self, symbol: str) -> int:
        """Gives the definition that the dynamic linker binds this library's uses of a symbol to, or 0."""
        return loader.address_in(loader.process(), symbol) or loader.address_in(self._own_scope, symbol)


# This is a registry, and no cache. Libraries are compared by identity, and a file may be gone by a second reading.
_libraries: dict[tuple[int, int], SharedLibrary | None] = {}


def library_around(address: int) -> SharedLibrary | None:
    """Gives the library that has this address. It is None also if its file has been deleted or built again."""
    if (place := loader.look_up(address)) is None:
        return None
    if (key := (place.first_byte, place.base)) not in _libraries:
        path = loader.mapped_file(place.first_byte)
        file = Path(path)
        library = (
            SharedLibrary(path, place.base, file.read_bytes(), file.stat().st_mtime_ns) if file.is_file() else None
        )
        loader.first_bytes[path] = place.first_byte
        _libraries.setdefault(key, library)
    return _libraries[key]


def library_from(binary: str) -> SharedLibrary | None:
    """Gives the library for a path from `loader.path_around`, as `library_around` does, and None for no path."""
    return _library_starting_at(loader.first_bytes[binary]) if binary else None


_library_starting_at = functools.lru_cache(maxsize=1024)(library_around)


def library_at(path: str) -> SharedLibrary | None:
    """Gives the library that was loaded from this path, as `library_around` does. Raises `OSError` if none was."""
    return library_around(loader.base_of(path))
