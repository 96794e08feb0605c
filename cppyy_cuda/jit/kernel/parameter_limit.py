"""Refuses a kernel whose arguments take more bytes than CUDA allows for the parameters of a kernel.

NVVM rejects such a kernel with no more than a status code. This module is asked after that, or under numba-cuda-mlir
before the link. It adds up the parameters as the ABI lays them out, and names the argument that takes the most.
"""

import inspect
from collections.abc import Callable, Sequence

from numba import types

from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends.numba_cuda import kernels
from cppyy_cuda.jit.types import InstanceType, parts

MOST_BYTES = 32764


def explain(function: Callable[..., object], argument_types: Sequence[types.Type]) -> None:
    """Raises `CompileError` if a kernel that uses C++ has too many bytes of parameters."""
    has_instances = any(isinstance(part, InstanceType) for ty in argument_types for part in parts(ty))
    if not has_instances and not references.names_cpp(function):
        return
    total, sizes = 0, []
    for ty in argument_types:
        start = total
        for size, alignment in kernels.parameters_of(ty):
            total += -total % alignment + size
        sizes.append(total - start)
    if total > MOST_BYTES:
        names, largest = list(inspect.signature(function).parameters), sizes.index(max(sizes))
        raise CompileError(
            f"The arguments of {function.__name__} take {total} bytes of kernel parameters, and CUDA's limit is "
            f"{MOST_BYTES}. The largest is {names[min(largest, len(names) - 1)]}, with {sizes[largest]}. Tuples and "
            "small instances are passed by value: put the data in an array or a std::vector.\n"
            f"  {function.__code__.co_filename}:{function.__code__.co_firstlineno}"
        ) from None
