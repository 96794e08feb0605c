"""The resources that a linked kernel uses, from the attributes in its cubin."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_SYMBOL_TABLE, _NV_INFO = 2, 0x70000000  # These are kinds of section.
_WITH_PAYLOAD, _REGISTERS, _FRAME = 4, 0x2F, 0x11


class Resources(NamedTuple):
    registers: int
    local_bytes: int


def _sections(cubin: bytes) -> list[tuple[int, ...]]:
    """Each has its kind, its offset, its size and the section that it is linked to."""
    (table,), (entry_size, count) = struct.unpack_from("<Q", cubin, 0x28), struct.unpack_from("<HH", cubin, 0x3A)
    return [struct.unpack_from("<4xI16xQQI", cubin, table + number * entry_size) for number in range(count)]


def _attribute(cubin: bytes, wanted: int) -> Iterator[tuple[int, ...]]:
    """Gives the number of each function's symbol, and its value."""
    for kind, at, size, _ in _sections(cubin):
        end = at + size
        while kind == _NV_INFO and at < end:
            form, attribute, length = struct.unpack_from("<BBH", cubin, at)
            if form == _WITH_PAYLOAD and attribute == wanted:
                yield struct.unpack_from("<II", cubin, at + 4)
            at += 4 + length if form == _WITH_PAYLOAD else 4


def frames(cubin: bytes) -> dict[str, int]:
    """Gives the bytes that each function takes of the stack. Its name may follow that of its kernel."""
    sections, found = _sections(cubin), dict[str, int]()
    _, symbols_at, _, strings = next(section for section in sections if section[0] == _SYMBOL_TABLE)
    for number, size in _attribute(cubin, _FRAME):
        name_at = sections[strings][1] + struct.unpack_from("<I", cubin, symbols_at + 24 * number)[0]
        name = cubin[name_at : cubin.index(0, name_at)].decode()
        found[name] = max(size, found.get(name, 0))
    return found


def resources(cubin: bytes) -> Resources:
    """Gives for a thread the most registers of any function, and the frames of all."""
    return Resources(max((count for _, count in _attribute(cubin, _REGISTERS)), default=0), sum(frames(cubin).values()))
