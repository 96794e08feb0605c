"""The records that say where a type holds addresses, and what each of them points to.

A `PointerMap` is what a precise garbage collector has for each type. pointer_maps.py makes them, and the walk in
headers/ reads them. A map is known by a name, which is the C++ type's where there is one.
"""

from dataclasses import dataclass, replace
from enum import IntEnum, auto


class PointerKind(IntEnum):
    """How the walk follows a `PointerField`, and what its `count` and `other` mean. records.h has the same list."""

    RAW = 0  # It may point anywhere, to any number of objects.
    OWNER = auto()  # It points to one object. With a `count`, that is a number, and may be the first of an array.
    SHARED = auto()  # It is a shared_ptr's or weak_ptr's, whose counter is at `other`. `count` has the flags below.
    COUNTER = auto()  # It points to the control block of a shared_ptr.
    VECTOR = auto()  # These three pointers are to the start, the end and the end of the capacity.
    BITS = auto()  # This is a std::vector<bool>.
    COUNTED = auto()  # It points to as many objects as the number at `other` says, and `count` more.
    DEQUE = auto()  # This is a std::deque.
    INNER = auto()  # It points to a part of the same container, which the walk reaches through another field.
    HEAD = auto()  # This is no pointer, but the place where a list's last node points.
    NEXT = auto()  # It points to one node of a list, or to the head.
    INLINE = auto()  # These are `count` objects in place, as in a member array.
    CHOICE = auto()  # This is an object in place, which exists if the byte at `other` equals `count`.
    VTABLES = auto()  # This is the start of a complete object that has vtable pointers.
    FUNCTION = auto()  # It points to a function.
    METHOD = auto()  # It points to a member function.
    UNSURE = auto()  # It is in a union, or in a class of unknown members, so it may be no pointer at all.
    KEYED = auto()  # Its container is ordered or hashed by addresses, which a copy would change.


# A field of another kind is one pointer.
_POINTER_OFFSETS: dict[PointerKind, tuple[int, ...]] = {
    PointerKind.VECTOR: (0, 8, 16),
    PointerKind.BITS: (0, 16, 32),
    PointerKind.DEQUE: (0, *range(16, 80, 8)),
    PointerKind.HEAD: (),
    PointerKind.INLINE: (),
    PointerKind.CHOICE: (),
}
TO_A_NUMBER, IS_WEAK = 1, 2  # These are the flags of a smart pointer.
COUNTER = "a counter"  # This is the target of a shared_ptr's second pointer.
ANY_FUNCTION = "void(*)()"  # This stands for a pointer to a function whose type Cling may not know.
DEQUE_MAP_WORDS = (0, 40, 72)  # These point to a deque's map of buffers, and its other pointers to elements.


@dataclass(frozen=True)
class PointerField:
    """A pointer at `offset` in a type, or a group of pointers that are followed together, as a vector's three are."""

    kind: PointerKind
    offset: int
    target: str = "void"  # This names the map of what it points to.
    label: str = ""  # This is the member as the user knows it. A standard class goes by whatever holds it.
    count: int = 0
    other: int = 0  # This is the offset of a second member that the kind needs.

    @property
    def pointer_offsets(self) -> tuple[int, ...]:
        """Gives the offset of each address in the field, without those of objects that it has in place."""
        return tuple(self.offset + offset for offset in _POINTER_OFFSETS.get(self.kind, (0,)))

    def inside(self, offset: int, label: str) -> "PointerField":
        """Gives this field as seen from an outer object, which has this one's type as the member `label`."""
        return replace(self, offset=self.offset + offset, other=self.other + offset, label=self.label or label)


@dataclass(frozen=True, eq=False)
class PointerMap:
    """The size, alignment and pointer fields of a type. The size is 0 if nothing is known of it."""

    name: str
    size: int = 0
    align: int = 1
    fields: tuple[PointerField, ...] = ()
    vtable_key: str = ""  # This is set for a class with vtable pointers, and is the same under each of its names.
    is_invented: bool = False  # Cling does not know the name, as with "a node of std::list<int>".
    source_file: str = ""  # This defines the class, if Cling has no definition of it.
    key_type: str = ""  # For a node of an associative container, this names the map of its key.


@dataclass(frozen=True)
class PointerWord:
    """Eight bytes of a type that hold an address. With a stride, so do those at every multiple of it from there."""

    offset: int
    stride: int
    label: str
    kind: PointerKind
    target: str  # With the label, this makes the field's key.
    points_to: str  # This names the map of what is there, which is the target except in a deque's map of buffers.
    holder_offset: int = 0  # For a vtable pointer, this is where its complete object starts.
    is_always_there: bool = True  # It is not inside an optional or a variant.


def rounded_up(size: int, align: int) -> int:
    """Gives the least multiple of `align` that is at least `size`."""
    return -(-size // align) * align
