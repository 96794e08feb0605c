"""Spares a launch the walk and the copy of a small object that has not changed since the last one.

A `Snapshot` has the bytes of an instance and of the containers that it owns directly. While the host's bytes are the
same, so are the instance's schema and its image, and a copy that stays on the device serves every launch.
"""

import ctypes

from cppyy_cuda.launch.resident import Resident
from cppyy_cuda.marshal.image import Image
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.marshal.pointer_maps import PointerMaps
from cppyy_cuda.marshal.walker import Root

MOST_BYTES = 32 << 10
USES_BEFORE_A_COPY = 3  # An object that changes at every step would pay for an allocation each time.


class Snapshot:
    """The bytes of one instance at one time. It does not keep the instance alive."""

    def __init__(self, image: Image) -> None:
        root = image.roots[0]
        # The root comes first: while it is the same, the other blocks are still there to be read.
        blocks = [(root.address, root.address + root.size)]
        blocks += [(start, end) for start, end in image.blocks().tolist() if not start <= root.address < end]
        self._memory = [(ctypes.c_char * (end - start)).from_address(start) for start, end in blocks]
        self._bytes = [block.raw for block in self._memory]
        self._image, self._uses = image, 0
        self._resident: Resident | None = None

    def is_current(self) -> bool:
        """Says whether the object is still as it was."""
        for block, was in zip(self._memory, self._bytes, strict=True):  # noqa: SIM110
            if block.raw != was:
                return False
        return True

    def on_the_device(self) -> Resident | None:
        """Gives its copy on the device, once it has been asked for often enough. It must be current."""
        self._uses += 1
        if self._uses >= USES_BEFORE_A_COPY and not (self._resident and self._resident.context.is_current):
            self._resident = Resident(self._image)
        return self._resident


def of(root: Root, maps: PointerMaps) -> Snapshot | None:
    """Gives a snapshot, or None unless the object is whole and small, and has only vectors of plain data."""
    words = maps.pointer_words(root.type_name)
    is_simple = all(word.kind is PointerKind.VECTOR and not maps.has_pointers(word.target) for word in words)
    if not root.is_whole or not is_simple:
        return None
    image = Image([root], maps)
    return Snapshot(image) if image.linked_size + image.plain_size <= MOST_BYTES else None
