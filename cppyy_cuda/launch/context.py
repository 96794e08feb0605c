"""A CUDA context as launches use it: a stream of our own, device memory that frees itself, and copies.

All of it can be used while the user's stream is being captured in a CUDA graph, and none of it ends up in that graph.
A context that has been reset is told from its successor, so that no stale address is used or freed.
"""

import weakref

import numpy as np

from cppyy_cuda.launch import driver
from cppyy_cuda.marshal.image import ALIGNMENT, Image, host_bytes
from cppyy_cuda.marshal.pointer_fields import rounded_up


class Context:
    """One CUDA context. Its copies go through a stream of our own, and have ended when they return."""

    def __init__(self, handle: int, identity: int) -> None:
        self.handle, self.identity = handle, identity
        with driver.outside_any_graph():
            self.stream = driver.create_stream()

    @property
    def is_alive(self) -> bool:
        """Says whether the context has been neither destroyed nor reset."""
        return driver.context_identity(self.handle) == self.identity

    @property
    def is_current(self) -> bool:
        """Says whether it is alive, and is the calling thread's."""
        return driver.current_context() == self.handle and self.is_alive

    def wait(self) -> None:
        """Waits for all that was sent through our own stream."""
        with driver.outside_any_graph():
            driver.wait_for_stream(self.stream)

    def write(self, address: int, data: bytes | np.ndarray) -> None:
        """Copies bytes to the device. It is not ordered with any launch."""
        with driver.outside_any_graph():
            send(address, data, self.stream)
        self.wait()

    def read(self, address: int, size: int) -> np.ndarray:
        """Copies bytes from the device. It is not ordered with any launch."""
        data = np.empty(size, np.uint8)
        if size:
            with driver.outside_any_graph():
                driver.copy_to_host(data.ctypes.data, address, size, self.stream)
            self.wait()
        return data


# This is a registry, and no cache: contexts are compared by identity, and each owns a stream.
_contexts: dict[int, Context] = {}


def current() -> Context:
    """Gives the calling thread's context. Raises `RuntimeError` if it has none."""
    handle = driver.current_context()
    identity = driver.context_identity(handle)
    if identity is None:
        raise RuntimeError("this thread has no CUDA context, or it has been reset")
    if identity not in _contexts:
        _contexts[identity] = Context(handle, identity)
    return _contexts[identity]


def _free(context: Context, address: int) -> None:
    # After a reset the address may be another's.
    if context.is_alive:
        with driver.outside_any_graph():
            driver.free(address)


class Memory:
    """Device memory that lasts as long as this object."""

    def __init__(self, context: Context, size: int, align: int = ALIGNMENT) -> None:
        with driver.outside_any_graph():
            start = driver.allocate(max(size, 1) + slack_for(align))
        self.address = rounded_up(start, align)
        weakref.finalize(self, _free, context, start).atexit = False


def slack_for(align: int) -> int:
    """Gives the bytes to add to an allocation so that an address in it can have this alignment."""
    return max(align - ALIGNMENT, 0)


def send(address: int, data: bytes | np.ndarray, stream: int) -> None:
    """Copies bytes to the device in a stream's order. Unless they are pinned, they have been read when this returns."""
    if len(data):
        start = data.__array_interface__["data"][0] if isinstance(data, np.ndarray) else data
        driver.copy_to_device(address, start, len(data), stream)


def send_large_blocks(image: Image, plain_at: int, stream: int) -> None:
    """Copies an image's large blocks from the host's objects to the plain segment at `plain_at`, as they are now."""
    for address, size, offset in image.large_blocks():
        data = host_bytes(address, size)
        # The driver would read pinned memory only when the stream gets there.
        send(plain_at + offset, data.copy() if driver.is_pinned(address) else data, stream)
