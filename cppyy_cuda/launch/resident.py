"""An image that stays on the device for many launches."""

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

    def callees_of(self, image: Image) -> Mapping[int, int]: ...


@dataclass(frozen=True)
class Copy:
    """An image on the device. `linked` is what was sent to `linked_at`."""

    image: Image
    gathered: np.ndarray
    linked: np.ndarray
    linked_at: int
    plain_at: int

    def ranges(self) -> list[tuple[int, int]]:
        return [(self.linked_at, self.image.linked_size), (self.plain_at, self.image.plain_size)]


class Resident:
    """Its linked segment exists once for each module."""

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
        if not self.context.is_alive:
            raise RuntimeError("the CUDA context of this to_device copy has been reset: make the copy again")
        if context.current() is not self.context:
            raise Refusal("this to_device copy was made on another device")

    def is_ready_for(self, module: LoadedModule) -> bool:
        return module in self._copies

    def copy_for(self, module: LoadedModule, to: Destination) -> Copy:
        if module not in self._copies:
            memory, linked = Memory(self.context, self.image.linked_size, self.image.align), self.segments.linked.copy()
            addresses = memory.address, self.plain.address
            self.image.relocate(self.segments.linked, linked, addresses, to, module.callees_of(self.image))
            self.context.write(memory.address, linked)
            self._copies[module] = Copy(self.image, self.segments.linked, linked, *addresses), memory
        return self._copies[module][0]


class Writable(Resident):
    """All modules share its one linked segment, so its pointers are set again when another one gets it."""

    def __init__(self, image: Image) -> None:
        super().__init__(image, image.gather(whole=True))
        self._linked = Memory(self.context, image.linked_size, image.align)
        self._addresses = self._linked.address, self.plain.address
        self._holder: tuple[Destination, Mapping[int, int]] | None = None
        self._sent = self.segments.linked
        self._is_in_a_graph = False
        self.context.write(self._linked.address, self._sent)

    def _relocated(
        self, linked: np.ndarray, holder: tuple[Destination, Mapping[int, int]] | None, *, undo: bool
    ) -> np.ndarray:
        result = linked.copy()
        if holder:
            self.image.relocate(self.segments.linked, result, self._addresses, *holder, undo=undo)
        return result

    def _fetch_linked(self) -> np.ndarray:
        """Gives the linked segment as it is now, with the host's values for its pointers."""
        driver.wait_for_all_launches()
        now = self.context.read(self._linked.address, self.image.linked_size)
        if not np.array_equal(self._relocated(now, self._holder, undo=False), now):
            raise RuntimeError(f"a kernel has changed a pointer in the writable copy of {self.image.roots[0].label}")
        return self._relocated(now, self._holder, undo=True)

    def is_ready_for(self, module: LoadedModule) -> bool:
        return module in self._copies and self._copies[module][0].linked is self._sent

    def hold_still(self) -> None:
        """A graph will replay a launch with the pointers as they are now."""
        self._is_in_a_graph = True

    def copy_for(self, module: LoadedModule, to: Destination) -> Copy:
        if self.is_ready_for(module):
            return self._copies[module][0]
        holder = to, module.callees_of(self.image)
        wanted = self._relocated(self.segments.linked, holder, undo=False)
        if not np.array_equal(wanted, self._sent):
            if self._is_in_a_graph:
                raise Refusal("a CUDA graph has this writable copy with another kernel's virtual functions in it")
            now = self._fetch_linked() if self._holder or self._copies else self.segments.linked
            self.context.write(self._linked.address, self._relocated(now, holder, undo=False))
            self._sent, self._holder = wanted, holder
        self._copies[module] = Copy(self.image, self.segments.linked, self._sent, *self._addresses), self._linked
        return self._copies[module][0]

    def write_back(self) -> None:
        """The host's object must still lead to the same memory, or the values would go to the wrong places."""
        self.demand_context()
        now = Segments(self._fetch_linked(), self.context.read(self.plain.address, self.image.plain_size))
        if not self.image.is_laid_out_like(Image(self.image.roots)):
            raise RuntimeError(
                f"this {self.image.roots[0].label} has been resized on the host, or points elsewhere, since to_device "
                "copied it"
            )
        self.image.scatter(now, self.segments)
