"""Finds the addresses that a kernel computes from the host's numbers, as `(T*)(word >> 16)` does.

No value on the host shows what such an address will be, so only the running kernel can check it. In come the copies,
sums and other operations that the points-to analysis has met, and its solved sets. Two backward slices follow. The
first goes from each address along moves and sums, and ends at the other operations, which make a pointer out of
numbers. The second goes on from those to the loads from host memory. Out come the user's names for that memory. A
word that reaches an address by moves and sums alone is left to strays.py.

The XOR of a true pointer and a host's word, as in an XOR-linked list, mixes the two address spaces. It could lead
anywhere on the device, which no check would show, so it is an effect that refuses the kernel.

In memory where the points-to analysis merges values, such as the heap, any size or count would seem to be an address.
So for a value that passes through such memory, only `_MOVING_BITS` on a whole word of the host's counts. Sizes are
often multiplied or shifted left, and seldom shifted right or scrambled.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.link.analysis.regions import Shared
from cppyy_cuda.link.analysis.solver import PointsToSet, PointsToTarget, Solver
from cppyy_cuda.link.analysis.strays import Stray

_MOVING_BITS = frozenset({"shr", "shf", "xor", "bfe", "bfi", "prmt", "mov"})


class _Copy(NamedTuple):
    """A value that is passed on whole, with the `addends` added to it."""

    source: PointsToSet
    addends: Sequence[PointsToSet] = ()


def _may_be_a_base(value: PointsToSet) -> bool:
    """Says whether a value may be a pointer, that of an array included."""
    return any(not isinstance(each.region, Stray) for each in value.targets)


def _closure(start: Iterable[PointsToSet], before: Callable[[PointsToSet], Iterable[PointsToSet]]) -> set[PointsToSet]:
    reached = set(start)
    pending = list(reached)
    while pending:
        for value in before(pending.pop()):
            if value not in reached:
                reached.add(value)
                pending.append(value)
    return reached


class Definitions:
    """Says where each value comes from. A value is known by its points-to set, and may have several definitions."""

    def __init__(self, is_pointer: Callable[[PointsToTarget], bool]) -> None:
        self._is_pointer = is_pointer
        self._copies: dict[PointsToSet, list[_Copy]] = defaultdict(list)
        self._operands: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._applied_to: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._addresses: dict[PointsToSet, list[PointsToSet]] = defaultdict(list)
        self._moving_bits: dict[PointsToSet, str] = {}  # Each has its opcode.

    def note_copy(self, result: PointsToSet, source: PointsToSet, addends: Sequence[PointsToSet] = ()) -> None:
        """Records a move or a sum that is not one of the solver's own flows."""
        self._copies[result].append(_Copy(source, addends))

    def note_operation(self, result: PointsToSet, operands: Sequence[PointsToSet], opcode: str) -> None:
        """Records an operation that does not keep a pointer whole."""
        self._operands[result] += operands
        if opcode in _MOVING_BITS:
            self._moving_bits[result] = opcode

    def note_offset(self, result: PointsToSet, term: PointsToSet) -> None:
        """Records that a value's operation, a product or a negation, is only an offset if this term is a base."""
        self._applied_to[result].append(term)

    def note_load(self, result: PointsToSet, address: PointsToSet) -> None:
        """Records a load."""
        self._addresses[result].append(address)

    def note_effects(self, addresses: Iterable[PointsToSet], solver: Solver, effects: Effects) -> None:
        """Records the host memory from whose numbers one of these addresses may be computed."""
        self._add_flows(solver, are_certain=True)
        bases = _closure(addresses, self._bases_of)
        numbers = _closure(filter(self._makes_an_address, bases), self._sources_of)
        if decoded := {value for value in self._moving_bits if self._words_in(value) and self._makes_an_address(value)}:
            self._add_flows(solver, are_certain=False)
            merged = decoded & _closure(bases, self._bases_of)
            numbers.update(operand for value in merged for operand in self._operands[value])
        regions = [each.region.source for value in numbers for each in value.targets if isinstance(each.region, Stray)]
        for address in (address for value in numbers for address in self._addresses.get(value, ())):
            regions += [each.region for each in address.targets if isinstance(each.region, Shared)]
        effects.computed_from = {region.label for region in regions if region.type_name is not None}
        for value in bases & self._moving_bits.keys():
            if self._moving_bits[value] == "xor" and not self._makes_an_address(value):
                effects[Effect.XORED].update(stray.source.location for stray in self._words_in(value))

    def _add_flows(self, solver: Solver, *, are_certain: bool) -> None:
        for source, result, uncertainty in solver.flows:
            if are_certain != bool(uncertainty):
                self.note_copy(result, source)

    def _words_in(self, value: PointsToSet) -> list[Stray]:
        """Gives the host's words that come straight from their loads to the operation that defines a value."""
        direct = (each.region for operand in self._operands[value] for each in operand.targets if not each.uncertainty)
        return [region for region in direct if isinstance(region, Stray) and not region.is_number]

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
        return not any(self._is_pointer(each) for operand in self._operands[value] for each in operand.targets)

    def _is_of_the_base(self, copy: _Copy) -> bool:
        """Says whether the result of a sum may point to where this term does, which otherwise is only an offset."""
        is_sure = any(self._is_pointer(each) and not each.uncertainty for each in copy.source.targets)
        return is_sure or not any(map(_may_be_a_base, copy.addends))
