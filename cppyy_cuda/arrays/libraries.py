"""Adapts each library of arrays: NumPy, Numba, CuPy, PyTorch, and any with the CUDA array interface or DLPack.

An array comes in, and its `View` and its stream go out. Each `ArrayLibrary` also makes new arrays of its own kind. No
library is imported unless the user's arrays come from it.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from cuda.core.utils import StridedMemoryView
from numba import cuda

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import BFLOAT16, HOST, DType, Shape, View
from cppyy_cuda.launch import driver

if TYPE_CHECKING:
    import cupy
    import torch
    from numba.cuda.cudadrv.devicearray import DeviceNDArray

_DEFAULT_STREAM = 1  # The array interfaces have this for the stream that the driver calls 0.
_DLPACK_ON_THE_HOST = (1, 3)  # These are the device types of ordinary and of pinned memory.
Maker = Callable[[], tuple[Any, int]]  # It gives a new array and its address.


class ArrayLibrary:
    """NumPy, which also takes whatever converts to its arrays. It is the base of the other libraries."""

    name = "NumPy"

    def view(self, array: Any) -> View:
        """Describes an array. Raises `TypeError` or `ValueError` if its memory is not what it shows."""
        if np.ma.isMaskedArray(array):
            raise TypeError("a masked array cannot be passed, as its mask would be lost. Use its `filled` method.")
        return views.of_numpy(np.asarray(array))

    def stream(self, array: Any) -> int | None:
        """Gives the stream whose work on an array may not have ended, and in which its user will go on, if any."""
        return None

    def maker(self, like: Any, shape: Shape, strides: Shape, dtype: DType) -> Maker:
        """Gives a function that makes an uninitialised dense array, on the device of `like`."""
        own = self._own_dtype(dtype)

        def make() -> tuple[np.ndarray, int]:
            order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
            array = np.empty([shape[axis] for axis in order], own)
            array = array if order == sorted(order) else array.transpose(np.argsort(order).tolist())
            return array, array.__array_interface__["data"][0]

        return make

    def _own_dtype(self, dtype: DType) -> DType:
        if dtype == BFLOAT16 and "ml_dtypes" not in sys.modules:
            raise TypeError(f"{self.name} has no bfloat16. Give `dtype=np.float32`, or import ml_dtypes.")
        return np.dtype("bfloat16") if dtype == BFLOAT16 else dtype

    def note_write(self, array: Any) -> None:
        """Tells the library that an array has been changed behind its back."""

    def outline(self, array: Any) -> tuple[Hashable, int] | None:
        """Gives quickly a key that has all of a device array's view but its address, and that. None if it cannot."""
        return None


class AnyOnTheDevice(ArrayLibrary):
    """Any library with the CUDA array interface. New arrays are Numba's."""

    name = "Numba"

    def view(self, array: Any) -> View:
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError("a masked array cannot be passed, as its mask would be lost")
        (address, is_read_only), shape, dtype = (
            interface["data"],
            tuple(interface["shape"]),
            getattr(array, "dtype", None),
        )
        if not isinstance(dtype, np.dtype):  # The interface drops the titles that name a C++ class.
            is_structured = interface["typestr"][1] == "V" and "descr" in interface
            dtype = np.lib.format.descr_to_dtype(interface["descr"] if is_structured else interface["typestr"])
        strides = tuple(interface.get("strides") or views.strides_for(shape, dtype))
        return View(address or 0, shape, strides, views.own_dtype(dtype), device_of(address), not is_read_only, array)

    def stream(self, array: Any) -> int | None:
        stream = array.__cuda_array_interface__.get("stream")
        return 0 if stream == _DEFAULT_STREAM else stream

    def maker(self, like: Any, shape: Shape, strides: Shape, dtype: DType) -> Maker:
        own, handle = self._own_dtype(dtype), None if like is None else self.stream(like)
        stream = handle and (like.stream if isinstance(self, Numba) else cuda.external_stream(handle))

        def make() -> tuple[DeviceNDArray, int]:
            array = cuda.device_array(shape, own, strides, stream=stream or 0)
            return array, array.__cuda_array_interface__["data"][0] or 0

        return make


