"""Adapts the array libraries whose arrays a ufunc takes and gives: NumPy, Numba, CuPy and PyTorch.

An argument comes in, and an `ArrayKind` goes out, which wraps it and makes new arrays of the same library. For an
array on a device it also gives the address, strides and stream; one on the host is copied there first.
No library is imported unless the user's arrays come from it.
"""

import contextlib
import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

DType = np.dtype[np.generic]


class View(NamedTuple):
    """A device array as plain numbers. Numba's own array object takes longer to make than a launch does."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    owner: Any


class ArrayKind:
    """This holds a NumPy array or another value of the host, and is the base of the other kinds."""

    is_on_device = False

    def __init__(self, array: Any = None) -> None:
        self.array = array

    def device(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def stream_handle(self) -> int:
        return 0

    def stream(self) -> Any:
        handle = self.stream_handle()
        return cuda.external_stream(handle) if handle else 0

    def empty(self, shape: tuple[int, ...], dtype: DType) -> object:
        return np.empty(shape, dtype)

    def view(self) -> View:
        return view_of(self.array)


class Numba(ArrayKind):
    """This also stands for any other array that has the CUDA array interface."""

    is_on_device = True

    def stream_handle(self) -> int:
        return self.array.__cuda_array_interface__.get("stream") or 0

    def empty(self, shape: tuple[int, ...], dtype: DType) -> object:
        stream = self.array.stream if cuda.devicearray.is_cuda_ndarray(self.array) else self.stream()
        return cuda.device_array(shape, dtype, stream=stream)


class CuPy(Numba):
    def device(self) -> contextlib.AbstractContextManager[object]:
        return _on_device_number(self.array.device.id)

    def stream_handle(self) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(self.array.device.id).ptr)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> object:
        with self.array.device:
            return sys.modules["cupy"].empty(shape, dtype)

    def view(self) -> View:
        return View(self.array.data.ptr, self.array.shape, self.array.strides, self.array.dtype, self.array)


class Torch(Numba):
    def __init__(self, array: Any) -> None:
        self.array, self.is_on_device = array, array.is_cuda

    def device(self) -> contextlib.AbstractContextManager[object]:
        return _on_device_number(self.array.device.index) if self.is_on_device else contextlib.nullcontext()

    def stream_handle(self) -> int:
        return sys.modules["torch"].cuda.current_stream(self.array.device).cuda_stream if self.is_on_device else 0

    def empty(self, shape: tuple[int, ...], dtype: DType) -> object:
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=self.array.device)

    def view(self) -> View:
        # A lazily negated or conjugated tensor has other values in its memory than it shows.
        if self.array.is_neg() or self.array.is_conj():
            raise ValueError("this tensor is a lazy view: call resolve_neg() or resolve_conj() on it first")
        return view_of(self.array)


@functools.cache
def _has_one_device() -> bool:
    return len(cuda.gpus) == 1


def _on_device_number(number: int) -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext() if _has_one_device() else cuda.gpus[number]


@functools.lru_cache(maxsize=256)
def _kind_of_class(cls: type) -> type[ArrayKind] | None:
    modules = {base.__module__.partition(".")[0] for base in cls.__mro__}
    return Torch if "torch" in modules else CuPy if "cupy" in modules else None


def kind_of(value: object) -> ArrayKind:
    cls: type = value.__class__
    kind = _kind_of_class(cls) or (Numba if hasattr(value, "__cuda_array_interface__") else ArrayKind)
    return kind(value)


def leading(kinds: Sequence[ArrayKind]) -> ArrayKind:
    """Gives the argument whose library and stream the result takes: the first on a device, else a CPU tensor."""
    in_order = sorted(kinds, key=lambda kind: not kind.is_on_device)
    return next((kind for kind in in_order if type(kind) is not ArrayKind), ArrayKind())


def view_of(array: Any) -> View:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError("a ufunc takes no masked arrays")
    own_dtype, shape = getattr(array, "dtype", None), tuple(interface["shape"])
    dtype = own_dtype if isinstance(own_dtype, np.dtype) else np.dtype(interface["typestr"])
    strides = interface.get("strides")
    if strides is None:
        strides = [dtype.itemsize] * len(shape)
        for axis in range(len(shape) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * shape[axis]
    return View(interface["data"][0] or 0, shape, tuple(strides), dtype, array)
