"""Writes Python that calls an element's function with its outputs on the stack, and reads each of their numbers.

Derivatives and exported functions use the results so, where a loop would have them stored in its arrays.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numba import types

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import DType, Shape
from cppyy_cuda.elementwise import operands
from cppyy_cuda.elementwise.callees import ElementCall
from cppyy_cuda.elementwise.loops import PythonSource, Variant
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.kernel import raw_arrays


def leaves(dtype: DType, offset: int = 0) -> Iterator[tuple[DType, int]]:
    """Gives the type and the offset of each number in an element."""
    if dtype.subdtype:
        for at in range(math.prod(dtype.shape)):
            yield from leaves(dtype.base, offset + at * dtype.base.itemsize)
    elif dtype.names and dtype.fields:
        for name in dtype.names:
            yield from leaves(dtype.fields[name][0], offset + dtype.fields[name][1])
    else:
        yield dtype, offset


def evaluation(
    source: PythonSource, texts: dict[str, str], cores: Sequence[Shape]
) -> tuple[list[str], list[list[str]]]:
    """Gives statements that call the function with its outputs on the stack, and the text of each number of each."""
    lines, numbers, texts = [], [], dict(texts)
    slots = [slot for slot in source.slots if slot.name.startswith("b")]
    for slot, output, core in zip(slots, source.element.outputs, cores, strict=True):
        assert slot.dtype
        whole = np.dtype((output.dtype, core)) if core else output.dtype
        lines.append(f"{slot.name} = {room(source, whole.itemsize)}")
        passed = viewed(source, slot.name, slot.dtype, core if slot.core_rank else (1,))
        texts[slot.name] = passed if slot.core_rank or slot.is_pointer else f"{passed}[0]"
        items = ((dtype, offset // dtype.itemsize) for dtype, offset in leaves(whole))
        numbers.append([f"{viewed(source, slot.name, dtype, (at + 1,))}[{at}]" for dtype, at in items])
    return lines + source.evaluation(texts), numbers


def room(source: PythonSource, size: int) -> str:
    """Spells the address of so many zero bytes."""
    source.scope[f"stack{size}"] = raw_arrays.on_the_stack(size, source.backend)
    return f"stack{size}()"


def viewed(source: PythonSource, memory: str, dtype: DType, shape: Shape) -> str:
    """Spells a contiguous array at the address `memory`."""
    ty = types.Array(operands.element_type(dtype), len(shape), "C")
    source.scope[name := f"view{len(source.scope)}"] = raw_arrays.maker(ty, source.backend)
    return f"{name}({memory}, {(*shape, *views.strides_for(shape, dtype))})"


def source_for(element: ElementCall, backend: Backend) -> PythonSource:
    """Gives a writer for a call whose outputs have their own types."""
    return PythonSource(element, Variant(tuple(output.dtype for output in element.outputs)), backend)
