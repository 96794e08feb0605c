"""Linker symbols of the host: where Cling or a loaded library has one, and what a mangled name stands for.

This follows the Itanium C++ ABI.
"""

import ctypes
import functools

import cppyy

from cppyy_cuda.reflect import capture
from cppyy_cuda.reflect.hosts.base import interpreter


def symbol_address(symbol: str) -> int:
    """Gives the address at which Cling or a loaded library has a symbol, or 0."""
    with capture.diagnostics():
        pointer = interpreter.FindSym(symbol)
    return 0 if pointer is cppyy.nullptr else int(cppyy.addressof(pointer))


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
