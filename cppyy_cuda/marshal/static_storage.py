"""Finds the bounds of the variable that a raw pointer points into, so that the walk can copy all of it.

An address outside the heap comes in. It is looked up among the kernel's own variables, and then in its library's symbol
table, or among the variables that Cling has compiled. The hard case is an address at which one variable ends and the
next begins, since C++ allows a pointer to one past the end. Both are then copied, and the types decide which is meant.
"""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from cppyy_cuda.marshal import elf, map_names
from cppyy_cuda.marshal.host_program import HostProgram, Storage
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.reflect import layout
from cppyy_cuda.reflect.types import Array, Class

MOST_UNNAMED_BYTES = 16 << 20  # A larger section is not copied for the sake of a variable without a symbol.
MOST_BYTES_OF_TEXT = 1 << 20


class StorageBounds(NamedTuple):
    """The memory to copy for a pointer. records.h has the same record, as `Bounds`."""

    start: int
    end: int
    anchor: int  # This is inside the variable that the pointer belongs to, or 0 if that is not known.
    is_ambiguous: bool  # It may as well be the end of one of the kernel's variables as the start of the next.
    is_on_device: bool = False


def around(
    address: int, target: str, known: Sequence[Storage], maps: PointerMaps, *, needs_a_name: bool
) -> StorageBounds | None:
    """Gives the memory that a pointer to the type `target` may reach from an address, or None if it is not known.

    `known` are the variables of which the device has its own copies. Memory without a symbol is bounded by its
    section, unless the caller `needs_a_name`.
    """
    candidates = [storage for storage in known if storage.start < address < storage.end]
    candidates = candidates or [*known, *_near(address, maps.program, target, needs_a_name=needs_a_name)]
    inside = next((storage for storage in candidates if storage.start <= address < storage.end), None)
    before = next((storage for storage in candidates if storage.end == address > storage.start), None)
    if inside and (not before or inside.start < address):
        return StorageBounds(inside.start, inside.end, address, False, inside.is_on_device)
    if not before:
        return None
    if not inside:
        return StorageBounds(before.start, before.end, address - 1, False, before.is_on_device)
    if inside.end - address < maps.size_of(target):
        return StorageBounds(before.start, inside.end, address - 1, False, before.is_on_device)
    if not _may_end_in_an_array(before.type_name, maps.size_of(target), maps):
        return StorageBounds(before.start, inside.end, address, False, inside.is_on_device)
    # The device has its own copies of the kernel's variables apart, so the pointer goes to the joint copy.
    is_ambiguous = before in known or inside in known
    return StorageBounds(before.start, inside.end, 0 if is_ambiguous else address, is_ambiguous)


def _near(address: int, program: HostProgram, target: str, *, needs_a_name: bool) -> list[Storage]:
    """Gives some variables, among which are those that have the address or end at it."""
    library = elf.library_around(address) or elf.library_around(address - 1)
    if library is None:
        return list(program.variables_near(address))
    symbols = library.variables
    after = bisect.bisect_right(symbols, address, key=lambda symbol: symbol.address)
    named = [Storage(symbol.address, symbol.address + symbol.size) for symbol in symbols[max(after - 4, 0) : after]]
    if any(storage.start <= address < storage.end for storage in named):
        return named
    section = None if needs_a_name else library.section_around(address)
    # Text is most likely a string literal, which has no name in the source files either, and those take long to read.
    is_text = section and section.size <= MOST_BYTES_OF_TEXT and target == "char"
    if size := not is_text and program.size_of_static_at(library, address):
        return [Storage(address, address + size)]
    if section:
        start = library.base + section.address
        return [Storage(start, start + section.size)] if section.size <= MOST_UNNAMED_BYTES else []
    return named


def _may_end_in_an_array(type_name: str, element_size: int, maps: PointerMaps) -> bool:
    """Says whether a type may end in an array of elements of this size. Bytes, or an unknown size, fit any array."""
    ctype = maps.type_of(type_name) if type_name else None
    if isinstance(ctype, Array):
        is_row = ctype.element.size == element_size or element_size <= 1
        return is_row or _may_end_in_an_array(map_names.name_of(ctype.element), element_size, maps)
    if not isinstance(ctype, Class):
        return ctype is None
    last = max(layout.all_fields(type_name), key=lambda field: field.offset, default=None)
    if last is None:
        return False
    extents = "".join(f"[{extent}]" for extent in last.member.extents)
    return _may_end_in_an_array(f"cppyy_cuda::Type<{last.type_name}>{extents}", element_size, maps)
