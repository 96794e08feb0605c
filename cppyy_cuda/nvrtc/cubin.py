"""The resources that a linked kernel uses, from the attributes in its cubin."""

import struct
from typing import NamedTuple

_NV_INFO = 0x70000000  # a section type
_WITH_PAYLOAD, _REGISTERS, _FRAME = 4, 0x2F, 0x11


class Resources(NamedTuple):
    registers: int
    local_bytes: int


def resources(cubin: bytes) -> Resources:
    """For a thread: the most registers of any function, and the frames of all."""
    (table,), (entry_size, count) = struct.unpack_from("<Q", cubin, 0x28), struct.unpack_from("<HH", cubin, 0x3A)
    values: dict[int, list[int]] = {_REGISTERS: [0], _FRAME: []}
    for number in range(count):
        _, kind, _, _, at, size = struct.unpack_from("<IIQQQQ", cubin, table + number * entry_size)
        end = at + size
        while kind == _NV_INFO and at < end:
            form, attribute, length = struct.unpack_from("<BBH", cubin, at)
            if form == _WITH_PAYLOAD and attribute in values:
                values[attribute] += struct.unpack_from("<I", cubin, at + 8)  # after the function's symbol
            at += 4 + length * (form == _WITH_PAYLOAD)
    return Resources(max(values[_REGISTERS]), sum(values[_FRAME]))
