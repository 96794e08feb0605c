"""The kinds of memory that a kernel's pointers lead to, and what the host's types say is in them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cppyy_cuda.link.analysis.effects import AbstractLocation, Effect, Effects
from cppyy_cuda.link.analysis.solver import Cells, PointsToSet, PointsToTarget, Region, Solver, Uncertainty
from cppyy_cuda.marshal import pointer_maps
from cppyy_cuda.marshal.image import IN_ROOT, Schema
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.pointer_maps import PointerWord
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.rewrite.generated import AddressTable

_MAY_BE_ON_THE_DEVICE = (PointerKind.RAW, PointerKind.SHARED, PointerKind.UNSURE)


@dataclass(eq=False, kw_only=True)
class Code(Region):
    name: str


@dataclass(eq=False, kw_only=True)
class Shared(Region):
    """Memory that all threads see. If it comes from the host, it has a shape."""

    location: AbstractLocation
    shape: str | None = None
    label: str = ""
    self_pointers: tuple[int, ...] = ()
    is_counter: bool = False


@dataclass(eq=False, kw_only=True)
class Stray(Region):
    """Stands for a word that was loaded from behind a raw pointer, where the type has no pointer."""

    source: AbstractLocation


class HostMemory:
    def __init__(
        self, solver: Solver, effects: Effects, schemas: Mapping[str, Schema], address_table: AddressTable
    ) -> None:
        self.solver, self.effects, self.address_table = solver, effects, address_table
        self.address_table_region = Region()  # The catalogue's kernel writes vtable and function pointers here.
        self._regions: dict[tuple[AbstractLocation, str], Shared] = {}
        self._strays: dict[AbstractLocation, Stray] = {}
        self._loads: dict[tuple[Shared, int, int, int], PointsToSet] = {}
        self._classes: dict[str, set[tuple[str, int]]] = defaultdict(set)
        for dynamic_type in (dynamic_type for schema in schemas.values() for dynamic_type in schema.dynamic_types):
            if dynamic_type.offset >= 0:
                self._classes[dynamic_type.field_key.target].add((dynamic_type.name, dynamic_type.offset))

    def links_at(self, region: Shared, offset: int, stride: int, width: int) -> Iterator[PointerWord]:
        """Behind a pointer there may be an array, so its links repeat."""
        assert region.shape is not None
        if region.location.field_key != IN_ROOT:
            stride = math.gcd(stride, pointer_maps.pointer_map_of(region.shape).size)
        for link in pointer_maps.links(region.shape):
            step, distance = math.gcd(stride, link.stride), link.offset + 7 - offset
            if 0 <= (distance % step if step else distance) < width + 7:
                yield link

    @staticmethod
    def is_exact(region: Shared, stride: int) -> bool:
        """Says whether an access with this stride is at one place in each element."""
        size = pointer_maps.pointer_map_of(region.shape or "void").size
        return stride == 0 or (region.location.field_key != IN_ROOT and size > 0 and stride % size == 0)

    def load(self, region: Shared, offset: int, stride: int, width: int) -> PointsToSet:
        """Gives what the host may have put there."""
        key = region, offset, stride, width
        if key not in self._loads:
            self._loads[key] = value = PointsToSet()
            links = list(self.links_at(region, offset, stride, width))
            for link in links:
                is_sure = self.is_exact(region, stride) and not link.stride
                self._lead_on(
                    region,
                    link,
                    value,
                    Uncertainty.PIECE if width < 8 else Uncertainty.NONE if is_sure else Uncertainty.SOME,
                )
            if not links and width == 8 and region.location.field_key != IN_ROOT and not region.location.is_owned:
                stray = self._strays.setdefault(region.location, Stray(source=region.location))
                self.solver.add(value, PointsToTarget(stray, Uncertainty.NONE))
        return self._loads[key]

    def _lead_on(self, holder: Shared, link: PointerWord, value: PointsToSet, doubt: Uncertainty) -> None:
        if link.offset in holder.self_pointers:
            return self.solver.add(value, PointsToTarget(holder, Uncertainty.NONE, 0, 1).doubted(doubt))
        if link.kind is PointerKind.VTABLES:
            if link.target in self.address_table.classes:
                offset = self.address_table.offsets[link.target] + link.offset - link.holder_offset
                self._from_address_table(offset, value, doubt)
            return
        field_key = FieldKey(link.label or holder.label, link.target)
        is_owned = (
            holder.location.is_owned or holder.location.field_key == IN_ROOT
        ) and link.kind not in _MAY_BE_ON_THE_DEVICE
        location, shapes = AbstractLocation(holder.location.root, field_key, is_owned), {(link.points_to, 0)}
        if link.kind in (PointerKind.FUNCTION, PointerKind.METHOD):
            shapes = {("void", 0)}
            for callee in self.address_table.callees:
                if callee.pointer_type == link.target:
                    self._from_address_table(self.address_table.offsets[callee], value, doubt)
        elif pointer_maps.pointer_map_of(link.points_to).key and link.kind in (
            PointerKind.RAW,
            PointerKind.SHARED,
            PointerKind.OWNER,
        ):
            shapes |= self._classes[link.target]
        for shape, offset in shapes:
            if (location, shape) not in self._regions:
                is_counter = link.kind is PointerKind.COUNTER
                self._regions[location, shape] = Shared(
                    location=location, shape=shape, label=field_key.label, is_counter=is_counter
                )
            self.solver.add(
                value, PointsToTarget(self._regions[location, shape], Uncertainty.NONE, offset).doubted(doubt)
            )

    def _from_address_table(self, offset: int, value: PointsToSet, doubt: Uncertainty) -> None:
        self.solver.flow(self.solver.loaded_from(self.address_table_region, Cells(offset // 8, 0)), value, doubt)

    def note_access(self, region: Shared, aim: PointsToTarget, width: int, *, is_number: bool) -> None:
        locations = self.effects.locations
        locations[Effect.READ].add(region.location)
        if region.shape is None:
            return
        self.effects.shapes.add(region.shape)
        if aim.stride or not 0 <= aim.offset <= pointer_maps.pointer_map_of(region.shape).size - width:
            locations[Effect.INDEXED].add(region.location)
            if is_number and aim.doubt is Uncertainty.NONE and self.has_pointer_at(region, aim, width):
                locations[Effect.PUNNED].add(region.location)

    def has_pointer_at(self, region: Shared, aim: PointsToTarget, width: int) -> bool:
        if region.shape is None or not self.is_exact(region, aim.stride):
            return False
        links = self.links_at(region, aim.offset, aim.stride, width)
        return any(link.is_always_there and not link.stride and link.kind is not PointerKind.UNSURE for link in links)
