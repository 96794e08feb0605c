"""The regions of the points-to analysis, and its model of the memory that comes from the host.

No instruction of the kernel stores the pointers that are already in an argument or a mirror. `HostMemory` supplies
them from the types: a load from a pointer field gives a region that stands for all the objects behind that field of
that root. So a linked structure of any size has a few regions, as in a type-based summary of a heap.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import AbstractLocation, Effect, Effects
from cppyy_cuda.link.analysis.solver import (
    Cells,
    PointsToSet,
    PointsToTarget,
    Region,
    Solver,
    Uncertainty,
)
from cppyy_cuda.marshal.image import IN_ROOT, Schema
from cppyy_cuda.marshal.pointer_fields import COUNTER, PointerKind, PointerWord
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.rewrite.generated import AddressTable

_MAY_BE_ON_THE_DEVICE = (PointerKind.RAW, PointerKind.SHARED, PointerKind.UNSURE)


@dataclass(eq=False, kw_only=True)
class Code(Region):
    """A function whose address is taken."""

    name: str


@dataclass(eq=False, kw_only=True)
class Shared(Region):
    """Memory that all threads see, whose accesses are the kernel's effects. If it is from the host, it has a type."""

    location: AbstractLocation
    type_name: str | None = None
    label: str = ""  # This is the user's name for it.
    self_pointers: tuple[int, ...] = ()  # The pointers at these offsets point into the object itself.
    entered_at: int = 0  # The pointers that lead to it point to this offset, as that of a base class.
    is_counter: bool = False  # It is the control block of a shared_ptr.


