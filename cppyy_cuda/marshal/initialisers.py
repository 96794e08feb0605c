"""Recovers the symbols that a stripped library has lost, from the initialisers of its exported variables.

An exported table often points to static functions and variables. The source file is compiled again to an object file,
which has all their names. A graph search then follows the relocations of the object file and those of the library in
step, from the exported variable, and so matches each name with an address.
"""

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterator

from cppyy_cuda.marshal.elf import ElfSymbol, SharedLibrary

_MOST_STEPS = 4


@functools.lru_cache(maxsize=32)
def _places_by_value(library: SharedLibrary) -> dict[int, list[int]]:
    places = defaultdict(list)
    for place, value in library.pointers.items():
        places[value].append(place)
    return places


def leading_to(library: SharedLibrary, address: int) -> Iterator[ElfSymbol]:
    """Gives the exported variables whose initialisers may lead to an address, by following relocations backwards.

    These are only candidates. `names_behind` tells which of them do lead there.
    """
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
    """Gives by its address each symbol that a variable's initialiser leads to, in any number of steps.

    `object_file` is the variable's source file, compiled with each function and variable in a section of its own. The
    result is empty if that has a pointer where the library has none, since the two are then not the same code.
    """
    references = SharedLibrary("", 0, object_file).references()
    symbols, pending = {variable.address: variable}, [(variable.name, variable.address)]
    while pending:
        name, start = pending.pop()
        for offset, target, addend in references.get(name, ()):
            if start + offset not in library.pointers:
                return {}
            address = library.pointers[start + offset] - addend
            if target and address not in symbols:
                symbols[address] = target._replace(address=address)
                pending.append((target.name, address))
    return symbols
