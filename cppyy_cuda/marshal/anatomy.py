"""Where a type holds addresses, and what each leads to: all that copying it to the device needs beyond its bytes."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import layout, probe
from cppyy_cuda.reflect.types import Array, Class, Pointer, Type, Void


class Kind(Enum):
    RAW = auto()  # a pointer or reference that owns nothing
    TEXT = auto()  # a const char*
    VECTOR = auto()
    BITS = auto()  # a std::vector<bool>
    STRING = auto()
    UNIQUE = auto()
    SHARED = auto()
    VTABLES = auto()  # the start of a complete object that has vtable pointers


@dataclass(frozen=True)
class Slot:
    kind: Kind
    offset: int
    label: str  # the member, as the user knows it; empty inside a standard class, for whatever holds that
    target: str = ""  # the type of what it owns, or of the object that has the vtables
    engaged_at: int | None = None  # inside a std::optional: the offset of its flag

    @property
    def pointer_offsets(self) -> tuple[int, ...]:
        inside = {Kind.VECTOR: (0, 8, 16), Kind.BITS: (0, 16, 32), Kind.VTABLES: ()}.get(self.kind, (0,))
        return tuple(self.offset + offset for offset in inside)


def name_of(ctype: Type) -> str:
    if isinstance(ctype, Array):
        return f"cppyy_cuda::Type<{name_of(ctype.element)}>[{ctype.count}]"
    return ctype.name.replace("(anonymous namespace)::", "").replace("(anonymous)::", "")


@functools.cache
def type_of(name: str) -> Type | None:
    try:
        return probe.any_type_named(name)
    except Refusal:
        return None


def size_of(name: str) -> int:
    ctype = type_of(name)
    return 0 if ctype is None or isinstance(ctype, Void) else ctype.size


_slots: dict[str, tuple[Slot, ...]] = {}


def slots(name: str) -> tuple[Slot, ...]:
    if name not in _slots:
        _slots[name] = tuple(_slots_of_type(type_of(name), name, ""))
    return _slots[name]


def has_slots(name: str) -> bool:
    ctype = type_of(name)
    ctype = ctype.innermost if isinstance(ctype, Array) else ctype
    return (
        isinstance(ctype, Pointer) or isinstance(ctype, Class) and layout.holds_addresses(name_of(ctype), vtables=True)
    )


def _repeated(one: list[Slot], count: int, stride: int) -> Iterator[Slot]:
    return (_moved(slot, index * stride) for index in range(count if one else 0) for slot in one)


def _moved(slot: Slot, by: int) -> Slot:
    return replace(slot, offset=slot.offset + by, engaged_at=None if slot.engaged_at is None else slot.engaged_at + by)


def _slots_of_type(ctype: Type | None, name: str, label: str) -> Iterator[Slot]:
    if isinstance(ctype, Pointer):
        yield Slot(Kind.TEXT if ctype.name == "const char*" else Kind.RAW, 0, label)
    elif isinstance(ctype, Array):
        one = list(_slots_of_type(ctype.element, name_of(ctype.element), label))
        yield from _repeated(one, ctype.count, ctype.element.size)
    elif isinstance(ctype, Class) and "(*" in ctype.name.rpartition(">")[2]:
        yield Slot(Kind.RAW, 0, label)
    elif isinstance(ctype, Class):
        yield from _slots_of_class(ctype, name, label)


def _owner(cls: Class, name: str, label: str) -> Slot | None:
    """The standard classes whose memory is copied along. The sizes rule out allocators and deleters with state."""
    template = cls.name.partition("<")[0]
    if template == "std::vector" and cls.size in (24, 40):
        element = type_of(f"{name}::value_type")
        bits = element is not None and element.name == "bool"
        if element is not None and cls.size == (40 if bits else 24):
            return Slot(Kind.BITS if bits else Kind.VECTOR, 0, label, "char" if bits else name_of(element))
    if cls.name in ("std::string", "std::basic_string<char>") and cls.size == 32:
        return Slot(Kind.STRING, 0, label, "char")
    kind = {("std::unique_ptr", 8): Kind.UNIQUE, ("std::shared_ptr", 16): Kind.SHARED}.get((template, cls.size))
    element = type_of(f"{name}::element_type") if kind and "[]" not in cls.name else None
    return Slot(kind, 0, label, name_of(element)) if kind and element and size_of(name_of(element)) else None


def _slots_of_class(cls: Class, name: str, label: str) -> Iterator[Slot]:
    if owner := _owner(cls, name, label):
        yield owner
        return
    if cls.name.startswith("std::optional<") and (value := type_of(f"{name}::value_type")):
        inside = _slots_of_type(value, name_of(value), label)
        yield from (replace(slot, engaged_at=size_of(name_of(value))) for slot in inside)
        return
    standard = cls.name.startswith(("std::", "__gnu"))
    if not standard and (cls.polymorphic or layout.virtual_bases(name)):
        yield Slot(Kind.VTABLES, 0, label, name)
    fields = layout.all_fields(name)
    starts = [field.offset for field in fields if field.member.size > 1]
    for field in fields:
        # Which member of a union is in use cannot be told, so its bytes stay as they are.
        if field.is_number or starts.count(field.offset) > 1:
            continue
        inner = label if standard else f"{cls.name}::{field.name}"
        if field.is_address:
            one, stride = [Slot(Kind.TEXT if field.type_name == "const char*" else Kind.RAW, 0, inner)], 8
        elif layout.holds_addresses(field.type_name, vtables=True):
            member = type_of(field.type_name)
            one = list(_slots_of_type(member, field.type_name, inner))
            stride = size_of(field.type_name)
        else:
            continue
        yield from (_moved(slot, field.offset) for slot in _repeated(one, math.prod(field.member.extents), stride))
