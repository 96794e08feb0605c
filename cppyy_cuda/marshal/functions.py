"""Finds a C++ name for a function that a host object points to, so that device code can take its address.

A host address comes in. The candidates are the dynamic loader's symbol at that address, or else the journal's
functions, and a name counts only if Cling evaluates it to the same address. Failing that, the source files are asked.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from cppyy_cuda.marshal import elf, loader
from cppyy_cuda.marshal.host_program import HostProgram
from cppyy_cuda.marshal.pointer_fields import ANY_FUNCTION
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import linker_symbols, probe
from cppyy_cuda.reflect.session import session


class Callee(NamedTuple):
    """A function that a pointer of the type `pointer_type` points to."""

    pointer_type: str
    name: str  # This is empty if the function has no name that C++ could use, as for a lambda.
    file: str = ""  # This source file defines it, if Cling does not know it.

    @property
    def expression(self) -> str:
        """Gives C++ for the function's address. The cast chooses among overloads, if the pointer's type is known."""
        if self.pointer_type == ANY_FUNCTION:
            return f"&::{self.name}"
        return f"static_cast<cppyy_cuda::Type<{self.pointer_type}>>(&::{self.name})"


def named(address: int, pointer_type: str, program: HostProgram) -> Callee:
    """Gives the function at a host address. Its name is empty if none is found."""
    return _named(address, pointer_type, program, generation(program))


def generation(program: HostProgram) -> int:
    """Gives a number that grows whenever a function without a name may have got one. It is for the keys of caches."""
    return len(session.chunks) + program.file_count()


@functools.lru_cache(maxsize=4096)
def _named(address: int, pointer_type: str, program: HostProgram, generation: int) -> Callee:
    for symbol in _symbols_at(address, program):
        callee = Callee(pointer_type, symbols.short(symbol))
        if probe.first_word_of(callee.expression) == address:
            return callee
    file, name = program.function_at(address) or ("", "")
    return Callee(pointer_type, name, file)


def _symbols_at(address: int, program: HostProgram) -> Iterable[str]:
    if place := loader.look_up(address):
        return _names_in_glibc(address, place) or [place.symbol] * bool(place.symbol)
    return (symbol for symbol in program.function_symbols() if _address_of(symbol, generation(program)) == address)


def _names_in_glibc(address: int, place: loader.LoadedAddress) -> list[str]:
    """Gives the names of a function of libc or libm, the shortest first, or none for any other function.

    The loader's own answer will not do: it is an alias such as `sqrtf64` or `cfree`, or missing where the library has
    chosen one of several versions for this processor.
    """
    is_in_glibc = place.base in (loader.base_of("libm.so.6"), loader.base_of("libc.so.6"))
    library = elf.library_around(address) if is_in_glibc else None
    if library is None:
        return []
    names = {symbol.name for symbol in (*library.functions, *library.indirect_functions)}
    names = {name for name in names if library.address_of(name) == address}
    if "memmove" in names:  # glibc has one function for this and `memcpy`, but the device's `memcpy` allows no overlap.
        return ["memmove"]
    return sorted(names, key=lambda name: (len(name), name))


@functools.lru_cache(maxsize=1 << 16)
def _address_of(symbol: str, generation: int) -> int:
    return linker_symbols.symbol_address(symbol)
