"""Reads the registers and the stack that a linked kernel uses, from the attributes in its cubin.

A cubin is an ELF file, which pyelftools reads. The attributes are in NVIDIA's `.nv.info` sections, as a list of
records: a byte for the format, a byte for the attribute, and two bytes that are a value or the length of a payload.
"""

import io
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_WITH_PAYLOAD, _REGISTERS, _FRAME = 4, 0x2F, 0x11


class Resources(NamedTuple):
    """What one thread of a kernel needs."""

    registers: int
    local_bytes: int


def _opened(cubin: bytes) -> "ELFFile":
    from elftools.elf.elffile import ELFFile  # Its import takes 90 ms, and most sessions read no cubin.

    return ELFFile(io.BytesIO(cubin))


def _attribute(file: "ELFFile", wanted: int) -> Iterator[tuple[int, ...]]:
    """Gives the number of each function's symbol, with the value that it has for an attribute."""
    for data in (section.data() for section in file.iter_sections() if section.name.startswith(".nv.info")):
        at = 0
        while at < len(data):
            form, attribute, length = struct.unpack_from("<BBH", data, at)
            if form == _WITH_PAYLOAD and attribute == wanted:
                yield struct.unpack_from("<II", data, at + 4)
            at += 4 + length if form == _WITH_PAYLOAD else 4


def frames(cubin: bytes) -> dict[str, int]:
    """Gives the bytes of stack that each function takes, by its symbol. That may start with its kernel's name."""
    from elftools.elf.sections import SymbolTableSection

    file, sizes = _opened(cubin), dict[str, int]()
    symbols = file.get_section_by_name(".symtab")
    assert isinstance(symbols, SymbolTableSection)
    for number, size in _attribute(file, _FRAME):
        name = symbols.get_symbol(number).name
        sizes[name] = max(size, sizes.get(name, 0))
    return sizes


def resources(cubin: bytes) -> Resources:
    """Gives the most registers that any function uses, and the sum of all their frames."""
    registers = max((count for _, count in _attribute(_opened(cubin), _REGISTERS)), default=0)
    return Resources(registers, sum(frames(cubin).values()))
