"""The calls that launches make to the CUDA driver, as functions of plain integers that raise where the driver fails.

Numba makes the context, loads the module and starts most kernels. Whatever else this package asks of the driver goes
through this module, with one exception: the C++ that walks an object (`marshal/walker.py`) is given the address of
`cuPointerGetAttributes`, to tell device pointers from the host's.

Addresses, streams and contexts are the driver's handles as integers. Stream 0 is the default stream.
"""

import contextlib
import ctypes
import struct
import threading
from collections.abc import Iterator, Sequence

from cuda.bindings import driver
from cuda.core import Kernel, LaunchConfig, Stream, launch

_SUCCESS = driver.CUresult.CUDA_SUCCESS
_launch = driver.cuLaunchKernel
_STACK_SIZE = driver.CUlimit.CU_LIMIT_STACK_SIZE


def _check(answer: tuple[driver.CUresult, ...]) -> None:
    """Raises if a call has failed. Each call of the bindings gives a status, and then its results."""
    if answer[0] != _SUCCESS:
        raise RuntimeError(f"CUDA failed with {answer[0].name} while a kernel or its data was sent to the device")


def _result(answer: tuple[driver.CUresult, ...]) -> int:
    """Gives the first result of a call, or raises if it has failed."""
    _check(answer)
    return int(answer[1])


# Contexts


def current_context() -> int:
    """Gives the calling thread's context, or 0 if it has none."""
    return _result(driver.cuCtxGetCurrent())


def context_identity(context: int) -> int | None:
    """Gives a number that no other context ever has, or None if the context is gone.

    A context that is reset keeps its handle, and gets another identity.
    """
    status, identity = driver.cuCtxGetId(context)
    return int(identity) if status == _SUCCESS else None


def wait_for_all_launches() -> None:
    _check(driver.cuCtxSynchronize())


def most_resident_threads() -> int:
    """Gives the number of threads that the current device can hold at once."""
    device, attribute = _result(driver.cuCtxGetDevice()), driver.CUdevice_attribute
    processors = driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
    threads = driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device)
    return _result(processors) * _result(threads)


def stack_size() -> int:
    """Gives the bytes of stack that each thread has."""
    return _result(driver.cuCtxGetLimit(_STACK_SIZE))


def try_to_set_stack_size(size: int) -> bool:
    """Gives whether the device has the memory for it."""
    return bool(driver.cuCtxSetLimit(_STACK_SIZE, size)[0] == _SUCCESS)


# Streams and graphs


def create_stream() -> int:
    """Gives a new stream that does not wait for the default stream."""
    return _result(driver.cuStreamCreate(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))


def stream_identity(stream: int) -> int:
    """Gives a number that no other stream ever has, whereas a handle may be given to a new stream."""
    return _result(driver.cuStreamGetId(stream))


def wait_for_stream(stream: int) -> None:
    _check(driver.cuStreamSynchronize(stream))


def order_streams(first: int, then: int) -> None:
    """Holds back the later work of the stream `then` until `first` has done what it has been given so far."""
    event = _result(driver.cuEventCreate(int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)))
    try:
        _check(driver.cuEventRecord(event, first))
        _check(driver.cuStreamWaitEvent(then, event, 0))
    finally:
        driver.cuEventDestroy(event)


def is_capturing(stream: int) -> bool:
    """Gives whether the stream's work is being recorded in a CUDA graph."""
    status, state = driver.cuStreamIsCapturing(stream) if stream else (None, None)
    return status == _SUCCESS and state != driver.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE


def capture_identity(stream: int) -> int:
    """Gives a number that no other capture ever has, for a stream that is being captured."""
    answer = driver.cuStreamGetCaptureInfo(stream)
    _check(answer)
    return int(answer[2])


@contextlib.contextmanager
def outside_any_graph() -> Iterator[None]:
    """Lets this thread allocate and wait while another stream is being captured."""
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    answer = driver.cuThreadExchangeStreamCaptureMode(relaxed)
    _check(answer)
    try:
        yield
    finally:
        driver.cuThreadExchangeStreamCaptureMode(answer[1])


