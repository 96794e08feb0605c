"""The shape of a class that only a source file defines."""

from collections.abc import Callable, Iterator

from cppyy_cuda.marshal import containers
from cppyy_cuda.marshal.from_sources import HiddenClass, SourceMember
from cppyy_cuda.marshal.pointer_fields import ANY_FUNCTION, COUNTER, PointerField, PointerKind, PointerMap


def _of_container(name: str) -> list[PointerField] | None:
    """Cling cannot make a container of a class that it lacks, but these have their pointers at the start."""
    template, arguments = containers.template_of(name)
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


def _of_one(
    member: SourceMember, pointer_map_of: Callable[[str], PointerMap], is_hidden: Callable[[str], object]
) -> list[PointerField]:
    if member.kind == "pointer":
        return [PointerField(PointerKind.RAW, 0, member.type_name)]
    if member.kind == "function":
        return [PointerField(PointerKind.FUNCTION, 0, ANY_FUNCTION)]
    if member.kind == "unsure":
        return _unsure(member)
    _, arguments = containers.template_of(member.type_name)
    holds_hidden = member.type_name.startswith("std::") and arguments and is_hidden(arguments[0].removeprefix("const "))
    if not holds_hidden and pointer_map_of(member.type_name).size == member.size:
        return list(pointer_map_of(member.type_name).fields)
    return (_of_container(member.type_name) if holds_hidden else None) or _unsure(member)


def _fields(
    name: str, found: HiddenClass, pointer_map_of: Callable[[str], PointerMap], is_hidden: Callable[[str], object]
) -> Iterator[PointerField]:
    if found.is_polymorphic:
        yield PointerField(PointerKind.VTABLES, 0, name)
    for member in found.members:
        label = f"{name.replace('(anonymous namespace)::', '')}::{member.name}" if member.name.isidentifier() else ""
        fields = _of_one(member, pointer_map_of, is_hidden)
        if not member.name:  # It is the base, whose vtable pointer is now that of this class.
            has_vtable = any(
                pointer_field.kind is PointerKind.VTABLES and not pointer_field.offset for pointer_field in fields
            )
            if found.is_polymorphic and not has_vtable:
                raise LookupError(name)
            fields = [
                pointer_field
                for pointer_field in fields
                if pointer_field.kind is not PointerKind.VTABLES or pointer_field.offset
            ]
        for index in range(member.repeats):
            yield from (pointer_field.inside(member.offset + index * member.size, label) for pointer_field in fields)


def shape(
    name: str, found: HiddenClass, pointer_map_of: Callable[[str], PointerMap], is_hidden: Callable[[str], object]
) -> PointerMap:
    try:
        fields = tuple(_fields(name, found, pointer_map_of, is_hidden))
    except LookupError:
        return PointerMap(name, is_invented=True)
    return PointerMap(name, found.size, found.align, fields, name if found.is_polymorphic else "", True, found.file)
