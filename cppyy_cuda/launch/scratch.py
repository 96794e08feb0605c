"""Device memory for the image that goes with one launch.

A small image goes to a buffer that the kernel keeps, and is not sent again if it has not changed. Any other gets memory
from the driver's stream-ordered allocator, which takes it back once the kernel has run.
"""

from contextlib import ExitStack

import numpy as np

from cppyy_cuda.launch import context, driver
from cppyy_cuda.launch.context import Context, Memory
from cppyy_cuda.marshal.image import ALIGNMENT
from cppyy_cuda.marshal.pointer_fields import rounded_up

KEPT_BYTES = 1 << 15


class Scratch:
    """A kernel keeps one small buffer for the stream that it first ran on. The lock of its `Loaded` guards it.

    A copy between two kernels stalls the stream, so it is left out where the buffer has those bytes already.
    The stream's order keeps a launch from overwriting what the one before it still reads.
    """

    def __init__(self, owner: Context) -> None:
        self._context = owner
        self._kept: Memory | None = None
        self._stream_identity = 0
        self._contents = b""

    def room(self, size: int, align: int, stream: int, afterwards: ExitStack) -> int:
        """Gives an address that is good for launches in `stream` until `afterwards` is closed."""
        if size <= KEPT_BYTES and align <= ALIGNMENT:
            identity = driver.stream_identity(stream)
            if self._kept is None:
                self._kept, self._stream_identity = Memory(self._context, KEPT_BYTES), identity
            if identity == self._stream_identity:
                return self._kept.address
        start = driver.allocate_in_stream(size + context.slack_for(align), stream)
        afterwards.callback(driver.free_in_stream, start, stream)
        return rounded_up(start, align)

    def forget_contents(self) -> None:
        """Has the next image sent in any case, after a kernel may have written to the last."""
        self._contents = b""

    def send(self, address: int, data: np.ndarray, stream: int) -> None:
        """Copies an image to an address from `room`, in the stream's order."""
        if self._kept is None or address != self._kept.address:
            context.send(address, data, stream)
        elif (contents := data.tobytes()) != self._contents:
            context.send(address, data, stream)
            self._contents = contents