def launch_single_threads(kernel: Kernel, blocks: int, stream: int, address: int) -> None:
    """Launches a kernel whose one parameter is an address, with one thread in each block."""
    launch(Stream.from_handle(stream), LaunchConfig(grid=blocks, block=1), kernel, address)


class KernelParameters:
    """Launches one kernel with values that are packed by the codes of `struct`, a letter for each parameter.

    Any thread may use it.
    """

    def __init__(self, kernel: int, codes: str) -> None:
        self._kernel, self._lock = driver.CUfunction(kernel), threading.Lock()
        self._pack = struct.Struct("=" + "".join(f"{code}{8 - struct.calcsize(code)}x" for code in codes)).pack_into
        self._slots = (ctypes.c_int64 * len(codes))()
        start = ctypes.addressof(self._slots)
        self._pointers = (ctypes.c_void_p * len(codes))(*range(start, start + 8 * len(codes), 8))
        self._address = ctypes.addressof(self._pointers)

    def launch(self, extents: Sequence[int], stream: int, values: Sequence[object]) -> None:
        """`extents` are the three of the grid, the three of the block, and the bytes of dynamic shared memory."""
        with self._lock:
            self._pack(self._slots, 0, *values)
            answer = _launch(self._kernel, *extents, stream, self._address, 0)
        if answer[0] is not _SUCCESS:
            _check(answer)


def allow_shared_memory(kernel: int, size: int) -> bool:
    """Lets a kernel have this much dynamic shared memory, and gives whether the current device has it."""
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    return bool(driver.cuKernelSetAttribute(attribute, size, kernel, _result(driver.cuCtxGetDevice()))[0] == _SUCCESS)


# Memory


def free_bytes() -> int:
    return _result(driver.cuMemGetInfo())


def allocate(size: int) -> int:
    return _result(driver.cuMemAlloc(size))


def free(address: int) -> None:
    """Never raises, as it runs in finalisers, also after a kernel's fault has ended the context."""
    driver.cuMemFree(address)


def allocate_in_stream(size: int, stream: int) -> int:
    """Gives memory that the stream's later work may use."""
    return _result(driver.cuMemAllocAsync(size, stream))


def free_in_stream(address: int, stream: int) -> None:
    """Frees the memory once the stream's earlier work is done. Like `free`, it never raises."""
    driver.cuMemFreeAsync(address, stream)


def copy_to_device(address: int, source: int | bytes, size: int, stream: int) -> None:
    """Ordinary host memory has been read when this returns. Pinned memory is read only when the stream gets there."""
    _check(driver.cuMemcpyHtoDAsync(address, source, size, stream))


def copy_to_host(destination: int, address: int, size: int, stream: int) -> None:
    _check(driver.cuMemcpyDtoHAsync(destination, address, size, stream))


def set_word(address: int, value: int, stream: int) -> None:
    """Sets four bytes of device memory, in the stream's order. A graph that captures this reads no host memory."""
    _check(driver.cuMemsetD32Async(address, value, 1, stream))


def set_bytes(address: int, value: int, size: int, stream: int) -> None:
    _check(driver.cuMemsetD8Async(address, value, size, stream))


def device_of(address: int) -> int:
    """Gives the number of the device that has the memory at an address."""
    return _result(
        driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    )


def is_on_a_device(address: int) -> bool:
    """Says whether a device has memory at an address. With no driver, none has."""
    try:
        answer = driver.cuPointerGetAttributes(
            1, [driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE], address
        )
    except RuntimeError:
        return False
    return bool(answer[0] == _SUCCESS and int(answer[1][0]) == int(driver.CUmemorytype.CU_MEMORYTYPE_DEVICE))


def is_pinned(host_address: int) -> bool:
    """This form of the question is no error for ordinary memory, so compute-sanitizer does not report it."""
    answer = driver.cuPointerGetAttributes(
        1, [driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE], host_address
    )
    _check(answer)
    return bool(answer[1][0])
