"""What a kernel may do to the variables and objects that it shares with the host, as plain data."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from cppyy_cuda.marshal import walker
from cppyy_cuda.marshal.image import IN_ROOT
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.nvrtc import symbols


class AbstractLocation(NamedTuple):
    """A variable or an argument, or with a lead the memory behind some of its pointers."""

    root: str  # This is a variable's symbol, or an argument's name.
    field_key: FieldKey = IN_ROOT
    is_owned: bool = False  # It is sure to be a copy of host memory. A raw pointer may lead to a device array.


class Effect(Enum):
    READ = auto()  # This is any access, or a call.
    COMPARED = auto()  # Its address is compared with that of something else, or subtracted.
    INDEXED = auto()  # It is accessed at an offset that varies, or beyond its type.
    PUNNED = auto()  # A number is read where an array of its type would have a pointer.
    STRAYED = auto()  # A pointer is followed that is in it, but not in its type.
    WRITTEN = auto()
    PERHAPS_WRITTEN = auto()  # A write can be neither shown nor ruled out.
    REWIRED = auto()  # One of its pointers is set, or it is freed.
    ATOMIC = auto()
    COUNTED = auto()  # It is a shared_ptr's counter, and the kernel may copy or drop such a pointer.


@dataclass
class Effects:
    locations: dict[Effect, set[AbstractLocation]] = field(default_factory=lambda: defaultdict(set))
    shapes: set[str] = field(default_factory=set)  # The kernel reads objects of these.
    live: set[str] | None = None  # Only these symbols can be run or used. None stands for all that are mentioned.

    def __getitem__(self, effect: Effect) -> set[AbstractLocation]:
        return self.locations[effect]

    def field_keys(self, *effects: Effect) -> set[FieldKey]:
        return {location.field_key for effect in effects for location in self[effect]} - {IN_ROOT}

    def roots(self, *effects: Effect) -> set[str]:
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
        """Tells the walk which pointers matter. The others keep the host's values."""
        found = dict.fromkeys(self.field_keys(Effect.COMPARED), walker.COMPARES)
        found |= dict.fromkeys(self.field_keys(Effect.READ), walker.READS)
        arrays = self.field_keys(Effect.INDEXED) - self.field_keys(Effect.PUNNED)
        return found | dict.fromkeys(arrays, walker.READS | walker.INDEXES)
