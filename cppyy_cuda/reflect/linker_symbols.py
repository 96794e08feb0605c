"""Linker symbols of the host: where Cling or a loaded library has one, and what a mangled name stands for.

This reads the dynamic loader's tables and follows the Itanium C++ ABI.
"""

import ctypes
import functools

import cppyy

from cppyy_cuda.reflect import capture
from cppyy_cuda.reflect.hosts.base import interpreter

_RTLD_DL_SYMENT, _STB_WEAK = 1, 2


def symbol_address(symbol: str) -> int:
    """Gives the address at which Cling or a loaded library has a symbol, or 0."""
    with capture.diagnostics():
        pointer = interpreter.FindSym(symbol)
    return 0 if pointer is cppyy.nullptr else int(cppyy.addressof(pointer))


def is_bound_weakly(symbol: str) -> bool:
    """Says whether the definition that the host uses is a weak one of a loaded library."""
    address, details, entry = symbol_address(symbol), (ctypes.c_void_p * 4)(), ctypes.c_void_p()
    if not ctypes.CDLL(None).dladdr1(ctypes.c_void_p(address), details, ctypes.byref(entry), _RTLD_DL_SYMENT):
        return False
    # The binding is the upper half of the fifth byte of an ELF symbol.
    return entry.value is not None and ctypes.c_ubyte.from_address(entry.value + 4).value >> 4 == _STB_WEAK


@functools.lru_cache(maxsize=1 << 17)  # A search for a symbol goes through all of a large library's.
def demangle(symbol: str) -> str:
    """Gives the C++ name for a symbol, as in `ns::f(int)`, or the symbol itself if it is not a mangled name."""
    if not symbol.startswith("_Z"):
        return symbol
    function = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    function.restype = ctypes.c_void_p
    text = function(symbol.encode(), None, None, None)
    if not text:
        return symbol
    name = ctypes.string_at(text).decode()
    ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return name


def dynamic_type(address: int) -> tuple[str, int]:
    """Gives the class and the address of the complete object around the polymorphic object at `address`.

    The two words before the entries of a vtable are the offset to the complete object and its `type_info`.
    """
    word = ctypes.c_long.from_address
    vtable = word(address).value
    mangled = ctypes.string_at(word(word(vtable - 8).value + 8).value).decode().lstrip("*")
    return demangle(f"_ZTS{mangled}").removeprefix("typeinfo name for "), address + word(vtable - 16).value
