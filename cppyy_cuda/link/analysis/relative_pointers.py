"""Finds the words of host memory that a kernel adds to their own address, as `boost::interprocess::offset_ptr` does.

Such a self-relative pointer holds on the device only within one allocation, as the copies of two are at another
distance. In come the moves, sums and accesses that the points-to analysis has met, and its solved sets. Out come the
places of the words, each with its bias: the constant by which the address that is used differs from the word's own plus
its value. For `w = [p + 8]; [p + w + 24]` that is 16. marshal/headers/addresses.h works out where each word leads.

`buffer[n]` with two members of one object is such a sum too, and is sound with any `n` if a test guards the access. So
a word is only perhaps a pointer if the kernel tests its range, or if it only leads to single bytes at a bias other than
0, as a `std::string`'s size does. So is a word that the analysis cannot tell from its neighbours.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cppyy_cuda import graphs
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.analysis.regions import Shared
from cppyy_cuda.link.analysis.solver import PointsToSet
from cppyy_cuda.link.analysis.strays import Stray, Strays
from cppyy_cuda.marshal.image import WordUse

_Steps = dict[PointsToSet, list[tuple[PointsToSet, int]]]  # Each value has its neighbours, and the constant between.
_Sum = tuple[PointsToSet, PointsToSet, PointsToSet]  # These are the total, the base and the addend.


class _Load(NamedTuple):
    """A load of a word at an offset from an address."""

    word: PointsToSet
    address: PointsToSet
    offset: int


class _Place(NamedTuple):
    """An offset in host memory, plus any multiple of a stride."""

    region: Shared
    offset: int
    stride: int


def _constants(
    start: PointsToSet, *edges: Mapping[PointsToSet, Sequence[tuple[PointsToSet, int]]]
) -> dict[PointsToSet, int]:
    """Searches def-use edges breadth-first. Gives each value reached, with the sum of the constants on its path."""
    constants, pending = {start: 0}, [start]
    for value in pending:
        for neighbour, constant in (step for steps in edges for step in steps.get(value, ())):
            if neighbour not in constants:
                constants[neighbour] = constants[value] + constant
                pending.append(neighbour)
    return constants


def _on_the_host(address: PointsToSet) -> Iterator[_Place]:
    """Gives each place in host memory that an address is sure to point to."""
    for region, uncertainty, offset, stride in address.targets:
        if isinstance(region, Shared) and region.type_name is not None and not uncertainty:
            yield _Place(region, offset, stride)


def _places_of(word: PointsToSet) -> Iterator[_Place]:
    """Gives each place in host memory that a value is sure to have been loaded from, if it is no pointer there."""
    for region, uncertainty, offset, stride in word.targets:
        if isinstance(region, Stray) and not uncertainty:
            yield _Place(region.source, offset, stride)


class RelativePointers:
    """Finds self-relative pointers in the def-use graph of a program's address arithmetic.

    The `note_` methods build the graph, whose nodes are points-to sets, and `note_effects` searches it.
    """

    def __init__(self, strays: Strays) -> None:
        self._strays = strays
        self._results: _Steps = defaultdict(list)
        self._sources: _Steps = defaultdict(list)  # These differ from the value by the constant alone.
        self._terms: _Steps = defaultdict(list)  # These differ by more.
        self._minuends: _Steps = defaultdict(list)
        self._sums: list[_Sum] = []
        self._loads: dict[PointsToSet, list[_Load]] = defaultdict(list)
        self._uses: dict[PointsToSet, set[tuple[int, int]]] = defaultdict(set)
        self._converted: set[PointsToSet] = set()
        self._tested: list[PointsToSet] = []

    def note_move(
        self, result: PointsToSet, source: PointsToSet, constant: int, factors: Sequence[PointsToSet]
    ) -> None:
        """Records that `result` is `source` plus a constant, and plus a multiple of the factors if there are any."""
        self._results[source].append((result, constant))
        (self._terms if factors else self._sources)[result].append((source, constant))

    def note_difference(self, result: PointsToSet, minuend: PointsToSet) -> None:
        """Records a subtraction. A base may go through one, but a word less something else is an index."""
        self._minuends[result].append((minuend, 0))

    def note_sum(self, total: PointsToSet, base: PointsToSet, addend: PointsToSet) -> None:
        """Records a sum in which neither term is scaled."""
        self._sums.append((total, base, addend))

    def note_load(self, word: PointsToSet, address: PointsToSet, offset: int) -> None:
        """Records a load of 64 bits at an offset from an address."""
        self._loads[word].append(_Load(word, address, offset))

    def note_use(self, address: PointsToSet, offset: int = 0, width: int = 1) -> None:
        """Records an access at an offset from an address, or a call of it, which counts as one of a byte."""
        self._uses[address].add((offset, width))

    def note_conversion(self, integer: PointsToSet) -> None:
        """Records that the C++ makes a pointer of an integer."""
        self._converted.add(integer)
        self.note_use(integer)

    def note_range_test(self, operands: Sequence[PointsToSet]) -> None:
        """Records an ordered comparison, a minimum or a maximum."""
        self._tested += operands

    def note_effects(self) -> None:
        """Records the places of the self-relative pointers, once the sets are solved."""
        found = [
            (total, *each)
            for total, base, addend in self._sums_of_an_address_and_a_word()
            for each in self._loads_added_to_their_address(base, addend)
        ]
        if not found:
            return
        inflows, outflows = self._flows()
        tested = {place for value in self._tested for place in _places_of(value)}
        for total, load, bias in found:
            later = _constants(total, self._results, outflows)
            uses = [
                (bias + added + at, width) for value, added in later.items() for at, width in self._uses.get(value, ())
            ]
            typical = [each for each, width in uses if not each or width > 1]
            may_be_an_index = not typical or not tested.isdisjoint(_places_of(load.word))
            is_converted = not self._converted.isdisjoint(later)
            # A loop over a list has lost the offset of the address, but not of the first node's, from which that comes.
            for origin, added in _constants(load.address, self._sources, inflows).items() if uses else ():
                for region, start, stride in _on_the_host(origin):
                    place = _Place(region, start + added + load.offset, stride)
                    self._note(
                        place,
                        min(typical, key=abs, default=0),
                        may_be_an_index=may_be_an_index,
                        is_converted=is_converted,
                    )

    def _flows(self) -> tuple[_Steps, _Steps]:
        """Gives the solver's certain flows as backward and forward edges, and records each other one as a use."""
        inflows: _Steps = defaultdict(list)
        outflows: _Steps = defaultdict(list)
        for source, result, uncertainty in self._strays.solver.flows:
            if uncertainty:
                self.note_use(source)
            else:
                inflows[result].append((source, 0))
                outflows[source].append((result, 0))
        return inflows, outflows

    def _sums_of_an_address_and_a_word(self) -> Iterator[_Sum]:
        """Gives the sums of a host's word and an address in host memory, or the distance from somewhere to one."""
        distances = graphs.reachable(
            (result for result, steps in self._minuends.items() if any(_on_the_host(steps[0][0]))),
            lambda value: (result for result, _ in self._results.get(value, ())),
        )
        for total, base, addend in self._sums:
            has_a_word = any(isinstance(each.region, Stray) for each in addend.targets)
            if has_a_word and (base in distances or any(_on_the_host(base))):
                yield total, base, addend

    def _loads_added_to_their_address(self, base: PointsToSet, addend: PointsToSet) -> Iterator[tuple[_Load, int]]:
        """Gives each load that a sum's addend comes from, if the base comes from its address, and the sum's bias."""
        words = _constants(addend, self._sources, self._terms)
        loads = [(load, added) for word, added in words.items() for load in self._loads.get(word, ())]
        bases = _constants(base, self._sources, self._terms, self._minuends) if loads else {}
        for load, added in loads:
            anchors = _constants(load.address, self._sources)
            if anchor := next((each for each in anchors if each in bases), None):
                yield load, bases[anchor] + added - anchors[anchor] - load.offset

    def _note(self, place: _Place, bias: int, *, may_be_an_index: bool, is_converted: bool) -> None:
        """Records the words at a place in the effects, as sure or as possible self-relative pointers.

        Where the place is inexact, a short distance counts only if the C++ converts the sum from an integer.
        """
        host = self._strays.host
        is_exact = host.is_exact(place.region, place.stride)
        if is_exact and not may_be_an_index:
            host.effects[Effect.RELATIVE].add(place.region.location)
            self._strays.note_use(*place, WordUse.RELATIVE, bias=bias)
        else:
            size = pointer_maps.pointer_map_of(place.region.type_name or "void").size
            self._strays.note_use(
                *place, WordUse.PERHAPS_RELATIVE, bias=bias, object_size=size if is_converted and not is_exact else 0
            )
