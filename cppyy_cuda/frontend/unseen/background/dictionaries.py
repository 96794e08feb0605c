"""Recovers the C++ behind the dictionaries in loaded libraries.

A dictionary, made by rootcling or genreflex, holds a payload: the text that Cling parses once one of its classes is
needed. A library's path comes in, its bytes are searched for payloads, and a chunk for each goes out.
"""

import ctypes
import mmap
import os
import re
from collections.abc import Iterator

from cppyy_cuda.marshal import elf
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk

_REGISTERING = b"5TROOT14RegisterModule"
_PAYLOAD = re.compile(rb'#line 1 "([^"\n]*) dictionary payload"[^\0]*')


class _LinkMap(ctypes.Structure):
    """The start of glibc's `struct link_map`, which is an entry in the dynamic loader's list of libraries."""

    _fields_ = (
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


def loaded_libraries() -> Iterator[str]:
    """Gives the path of each shared library of this process, in the order of loading."""
    address = ctypes.CDLL(None)._handle
    while address := (entry := _LinkMap.from_address(address)).next:
        yield os.fsdecode(_LinkMap.from_address(entry.next).path)


def chunks_of(path: str) -> list[Chunk]:
    """Gives a chunk for each payload in a library. There are none if it has no dictionary, or is the host's own."""
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if not elf.imports_or_defines(data, _REGISTERING) or host.owns_library(path):
            return []
        payloads = [(os.fsdecode(match[1]), match[0].decode(errors="replace")) for match in _PAYLOAD.finditer(data)]
    # A header that is newer than the library is not what was compiled into it.
    built_at = os.stat(path).st_ctime_ns
    return [
        journal.unwitnessed(
            f"#define __ROOTCLING__ 1\n{text}\n#undef __ROOTCLING__",
            f"<dictionary {name}>",
            built_at,
            os.getcwd(),
            is_pending=True,
        )
        for name, text in payloads
    ]