class Numba(AnyOnTheDevice):
    def view(self, array: DeviceNDArray) -> View:
        return super().view(array)._replace(strides=tuple(array.strides))

    def stream(self, array: DeviceNDArray) -> int | None:
        return super().stream(array) or 0

    def outline(self, array: DeviceNDArray) -> tuple[Hashable, int] | None:
        address = array.device_ctypes_pointer.value or 0
        return (array.dtype, array.shape, array.strides, array.stream, device_of(address)), address


class AnyWithDLPack(AnyOnTheDevice):
    """Any other library with DLPack. Its producer holds the default stream back, and nothing tells us its own."""

    def view(self, array: Any) -> View:
        if array.__dlpack_device__()[0] in _DLPACK_ON_THE_HOST:
            return views.of_numpy(np.from_dlpack(array))
        packed = StridedMemoryView.from_dlpack(array, stream_ptr=_DEFAULT_STREAM)
        dtype, shape = views.own_dtype(packed.dtype), tuple(packed.shape)
        strides = (
            tuple(dtype.itemsize * step for step in packed.strides)
            if packed.strides
            else views.strides_for(shape, dtype)
        )
        return View(packed.ptr, shape, strides, dtype, packed.device_id, not packed.readonly, packed)

    def stream(self, array: Any) -> int | None:
        return 0


class CuPy(ArrayLibrary):
    name = "CuPy"

    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]
        self._current_stream = self._cupy.cuda.get_current_stream

    def view(self, array: cupy.ndarray) -> View:
        data = array.data
        return View(data.ptr, array.shape, array.strides, views.own_dtype(array.dtype), data.device_id, True, array)

    def stream(self, array: cupy.ndarray) -> int | None:
        return self._current_stream(array.data.device_id).ptr

    def maker(self, like: cupy.ndarray, shape: Shape, strides: Shape, dtype: DType) -> Maker:
        own, device, new = self._own_dtype(dtype), like.device, self._cupy.ndarray
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        in_order, axes = [shape[axis] for axis in order], np.argsort(order).tolist()

        def make() -> tuple[cupy.ndarray, int]:
            array = new(shape, own)
            return array, array.data.ptr

        def make_any() -> tuple[cupy.ndarray, int]:
            with device:
                array = new(in_order, own).transpose(axes)
            return array, array.data.ptr

        return make if order == sorted(order) and has_one_device() else make_any

    def outline(self, array: cupy.ndarray) -> tuple[Hashable, int] | None:
        data = array.data
        return (array.dtype, array.shape, array.strides, data.device_id), data.ptr


