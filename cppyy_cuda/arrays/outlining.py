"""Sums up the arguments of a launch in about a microsecond each, so that one like an earlier launch needs no typing.

An argument's outline has two parts. The key is all that the compiled code and the other parameters depend on: an
array's dtype, shape and strides, or a number's or an instance's type. The value is what is passed: an address, or the
argument.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.cuda import types as cuda_types

from cppyy_cuda.arrays import libraries
from cppyy_cuda.arrays.views import BFLOAT16, DType, View
from cppyy_cuda.jit import values
from cppyy_cuda.jit.kernel.direct import Unchanged
from cppyy_cuda.jit.types import InstanceType
from cppyy_cuda.launch import snapshots
from cppyy_cuda.launch.snapshots import Snapshot
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal.per_thread import PerThread
from cppyy_cuda.reflect import proxies

INSTANCES = (proxies.Instance, values.DeviceCopy, PerThread)
_MOST_CLASSES = 1024
_MOST_SNAPSHOTS = 256
_snapshots: dict[tuple[type, int], tuple[InstanceType, Snapshot | None]] = {}  # The key has an object's address.
Outliner = Callable[[Any], tuple[object, Any] | None]


def element_type(dtype: DType) -> types.Type:
    """Gives the type that a kernel has for a dtype."""
    halves = {BFLOAT16: cuda_types.bfloat16, np.dtype("f2"): cuda_types.float16}
    return halves.get(dtype) or numba.from_dtype(dtype)


def array_type(array: View) -> types.Array:
    """Gives the type that a kernel has for an array."""
    is_transposed = array._replace(shape=array.shape[::-1], strides=array.strides[::-1]).ends_contiguously(
        len(array.shape)
    )
    layout = "C" if 0 in array.shape or array.ends_contiguously(len(array.shape)) else "F" if is_transposed else "A"
    return types.Array(element_type(array.dtype), len(array.shape), layout, readonly=not array.is_writable)


def _outline_instance(value: Any) -> tuple[InstanceType, object]:
    """Gives the type of an instance or a `to_device` copy, and what a `DirectLaunch` passes most quickly for it."""
    if not isinstance(value, proxies.Instance):
        return numba.typeof(value), value
    if ty := values.plain_type_of(value):
        return ty, value
    key = type(value), proxies.instance_address(value)
    if (known := _snapshots.get(key)) and known[1] and known[1].is_current():
        return known[0], Unchanged(value, known[1])
    ty = numba.typeof(value)
    if len(_snapshots) >= _MOST_SNAPSHOTS:
        _snapshots.clear()
    if not known or known[1]:  # An object that was too large for one is not tried again.
        _snapshots[key] = ty, snapshots.of(values.root_of(value)[1], pointer_maps)
    return ty, value


def _outline_integer(value: int) -> tuple[object, int] | None:
    return (int, value) if -0x80000000 <= value < 0x80000000 else None


class _Outliners(dict[type, Outliner]):
    """For each class, the function that gives an argument's part of the key and its value, or None."""

    def __missing__(self, cls: type) -> Outliner:
        outliner: Outliner = lambda _: None  # noqa: E731
        if library := libraries.of_class(cls):
            outliner = library.outline
        elif issubclass(cls, INSTANCES):
            outliner = _outline_instance
        elif cls is int:
            outliner = _outline_integer
        elif cls in (float, bool) or issubclass(cls, np.generic) and np.dtype(cls).char in "?bBhHiIlLqQfd":
            outliner = lambda value: (cls, value)  # noqa: E731
        if len(self) < _MOST_CLASSES:
            self[cls] = outliner
        return outliner


_outliners = _Outliners()


def outline(arguments: Sequence[object], detail: object) -> tuple[object, list[Any]] | None:
    """Gives the key, which starts with `detail`, and the values, or None if one of them has no outline."""
    key, values = [detail], []
    for argument in arguments:
        if (found := _outliners[type(argument)](argument)) is None:
            return None
        key.append(found[0])
        values.append(found[1])
    return tuple(key), values
