"""An image that stays on the device for many launches: a `to_device` copy, or what a kernel's variables point to.

Its plain segment is sent once. Its linked segment has pointers to vtables and functions, whose addresses differ between
loaded modules. So a read-only image is relocated once for each module, and a writable one, of which there can be only
one copy, each time that another module takes it over.
"""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cppyy_cuda.errors import Refusal
from cppyy_cuda.launch import context, driver
from cppyy_cuda.launch.context import Memory
from cppyy_cuda.marshal.image import Destination, Image, Segments


class LoadedModule(Protocol):
    """A loaded kernel, to whose vtables and functions an image points."""

    def callees_of(self, image: Image) -> Mapping[int, int]:
        """Maps the host address of each function that the image points to, and the kernel may call, to the device's."""


@dataclass(frozen=True)
class Copy:
    """An image on the device. `gathered` is its linked segment as on the host, and `linked` as it was sent."""

    image: Image
    gathered: np.ndarray
    linked: np.ndarray
    linked_at: int
    plain_at: int

    def ranges(self) -> list[tuple[int, int]]:
        """Gives the device address and the size of each segment."""
        return [(self.linked_at, self.image.linked_size), (self.plain_at, self.image.plain_size)]


class Resident:
    """A read-only snapshot of an image, in the current context. Its linked segment exists once for each module."""

    def __init__(self, image: Image, segments: Segments | None = None) -> None:
        self.image, self.context = image, context.current()
        self.segments = segments or image.gather()
        self.plain = Memory(self.context, image.plain_size, image.align)
        if len(self.segments.plain) < image.plain_size:
            with driver.outside_any_graph():
                context.send_large_blocks(image, self.plain.address, self.context.stream)
        self.context.write(self.plain.address, self.segments.plain)
        self._copies: weakref.WeakKeyDictionary[LoadedModule, tuple[Copy, Memory]] = weakref.WeakKeyDictionary()

    def demand_context(self) -> None:
        """Raises `RuntimeError` if its context has been reset, and `Refusal` if another one is current."""
        if not self.context.is_alive:
            raise RuntimeError("the CUDA context of this to_device copy has been reset: make the copy again")
        if context.current() is not self.context:
            raise Refusal("this to_device copy was made on another device")

    def whole_segments(self) -> Segments:
        """Gives the snapshot's bytes, with the host's values for its pointers. Only the device has its large blocks."""
        if len(self.segments.plain) == self.image.plain_size:
            return self.segments
        return Segments(self.segments.linked, self.context.read(self.plain.address, self.image.plain_size))

    def is_ready_for(self, module: LoadedModule) -> bool:
        """Says whether `copy_for` has nothing to do for this module."""
        return module in self._copies

    def copy_for(self, module: LoadedModule, to: Destination) -> Copy:
        """Gives the copy that a module can use, after relocating and sending it if need be."""
        if module not in self._copies:
            memory, linked = Memory(self.context, self.image.linked_size, self.image.align), self.segments.linked.copy()
            addresses = memory.address, self.plain.address
            self.image.relocate(self.segments.linked, linked, addresses, to, module.callees_of(self.image))
            self.context.write(memory.address, linked)
            self._copies[module] = Copy(self.image, self.segments.linked, linked, *addresses), memory
        return self._copies[module][0]


class Writable(Resident):
    """An image that kernels may change. All modules share its linked segment, so that they see the same values."""

    def __init__(self, image: Image) -> None:
        super().__init__(image, image.gather(whole=True))
        self._linked = Memory(self.context, image.linked_size, image.align)
        self._addresses = self._linked.address, self.plain.address
        self._relocated_for: tuple[Destination, Mapping[int, int]] | None = None
        self._sent = self.segments.linked
        self._in_step = self.segments  # The host and the device last agreed on these bytes.
        self._is_in_a_graph = False
        self.context.write(self._linked.address, self._sent)

    def _relocated(
        self, linked: np.ndarray, owner: tuple[Destination, Mapping[int, int]] | None, *, undo: bool
    ) -> np.ndarray:
        result = linked.copy()
        if owner:
            self.image.relocate(self.segments.linked, result, self._addresses, *owner, undo=undo)
        return result

    def _fetch_linked(self) -> np.ndarray:
        """Gives the linked segment as it is now, with the host's values for its pointers."""
        driver.wait_for_all_launches()
        now = self.context.read(self._linked.address, self.image.linked_size)
        if not np.array_equal(self._relocated(now, self._relocated_for, undo=False), now):
            raise RuntimeError(f"a kernel has changed a pointer in the writable copy of {self.image.roots[0].label}")
        return self._relocated(now, self._relocated_for, undo=True)

    def is_ready_for(self, module: LoadedModule) -> bool:
        return module in self._copies and self._copies[module][0].linked is self._sent

    def note_capture(self) -> None:
        """Notes that a CUDA graph will replay a launch with the pointers as they are now, so they may not change."""
        self._is_in_a_graph = True

    def copy_for(self, module: LoadedModule, to: Destination) -> Copy:
        """Gives the one copy, with pointers for this module. To change them it waits for all launches."""
        if self.is_ready_for(module):
            return self._copies[module][0]
        owner = to, module.callees_of(self.image)
        wanted = self._relocated(self.segments.linked, owner, undo=False)
        if not np.array_equal(wanted, self._sent):
            if self._is_in_a_graph:
                raise Refusal("a CUDA graph has this writable copy with another kernel's virtual functions in it")
            now = self._fetch_linked() if self._relocated_for or self._copies else self.segments.linked
            self.context.write(self._linked.address, self._relocated(now, owner, undo=False))
            self._sent, self._relocated_for = wanted, owner
        self._copies[module] = Copy(self.image, self.segments.linked, self._sent, *self._addresses), self._linked
        return self._copies[module][0]

    def write_back(self) -> None:
        """Waits for all launches, and copies the values that kernels have changed into the host's objects.

        Raises `RuntimeError` if a kernel has changed a pointer, or if the host's object no longer leads to the same
        memory, since the values would then go to the wrong places, or if both sides have changed one value.
        """
        self.demand_context()
        now = Segments(self._fetch_linked(), self.context.read(self.plain.address, self.image.plain_size))
        if not self.image.is_laid_out_like(Image(self.image.roots, self.image.maps)):
            raise RuntimeError(
                f"this {self.image.roots[0].label} has been resized on the host, or points elsewhere, since to_device "
                "copied it"
            )
        if not self.image.scatter(now, self._in_step):
            raise RuntimeError(
                f"the host and a kernel have both changed the same part of this {self.image.roots[0].label} since "
                "they last agreed, so nothing was copied. Make a new copy with to_device after changing it on the host."
            )
        self._in_step = now
