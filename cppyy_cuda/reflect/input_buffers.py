"""Reads the text of Cling's earlier inputs out of the process's memory.

Cling keeps each input in an `llvm::MemoryBuffer`, and has no interface that gives it back. Such a buffer is one
allocation: the addresses of the text's start and end, then the input's name, and then the text. So the heap is searched
for the name, and a match counts only if those two addresses are the very place and size of the text that follows it.
"""

import os
import re
import struct
from collections.abc import Iterator, Sequence

from cppyy_cuda.reflect.inventory import Text

_NAME = re.compile(rb"input_line_\d+(?=\0)")
_BLOCK = 1 << 22
_AROUND = 32  # The addresses are within so many bytes before the name, and the text within so many after it.


def _heaps() -> list[range]:
    """Gives the ranges of addresses that `malloc` may have handed out, with the main heap first."""
    with open("/proc/self/maps") as maps:
        rows = [line.split() for line in maps]
    rows = sorted((row for row in rows if row[1] == "rw-p" and row[5:] in ([], ["[heap]"])), key=len, reverse=True)
    return [range(*(int(bound, 16) for bound in row[0].split("-"))) for row in rows]


def _read(memory: int, address: int, size: int) -> bytes:
    try:
        return os.pread(memory, size, address)
    except OSError:  # Another thread has unmapped it.
        return b""


def _names(memory: int) -> Iterator[tuple[str, int]]:
    """Yields each name of an input that is in memory, with its address."""
    for heap in _heaps():
        for start in heap[::_BLOCK]:
            block = _read(memory, start, min(_BLOCK + _AROUND, heap.stop - start))
            yield from ((name[0].decode(), start + name.start()) for name in _NAME.finditer(block))


def sources(inputs: Sequence[Text]) -> dict[str, str]:
    """Gives the whole text of these inputs by their names. One that cannot be found is left out."""
    texts = {text.name: text.first_line for text in inputs if text.size == len(text.first_line.encode()) + 1}
    sizes = {text.name: text.size for text in inputs if text.name not in texts}
    if not sizes:
        return texts
    with open("/proc/self/mem", "rb", buffering=0) as file:
        for name, address in ((name, address) for name, address in _names(file.fileno()) if name in sizes):
            header, end = _read(file.fileno(), address - _AROUND, _AROUND), address + len(name)
            for start in range(end, end + _AROUND):
                if struct.pack("PP", start, start + sizes[name]) in header:
                    texts[name] = _read(file.fileno(), start, sizes.pop(name) - 1).decode(errors="replace")
                    break
            if not sizes:
                break
    return texts
