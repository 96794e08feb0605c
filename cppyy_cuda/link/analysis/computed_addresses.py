"""Finds the addresses that a kernel computes from the host's numbers, as `(T*)(word >> 16)` does.

No value on the host shows what such an address will be, so only the running kernel can check it. In come the copies,
sums and other operations that the points-to analysis has met, and its solved sets. Two backward slices follow. The
first goes from each address along moves and sums, and ends at the other operations, which make a pointer out of
numbers. The second goes on from those to the loads from host memory. Out come the user's names for that memory. A
word that reaches an address by moves and sums alone is left to strays.py.

The XOR of a true pointer and a host's word, as in an XOR-linked list, mixes the two address spaces. It could lead
anywhere on the device, which no check would show, so it is an effect that refuses the kernel.

In memory where the points-to analysis merges values, such as the heap, any size or count would seem to be an address.
So where a slice passes through such memory, or ends in a sum whose other term may be the base, it gives only the places
of the 64-bit words that the value is computed from. A launch then looks whether one is as large as an address.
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
from cppyy_cuda.ptx.instructions import Instruction

_SCALING = ("mul", "mad", "shl")


class _Copy(NamedTuple):
    """A definition by a move or an addition of `source`. A constant term sets `is_sum` and is not in `addends`."""

    source: PointsToSet
    addends: Sequence[PointsToSet] = ()
    is_sum: bool = False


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


def _is_narrow(operation: Instruction) -> bool:
    """Says whether a result is taken to be too small for an address: 32 bits, a small mask's, or a remainder."""
    last = operation.operands[-1]
    has_a_small_mask = operation.opcode == "and" and not last.names and 0 <= (last.number or 0) < 1 << 32
    is_short = operation.width < 8 and "wide" not in operation.modifiers
    return is_short or operation.operands[0].is_list or has_a_small_mask or operation.opcode == "rem"


class Definitions:
    """Says where each value comes from. A value is known by its points-to set, and may have several definitions."""

    def __init__(self, is_pointer: Callable[[PointsToTarget], bool]) -> None:
        self._is_pointer = is_pointer
        self._copies: dict[PointsToSet, list[_Copy]] = defaultdict(list)
        self._operands: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._applied_to: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._addresses: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._operations: dict[PointsToSet, list[Instruction]] = defaultdict(list)

    def note_copy(
        self, result: PointsToSet, source: PointsToSet, addends: Sequence[PointsToSet] = (), *, is_sum: bool = False
    ) -> None:
        """Records a move or a sum that is not one of the solver's own flows."""
        self._copies[result].append(_Copy(source, addends, is_sum))

    def note_operation(self, result: PointsToSet, operands: Sequence[PointsToSet], operation: Instruction) -> None:
        """Records an operation that does not keep a pointer whole."""
        self._operands[result] += operands
        self._operations[result].append(operation)

    def note_offset(self, result: PointsToSet, term: PointsToSet) -> None:
        """Records that a value's operation, a product or a negation, is only an offset if this term is a base."""
        self._applied_to[result].append(term)

    def note_load(self, result: PointsToSet, address: PointsToSet) -> None:
        """Records a load."""
        self._addresses[result].append(address)

    def note_effects(self, addresses: Collection[PointsToSet], strays: Strays) -> None:
        """Records the host memory from whose numbers one of these addresses may be computed."""
        effects = strays.host.effects
        self._add_flows(strays.solver, are_certain=True)
        bases = graphs.reachable(addresses, self._bases_of)
        numbers = graphs.reachable(filter(self._makes_an_address, bases), self._sources_of)
        regions = [each.region.source for value in numbers for each in value.targets if isinstance(each.region, Stray)]
        for address in (address for value in numbers for address in self._addresses.get(value, ())):
            regions += [each.region for each in address.targets if isinstance(each.region, Shared)]
        effects.computed_from = {region.label for region in regions if region.type_name is not None}
        for value in bases & self._operations.keys():
            if any(each.opcode == "xor" for each in self._operations[value]) and not self._makes_an_address(value):
                effects[Effect.XORED].update(_source_of(word).location for word in _words_in(self._operands[value]))
        if strays.exist:
            for word in set(self._perhaps_encoded(addresses, strays.solver)):
                strays.note_use(_source_of(word), word.offset, word.stride, WordUse.IN_A_COMPUTATION)

    def _perhaps_encoded(self, addresses: Collection[PointsToSet], solver: Solver) -> Iterator[PointsToTarget]:
        """Gives the host's words from which an address is perhaps computed, though the slices cannot show it.

        There are three ways: a word is merged and then decoded; it is decoded and then added to a kernel's parameter
        or an array's word, either of which may be the base; or it is decoded and then merged. For the last, this
        adds the uncertain flows to the definitions, so it has to come after the slices that want only certain ones.
        """
        bases = graphs.reachable(addresses, self._possible_bases_of)
        for value in bases & self._operations.keys():
            if not any(map(_may_be_a_base, self._applied_to.get(value, ()))):
                yield from _words_in(self._operands[value], Uncertainty.SOME)
        for copy in (copy for value in bases for copy in self._copies.get(value, ())):
            is_unscaled = any(each.opcode not in _SCALING for each in self._operations.get(copy.source, ()))
            if is_unscaled and not any(map(self._has_a_pointer, copy.addends)):
                yield from _words_in(self._wide_sources_of(copy.source))
        computed = {value for value in (*self._copies, *self._operations) if self._is_computed(value)}
        sources = {value: self._wide_sources_of(value) for value in (*self._copies, *self._operations)}
        self._add_flows(solver, are_certain=False)
        merged = computed & graphs.reachable(bases, self._possible_bases_of)
        yield from _words_in(graphs.reachable(merged, lambda value: sources.get(value, ())))

    def _add_flows(self, solver: Solver, *, are_certain: bool) -> None:
        for source, result, uncertainty in solver.flows:
            if are_certain != bool(uncertainty):
                self.note_copy(result, source)

    def _has_a_pointer(self, value: PointsToSet) -> bool:
        return any(map(self._is_pointer, value.targets))

    def _is_computed(self, value: PointsToSet) -> bool:
        """Says whether a value is the result of arithmetic, sums included, on numbers alone."""
        is_sum = any(copy.is_sum for copy in self._copies.get(value, ()))
        return self._makes_an_address(value) or is_sum and not self._has_a_pointer(value)

    def _wide_sources_of(self, value: PointsToSet) -> list[PointsToSet]:
        return (
            []
            if value in self._operations and all(map(_is_narrow, self._operations[value]))
            else self._sources_of(value)
        )

    def _possible_bases_of(self, value: PointsToSet) -> Iterator[PointsToSet]:
        """Gives the copies and terms from which a value may have its base. Unlike `_bases_of`, it over-approximates."""
        for copy in self._copies.get(value, ()):
            whole = (each for each in copy.source.targets if each.uncertainty is not Uncertainty.PARTIAL)
            if not any(map(_may_be_a_base, copy.addends)) or any(map(self._is_pointer, whole)):
                yield copy.source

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
        is_sure = any(self._is_pointer(each) and not each.uncertainty for each in copy.source.targets)
        return is_sure or not any(map(_may_be_a_base, copy.addends))
