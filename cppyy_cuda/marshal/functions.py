"""The name by which device code can take the address of a function that the host points to."""

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cppyy_cuda.marshal import from_sources
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling, probe
from cppyy_cuda.reflect.session import session


class Callee(NamedTuple):
    pointer_type: str
    name: str  # This is empty if the function has no name that C++ could use, as for a lambda.
    file: str = ""  # This source file defines it, if Cling does not know it.

    @property
    def expression(self) -> str:
        return f"static_cast<cppyy_cuda::Type<{self.pointer_type}>>(&::{self.name})"


# The rewriter knows which functions the journal defines, and puts here a function that gives their symbols.
sources_of_symbols: list[Callable[[], Iterable[str]]] = []


def edition() -> int:
    """Changes whenever a function without a name may have got one."""
    return len(session.chunks) + from_sources.answers.file_count()


def _symbols_at(address: int) -> Iterable[str]:
    details = (ctypes.c_void_p * 4)()
    if ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), details):
        return [ctypes.string_at(details[2] or 0).decode()] if details[3] == address else []
    candidates = (symbol for source in sources_of_symbols for symbol in source())
    return (symbol for symbol in candidates if _address_of(symbol, edition()) == address)


@functools.lru_cache(maxsize=1 << 16)
def _address_of(symbol: str, edition: int) -> int:
    return cling.symbol_address(symbol)


@functools.lru_cache(maxsize=4096)
def _named(address: int, pointer_type: str, edition: int) -> Callee:
    for symbol in _symbols_at(address):
        callee = Callee(pointer_type, symbols.short(symbol))
        if probe.first_word_of(callee.expression) == address:
            return callee
    file, name = from_sources.answers.function_at(address) or ("", "")
    return Callee(pointer_type, name, file)


def named(address: int, pointer_type: str) -> Callee:
    """The name is one that has this address on the host."""
    return _named(address, pointer_type, edition())
