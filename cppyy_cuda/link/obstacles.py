"""The record of one thing that keeps a kernel from the device.

The checks make an `Obstacle` for each, with the help of explain.py, and advice.py joins them all into one refusal.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple


class Cause(enum.Enum):
    """The kinds of obstacle, in the order in which a refusal lists them. Each value is the heading of its group."""

    UNCOMPILABLE = "Functions that cannot be compiled for the GPU"
    NO_SOURCE = "Functions and variables with no definition"
    HOST_ONLY = "Code that runs only on the host"
    LOST_WRITE = "Changes to objects that are read-only"
    SHARED_WRITE = "Globals and statics that all threads would write"
    CATCH = "Handlers that a throw on the GPU would not reach"
    LONG_DOUBLE = "Arithmetic in long double"
    TOO_LARGE = "The largest functions"
    OTHER = "Other causes"

    @property
    def is_missing_code(self) -> bool:
        """Whether a stop can take the place of an obstacle of this kind."""
        return self in (Cause.UNCOMPILABLE, Cause.NO_SOURCE, Cause.HOST_ONLY)


class Frame(NamedTuple):
    """One call on the way to an obstacle: `where` is as in "a.c:3, in f", and `code` is the text of that line."""

    where: str
    code: str


@dataclass(frozen=True)
class Obstacle:
    """One reason to refuse a kernel."""

    cause: Cause
    sentence: str  # This says in full what is wrong.
    frames: tuple[Frame, ...] = ()  # These lead from the Python line to the C++ line at fault.
    advice: str = ""  # This is what the user can do, other than to call `configure`.
    subject: str = ""  # This stands for the sentence under the heading of the cause.
    symbol: str = ""  # This is the variable of a shared write in the linked PTX.
    goals: frozenset[str] = frozenset()  # The kernel is free of it if it reaches none of these in the call graph.
    log: str = ""
