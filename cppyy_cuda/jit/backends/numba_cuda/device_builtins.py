"""The functions and types that only numba-cuda's device code has, and that typing and lowering must recognise."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.cuda.np import numpy_support

from cppyy_cuda.jit.backends.backend import CUDA


def cuda_array_makers() -> tuple[Callable[..., object], Callable[..., object]]:
    """Returns numba-cuda's own `carray` and `farray`, which are other functions than Numba's."""
    return numpy_support.carray, numpy_support.farray


def print_with(kind: type[types.Type], formatter: Callable[..., tuple[str, Sequence[ir.Value]]]) -> None:
    """Has `formatter(type, context, builder, value)` give the format and arguments of `printf` for a kind of type."""
    CUDA.module("printimpl", "").print_item.register(kind)(formatter)


def is_grid_group(ty: types.Type) -> bool:
    """Says whether this is the type of `cuda.cg.this_grid()`."""
    return isinstance(ty, CUDA.module("types", "").GridGroup)
