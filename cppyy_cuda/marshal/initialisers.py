"""Finds the names that a stripped library has lost, by laying an object file's initialisers over its own."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterator

from cppyy_cuda.marshal import elf
from cppyy_cuda.marshal.elf import ElfSymbol, SharedLibrary

_MOST_STEPS = 4


@functools.cache
def _places_by_value(library: SharedLibrary) -> dict[int, list[int]]:
    found = defaultdict(list)
    for place, value in library.pointers.items():
        found[value].append(place)
    return found


def leading_to(library: SharedLibrary, address: int) -> Iterator[ElfSymbol]:
    """Gives the exported variables whose initialisers may lead to an address. `names_behind` tells which do."""
    holders = _places_by_value(library)
    targets, wanted = sorted(holders), {address}
    for _ in range(_MOST_STEPS):
        places = sorted(place for value in wanted for place in holders.get(value, ()))
        wanted = set()
        for place in places:
            named = [symbol for symbol in library.variables if 0 <= place - symbol.address < symbol.size]
            yield from named
            if not named:  # It is in a static, which most likely starts where some pointer leads.
                wanted.update(targets[: bisect.bisect_right(targets, place)][-1:])


def names_behind(library: SharedLibrary, variable: ElfSymbol, object_file: bytes) -> dict[int, ElfSymbol]:
    """The object file has each function and variable in a section of its own. Gives nothing if it does not fit."""
    references = elf.SharedLibrary("", 0, object_file).references()
    found, pending = {variable.address: variable}, [(variable.name, variable.address)]
    while pending:
        name, start = pending.pop()
        for offset, target, addend in references.get(name, ()):
            if start + offset not in library.pointers:
                return {}
            address = library.pointers[start + offset] - addend
            if target and address not in found:
                found[address] = target._replace(address=address)
                pending.append((target.name, address))
    return found
