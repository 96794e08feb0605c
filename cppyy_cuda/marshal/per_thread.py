"""The host's side of `per_thread`: the mark on an instance, and the plan by which each thread copies it.

A laid-out and relocated image comes in, with what the kernel does behind each pointer field. Out go the bytes of a plan
for one of its roots, which headers/thread_plan.h makes.
"""

import ctypes
import struct
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cppyy_cuda.marshal import walker
from cppyy_cuda.marshal.image import Destination, HostBlock, Image, Owned
from cppyy_cuda.marshal.walker import FieldKey
from cppyy_cuda.reflect import proxies


@dataclass(eq=False, repr=False)
class PerThread:
    """An instance of which each thread of a kernel is to have a copy of its own."""

    instance: object

    def __getattr__(self, name: str) -> "PerThreadMethod":
        method = None if name.startswith("__") or name == "instance" else getattr(self.instance, name)
        if not isinstance(method, proxies.Overload | proxies.FunctionTemplate):
            raise AttributeError(f"outside a kernel, per_thread(obj) has only methods, for ufunc. Read obj.{name}.")
        return PerThreadMethod(self, method)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "instance" or name in vars(self):
            raise AttributeError(f"{name} cannot be set in per_thread(obj). Set obj.{name}, which each launch reads.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{proxies.cpp_name(type(self.instance))} for each thread>"


@dataclass(frozen=True)
class PerThreadMethod:
    """The value of `per_thread(obj).method` on the host. `bound` is `obj.method`."""

    this: PerThread
    bound: Any

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a method of per_thread(obj) is for ufunc, or for a kernel that has per_thread(obj) itself")

    def __getitem__(self, arguments: object) -> "PerThreadMethod":
        return PerThreadMethod(self.this, self.bound[arguments])

    def __overload__(self, *choice: object) -> "PerThreadMethod":
        return PerThreadMethod(self.this, self.bound.__overload__(*choice))


def unwrapped(value: object) -> object:
    """Gives the instance of a `PerThread`, and any other value as it is."""
    return value.instance if isinstance(value, PerThread) else value


class Use(NamedTuple):
    """What a kernel may do to a root, or to the memory behind a pointer field."""

    is_written: bool = False
    is_surely_written: bool = False
    is_freed: bool = False
    needs_global_memory: bool = False  # It cannot be on a thread's stack.


class CopyObstacle(IntEnum):
    """Why a root cannot be copied for each thread."""

    NONE = 0
    SHARED_WITH_A_ROOT = 1  # Another root leads to what the kernel writes.
    SHARED_WITH_A_VARIABLE = 2  # What it writes is also one of its variables.
    FREED_IN_PART = 3  # It frees what the image has in one block with something else.


class ThreadPlan(NamedTuple):
    """The bytes that thread_copies.h follows, or else an obstacle."""

    data: bytes
    obstacle: CopyObstacle
    culprit: int  # This is the other root's number, the variable's address, or the position of the field key.
    spared: list[HostBlock]  # These are perhaps written, and stay shared as they are too large.

    def with_spared_at(self, distance: int) -> bytes:
        """Gives the plan's bytes for a launch whose table of spared blocks is so far from their start."""
        return self.data[:56] + struct.pack("q", distance) + self.data[64:]

    def fits_in(self, room: int) -> bool:
        """Says whether the copy needs only so many bytes of a thread's stack."""
        size, align, needs_global_memory, piece_count = memoryview(self.data).cast("q")[:4]
        return size <= room and align <= 16 and not needs_global_memory and piece_count == 2


def plan_for(
    image: Image,
    segments: tuple[np.ndarray, np.ndarray],
    to: Destination,
    root: int,
    use_of: Callable[[FieldKey], Use],
    *,
    is_variable: bool,
    most_bytes: int,
) -> ThreadPlan:
    """Plans the copy of the root of this number. The host's objects must be as they were when the image was made.

    `segments` are the linked segment before and after its relocation `to` a module. `use_of` is also asked about the
    root's own key. If the root `is_variable`, each thread has a place for its bytes already. A block of more than
    `most_bytes` is copied only if it is surely written.
    """

    def record(field_key: FieldKey) -> tuple[int, ...]:
        align, disposer = image.maps.pointer_map_of(field_key.target).align, to.disposers.get(Owned(field_key), 0)
        return *use_of(field_key), align, disposer

    uses = walker.words(*(value for field_key in image.findings.field_keys for value in record(field_key)))
    own = record(image.roots[root].field_key)
    disposers = walker.words(*(to.disposers.get(owned, 0) for owned in image.findings.owned))
    request = walker.words(
        root, len(image.roots), is_variable, most_bytes, *own, *map(ctypes.addressof, (uses, disposers))
    )
    data, obstacle, culprit, spared = image.thread_plan(request, *segments, to)
    return ThreadPlan(data, CopyObstacle(obstacle), culprit, spared)
