"""Recovers the C++ behind the dictionaries in loaded libraries.

A dictionary, made by rootcling or genreflex, holds a payload: the text that Cling parses once one of its classes is
needed. A library's path comes in, its bytes are searched for payloads, and a chunk for each goes out.
"""

import mmap
import os
import re

from cppyy_cuda.marshal import loader
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk

_REGISTERING = b"5TROOT14RegisterModule"
_PAYLOAD = re.compile(rb'#line 1 "([^"\n]*) dictionary payload"[^\0]*')


def chunks_of(path: str) -> list[Chunk]:
    """Gives a chunk for each payload in a library. There are none if it has no dictionary, or is the host's own."""
    if not os.path.isfile(path) or not loader.imports_or_defines(path, _REGISTERING) or host.owns_library(path):
        return []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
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
