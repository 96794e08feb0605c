"""The kinds of memory that a kernel's pointers lead to, and what the host's types say is in them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cppyy_cuda.link.analysis.effects import Effect, Effects, Thing
from cppyy_cuda.link.analysis.solver import Aim, Cells, Doubt, Region, Solver, Value
from cppyy_cuda.marshal import pointer_maps
from cppyy_cuda.marshal.image import IN_ROOT, Schema
from cppyy_cuda.marshal.pointer_fields import Kind
from cppyy_cuda.marshal.pointer_maps import Link
from cppyy_cuda.marshal.walker import Lead
from cppyy_cuda.rewrite.generated import Catalogue

_MAY_BE_ON_THE_DEVICE = (Kind.RAW, Kind.SHARED, Kind.UNSURE)


@dataclass(eq=False, kw_only=True)
class Code(Region):
    name: str


@dataclass(eq=False, kw_only=True)
class Shared(Region):
    """Memory that all threads see. If it comes from the host, it has a shape."""

    thing: Thing
    shape: str | None = None
    label: str = ""
    self_pointers: tuple[int, ...] = ()
    is_counter: bool = False


@dataclass(eq=False, kw_only=True)
class Stray(Region):
    """Stands for a word that was loaded from behind a raw pointer, where the type has no pointer."""

    source: Thing


class HostMemory:
    def __init__(self, solver: Solver, effects: Effects, schemas: Mapping[str, Schema], catalogue: Catalogue) -> None:
        self.solver, self.effects, self.catalogue = solver, effects, catalogue
        self.catalogue_region = Region()  # The catalogue's kernel writes vtable and function pointers here.
        self._regions: dict[tuple[Thing, str], Shared] = {}
        self._strays: dict[Thing, Stray] = {}
        self._loads: dict[tuple[Shared, int, int, int], Value] = {}
        self._classes: dict[str, set[tuple[str, int]]] = defaultdict(set)
        for sighting in (sighting for schema in schemas.values() for sighting in schema.sightings):
            if sighting.offset >= 0:
                self._classes[sighting.lead.target].add((sighting.name, sighting.offset))

    def links_at(self, region: Shared, offset: int, stride: int, width: int) -> Iterator[Link]:
        """Behind a pointer there may be an array, so its links repeat."""
        assert region.shape is not None
        if region.thing.lead != IN_ROOT:
            stride = math.gcd(stride, pointer_maps.shape_of(region.shape).size)
        for link in pointer_maps.links(region.shape):
            step, distance = math.gcd(stride, link.stride), link.offset + 7 - offset
            if 0 <= (distance % step if step else distance) < width + 7:
                yield link

    @staticmethod
    def is_exact(region: Shared, stride: int) -> bool:
        """Says whether an access with this stride is at one place in each element."""
        size = pointer_maps.shape_of(region.shape or "void").size
        return stride == 0 or (region.thing.lead != IN_ROOT and size > 0 and stride % size == 0)

    def load(self, region: Shared, offset: int, stride: int, width: int) -> Value:
        """Gives what the host may have put there."""
        key = region, offset, stride, width
        if key not in self._loads:
            self._loads[key] = value = Value()
            links = list(self.links_at(region, offset, stride, width))
            for link in links:
                is_sure = self.is_exact(region, stride) and not link.stride
                self._lead_on(region, link, value, Doubt.PIECE if width < 8 else Doubt.NONE if is_sure else Doubt.SOME)
            if not links and width == 8 and region.thing.lead != IN_ROOT and not region.thing.is_owned:
                stray = self._strays.setdefault(region.thing, Stray(source=region.thing))
                self.solver.add(value, Aim(stray, Doubt.NONE))
        return self._loads[key]

    def _lead_on(self, holder: Shared, link: Link, value: Value, doubt: Doubt) -> None:
        if link.offset in holder.self_pointers:
            return self.solver.add(value, Aim(holder, Doubt.NONE, 0, 1).doubted(doubt))
        if link.kind is Kind.VTABLES:
            if link.target in self.catalogue.classes:
                offset = self.catalogue.offsets[link.target] + link.offset - link.holder_offset
                self._from_catalogue(offset, value, doubt)
            return
        lead = Lead(link.label or holder.label, link.target)
        is_owned = (holder.thing.is_owned or holder.thing.lead == IN_ROOT) and link.kind not in _MAY_BE_ON_THE_DEVICE
        thing, shapes = Thing(holder.thing.root, lead, is_owned), {(link.points_to, 0)}
        if link.kind in (Kind.FUNCTION, Kind.METHOD):
            shapes = {("void", 0)}
            for callee in self.catalogue.callees:
                if callee.pointer_type == link.target:
                    self._from_catalogue(self.catalogue.offsets[callee], value, doubt)
        elif pointer_maps.shape_of(link.points_to).key and link.kind in (Kind.RAW, Kind.SHARED, Kind.OWNER):
            shapes |= self._classes[link.target]
        for shape, offset in shapes:
            if (thing, shape) not in self._regions:
                is_counter = link.kind is Kind.COUNTER
                self._regions[thing, shape] = Shared(thing=thing, shape=shape, label=lead.label, is_counter=is_counter)
            self.solver.add(value, Aim(self._regions[thing, shape], Doubt.NONE, offset).doubted(doubt))

    def _from_catalogue(self, offset: int, value: Value, doubt: Doubt) -> None:
        self.solver.flow(self.solver.loaded_from(self.catalogue_region, Cells(offset // 8, 0)), value, doubt)

    def note_access(self, region: Shared, aim: Aim, width: int, *, is_number: bool) -> None:
        things = self.effects.things
        things[Effect.READ].add(region.thing)
        if region.shape is None:
            return
        self.effects.shapes.add(region.shape)
        if aim.stride or not 0 <= aim.offset <= pointer_maps.shape_of(region.shape).size - width:
            things[Effect.INDEXED].add(region.thing)
            if is_number and aim.doubt is Doubt.NONE and self.has_pointer_at(region, aim, width):
                things[Effect.PUNNED].add(region.thing)

    def has_pointer_at(self, region: Shared, aim: Aim, width: int) -> bool:
        if region.shape is None or not self.is_exact(region, aim.stride):
            return False
        links = self.links_at(region, aim.offset, aim.stride, width)
        return any(link.is_always_there and not link.stride and link.kind is not Kind.UNSURE for link in links)
