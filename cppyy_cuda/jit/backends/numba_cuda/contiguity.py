"""Keeps an array with gaps from a kernel that was compiled for a contiguous one, and so may pass it as a pointer.

Numba has two ways to let one through. A kernel with a signature, as that of a gufunc is, takes any array for its type.
And numba-cuda 0.30.4 finds the layout of an array that has only the CUDA array interface by comparing its strides,
which are in bytes, with the size of an element in bits.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numba import types

from cppyy_cuda.jit.backends.backend import CUDA
from cppyy_cuda.jit.backends.protocols import NumbaKernel, TypeofContext

_FIXED_PARAMETERS = 5  # An array's shape and strides follow two unused words, its size, its item size and its address.


def _has_layout(layout: str, shape: Sequence[int], strides: Sequence[int], item_size: int) -> bool:
    """Says whether an array is contiguous in the order "C" or "F". The stride of an axis of length 1 is never used."""
    expected = item_size
    for axis in range(len(shape)) if layout == "F" else range(len(shape) - 1, -1, -1):
        if strides[axis] != expected and shape[axis] != 1:
            return 0 in shape
        expected *= shape[axis]
    return True


def correct_foreign_layouts() -> None:
    """Has each array with only the CUDA array interface typed by the layout that it really has."""
    module = CUDA.module("typing.typeof", "")
    original = module._typeof_cuda_array_interface

    def typeof(interface: Mapping[str, Any], context: TypeofContext) -> types.Array:
        ty, strides = original(interface, context), interface.get("strides")
        if strides is None:
            return ty
        described = interface["shape"], strides, ty.dtype.bitwidth // 8
        return ty.copy(layout=next((layout for layout in "CF" if _has_layout(layout, *described)), "A"))

    module._typeof_cuda_array_interface = typeof  # type: ignore[attr-defined]


def check_at_launch(kernel: NumbaKernel, argument_types: Iterable[types.Type]) -> None:
    """Has each launch of a kernel raise `TypeError` unless its arrays are as contiguous as these types say."""
    # Types are interned, and slow to hash.
    contiguous = {id(ty) for ty in argument_types if isinstance(ty, types.Array) and ty.layout != "A"}
    original = kernel._prepare_args

    def prepare(ty: types.Array, value: object, stream: object, write_backs: object, parameters: list[int]) -> None:
        start = len(parameters) + _FIXED_PARAMETERS
        original(ty, value, stream, write_backs, parameters)
        if id(ty) not in contiguous:
            return
        item_size, rank = parameters[start - 2], (len(parameters) - start) // 2
        if rank == ty.ndim == 1 and parameters[-1] == item_size:
            return
        shape, strides = parameters[start : start + rank], parameters[start + rank :]
        if rank != ty.ndim or not _has_layout(ty.layout, shape, strides, item_size):
            raise TypeError(
                f"the kernel was compiled for a {ty.layout}-contiguous {ty.ndim}-dimensional array of {ty.dtype}, and "
                f"was given one with the shape {tuple(shape)} and the strides {tuple(strides)}. Pass a contiguous "
                "copy. In a gufunc, that goes for an argument that is broadcast too."
            )

    if contiguous:
        kernel._prepare_args = prepare
