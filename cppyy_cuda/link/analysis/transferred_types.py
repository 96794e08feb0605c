"""The types whose objects go from the host to the device, and what the device must be compiled with for them."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.marshal import pointer_maps
from cppyy_cuda.marshal.image import IN_ROOT, Schema
from cppyy_cuda.marshal.pointer_fields import Kind
from cppyy_cuda.marshal.walker import Lead
from cppyy_cuda.rewrite.generated import Catalogue


@dataclass(frozen=True)
class Use:
    """What a kernel has been seen to reach. A raw pointer that it does not follow may lead to anything."""

    leads: frozenset[Lead] = frozenset()
    shapes: frozenset[str] = frozenset()

    def with_effects(self, effects: Effects) -> "Use":
        return Use(self.leads | effects.leads(Effect.READ, Effect.COMPARED), self.shapes | effects.shapes)


@dataclass(frozen=True)
class Crossing:
    classes: frozenset[str]  # Their layouts are checked.
    catalogue: Catalogue

    def covers(self, other: "Crossing") -> bool:
        return other.classes <= self.classes and self.catalogue.covers(other.catalogue)


def _with_elements(shapes: Set[str]) -> set[str]:
    """Most kernels read what their vectors hold, so this saves compiling again."""
    elements = {link.target for shape in shapes for link in pointer_maps.links(shape) if link.kind is Kind.VECTOR}
    return {*shapes, *elements}


def of(schemas: Iterable[Schema], use: Use) -> Crossing:
    shapes, polymorphic, callees = set(use.shapes), set(), set()
    for schema in schemas:
        shapes |= _with_elements({schema.root})
        for sighting in schema.sightings:
            if sighting.is_owned or sighting.lead in use.leads or sighting.lead == IN_ROOT:
                shapes.add(sighting.name)
                if sighting.has_vtables:
                    polymorphic.add(sighting.name)
        callees |= {callee for lead, callee in schema.callees if lead in use.leads and callee.name}
    classes = frozenset().union(*map(pointer_maps.classes_in, shapes))
    return Crossing(classes, Catalogue(tuple(sorted(polymorphic)), tuple(sorted(callees))))
