"""The CUDA driver, as far as launches need it: a context, its memory, and copies."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from cuda.bindings import driver

from cppyy_cuda.marshal.image import ALIGNMENT, Image, host_bytes
from cppyy_cuda.marshal.slots import rounded_up

_SUCCESS = driver.CUresult.CUDA_SUCCESS


def checked(status: Any, *values: Any) -> Any:
    if status != _SUCCESS:
        raise RuntimeError(f"CUDA failed with {status.name} while C++ data was copied to or from the device")
    return values[0] if values else None


def _identity(handle: Any) -> int | None:
    """A context that is reset keeps its handle, and gets another identity."""
    status, identity = driver.cuCtxGetId(handle)
    return int(identity) if status == _SUCCESS else None


def is_capturing(stream: int) -> bool:
    status, state = driver.cuStreamIsCapturing(stream) if stream else (None, None)
    return status == _SUCCESS and state != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE


@contextlib.contextmanager
def outside_any_graph() -> Iterator[None]:
    """Lets this thread allocate and wait while another stream is being captured."""
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = checked(*driver.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(before)


class Context:
    """Its copies go through a stream of our own, and have ended when they return."""

    def __init__(self, handle: Any, identity: int) -> None:
        self.handle, self.identity = handle, identity
        with outside_any_graph():
            self.stream = int(checked(*driver.cuStreamCreate(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))))

    @property
    def is_alive(self) -> bool:
        return _identity(self.handle) == self.identity

    def wait(self) -> None:
        with outside_any_graph():
            checked(*driver.cuStreamSynchronize(self.stream))

    def write(self, address: int, data: bytes | np.ndarray) -> None:
        with outside_any_graph():
            send(address, data, self.stream)
        self.wait()

    def read(self, address: int, size: int) -> np.ndarray:
        data = np.empty(size, np.uint8)
        if size:
            with outside_any_graph():
                checked(*driver.cuMemcpyDtoHAsync(data.ctypes.data, address, size, self.stream))
            self.wait()
        return data


_contexts: dict[int, Context] = {}


def current() -> Context:
    handle = checked(*driver.cuCtxGetCurrent())
    identity = _identity(handle)
    if identity is None:
        raise RuntimeError("this thread has no CUDA context, or it has been reset")
    if identity not in _contexts:
        _contexts[identity] = Context(handle, identity)
    return _contexts[identity]


def wait_for_all_launches() -> None:
    checked(*driver.cuCtxSynchronize())


def _free(context: Context, address: int) -> None:
    # After a reset the address may be another's.
    if context.is_alive:
        with outside_any_graph():
            driver.cuMemFree(address)


class Memory:
    """Device memory that lasts as long as this object."""

    def __init__(self, context: Context, size: int, align: int = ALIGNMENT) -> None:
        with outside_any_graph():
            start = int(checked(*driver.cuMemAlloc(max(size, 1) + slack_for(align))))
        self.address = rounded_up(start, align)
        weakref.finalize(self, _free, context, start).atexit = False


def slack_for(align: int) -> int:
    return max(align - ALIGNMENT, 0)


def send(address: int, data: bytes | np.ndarray, stream: int) -> None:
    """The driver has copied ordinary host memory by the time that this returns."""
    if len(data):
        start = data.__array_interface__["data"][0] if isinstance(data, np.ndarray) else data
        checked(*driver.cuMemcpyHtoDAsync(address, start, len(data), stream))


def _is_pinned(address: int) -> bool:
    """This form of the question is no error for ordinary memory, so compute-sanitizer does not report it."""
    kinds = [driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE]
    return bool(checked(*driver.cuPointerGetAttributes(1, kinds, address))[0])


def send_large_blocks(image: Image, plain_at: int, stream: int) -> None:
    for address, size, offset in image.large_blocks():
        data = host_bytes(address, size)
        # The driver would read pinned memory only when the stream gets there.
        send(plain_at + offset, data.copy() if _is_pinned(address) else data, stream)
