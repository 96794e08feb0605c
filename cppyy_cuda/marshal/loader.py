"""Questions to glibc's dynamic loader: which libraries are loaded, where, and what their dynamic symbols are.

Addresses and paths come in. The answers are read from the process's own memory, through `dladdr1` and the loader's
list of link maps, so they hold even where a library's file has gone.
"""

import ctypes
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_RTLD_DL_LINKMAP = 2
_DT_STRTAB, _DT_STRSZ = 5, 10
# This registry has the address of each binary whose path `path_around` has given.
first_bytes: dict[str, int] = {}
_highest_seen: dict[int, int] = {}  # The key is such an address too.


class _LinkMap(ctypes.Structure):
    """An entry in the loader's list, which is also what a library's handle points to."""

    _fields_ = (
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.POINTER(ctypes.c_size_t * 2)),
        ("next", ctypes.c_void_p),
    )


class LoadedAddress(NamedTuple):
    """What the loader knows of an address in a library or in the executable."""

    first_byte: int  # This is where the library's first segment is mapped.
    base: int  # This is added to each address in its file.
    symbol: str  # This exported symbol starts exactly at the address. It is empty if none does.


@functools.cache
def process() -> ctypes.CDLL:
    """Gives the global scope: the executable, and the libraries that were loaded with `RTLD_GLOBAL`."""
    return ctypes.CDLL(None)


def address_in(scope: ctypes.CDLL, symbol: str) -> int:
    """Gives the address of a symbol as `dlsym` does, or 0."""
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(scope, symbol))
    except ValueError:
        return 0


def look_up(address: int) -> LoadedAddress | None:
    """Gives None for an address that is in no library, as is all that Cling compiles."""
    info, link_map = (ctypes.c_void_p * 4)(), ctypes.POINTER(_LinkMap)()
    if not process().dladdr1(ctypes.c_void_p(address), info, ctypes.byref(link_map), _RTLD_DL_LINKMAP):
        return None
    _, first_byte, symbol, symbol_address = info
    name = os.fsdecode(ctypes.string_at(symbol)) if symbol and symbol_address == address else ""
    return LoadedAddress(first_byte or 0, link_map.contents.base, name)


@functools.lru_cache(maxsize=1 << 14)
def path_around(address: int) -> str:
    """Gives the real path of the binary that has an address, even if that file is gone, or nothing.

    The loader searches all of a binary's symbols for each answer, so it is not asked below an address already seen.
    """
    for first_byte, highest in list(_highest_seen.items()):
        if first_byte <= address <= highest:
            return _path_at(first_byte)
    if not (place := look_up(address) if address else None):
        return ""
    _highest_seen[place.first_byte] = address
    return _path_at(place.first_byte)


@functools.lru_cache(maxsize=1024)
def _path_at(first_byte: int) -> str:
    first_bytes[path := mapped_file(first_byte).removesuffix(" (deleted)")] = first_byte
    return path


def base_of(path: str) -> int:
    """Gives the address at which a library has been loaded. Raises `OSError` if it has not."""
    return int(_LinkMap.from_address(ctypes.CDLL(path, os.RTLD_NOLOAD)._handle).base)


def _link_maps() -> Iterator[_LinkMap]:
    entry = _LinkMap.from_address(process()._handle)
    while entry.next:
        yield (entry := _LinkMap.from_address(entry.next))


def loaded_libraries() -> Iterator[str]:
    """Gives the path by which each library was loaded, in the order of loading."""
    return (os.fsdecode(entry.path) for entry in _link_maps())


def imports_or_defines(path: str, part_of_a_name: bytes) -> bool:
    """Says whether a dynamic symbol of a loaded library has this in its name.

    It searches the string table that the loader has mapped. Every first kernel asks this of dozens of libraries, and
    pyelftools takes 2 ms for each, after 90 ms for its import.
    """
    wanted = os.fsencode(path)
    if (entry := next((entry for entry in _link_maps() if entry.path == wanted), None)) is None:
        return False
    values, at = {}, 0
    while tag := entry.dynamic[at][0]:
        values[tag], at = entry.dynamic[at][1], at + 1
    # The loader adds the base to the addresses in a dynamic section, unless that is read-only.
    table = values[_DT_STRTAB] + (entry.base if values[_DT_STRTAB] < entry.base else 0)
    return part_of_a_name in ctypes.string_at(table, values[_DT_STRSZ])


def mapped_file(address: int) -> str:
    """Gives the path that Linux has for the mapping around an address, which holds in any working folder."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, _, _, _, _, *path = line.split(maxsplit=5)
        start, end = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < end:
            return os.fsdecode(b"".join(path))
    return ""
