"""Finds the addresses that a kernel computes from the host's numbers, as `(T*)(word >> 16)` does.

No value on the host shows what such an address will be, so only the running kernel can check it. In come the copies,
sums and other operations that the points-to analysis has met, and its solved sets. Two backward slices follow. The
first goes from each address along moves and sums, and ends at the other operations, which make a pointer out of
numbers. The second goes on from those to the loads from host memory. Out come the user's names for that memory. A
word that reaches an address by moves and sums alone is left to strays.py.

The XOR of a true pointer and a host's word, as in an XOR-linked list, mixes the two address spaces. It could lead
anywhere on the device, which no check would show, so it is an effect that refuses the kernel.

In memory where the points-to analysis merges values, such as the heap, any size or count would seem to be an address,
so those slices end there. A third goes on through it, as it starts only where the C++ converts an integer to a pointer
(rewrite/conversion_marks.py) that may be followed. If it meets an operation, all host memory behind that counts. If it
meets a word of the host's by moves and sums alone, it gives the word's place, and the launch looks at its value.

The third slice also starts at the weaker marks, of words that may have been pointers. In a kernel with `cudadef` code,
or with any other conversion whose word has no mark, it starts at every address. That takes in many mere numbers, and so
these starts give only the places of 64-bit words.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from cppyy_cuda import graphs
from cppyy_cuda.link.analysis.effects import Effect
from cppyy_cuda.link.analysis.regions import Shared
from cppyy_cuda.link.analysis.solver import PointsToSet, PointsToTarget, Solver, Uncertainty
from cppyy_cuda.link.analysis.strays import Stray, Strays
from cppyy_cuda.marshal.image import WordUse

_SCALING = {"mul", "shl"}


class _Copy(NamedTuple):
    """A definition by a move of `source`, or by an addition of it and of the `addends`, which leave out constants."""

    source: PointsToSet
    addends: Sequence[PointsToSet] = ()


def _may_be_a_base(value: PointsToSet) -> bool:
    """Says whether a value may be a pointer, that of an array included."""
    return any(not isinstance(each.region, Stray) for each in value.targets)


def _words_in(values: Collection[PointsToSet], most: Uncertainty = Uncertainty.NONE) -> Iterator[PointsToTarget]:
    """Gives the host's 64-bit words among these values. By default, only those that no merged memory has held."""
    for targets in {value.targets for value in values}:
        for target in targets:
            if isinstance(target.region, Stray) and not target.region.is_number and target.uncertainty <= most:
                yield target


def _source_of(word: PointsToTarget) -> Shared:
    assert isinstance(word.region, Stray)
    return word.region.source


