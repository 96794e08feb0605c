"""Finds the calling host thread's copy of a `thread_local` variable.

Code that Cling has compiled emulates thread-local storage, with a control record for each variable. A library has a
block for each thread, in which a variable's symbol gives its offset. Either way a variable outside any function may be
initialised only on its first use, so its initialiser is run here, as that use would do.
"""

import ctypes
import os

from cppyy_cuda.marshal import elf, loader
from cppyy_cuda.reflect import linker_symbols

_RTLD_DI_TLS_MODID = 9
_Lookup, _Initialiser = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p), ctypes.PYFUNCTYPE(None)


def _initialiser_symbol(symbol: str) -> str:
    """Gives the symbol of the function that initialises a variable, if it needs one, by the Itanium ABI."""
    return f"_ZTH{symbol[2:]}" if symbol.startswith("_Z") else f"_ZTH{len(symbol)}{symbol}"


def in_process(symbol: str) -> int:
    """Gives the address of a variable that Cling has compiled or a library exports, or 0."""
    record = linker_symbols.symbol_address(f"__emutls_v.{symbol}")
    if initialiser := linker_symbols.symbol_address(_initialiser_symbol(symbol)):
        _Initialiser(initialiser)()
    if not record:
        return loader.address_in(loader.process(), symbol)
    return int(_Lookup(linker_symbols.symbol_address("__emutls_get_address"))(record))


def in_library(library: elf.SharedLibrary, variable: elf.ElfSymbol) -> int:
    """Gives the address of one of a library's `thread_locals`. Another library may have taken a global one's place."""
    if not variable.file and (address := library.address_of(variable.name)):
        return address
    module, handle = ctypes.c_size_t(), ctypes.CDLL(library.path, os.RTLD_NOLOAD)._handle
    loader.process().dlinfo(ctypes.c_void_p(handle), _RTLD_DI_TLS_MODID, ctypes.byref(module))
    index = (ctypes.c_size_t * 2)(module.value, variable.address - library.base)
    return int(_Lookup(loader.address_in(loader.process(), "__tls_get_addr"))(ctypes.addressof(index)))


def initialise(library: elf.SharedLibrary, variable: elf.ElfSymbol, file: str) -> bool:
    """Initialises a variable that is outside any function, and says whether it now surely has its value.

    The variables of a source file share one guard and one function, which the compiler may have inlined.
    """
    guards = [symbol for symbol in library.thread_locals if symbol.name == "__tls_guard" and symbol.file in (file, "?")]
    names = ("__tls_init", file), (_initialiser_symbol(variable.name), variable.file)
    for function in (function for function in library.functions if (function.name, function.file) in names):
        _Initialiser(function.address)()
    return all(ctypes.c_bool.from_address(in_library(library, guard)).value for guard in guards)
