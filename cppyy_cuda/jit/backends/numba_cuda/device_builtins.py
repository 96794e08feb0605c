"""The functions and types that only numba-cuda's device code has, and that typing and lowering must recognise."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types

from cppyy_cuda.jit.backends.backend import CUDA


def print_with(kind: type[types.Type], formatter: Callable[..., tuple[str, Sequence[ir.Value]]]) -> None:
    """Has `formatter(type, context, builder, value)` give the format and arguments of `printf` for a kind of type."""
    CUDA.module("printimpl", "").print_item.register(kind)(formatter)


def is_grid_group(ty: types.Type) -> bool:
    """Says whether this is the type of `cuda.cg.this_grid()`."""
    return isinstance(ty, CUDA.module("types", "").GridGroup)
