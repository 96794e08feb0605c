"""Makes the pointer map of a class that only a source file defines, such as the implementation behind a handle.

libclang's layout of the class comes in. Each member whose type Cling knows at the same size gets Cling's map. Every
word of any other member is marked as unsure, so the walk refuses the object if such a word looks like an address.
"""

import re
from collections.abc import Callable, Iterator

from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.marshal.host_program import HiddenClass, SourceMember
from cppyy_cuda.marshal.map_names import ANONYMOUS
from cppyy_cuda.marshal.pointer_fields import ANY_FUNCTION, COUNTER, PointerField, PointerKind, PointerMap

_MapOf = Callable[[str], PointerMap]
_HiddenClassOf = Callable[[str], HiddenClass | None]


def map_of(name: str, hidden: HiddenClass, pointer_map_of: _MapOf, hidden_class: _HiddenClassOf) -> PointerMap:
    """Gives the map of `hidden`. The two functions look up the types of its members, as `PointerMaps` does.

    The map is that of an unknown type if the class is polymorphic and its base is not, as the base has then moved.
    """
    try:
        fields = tuple(_fields(name, hidden, pointer_map_of, hidden_class))
    except LookupError:
        return PointerMap(name, is_invented=True)
    vtable_key = name if hidden.is_polymorphic else ""
    return PointerMap(name, hidden.size, hidden.align, fields, vtable_key, is_invented=True, source_file=hidden.file)


def _fields(
    name: str, hidden: HiddenClass, pointer_map_of: _MapOf, hidden_class: _HiddenClassOf
) -> Iterator[PointerField]:
    if hidden.is_polymorphic:
        yield PointerField(PointerKind.VTABLES, 0, name)
    for member in hidden.members:
        label = f"{name.replace(ANONYMOUS, '')}::{member.name}" if member.name.isidentifier() else ""
        fields = _fields_of_member(member, pointer_map_of, hidden_class)
        if not member.name:  # It is the base, whose vtable pointer is now that of this class.
            others = [field for field in fields if field.kind is not PointerKind.VTABLES or field.offset]
            if hidden.is_polymorphic and others == fields:
                raise LookupError(name)
            fields = others
        for index in range(member.repeats):
            yield from (field.inside(member.offset + index * member.size, label) for field in fields)


def _fields_of_member(member: SourceMember, pointer_map_of: _MapOf, hidden_class: _HiddenClassOf) -> list[PointerField]:
    if member.kind == "pointer":
        return [PointerField(PointerKind.RAW, 0, member.type_name)]
    if member.kind == "function":
        is_of_numbers = set(re.findall(r"[^\s(),]+", member.type_name)) <= lexer.KEYWORDS  # Cling knows such a type.
        pointer_type = member.type_name.replace(" (", "(*)(", 1).replace(", ", ",")
        return [PointerField(PointerKind.FUNCTION, 0, pointer_type if is_of_numbers else ANY_FUNCTION)]
    if member.kind == "unsure":
        return _unsure(member)
    _, arguments = type_names.template_of(member.type_name)
    if member.type_name.startswith("std::") and arguments and hidden_class(arguments[0].removeprefix("const ")):
        return _fields_of_container(member.type_name) or _unsure(member)
    known = pointer_map_of(member.type_name)
    return list(known.fields) if known.size == member.size else _unsure(member)


def _fields_of_container(name: str) -> list[PointerField] | None:
    """Gives the fields of a container of a hidden class, which Cling cannot instantiate, if its layout is fixed."""
    template, arguments = type_names.template_of(name)
    has_defaults = all(argument.startswith(("std::allocator<", "std::default_delete<")) for argument in arguments[1:])
    if not arguments or not has_defaults or "[" in arguments[0]:
        return None
    element = arguments[0].removeprefix("const ")
    return {
        "std::vector": [PointerField(PointerKind.VECTOR, 0, element)],
        "std::unique_ptr": [PointerField(PointerKind.OWNER, 0, element)],
        "std::shared_ptr": [
            PointerField(PointerKind.SHARED, 0, element, other=8),
            PointerField(PointerKind.COUNTER, 8, COUNTER),
        ],
    }.get(template)


def _unsure(member: SourceMember) -> list[PointerField]:
    return [PointerField(PointerKind.UNSURE, offset) for offset in range(0, member.size - 7, 8)]
