"""Finds the host address of a variable that Cling cannot name, such as a static of a function or of a source file.

The rewriter describes such a variable as an `Origin`: its possible symbols, its size and its file. That has no address
in it, so it can be kept in the disk cache. `Origin.find` looks it up among the symbols that Cling has compiled, or in
the symbol table of the file's library.
"""

import ctypes
import functools
import re
import threading
from dataclasses import dataclass
from typing import NamedTuple

from cppyy_cuda.marshal import elf, thread_locals
from cppyy_cuda.marshal.binaries import SourceFile
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import linker_symbols


class HostAddress(NamedTuple):
    """Where the host has a variable."""

    address: int
    guard: int = 0  # The byte there is set once a static local has been initialised. Other variables have none.
    thread: int = 0  # A thread-local variable is this host thread's, by its native id.

    @property
    def is_initialised(self) -> bool:
        """Says whether the variable has a value now."""
        return not self.guard or bool(ctypes.c_char.from_address(self.guard).value[0])


@dataclass(frozen=True)
class Origin:
    """How to find a variable on the host, in any process."""

    symbols: tuple[str, ...]  # The host has it under one of these.
    size: int
    file: SourceFile | None = None  # Without one, it is in Cling's code or is exported.
    name_in_c: str = ""  # This is set if no other static of the file has the same.
    is_shared: bool = False  # It belongs to no one file.
    is_thread_local: bool = False  # The calling thread's copy is meant.
    name: str = ""  # This is its identifier, if the file itself defines it and no header does.

    def find(self) -> HostAddress | None:
        """Gives the variable's address, or None unless the host has exactly one variable that fits.

        One of another size does not fit: an optimiser has shrunk or split it, so it no longer holds the value.
        """
        if self.file is None:
            return next(
                filter(None, map(_thread_local_in_process if self.is_thread_local else _in_cling, self.symbols)), None
            )
        library = self.file.library()
        return self._in_library(library, self.file) if library else None

    def _in_library(self, library: elf.SharedLibrary, file: SourceFile) -> HostAddress | None:
        def address_of(symbol: elf.ElfSymbol) -> int:
            """Another library's definition may have taken the place of a global symbol."""
            if self.is_thread_local:
                return thread_locals.in_library(library, symbol)
            return library.bound(symbol.name) if not symbol.file and symbol.name in library.imports else symbol.address

        def fits(symbol: elf.ElfSymbol) -> bool:
            """A local symbol that has lost its file may be another file's static."""
            if symbol.file not in ("", "?"):
                return symbol.file == file.name_in(library)
            return self.is_shared or bool(symbol.file and self.name and file.is_alone_with(self.name))

        by_name = _variables_by_name(library, self.is_thread_local)
        for name in filter(None, (*self.symbols, self.name_in_c)):
            fitting = list(filter(fits, by_name.get(name, ())))
            fitting = [s for s in fitting if not s.file] or fitting
            if len(fitting) == 1 and (variable := fitting[0]).size == self.size:
                guards = [s for s in by_name.get(_guard_symbol(variable.name), ()) if s.file == variable.file]
                is_lazy = self.is_thread_local and not variable.name.startswith("_ZZ")
                if is_lazy and not thread_locals.initialise(library, variable, file.name_in(library)):
                    return None
                thread = threading.get_native_id() if self.is_thread_local else 0
                return HostAddress(address_of(variable), address_of(guards[0]) if guards else 0, thread)
        return None


def _guard_symbol(symbol: str) -> str:
    return f"_ZGV{symbol[2:]}"


def _thread_local_in_process(symbol: str) -> HostAddress | None:
    if not (address := thread_locals.in_process(symbol)):
        return None
    guard = thread_locals.in_process(_guard_symbol(symbol)) if symbol.startswith("_ZZ") else 0
    return HostAddress(address, guard, threading.get_native_id())


def _in_cling(symbol: str) -> HostAddress | None:
    try:
        return _compiled_by_cling(symbol)
    except LookupError:
        return None


@functools.lru_cache(maxsize=1 << 14)
def _compiled_by_cling(symbol: str) -> HostAddress:
    """Raises `LookupError` for a symbol that Cling lacks. That is not cached, as Cling may compile it later."""
    if not (address := linker_symbols.symbol_address(symbol)):
        raise LookupError(symbol)
    return HostAddress(address, linker_symbols.symbol_address(_guard_symbol(symbol)) if symbol.startswith("_ZZ") else 0)


@functools.lru_cache(maxsize=64)
def _variables_by_name(library: elf.SharedLibrary, are_thread_local: bool) -> dict[str, list[elf.ElfSymbol]]:
    """Indexes a library's variables by their symbols, and by names that do not depend on the compiler.

    Compilers differ in the tags that they add to a mangled name, so that is also indexed demangled. GCC numbers a
    static local of C, so `count.3` is also indexed as `count.`.
    """
    by_name: dict[str, list[elf.ElfSymbol]] = {}
    for symbol in library.thread_locals if are_thread_local else library.variables:
        names = {symbol.name}
        if symbol.name.startswith(("_ZL", "_ZZ", "_ZN")) and "." not in symbol.name:
            names.add(symbols.readable(symbol.name))
        elif re.fullmatch(r"\w+\.\d+", symbol.name):
            names.add(f"{symbol.name.partition('.')[0]}.")
        for name in names:
            by_name.setdefault(name, []).append(symbol)
    return by_name