class HostMemory:
    """Answers loads from typed host memory, and records in `effects` how that memory is accessed."""

    def __init__(
        self, solver: Solver, effects: Effects, schemas: Mapping[str, Schema], address_table: AddressTable
    ) -> None:
        self.solver, self.effects, self.address_table = solver, effects, address_table
        self.address_table_region = Region()  # The address table's kernel writes vtable and function pointers here.
        self._regions: dict[tuple[AbstractLocation, str], Shared] = {}
        self._loads: dict[tuple[Shared, int, int, int], PointsToSet] = {}
        self._classes: dict[str, set[tuple[str, int]]] = defaultdict(set)
        for dynamic_type in (dynamic_type for schema in schemas.values() for dynamic_type in schema.dynamic_types):
            if dynamic_type.offset >= 0:
                self._classes[dynamic_type.field_key.target].add((dynamic_type.name, dynamic_type.offset))

    def pointer_words_at(self, region: Shared, offset: int, stride: int, width: int) -> Iterator[PointerWord]:
        """Gives the pointers of the region's type that an access of `width` bytes may overlap.

        Behind a pointer there may be an array, so there the type repeats. So it does past the ends of a root.
        """
        assert region.type_name is not None
        size = pointer_maps.pointer_map_of(region.type_name).size
        if region.location.field_key != IN_ROOT or not 0 <= offset < size:
            stride = math.gcd(stride, size)
        for word in pointer_maps.pointer_words(region.type_name):
            step, distance = math.gcd(stride, word.stride), word.offset + 7 - offset
            if 0 <= (distance % step if step else distance) < width + 7:
                yield word

    @staticmethod
    def is_exact(region: Shared, stride: int) -> bool:
        """Says whether an access with this stride is at one place in each element."""
        size = pointer_maps.pointer_map_of(region.type_name or "void").size
        return stride == 0 or (size > 0 and stride % size == 0)

    def load(self, region: Shared, offset: int, stride: int, width: int) -> PointsToSet:
        """Gives the set of the pointers that the host may have put at this place."""
        key = region, offset, stride, width
        if key not in self._loads:
            self._loads[key] = value = PointsToSet()
            for word in self.pointer_words_at(region, offset, stride, width):
                is_sure = self.is_exact(region, stride) and not word.stride
                uncertainty = Uncertainty.PARTIAL if width < 8 else Uncertainty.NONE if is_sure else Uncertainty.SOME
                if word.offset in region.self_pointers:
                    self.solver.add(value, PointsToTarget(region, Uncertainty.NONE, 0, 1).with_uncertainty(uncertainty))
                    # That field of another element may point elsewhere.
                    if stride == 0 and abs(offset - word.offset) < max(width, 8):
                        continue
                self._add_pointees(region, word, value, uncertainty)
        return self._loads[key]

    def _add_pointees(self, holder: Shared, word: PointerWord, value: PointsToSet, uncertainty: Uncertainty) -> None:
        """Adds to `value` what one pointer of `holder` may point to: objects of each dynamic type, or code."""
        if word.kind is PointerKind.VTABLES:
            if word.target in self.address_table.classes:
                offset = self.address_table.offsets[word.target] + word.offset - word.holder_offset
                self.from_address_table(offset, value, uncertainty)
            return
        field_key = FieldKey(word.label or holder.label, word.target)
        is_owned = (
            holder.location.is_owned or holder.location.field_key == IN_ROOT
        ) and word.kind not in _MAY_BE_ON_THE_DEVICE
        location, pointees = AbstractLocation(holder.location.root, field_key, is_owned), {(word.points_to, 0)}
        if word.kind in (PointerKind.FUNCTION, PointerKind.METHOD):
            pointees = {("void", 0)}
            for callee in self.address_table.callees:
                if callee.pointer_type == word.target:
                    self.from_address_table(self.address_table.offsets[callee], value, uncertainty)
        elif pointer_maps.pointer_map_of(word.points_to).vtable_key and word.kind in (
            PointerKind.RAW,
            PointerKind.SHARED,
            PointerKind.OWNER,
        ):
            pointees |= self._classes[word.target]
        for type_name, offset in pointees:
            target = PointsToTarget(self.region(location, type_name, offset), Uncertainty.NONE, offset)
            self.solver.add(value, target.with_uncertainty(uncertainty))

    def region(self, location: AbstractLocation, type_name: str, entered_at: int) -> Shared:
        """Gives the region of the objects of one type behind a pointer field."""
        if (location, type_name) not in self._regions:
            self._regions[location, type_name] = Shared(
                location=location,
                type_name=type_name,
                label=location.field_key.label,
                entered_at=entered_at,
                is_counter=type_name == COUNTER,
            )
        return self._regions[location, type_name]

    @property
    def regions(self) -> Iterable[Shared]:
        """The regions behind pointer fields."""
        return self._regions.values()

    def from_address_table(self, offset: int, value: PointsToSet, uncertainty: Uncertainty) -> None:
        """A launch takes the device's vtable and function pointers from the address table, so the analysis does too."""
        self.solver.flow(self.solver.loaded_from(self.address_table_region, Cells(offset // 8, 0)), value, uncertainty)

    def note_access(self, region: Shared, target: PointsToTarget, width: int, *, is_number: bool) -> None:
        """Records a load or store. `is_number` says that its type or width rules out a pointer."""
        locations = self.effects.locations
        locations[Effect.READ].add(region.location)
        if region.type_name is None:
            return
        self.effects.type_names.add(region.type_name)
        if target.stride or not 0 <= target.offset <= pointer_maps.pointer_map_of(region.type_name).size - width:
            locations[Effect.INDEXED].add(region.location)
            if is_number and target.uncertainty is Uncertainty.NONE and self.has_pointer_at(region, target, width):
                locations[Effect.PUNNED].add(region.location)

    def has_pointer_at(self, region: Shared, target: PointsToTarget, width: int) -> bool:
        """Says whether an access is certain to overlap a pointer of the region's type."""
        if region.type_name is None or not self.is_exact(region, target.stride):
            return False
        words = self.pointer_words_at(region, target.offset, target.stride, width)
        return any(word.is_always_there and not word.stride and word.kind is not PointerKind.UNSURE for word in words)
