"""The shape of a class that only a source file defines."""

from collections.abc import Callable, Iterator

from cppyy_cuda.marshal import containers
from cppyy_cuda.marshal.from_sources import HiddenClass, Member
from cppyy_cuda.marshal.pointer_fields import ANY_FUNCTION, COUNTER, Kind, Shape, Slot


def _of_container(name: str) -> list[Slot] | None:
    """Cling cannot make a container of a class that it lacks, but these have their pointers at the start."""
    template, arguments = containers.template_of(name)
    has_defaults = all(argument.startswith(("std::allocator<", "std::default_delete<")) for argument in arguments[1:])
    if not arguments or not has_defaults or "[" in arguments[0]:
        return None
    element = arguments[0].removeprefix("const ")
    return {
        "std::vector": [Slot(Kind.VECTOR, 0, element)],
        "std::unique_ptr": [Slot(Kind.OWNER, 0, element)],
        "std::shared_ptr": [Slot(Kind.SHARED, 0, element, other=8), Slot(Kind.COUNTER, 8, COUNTER)],
    }.get(template)


def _unsure(member: Member) -> list[Slot]:
    return [Slot(Kind.UNSURE, offset) for offset in range(0, member.size - 7, 8)]


def _of_one(member: Member, shape_of: Callable[[str], Shape], is_hidden: Callable[[str], object]) -> list[Slot]:
    if member.kind == "pointer":
        return [Slot(Kind.RAW, 0, member.type_name)]
    if member.kind == "function":
        return [Slot(Kind.FUNCTION, 0, ANY_FUNCTION)]
    if member.kind == "unsure":
        return _unsure(member)
    _, arguments = containers.template_of(member.type_name)
    holds_hidden = member.type_name.startswith("std::") and arguments and is_hidden(arguments[0].removeprefix("const "))
    if not holds_hidden and shape_of(member.type_name).size == member.size:
        return list(shape_of(member.type_name).slots)
    return (_of_container(member.type_name) if holds_hidden else None) or _unsure(member)


def _slots(
    name: str, found: HiddenClass, shape_of: Callable[[str], Shape], is_hidden: Callable[[str], object]
) -> Iterator[Slot]:
    if found.is_polymorphic:
        yield Slot(Kind.VTABLES, 0, name)
    for member in found.members:
        label = f"{name.replace('(anonymous namespace)::', '')}::{member.name}" if member.name.isidentifier() else ""
        slots = _of_one(member, shape_of, is_hidden)
        if not member.name:  # It is the base, whose vtable pointer is now that of this class.
            has_vtable = any(slot.kind is Kind.VTABLES and not slot.offset for slot in slots)
            if found.is_polymorphic and not has_vtable:
                raise LookupError(name)
            slots = [slot for slot in slots if slot.kind is not Kind.VTABLES or slot.offset]
        for index in range(member.repeats):
            yield from (slot.inside(member.offset + index * member.size, label) for slot in slots)


def shape(name: str, found: HiddenClass, shape_of: Callable[[str], Shape], is_hidden: Callable[[str], object]) -> Shape:
    try:
        slots = tuple(_slots(name, found, shape_of, is_hidden))
    except LookupError:
        return Shape(name, is_invented=True)
    return Shape(name, found.size, found.align, slots, name if found.is_polymorphic else "", True, found.file)
