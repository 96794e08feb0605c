"""The types whose objects go from the host to the device, and what the device must be compiled with for them."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.marshal import pointer_maps
from cppyy_cuda.marshal.image import IN_ROOT, Schema
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.rewrite.generated import AddressTable


@dataclass(frozen=True)
class ObservedUse:
    """What a kernel has been seen to reach. A raw pointer that it does not follow may lead to anything."""

    field_keys: frozenset[FieldKey] = frozenset()
    type_names: frozenset[str] = frozenset()

    def with_effects(self, effects: Effects) -> "ObservedUse":
        return ObservedUse(
            self.field_keys | effects.field_keys(Effect.READ, Effect.COMPARED), self.type_names | effects.shapes
        )


@dataclass(frozen=True)
class TransferredTypes:
    classes: frozenset[str]  # Their layouts are checked.
    address_table: AddressTable

    def covers(self, other: "TransferredTypes") -> bool:
        return other.classes <= self.classes and self.address_table.covers(other.address_table)


def _with_elements(shapes: Set[str]) -> set[str]:
    """Most kernels read what their vectors hold, so this saves compiling again."""
    elements = {
        link.target for shape in shapes for link in pointer_maps.links(shape) if link.kind is PointerKind.VECTOR
    }
    return {*shapes, *elements}


def of(schemas: Iterable[Schema], use: ObservedUse) -> TransferredTypes:
    shapes, polymorphic, callees = set(use.type_names), set(), set()
    for schema in schemas:
        shapes |= _with_elements({schema.root})
        for dynamic_type in schema.dynamic_types:
            if dynamic_type.is_owned or dynamic_type.field_key in use.field_keys or dynamic_type.field_key == IN_ROOT:
                shapes.add(dynamic_type.name)
                if dynamic_type.has_vtables:
                    polymorphic.add(dynamic_type.name)
        callees |= {callee for field_key, callee in schema.callees if field_key in use.field_keys and callee.name}
    classes = frozenset().union(*map(pointer_maps.classes_in, shapes))
    return TransferredTypes(classes, AddressTable(tuple(sorted(polymorphic)), tuple(sorted(callees))))
