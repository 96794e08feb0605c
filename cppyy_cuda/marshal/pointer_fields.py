"""The places in a type that hold addresses, and what each leads to."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto


class PointerKind(IntEnum):
    """records.h has the same list."""

    RAW = 0  # It may point anywhere, to any number of objects.
    OWNER = auto()  # It points to one object. With a `count`, it is to a number, and may be to an array after all.
    SHARED = auto()  # It is a shared_ptr's or weak_ptr's, whose counter is at `other`. `count` has the flags below.
    COUNTER = auto()
    VECTOR = auto()  # These three pointers are to the start, the end and the end of the room.
    BITS = auto()  # This is a std::vector<bool>.
    COUNTED = auto()  # It points to as many objects as the number at `other` says, and `count` more.
    DEQUE = auto()
    INNER = auto()  # It points to a part of the same container, which another slot leads to.
    HEAD = auto()  # This is no pointer, but the place where a list's last node points.
    NEXT = auto()  # It points to one node of a list, or to the head.
    INLINE = auto()  # These are `count` objects in place.
    CHOICE = auto()  # This is an object in place, which exists if the byte at `other` equals `count`.
    VTABLES = auto()  # This is the start of a complete object that has vtable pointers.
    FUNCTION = auto()
    METHOD = auto()
    UNSURE = auto()  # It is in a union, so it may be no pointer now.
    KEYED = auto()  # Its container is ordered or hashed by addresses, which a copy would change.


_WORDS: dict[PointerKind, tuple[int, ...]] = {
    PointerKind.VECTOR: (0, 8, 16),
    PointerKind.BITS: (0, 16, 32),
    PointerKind.DEQUE: (0, *range(16, 80, 8)),
    PointerKind.HEAD: (),
    PointerKind.INLINE: (),
    PointerKind.CHOICE: (),
}
TO_A_NUMBER, IS_WEAK = 1, 2
COUNTER = "a counter"  # This is the target of a shared_ptr's second pointer.
ANY_FUNCTION = "void(*)()"  # This stands for a pointer to a function whose type Cling may not know.
DEQUE_MAP_WORDS = (0, 40, 72)  # These point to a deque's map of buffers, and its other pointers to elements.


@dataclass(frozen=True)
class PointerField:
    kind: PointerKind
    offset: int
    target: str = "void"  # This names the shape that it leads to.
    label: str = ""  # This is the member as the user knows it. A standard class goes by whatever holds it.
    count: int = 0
    other: int = 0

    @property
    def pointer_offsets(self) -> tuple[int, ...]:
        return tuple(self.offset + offset for offset in _WORDS.get(self.kind, (0,)))

    def inside(self, offset: int, label: str) -> "PointerField":
        """Gives this slot as it is in an object that has its type for a member."""
        return replace(self, offset=self.offset + offset, other=self.other + offset, label=self.label or label)


@dataclass(frozen=True, eq=False)
class PointerMap:
    """All that copying a type to the device needs. The size is 0 if nothing is known of it."""

    name: str
    size: int = 0
    align: int = 1
    fields: tuple[PointerField, ...] = ()
    key: str = ""  # This is set for a class with vtable pointers, and is the same under each of its names.
    is_invented: bool = False  # C++ does not know the name.
    home: str = ""  # This is the source file, for a class that Cling has no definition of.


def rounded_up(size: int, align: int) -> int:
    return -(-size // align) * align