class Definitions:
    """Says where each value comes from. A value is known by its points-to set, and may have several definitions."""

    def __init__(self, is_pointer: Callable[[PointsToTarget], bool]) -> None:
        self._is_pointer = is_pointer
        self._copies: dict[PointsToSet, list[_Copy]] = defaultdict(list)
        self._operands: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._applied_to: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._addresses: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._opcodes: dict[PointsToSet, set[str]] = defaultdict(set)
        self._influences: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._converted: list[PointsToSet] = []
        self._recast: list[PointsToSet] = []

    def note_copy(self, result: PointsToSet, source: PointsToSet, addends: Sequence[PointsToSet] = ()) -> None:
        """Records a move or a sum that is not one of the solver's own flows."""
        self._copies[result].append(_Copy(source, addends))

    def note_operation(self, result: PointsToSet, operands: Sequence[PointsToSet], opcode: str) -> None:
        """Records an operation that does not keep a pointer whole."""
        self._operands[result] += operands
        self._opcodes[result].add(opcode)

    def note_influence(self, result: PointsToSet, operands: Sequence[PointsToSet]) -> None:
        """Records a comparison or a floating-point operation, which passes on no part of a pointer."""
        self._influences[result] += operands

    def note_conversion(self, integer: PointsToSet, *, is_sure: bool) -> None:
        """Records that the C++ makes a pointer of this value, and whether it is sure to be a number."""
        (self._converted if is_sure else self._recast).append(integer)

    def note_offset(self, result: PointsToSet, term: PointsToSet) -> None:
        """Records that a value's operation, a product or a negation, is only an offset if this term is a base."""
        self._applied_to[result].append(term)

    def note_load(self, result: PointsToSet, address: PointsToSet) -> None:
        """Records a load."""
        self._addresses[result].append(address)

    def note_effects(self, addresses: Collection[PointsToSet], strays: Strays, *, has_unmarked_code: bool) -> None:
        """Records the host memory from whose numbers one of these addresses may be computed."""
        effects = strays.host.effects
        self._add_flows(strays.solver, are_certain=True)
        bases = graphs.reachable(addresses, self._bases_of)
        numbers = graphs.reachable(filter(self._makes_an_address, bases), self._sources_of)
        for value in bases & self._opcodes.keys():
            if "xor" in self._opcodes[value] and not self._makes_an_address(value):
                effects[Effect.XORED].update(_source_of(word).location for word in _words_in(self._operands[value]))
        if self._converted or (has_unmarked_code or self._recast) and strays.exist:
            self._add_flows(strays.solver, are_certain=False)
            followed = graphs.reachable(
                addresses, lambda value: (*self._terms_of(value), *self._operands.get(value, ()))
            )
            terms = graphs.reachable(self._converted, self._terms_of) & followed
            numbers |= graphs.reachable(filter(self._is_from_numbers, terms), self._all_behind)
            terms |= self._perhaps_converted(addresses if has_unmarked_code else followed.intersection(self._recast))
            for word in set(_words_in(terms, Uncertainty.SOME)):
                strays.note_use(_source_of(word), word.offset, word.stride, WordUse.CONVERTED)
        regions = [each.region.source for value in numbers for each in value.targets if isinstance(each.region, Stray)]
        for targets in {address.targets for value in numbers for address in self._addresses.get(value, ())}:
            regions += [each.region for each in strays.solver.expanded(targets) if isinstance(each.region, Shared)]
        effects.computed_from = {region.label for region in regions if region.type_name is not None}

    def _perhaps_converted(self, addresses: Collection[PointsToSet]) -> set[PointsToSet]:
        """Gives the terms of the addresses, and what they are computed from. A scaled term is taken for an index."""

        def unscaled_terms_of(value: PointsToSet) -> Iterator[PointsToSet]:
            summed = {copy.source for copy in self._copies.get(value, ()) if any(map(_may_be_a_base, copy.addends))}
            indices = {term for term in summed if self._opcodes.get(term, {"mov"}) <= _SCALING}
            return (term for term in self._terms_of(value) if term not in indices)

        terms = graphs.reachable(addresses, unscaled_terms_of)
        whole = (term for term in terms if not any(map(_may_be_a_base, self._applied_to.get(term, ()))))
        return terms | graphs.reachable(filter(self._is_from_numbers, whole), self._sources_of)

    def _add_flows(self, solver: Solver, *, are_certain: bool) -> None:
        for source, result, uncertainty in solver.flows:
            if are_certain != bool(uncertainty):
                self.note_copy(result, source)

    def _has_a_pointer(self, value: PointsToSet) -> bool:
        return any(map(self._is_pointer, value.targets))

    def _has_a_sure_pointer(self, value: PointsToSet) -> bool:
        return any(self._is_pointer(each) and not each.uncertainty for each in value.targets)

    def _terms_of(self, value: PointsToSet) -> Iterator[PointsToSet]:
        """Gives what is moved into a value or added up to it, less the offsets from what is sure to be a pointer."""
        return (
            copy.source for copy in self._copies.get(value, ()) if not any(map(self._has_a_sure_pointer, copy.addends))
        )

    def _is_from_numbers(self, value: PointsToSet) -> bool:
        """Says whether a value comes from an operation on which no sure pointer bears."""
        inputs = (*self._operands.get(value, ()), *self._applied_to.get(value, ()), *self._influences.get(value, ()))
        return bool(inputs) and not any(map(self._has_a_sure_pointer, inputs))

    def _all_behind(self, value: PointsToSet) -> list[PointsToSet]:
        """Gives each value on which this one has a data dependence. That includes the index of a look-up in a table."""
        return [*self._sources_of(value), *self._influences.get(value, ()), *self._addresses.get(value, ())]

    def _bases_of(self, value: PointsToSet) -> Iterator[PointsToSet]:
        return (copy.source for copy in self._copies.get(value, ()) if self._is_of_the_base(copy))

    def _sources_of(self, value: PointsToSet) -> list[PointsToSet]:
        return [*(copy.source for copy in self._copies.get(value, ())), *self._operands.get(value, ())]

    def _makes_an_address(self, value: PointsToSet) -> bool:
        """Says whether a value comes from an operation on numbers alone. A pointer that is rounded keeps its object."""
        if value not in self._operands:
            return False
        if any(map(_may_be_a_base, self._applied_to.get(value, ()))):
            return False
        return not any(map(self._has_a_pointer, self._operands[value]))

    def _is_of_the_base(self, copy: _Copy) -> bool:
        """Says whether the result of a sum may point to where this term does, which otherwise is only an offset."""
        return self._has_a_sure_pointer(copy.source) or not any(map(_may_be_a_base, copy.addends))
