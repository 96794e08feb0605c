"""Lets kernels that use C++ run in Numba's simulator, with NUMBA_ENABLE_CUDASIM=1.

There a kernel is plain Python, which calls C++ through cppyy on the host, and nothing is compiled. This module converts
each thread's arguments so that they behave as on a device: an instance is the thread's own copy, an array passes as a
pointer, and its elements can be objects or be written through a reference. It also has the simulator's versions of the
public functions.
"""

import ctypes
import threading
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import cppyy
import numpy as np
import numpy.typing as npt
from numba.cuda.simulator import kernel, kernelapi

from cppyy_cuda.jit import references, simulated_elements
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import map_names
from cppyy_cuda.marshal.pointer_fields import PointerKind
from cppyy_cuda.reflect import bit_fields, dtypes, entities, proxies
from cppyy_cuda.reflect.types import Class


def _element_class(value: object) -> Class | None:
    """Returns the C++ class of an array's elements, or of one element, if its dtype is from `cppyy_cuda.dtype`."""
    fields = value.dtype.fields if isinstance(value, np.ndarray | np.void) else None
    return next(filter(None, map(dtypes.class_titled, fields or ())), None)


class _Array(np.ndarray):
    """A thread's view of an array. Unlike the simulator's own it has a buffer, so cppyy passes it as a pointer.

    Its elements are cppyy objects if they are of a C++ class.
    """

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        if simulated_elements.is_referable(item):
            return simulated_elements.element(self, index)
        if not isinstance(item, np.void):
            return _thread_value(item)
        if cls := _element_class(item):
            return cppyy.bind_object(item.__array_interface__["data"][0], entities.python_scope(entities.TypeName(cls)))
        return item.view((np.record, item.dtype))

    def __cast_cpp__(self) -> object:
        """cppyy calls this to convert an argument. An array of a class passes as a pointer to its first element."""
        return self[(0,) * self.ndim] if _element_class(self) and self.flags.c_contiguous else None

    def __setitem__(self, index: Any, value: object) -> None:
        if isinstance(value, proxies.Instance):
            self[index].__assign__(value)
        else:
            super().__setitem__(index, value)


def _unwrapped(value: object) -> object:
    """Returns the NumPy array inside one of the simulator's arrays, and any other value as it is."""
    return value._item._ary if isinstance(value, kernel.FakeWithinKernelCUDAArray) else value


def _thread_value(value: object) -> object:
    """Returns what one thread gets for an argument of the kernel."""
    if isinstance(value, kernel.FakeWithinKernelCUDAArray) and isinstance(array := _unwrapped(value), np.ndarray):
        return array.view(_Array)
    if isinstance(value, proxies.Instance):
        return _copy(value)
    if isinstance(value, OwnCopies):
        return value.__cast_cpp__()
    if isinstance(value, _Writable):
        return value.instance
    if isinstance(value, np.integer | np.bool_):  # cppyy takes only Python's own integers.
        return value.item()
    return tuple(map(_thread_value, value)) if type(value) is tuple else value


def _copy(obj: proxies.Instance) -> object:
    try:
        return type(obj)(obj)
    except TypeError:  # It owns memory that cannot be copied, and which a kernel may only read.
        return obj


@dataclass(frozen=True)
class _Writable:
    """The result of `to_device(obj, writable=True)`. The threads change the instance itself."""

    instance: object

    def copy_to_host(self) -> object:
        return self.instance


class OwnCopies:
    """The result of `per_thread(obj)`. It stands for the calling thread's copy, which is made when that first uses it.

    Raises `TypeError` if the copy constructor is missing or leaves a pointer as it is, since threads would then race.
    """

    _instance: proxies.Instance
    _of_threads: threading.local

    def __init__(self, instance: proxies.Instance) -> None:
        vars(self).update(_instance=instance, _of_threads=threading.local())
        cls, pair = entities.class_of(type(instance)), (instance, type(instance)(instance))
        for word in (word for word in pointer_maps.pointer_words(map_names.of_class(cls)) if word.is_always_there):
            first, second = (ctypes.c_size_t.from_address(cppyy.addressof(one) + word.offset).value for one in pair)
            if first and first == second and word.kind in (PointerKind.RAW, PointerKind.SHARED):
                raise TypeError(f"the simulator copies a {cls.name} by its constructor, which shares {word.label}")

    def __cast_cpp__(self) -> object:
        if not hasattr(self._of_threads, "copy"):
            self._of_threads.copy = type(self._instance)(self._instance)
        return self._of_threads.copy

    def __getattr__(self, name: str) -> object:
        return getattr(self.__cast_cpp__(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__cast_cpp__(), name, value)


def to_device(obj: object, *, writable: bool = False) -> object:
    """Replaces `cppyy_cuda.to_device`. The copy is on the host."""
    return _Writable(obj) if writable else _copy(obj)


def pointer(array: object) -> object:
    """Replaces `cppyy_cuda.pointer`. The simulator's device arrays are in host memory, which cppyy takes as it is."""
    return getattr(array, "_ary", array)


def register() -> None:
    """Wraps the simulator's run of a block, for kernels that have or name C++, and its local and shared arrays."""
    stock_run = kernel.BlockManager.run
    running: list[kernel.BlockManager] = []  # These blocks are of kernels with C++.

    def run(block: kernel.BlockManager, position: object, *arguments: object) -> None:
        function = block._f
        given = (
            isinstance(value, proxies.Instance | _Writable | OwnCopies) or _element_class(_unwrapped(value))
            for value in arguments
        )
        if not any(given) and not references.names_cpp(function):
            stock_run(block, position, *arguments)
            return
        block._f = lambda *values: function(*map(_thread_value, values))
        running.append(block)
        try:
            with bit_fields.corrected(references.identifiers(function)):
                stock_run(block, position, *arguments)
        finally:
            running.remove(block)

    def empty(shape: int | tuple[int, ...], dtype: npt.DTypeLike) -> np.ndarray:
        array = np.empty(shape, dtype)
        return array.view(_Array) if _element_class(array) or running else array

    kernel.BlockManager.run = run
    kernelapi.np = SimpleNamespace(**vars(np) | {"empty": empty})  # for local and shared arrays
