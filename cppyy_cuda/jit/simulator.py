"""With NUMBA_ENABLE_CUDASIM=1 a kernel is plain Python, which calls C++ through cppyy on the host."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cppyy
import numpy as np
from numba.cuda.simulator import kernel, kernelapi

from cppyy_cuda.jit import references
from cppyy_cuda.reflect import cling, dtypes, entities
from cppyy_cuda.reflect.types import Class


def _element_class(value: Any) -> Class | None:
    fields = value.dtype.fields if isinstance(value, np.ndarray | np.void) else None
    return next(filter(None, map(dtypes.class_titled, fields or ())), None)


@functools.cache
def _element_type(number: type) -> type:
    def write_back(element: Any) -> None:
        array, index, before = element.origin
        if element.tobytes() != before:
            array[index] = element

    return type("Element", (number,), {"__del__": write_back})


def _element(array: Any, index: Any, value: Any) -> Any:
    """cppyy binds a `double&` to a NumPy scalar's own memory, so `f(a[i])` must pass a write on to the array."""
    element = _element_type(value.dtype.type)(value)
    element.origin = array, index, element.tobytes()
    return element


class _Array(np.ndarray):
    """Unlike the simulator's own it has a buffer, so it passes as a pointer. Elements of a C++ class are objects."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if isinstance(item, np.floating):
            return _element(self, index, item)
        if not isinstance(item, np.void):
            return _thread_value(item)
        if cls := _element_class(item):
            return cppyy.bind_object(item.__array_interface__["data"][0], entities.python_scope(entities.TypeName(cls)))
        return item.view((np.record, item.dtype))

    def __cast_cpp__(self) -> Any:
        return self[(0,) * self.ndim] if _element_class(self) and self.flags.c_contiguous else None

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(value, cling.Instance):
            self[index].__assign__(value)
        else:
            super().__setitem__(index, value)


def _unwrapped(value: Any) -> Any:
    return value._item._ary if isinstance(value, kernel.FakeWithinKernelCUDAArray) else value


def _thread_value(value: Any) -> Any:
    if isinstance(value, kernel.FakeWithinKernelCUDAArray) and isinstance(array := _unwrapped(value), np.ndarray):
        return array.view(_Array)
    if isinstance(value, cling.Instance):
        return _copy(value)
    if isinstance(value, _Writable):
        return value.instance
    if isinstance(value, np.integer | np.bool_):  # cppyy takes only Python's
        return value.item()
    return tuple(map(_thread_value, value)) if type(value) is tuple else value


def _copy(obj: Any) -> Any:
    try:
        return type(obj)(obj)
    except TypeError:  # it owns memory that cannot be copied, which a kernel may only read
        return obj


@dataclass(frozen=True)
class _Writable:
    """The threads change the instance itself."""

    instance: Any

    def copy_to_host(self) -> Any:
        return self.instance


def to_device(obj: Any, *, writable: bool = False) -> Any:
    return _Writable(obj) if writable else _copy(obj)


def pointer(array: Any) -> Any:
    """The simulator's device arrays are in host memory, which cppyy takes as it is."""
    return getattr(array, "_ary", array)


def register() -> None:
    stock_run = kernel.BlockManager.run

    def run(block: Any, position: Any, *arguments: Any) -> None:
        function = block._f
        given = (
            isinstance(value, cling.Instance | _Writable) or _element_class(_unwrapped(value)) for value in arguments
        )
        if any(given) or references.names_cpp(function):
            block._f = lambda *values: function(*map(_thread_value, values))
        stock_run(block, position, *arguments)

    def empty(shape: Any, dtype: Any) -> Any:
        array = np.empty(shape, dtype)
        return array.view(_Array) if _element_class(array) else array

    kernel.BlockManager.run = run
    kernelapi.np = SimpleNamespace(**vars(np) | {"empty": empty})  # for local and shared arrays
