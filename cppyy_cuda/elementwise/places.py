"""Where a ufunc runs: the host, or one stream of a GPU. Each makes temporary arrays, copies arrays and runs loops."""

import math

import numpy as np

from cppyy_cuda.arrays import libraries, views
from cppyy_cuda.arrays.libraries import ArrayLibrary
from cppyy_cuda.arrays.views import BFLOAT16, HOST, DType, Shape, View
from cppyy_cuda.elementwise import loops
from cppyy_cuda.elementwise.callees import ElementCall, PythonCallee
from cppyy_cuda.elementwise.device_loops import DeviceLoop
from cppyy_cuda.elementwise.host_loops import HostLoop
from cppyy_cuda.elementwise.loops import Geometry, Variant
from cppyy_cuda.elementwise.resolution import ElementFunction, UfuncOptions
from cppyy_cuda.jit.backends.backend import CPU, CUDA
from cppyy_cuda.launch import driver
from cppyy_cuda.launch.variables import cannot_be_captured

_BYTE: DType = np.dtype("u1")


def converted(array: np.ndarray, dtype: DType) -> np.ndarray:
    """Converts an array on the host, to or from `BFLOAT16` too. That is the upper half of a `float32`."""
    if array.dtype == dtype:
        return array
    if array.dtype == BFLOAT16:
        return np.asarray(array["bfloat16"].astype("u4") << np.uint32(16)).view("f4").astype(dtype)
    if dtype != BFLOAT16:
        return array.astype(dtype)
    floats = array.astype("f4")
    bits = floats.view("u4").astype("u8")
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(floats), 0x7FC0, nearest_even).astype("u2").view(BFLOAT16)


def _with_axes(mask: View, shape: Shape) -> View:
    """Gives a mask of the elements the further axes of their cores."""
    return mask._replace(shape=shape, strides=(*mask.strides, *[0] * (len(shape) - len(mask.shape))))


class HostPlace:
    """The host. It is the base of `DevicePlace`."""

    backend, device, stream = CPU, HOST, 0

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> View:
        """Gives a temporary array."""
        alignment = views.alignment_of(dtype)
        memory = np.empty(math.prod(shape) * dtype.itemsize + alignment, _BYTE)
        return View(memory.ctypes.data + -memory.ctypes.data % alignment, shape, strides, dtype, HOST, True, memory)

    def clear(self, array: View) -> None:
        """Sets the bytes of a dense array to zero."""
        start, end = array.span
        View(start, (end - start,), (1,), _BYTE).as_numpy()[:] = 0

    def copy(self, source: View, target: View, mask: View | None = None) -> None:
        """Copies an array into another of its shape, converting it if need be, where any `mask` is set."""
        where = _with_axes(mask, target.shape).as_numpy() if mask else True
        np.copyto(target.as_numpy(), converted(source.as_numpy(), target.dtype), where=where)

    def read(self, array: View) -> np.ndarray:
        """Gives a dense array's values on the host, once all that writes it has ended."""
        return array.as_numpy()

    def loop(
        self, function: ElementFunction, element: ElementCall, variant: Variant, geometry: Geometry
    ) -> HostLoop | DeviceLoop:
        """Gives a loop that runs here."""
        return HostLoop(function, element, variant, geometry)


def _same(x: object) -> object:
    return x


_COPY = ElementFunction(PythonCallee(_same), UfuncOptions())  # type: ignore[arg-type]


class DevicePlace(HostPlace):
    """A stream of the current GPU. Its temporary arrays come from the `library` of the array `like`, whose allocator
    knows when the stream has done with them.
    """

    backend = CUDA

    def __init__(self, device: int, stream: int, library: ArrayLibrary | None, like: object) -> None:
        self.device, self.stream = device, stream
        is_pooled = isinstance(library, libraries.CuPy | libraries.Torch)
        self._library, self._like = (library, like) if library and is_pooled else (libraries.NUMBA, None)

    def empty(self, shape: Shape, strides: Shape, dtype: DType) -> View:
        size = math.prod(shape) * dtype.itemsize
        if self._like is None:
            self._demand_no_capture("it needs a temporary array")
        owner, address = self._library.maker(self._like, (max(size, 1),), (1,), _BYTE)()
        return View(address, shape, strides, dtype, self.device, True, owner)

    def _demand_no_capture(self, reason: str) -> None:
        if driver.is_capturing(self.stream):
            raise cannot_be_captured(reason)

    def clear(self, array: View) -> None:
        start, end = array.span
        driver.set_bytes(start, 0, end - start, self.stream)

    def copy(self, source: View, target: View, mask: View | None = None) -> None:
        """Between the host and the device there is no mask, and the array on the device must be dense."""
        if HOST in (source.device, target.device):
            return self._transfer(source, target)
        if source.dtype == target.dtype:  # It goes in the largest words that both are aligned to.
            size = next(
                size
                for size in (8, 4, 2, 1)
                if not source.dtype.itemsize % size and source.is_aligned(size) and target.is_aligned(size)
            )
            shape, word = (*source.shape, source.dtype.itemsize // size), np.dtype(f"u{size}")
            source, target = (
                each._replace(shape=shape, strides=(*each.strides, size), dtype=word) for each in (source, target)
            )
        elif not all(each.is_aligned(each.dtype.alignment) for each in (source, target)):
            raise ValueError("an array on the device that has to be converted must be aligned")
        arrays = [source, target, *([_with_axes(mask, target.shape)] if mask else [])]
        element = _COPY.element_for([source], (), CUDA)
        loop = DeviceLoop(_COPY, element, Variant((target.dtype,), bool(mask)), loops.geometry_of(target.shape, arrays))
        loop.run(self.stream, [array.address for array in arrays])

    def _transfer(self, source: View, target: View) -> None:
        self._demand_no_capture("it has an array that is on the host")
        on_host, on_device = (source, target) if source.device == HOST else (target, source)
        start, end = on_device.span
        is_alike = on_host.dtype == on_device.dtype and on_host.is_like(on_device)
        dense = on_host if is_alike else HostPlace().empty(on_device.shape, on_device.strides, on_device.dtype)
        if on_host is source:
            if not is_alike:
                super().copy(source, dense)
            driver.copy_to_device(start, dense.address, end - start, self.stream)
            if driver.is_pinned(dense.address):  # The driver would read it only when the stream gets there.
                driver.wait_for_stream(self.stream)
        else:
            driver.copy_to_host(dense.address, start, end - start, self.stream)
            driver.wait_for_stream(self.stream)
            if not is_alike:
                super().copy(dense, target)

    def read(self, array: View) -> np.ndarray:
        self._transfer(array, on_host := HostPlace().empty(array.shape, array.strides, array.dtype))
        return on_host.as_numpy()

    def loop(
        self, function: ElementFunction, element: ElementCall, variant: Variant, geometry: Geometry
    ) -> HostLoop | DeviceLoop:
        return DeviceLoop(function, element, variant, geometry)


def dense_strides(array: View, dtype: DType, core_rank: int) -> Shape:
    """Gives the strides for a dense copy of an array. Its core is contiguous, and its other axes keep their order."""
    return views.strides_for(array.shape, dtype, views.order_of([array], len(array.shape) - core_rank))
