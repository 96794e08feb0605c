"""Works out which types' objects go from the host to the device, and what the kernel must be compiled with for them.

In come the schemas of the arguments and mirrors, and the use that the analysis has seen so far. Out go the classes
whose layouts the device has to check, and the vtables and functions whose device addresses a launch needs. Only what
the kernel uses counts: a raw pointer that it never follows may point to a class that the device cannot even compile.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link.analysis.effects import Effect, Effects
from cppyy_cuda.marshal.image import IN_ROOT, Owned, Schema
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.rewrite.generated import AddressTable, Destructor


@dataclass(frozen=True)
class ObservedUse:
    """The pointer fields, types and destructors that the analysis has seen a kernel use, in any round."""

    field_keys: frozenset[FieldKey] = frozenset()
    type_names: frozenset[str] = frozenset()
    destructors: frozenset[tuple[str, Destructor]] = frozenset()
    disposed: frozenset[Owned] = frozenset()

    def with_effects(self, effects: Effects) -> "ObservedUse":
        """Gives this use together with that of one more analysis."""
        return ObservedUse(
            self.field_keys | effects.field_keys(Effect.READ, Effect.COMPARED),
            self.type_names | effects.type_names,
            self.destructors | effects.destructors,
            self.disposed | effects.disposed,
        )


@dataclass(frozen=True)
class TransferredTypes:
    """What a kernel's units have to contain for the objects that it is given."""

    classes: frozenset[str]  # Their layouts are checked.
    address_table: AddressTable

    def covers(self, other: "TransferredTypes") -> bool:
        """Says whether code that was compiled for these types also serves for the other's."""
        return other.classes <= self.classes and self.address_table.covers(other.address_table)


def _with_elements(type_names: Set[str]) -> set[str]:
    """Adds the element types of their vectors. Most kernels read those, so this saves a round."""
    elements = {
        word.target
        for name in type_names
        for word in pointer_maps.pointer_words(name)
        if word.kind is PointerKind.VECTOR
    }
    return {*type_names, *elements}


def of(schemas: Iterable[Schema], use: ObservedUse) -> TransferredTypes:
    """Gives the types of the roots, of all that they own, and of what the pointer fields in use point to."""
    type_names, polymorphic, callees = set(use.type_names), set(), set()
    for schema in schemas:
        type_names |= _with_elements({schema.root})
        for dynamic_type in schema.dynamic_types:
            if dynamic_type.is_owned or dynamic_type.field_key in use.field_keys or dynamic_type.field_key == IN_ROOT:
                type_names.add(dynamic_type.name)
                if dynamic_type.has_vtables:
                    polymorphic.add(dynamic_type.name)
        callees |= {callee for field_key, callee in schema.callees if field_key in use.field_keys and callee.name}
    classes = frozenset().union(*map(pointer_maps.classes_in, type_names))
    table = AddressTable(
        tuple(sorted(polymorphic)), tuple(sorted(callees)), use.destructors, tuple(sorted(use.disposed))
    )
    return TransferredTypes(classes, table)