class Torch(ArrayLibrary):
    name = "PyTorch"

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    def dtype_of(self, dtype: torch.dtype) -> DType:
        """Gives NumPy's dtype for one of PyTorch's."""
        name = str(dtype).removeprefix("torch.")
        if name != "bfloat16" and name not in np.sctypeDict:
            raise TypeError(f"C++ has no type for the elements of a tensor of {dtype}")
        return BFLOAT16 if name == "bfloat16" else np.dtype(name)

    def own_dtype(self, dtype: DType) -> torch.dtype:
        """Gives PyTorch's dtype for one of NumPy's."""
        if not views.is_number(dtype):
            raise TypeError(f"a tensor cannot hold a {views.name_of(dtype)}. Use a function that gives its members.")
        return getattr(self._torch, views.name_of(dtype))

    def view(self, array: torch.Tensor) -> View:
        if array.is_neg() or array.is_conj():
            raise ValueError("this tensor is a lazy view: call resolve_neg() or resolve_conj() on it first")
        if array.layout != self._torch.strided or array.device.type not in ("cuda", "cpu"):
            raise TypeError(f"a tensor must be dense and on a GPU or the CPU, not {array.layout} on {array.device}")
        dtype, device = self.dtype_of(array.dtype), array.device.index if array.is_cuda else HOST
        strides = tuple(dtype.itemsize * step for step in array.stride())
        return View(array.data_ptr(), tuple(array.shape), strides, dtype, device, True, array)

    def stream(self, array: torch.Tensor) -> int | None:
        # The public way makes an object, and takes longer than the launch.
        return self._torch._C._cuda_getCurrentRawStream(array.get_device()) if array.is_cuda else None

    def maker(self, like: torch.Tensor, shape: Shape, strides: Shape, dtype: DType) -> Maker:
        steps = tuple(step // dtype.itemsize for step in strides)
        new = functools.partial(
            self._torch.empty_strided, shape, steps, dtype=self.own_dtype(dtype), device=like.device
        )
        return lambda: (array := new(), array.data_ptr())

    def note_write(self, array: torch.Tensor) -> None:
        self._torch.autograd.graph.increment_version(array)

    def outline(self, array: torch.Tensor) -> tuple[Hashable, int] | None:
        if not array.is_cuda or array.is_neg() or array.is_conj() or array.is_sparse:
            return None
        return (array.dtype, array.shape, array.stride(), array.get_device()), array.data_ptr()


class Raw(ArrayLibrary):
    """A `View` that stands for itself, as the buffers of JAX do. Its `owner` is its stream."""

    def view(self, array: Any) -> View:
        return array

    def stream(self, array: Any) -> int | None:
        return array.owner

    def outline(self, array: Any) -> tuple[Hashable, int] | None:
        return None if array.device == HOST else (array[1:-1], array.address)


NUMPY = ArrayLibrary()
_one_of = functools.cache(lambda kind: kind())
NUMBA: ArrayLibrary = _one_of(Numba)


def dtype_from(given: Any) -> DType:
    """Gives the dtype for one of NumPy's, JAX's or PyTorch's, or for its name."""
    if type(given).__module__ == "torch":
        return _one_of(Torch).dtype_of(given)
    return BFLOAT16 if isinstance(given, str) and given == "bfloat16" else views.own_dtype(np.dtype(given))


@functools.cache
def has_one_device() -> bool:
    """Says whether the process sees just one GPU, so that no array can be on another."""
    return len(cuda.gpus) == 1


def device_of(address: int | None) -> int:
    return 0 if has_one_device() else driver.device_of(address) if address else int(cuda.get_current_device().id)


def of_class(cls: type) -> ArrayLibrary | None:
    """Gives the library whose own array this class is, or None."""
    return _of_class(cls)


@functools.lru_cache(maxsize=1024)
def _of_class(cls: type) -> ArrayLibrary | None:
    packages = {base.__module__.partition(".")[0]: base for base in reversed(cls.__mro__)}
    kinds = {
        Raw: cls is View,
        ArrayLibrary: issubclass(cls, np.ndarray) and not hasattr(cls, "__cuda_memory__"),
        Torch: "torch" in packages and issubclass(cls, sys.modules["torch"].Tensor),
        CuPy: "cupy" in packages and issubclass(cls, sys.modules["cupy"].ndarray),
        Numba: issubclass(cls, cuda.devicearray.DeviceNDArray),
    }
    kind = next((kind for kind, applies in kinds.items() if applies), None)
    return NUMPY if kind is ArrayLibrary else kind and _one_of(kind)


def of(array: object) -> ArrayLibrary:
    """Gives the library of any value that is to be taken for an array."""
    if library := of_class(type(array)):
        return library
    if hasattr(array, "__cuda_array_interface__"):
        return _one_of(AnyOnTheDevice)
    is_packed = hasattr(array, "__dlpack__") and not hasattr(array, "__array_interface__")
    return _one_of(AnyWithDLPack) if is_packed else NUMPY


def common_device(arrays: Sequence[View]) -> int:
    """Gives the GPU of those arrays that are on one, or `HOST`. Raises `ValueError` if they are on several."""
    devices = sorted({view.device for view in arrays if math.prod(view.shape)} - {HOST})
    if len(devices) > 1:
        raise ValueError(f"the arrays are on different devices, {devices[0]} and {devices[1]}. Copy them to one.")
    return next(iter(devices or [view.device for view in arrays if view.device != HOST]), HOST)


@contextlib.contextmanager
def working_on(device: int, stream: int, others: Sequence[int | None]) -> Iterator[None]:
    """Makes a GPU current, and orders the work that its body gives to `stream` with that of the other streams.

    That work waits for what they have been given so far, and what they are given later waits for it.
    """
    distinct = set(others) - {None, stream}
    with contextlib.nullcontext() if device == HOST or has_one_device() else cuda.gpus[device]:
        cuda.current_context()
        for other in distinct:
            driver.order_streams(other or 0, stream)
        try:
            yield
        finally:
            for other in distinct:
                driver.order_streams(stream, other or 0)
