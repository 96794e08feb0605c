"""Adds the points-to constraints between stores and loads that may alias within one `per_thread` root.

Each pointer field has its own region, but two fields may lead to one object, as `next` and `previous` do. What a thread
stores by way of one, it may then load by way of the other. Which fields do so differs between launches, so this is a
type-based alias analysis, with the exceptions that C makes for bytes and for `void*`. It pairs only regions of one
root, as a launch is refused if two roots lead to what a thread writes, and only if one of them is borrowed, as owning
pointers never meet.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.regions import HostMemory, Shared
from cppyy_cuda.link.analysis.solver import PointsToSet, PointsToTarget, Uncertainty
from cppyy_cuda.marshal.image import IN_ROOT
from cppyy_cuda.marshal.pointer_fields import PointerKind, PointerMap, PointerWord

_BYTES = ("void", "char", "signed char", "unsigned char", "std::byte")


@dataclass(frozen=True)
class _Slot:
    """A field of a region in which a pointer may be stored. With no `word`, it summarises all non-pointer fields."""

    region: Shared
    word: PointerWord | None

    @functools.cached_property
    def _holder(self) -> PointerMap:
        return pointer_maps.pointer_map_of(self.region.type_name or "void")

    @functools.cached_property
    def _pointee(self) -> int | None:
        """The alias class of the pointee type: its size, as a type has many names, or None for `void`.

        The nodes of the standard containers are all alike, as an iterator knows just a node's base class.
        """
        assert self.word
        pointee = pointer_maps.pointer_map_of(self.word.points_to)
        if pointee.name == "void":
            return None
        return -1 if pointee.is_invented or pointee.name.startswith("std::_") else pointee.size

    def may_be_in(self, other: "_Slot") -> bool:
        """Says whether this slot's region is borrowed, and may lie in the other's so that the two slots overlap."""
        if self.region.location.is_owned or self.region.location.field_key == IN_ROOT:
            return False
        if not self.word:
            return self._holder.name in _BYTES or not other.word and self._holder.size <= other._holder.size
        if not other.word:
            return other._holder.name in _BYTES
        if self._holder is other._holder:
            return self.word.offset == other.word.offset
        return self._pointee == other._pointee or None in (self._pointee, other._pointee)


class Aliases:
    """Makes the points-to set that is stored in a slot flow to the loads of every slot that may alias it."""

    def __init__(
        self, host: HostMemory, is_own: Callable[[str], bool], is_pointer: Callable[[PointsToTarget], bool]
    ) -> None:
        self._host, self._solver, self._is_own, self._is_pointer = host, host.solver, is_own, is_pointer
        self._of_root: dict[str, list[tuple[_Slot, PointsToSet, PointsToSet]]] = defaultdict(list)
        self._sets_of = functools.cache(self._new_sets)

    def load(self, region: Shared, target: PointsToTarget, width: int, destination: PointsToSet) -> None:
        """Makes `destination` include what may have been stored at a target by way of another region."""
        for slot in self._slots_at(region, target, width):
            self._solver.flow(self._sets_of(slot)[1], destination, _uncertainty(width))

    def store(self, region: Shared, target: PointsToTarget, width: int, source: PointsToSet) -> None:
        """Offers `source` to the loads of every slot that a target may overlap."""
        for slot in self._slots_at(region, target, width):
            self._solver.flow(source, self._sets_of(slot)[0], _uncertainty(width))

    def _slots_at(self, region: Shared, target: PointsToTarget, width: int) -> Iterator[_Slot]:
        if region.type_name is None or not self._is_own(region.location.root):
            return
        for word in self._host.pointer_words_at(region, target.offset, target.stride, width):
            if word.kind is not PointerKind.VTABLES:
                yield _Slot(region, word)
        if width == 8 and not self._host.has_pointer_at(region, target, width):
            yield _Slot(region, None)

    def _new_sets(self, slot: _Slot) -> tuple[PointsToSet, PointsToSet]:
        stored, offered, loaded, solver = PointsToSet(), PointsToSet(), PointsToSet(), self._solver
        if slot.word:
            offered = stored
        else:
            solver.on_change(stored, lambda new: solver.include(offered, solver.image(new, "aliased", self._if_whole)))
        known = self._of_root[slot.region.location.root]
        known.append((slot, offered, loaded))
        for other, others_offered, others_loaded in known:
            if slot.may_be_in(other) or other.may_be_in(slot):
                solver.flow(offered, others_loaded)
                solver.flow(others_offered, loaded)
        return stored, loaded

    def _if_whole(self, target: PointsToTarget) -> PointsToTarget | None:
        return target if target.uncertainty is not Uncertainty.PARTIAL and self._is_pointer(target) else None


def _uncertainty(width: int) -> Uncertainty:
    return Uncertainty.SOME if width == 8 else Uncertainty.PARTIAL
