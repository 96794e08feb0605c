"""The bounds of the variable around an address, in Cling's code or in a library."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cppyy_cuda.marshal import elf, from_sources, pointer_maps
from cppyy_cuda.reflect import layout
from cppyy_cuda.reflect.types import Array, Class

MOST_UNNAMED_BYTES = 16 << 20


class Storage(NamedTuple):
    start: int
    end: int
    type_name: str = ""
    is_on_device: bool = False  # It says `__device__`, so a kernel may write it.


class StorageBounds(NamedTuple):
    start: int
    end: int
    anchor: int  # This is inside the variable that the pointer belongs to.
    is_doubtful: bool  # It may as well be the end of one variable as the start of the next.
    is_on_device: bool = False


# The rewriter knows which variables the journal defines, and puts here a function that gives those near an address.
sources_of_variables: list[Callable[[int], Iterable[Storage]]] = []


def _near(address: int, needs_a_name: bool) -> list[Storage]:
    library = elf.library_around(address) or elf.library_around(address - 1)
    if library is None:
        return [storage for source in sources_of_variables for storage in source(address)]
    symbols = library.variables
    after = bisect.bisect_right(symbols, address, key=lambda symbol: symbol.address)
    found = [Storage(symbol.address, symbol.address + symbol.size) for symbol in symbols[max(after - 4, 0) : after]]
    section = library.section_around(address)
    is_named = any(storage.start <= address < storage.end for storage in found)
    if not is_named and (size := from_sources.answers.size_of_static_at(library, address)):
        return [Storage(address, address + size)]
    if not is_named and section and not needs_a_name:
        # Whatever has no name lies within its section.
        start = library.base + section.address
        return [Storage(start, start + section.size)] if section.size <= MOST_UNNAMED_BYTES else []
    return found


def _may_end_in_an_array(type_name: str, element_size: int) -> bool:
    """A pointer to bytes, or to what is unknown, fits any array."""
    ctype = pointer_maps.type_of(type_name) if type_name else None
    if isinstance(ctype, Array):
        is_row = ctype.element.size == element_size or element_size <= 1
        return is_row or _may_end_in_an_array(pointer_maps.name_of(ctype.element), element_size)
    if not isinstance(ctype, Class):
        return ctype is None
    last = max(layout.all_fields(type_name), key=lambda field: field.offset, default=None)
    if last is None:
        return False
    extents = "".join(f"[{extent}]" for extent in last.member.extents)
    return _may_end_in_an_array(f"cppyy_cuda::Type<{last.type_name}>{extents}", element_size)


def around(address: int, target: str, known: Sequence[Storage], *, needs_a_name: bool) -> StorageBounds | None:
    """Two variables that meet at the address are copied together, so that a pointer is right for both."""
    candidates = [storage for storage in known if storage.start < address < storage.end] or [
        *known,
        *_near(address, needs_a_name),
    ]
    inside = next((storage for storage in candidates if storage.start <= address < storage.end), None)
    before = next((storage for storage in candidates if storage.end == address > storage.start), None)
    if inside and (not before or inside.start < address):
        return StorageBounds(inside.start, inside.end, address, False, inside.is_on_device)
    if not before:
        return None
    if not inside:
        return StorageBounds(before.start, before.end, address - 1, False, before.is_on_device)
    if inside.end - address < pointer_maps.size_of(target):
        return StorageBounds(before.start, inside.end, address - 1, False, before.is_on_device)
    if not _may_end_in_an_array(before.type_name, pointer_maps.size_of(target)):
        return StorageBounds(before.start, inside.end, address, False, inside.is_on_device)
    # The device has its own copies of the kernel's variables apart, so the pointer goes to the joint copy.
    is_doubtful = before in known or inside in known
    return StorageBounds(before.start, inside.end, 0 if is_doubtful else address, is_doubtful)
