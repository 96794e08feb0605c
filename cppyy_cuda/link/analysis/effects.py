"""The result of the points-to analysis: what a kernel may do to the memory that it shares with the host.

This is mod/ref information, as plain data. The checks refuse a kernel by it, placement.py decides by it which arguments
to copy, and a launch reads from it which pointers it has to follow.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from cppyy_cuda.link.analysis.publishing import Publishing
from cppyy_cuda.marshal import walker
from cppyy_cuda.marshal.image import IN_ROOT, Owned, WordUse
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.rewrite.generated import Destructor


class AbstractLocation(NamedTuple):
    """A variable or an argument, or with a `field_key` all the memory behind that pointer field of it.

    For example, every node that `tree` leads to through `Node::left` is one location.
    """

    root: str  # This is a variable's symbol, or an argument's name.
    field_key: FieldKey = IN_ROOT
    is_owned: bool = False  # It is sure to be a copy of host memory. A raw pointer may lead to a device array.


class StrayPlace(NamedTuple):
    """Words that the kernel may use as addresses, though their type has no pointer there.

    They are the `size` bytes at `offset` from where the pointers of `field_key` point, plus any multiple of `stride`.

    A place `is_blurred` if the use is uncertain and the memory is a buffer of smaller numbers, or a type too intricate
    to be searched member by member. A word there that looks like an address is most likely stale, or is one by chance.
    """

    field_key: FieldKey
    offset: int
    stride: int
    size: int
    use: WordUse
    is_blurred: bool
    bias: int  # This and the next are for a self-relative pointer, as in `Place` of addresses.h.
    object_size: int


class Effect(Enum):
    """A kind of use that a kernel may make of an abstract location."""

    READ = auto()  # It is accessed in any way, or called.
    COMPARED = auto()  # Its address is compared with that of something else, or subtracted.
    INDEXED = auto()  # It is accessed at an offset that varies, or beyond its type.
    PUNNED = auto()  # A number is read where an array of its type would have a pointer.
    STRAYED = auto()  # An address can only have come from a word of it where its type has no pointer.
    XORED = auto()  # An address may be the XOR of such a word and a pointer.
    RELATIVE = auto()  # A word of it is added to its own address.
    WRITTEN = auto()  # A store's address is known to point to it.
    PERHAPS_WRITTEN = auto()  # A write can be neither shown nor ruled out.
    REWIRED = auto()  # One of its pointers is set, or it is freed.
    FREED = auto()  # It may be freed or reallocated.
    ATOMIC = auto()  # An atomic operation's address is known to point to it.
    GLOBAL = auto()  # An instruction that works only on global memory may access it, as `__ldg` and atomics do.
    SUBSCRIPTED = auto()  # It has a map that no thread may grow, and `map[key]` stops if the key is missing.
    COUNTED = auto()  # It is a shared_ptr's counter, and the kernel may copy or drop such a pointer.


@dataclass
class Effects:
    """The abstract locations that each effect applies to. An empty one is that of a kernel that shares nothing."""

    locations: dict[Effect, set[AbstractLocation]] = field(default_factory=lambda: defaultdict(set))
    strays: dict[str, set[StrayPlace]] = field(default_factory=dict)  # The key is a root.
    computed_from: set[str] = field(default_factory=set)  # An address may be computed from numbers with these labels.
    # These registers of each function may hold an address that has come from the host, and are used as one.
    exposed: dict[str, set[str]] = field(default_factory=dict)
    type_names: set[str] = field(default_factory=set)  # The kernel accesses objects of these types.
    # The kernel may destroy the host's objects of these classes through their vtables.
    destructors: set[tuple[str, Destructor]] = field(default_factory=set)
    disposed: set[Owned] = field(default_factory=set)  # A thread may drop its last shared_ptr to one of these.
    reads_use_count: bool = False  # It may ask for the count of a shared_ptr from the host.
    live: set[str] | None = None  # Only these symbols can be run or used. None stands for all that are mentioned.
    # These stores are known to write each root, or what it leads to. Each is a function, and an offset in its text.
    stores: dict[str, set[tuple[str, int]]] = field(default_factory=dict)
    # These insertions by `map[key]` have to stop. Each is a function, and the number of one of growth.h's marks in it.
    shared_insertions: set[tuple[str, int]] = field(default_factory=set)
    publishing: Publishing = field(default_factory=Publishing)
    # These may be written while a mutex is held. None stands for an array, or for the shared memory of a block.
    written_under_locks: set[AbstractLocation | None] = field(default_factory=set)

    def __getitem__(self, effect: Effect) -> set[AbstractLocation]:
        return self.locations[effect]

    def field_keys(self, *effects: Effect) -> set[FieldKey]:
        """Gives the pointer fields, of any root, whose pointees have one of these effects."""
        return {location.field_key for effect in effects for location in self[effect]} - {IN_ROOT}

    def roots(self, *effects: Effect) -> set[str]:
        """Gives the variables and arguments whose own bytes have one of these effects."""
        return {location.root for effect in effects for location in self[effect] if location.field_key == IN_ROOT}

    def describe(self) -> str:
        """Gives a line for each abstract location, with its effects, for the log and the dump."""
        names: dict[str, list[str]] = defaultdict(list)
        for effect in Effect:
            for location in self[effect]:
                root = symbols.readable(location.root)
                name = root if location.field_key == IN_ROOT else f"{root} -> {location.field_key.label}"
                names[name].append(effect.name.lower())
        lines = [f"{name}: {', '.join(dict.fromkeys(effects))}" for name, effects in sorted(names.items())]
        return "\n".join(lines) or "The kernel touches no variable or instance."

    @functools.cached_property
    def interests(self) -> dict[FieldKey, int]:
        """The walker's flags for each pointer field that the kernel uses. A launch does not follow the others."""
        interests = dict.fromkeys(self.field_keys(Effect.COMPARED), walker.COMPARES)
        interests |= dict.fromkeys(self.field_keys(Effect.READ), walker.READS)
        arrays = self.field_keys(Effect.INDEXED) - self.field_keys(Effect.PUNNED)
        interests |= dict.fromkeys(arrays, walker.READS | walker.INDEXES)
        return interests | {owned.field_key: interests[owned.field_key] | walker.DISPOSES for owned in self.disposed}

    def interest_in_root(self, root: str) -> int:
        """Gives the walker's flags for the pointer to a variable or an argument. With `READS`, it may reach past it."""
        location = AbstractLocation(root)
        if location not in self[Effect.INDEXED]:
            return 0
        return walker.READS if location in self[Effect.PUNNED] else walker.READS | walker.INDEXES
