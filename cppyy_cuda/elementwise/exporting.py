"""Turns a function that is to be exported into one that takes and gives only numbers, which every back end can pass.

A function or a ufunc comes in, with the types of its arguments. Out go a Python wrapper, its signature, and the entry
for the manifest. An array is passed as its address, its shape and its strides, and a complex number as its two parts. A
result that is one real number is returned. Any other is taken apart, and each number is stored at an address of its
own.
"""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import NamedTuple

import numba
import numpy as np
from numba import types
from numba.np import numpy_support

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import DType
from cppyy_cuda.elementwise import callees, loops, on_the_stack
from cppyy_cuda.elementwise.callees import CallRequest, ElementCall
from cppyy_cuda.elementwise.function import ArrayFunction
from cppyy_cuda.elementwise.loops import PythonSource
from cppyy_cuda.elementwise.operands import ArrayOperand, OperandType
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import CUDA
from cppyy_cuda.jit.kernel import raw_arrays
from cppyy_cuda.reflect import proxies

Json = dict[str, object]
MOST_RESULTS = 256  # Each number of a result is a parameter.


class Exported(NamedTuple):
    """`described` lacks only the symbol."""

    wrapper: Callable[..., object]
    signature: tuple[types.Type, ...]
    described: Json


def described_dtype(dtype: DType) -> Json | str:
    """Returns a dtype for the manifest, without the titles, which name classes of this process."""
    if dtype.subdtype:
        return {"base": described_dtype(dtype.subdtype[0]), "shape": dtype.subdtype[1]}
    if not dtype.names or not dtype.fields:
        return dtype.name if dtype.kind != "V" else dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    formats, offsets = [described_dtype(field[0]) for field in fields], [field[1] for field in fields]
    return {"names": dtype.names, "formats": formats, "offsets": offsets, "itemsize": dtype.itemsize}


def _parameter(ty: types.Type, name: str, structs: Json) -> Json:
    """Returns a parameter of the function `name` for the manifest, and adds its struct to `structs`."""
    element = ty.dtype if isinstance(ty, types.Array) else ty
    if element is ty and not isinstance(element, types.Integer | types.Float | types.Complex | types.Boolean):
        raise TypeError(f"an exported function takes numbers and arrays, and {name} has {ty}")
    dtype = described_dtype(numpy_support.as_dtype(element))
    if isinstance(element, types.Record) and (cls := ours.record_class(element)):
        structs[cls.name] = dtype
    if isinstance(ty, types.Array):
        return {"dtype": dtype, "ndim": ty.ndim, "layout": ty.layout, "is_written": ty.mutable}
    return {"dtype": dtype}


def _element_of_a_ufunc(ufunc: ArrayFunction, signature: Sequence[types.Type], name: str) -> ElementCall:
    function = ufunc.function
    if function.options.errors != "raise" or not all(isinstance(each, proxies.Instance) for each in ufunc.bound):
        raise TypeError(
            f'{name} cannot be exported with errors="nan", per_thread or to_device, which need a launch of ours'
        )
    ranks = [len(core) for core in function.options.signature.inputs] if function.options.signature else []
    inputs: list[OperandType] = [numba.typeof(each) for each in ufunc.bound]
    for ty, rank in zip(signature, [*ranks, *[0] * len(signature)], strict=False):
        if rank != getattr(ty, "ndim", 0) or rank and ty.layout != "C":
            wanted = f"a C-contiguous array of {rank} dimensions" if rank else "the type of one element"
            raise TypeError(f"the ufunc {name} needs {wanted} in its signature, where that has {ty}")
        inputs.append(ArrayOperand(numpy_support.as_dtype(getattr(ty, "dtype", ty)), rank))
    element = function.callee.resolve(function.request_for(inputs, (), CUDA))
    if (
        element.written
        or element.may_raise
        or not element.outputs
        or any(each.extents is None for each in element.outputs)
    ):
        raise TypeError(
            f"the ufunc {name} must give results of a fixed shape to be exported, and neither change an argument nor "
            "have a raise"
        )
    return element


def _received(
    source: PythonSource, name: str, ty: types.Type, *, is_writable: bool
) -> tuple[list[str], list[types.Type], str]:
    """Gives the names and types of the numbers in which an argument arrives, and the text that rebuilds it."""
    if isinstance(ty, types.Complex):
        source.scope[ty.name] = numpy_support.as_dtype(ty).type
        return [f"{name}_0", f"{name}_1"], [ty.underlying_float] * 2, f"{ty.name}(complex({name}_0, {name}_1))"
    if not isinstance(ty, types.Array):
        return [name], [ty], name
    parts = [f"{name}_{part}" for part in range(1 + 2 * ty.ndim)]
    source.scope[f"make_{name}"] = raw_arrays.maker(ty if is_writable else ty.copy(readonly=True))
    text = f"make_{name}({parts[0]}, ({''.join(f'{part}, ' for part in parts[1:])}))"
    return parts, [types.uint64, *[types.int64] * 2 * ty.ndim], text


def prepare(
    name: str, function: ArrayFunction | FunctionType, signature: Sequence[types.Type], structs: Json
) -> Exported:
    """Wraps one overload, and adds the structs that it takes or gives to `structs`. Numba must have a device.

    Raises `TypeError` for an argument or a result that cannot be passed, and Numba's `TypingError`.
    """
    parameters = [_parameter(ty, name, structs) for ty in signature]
    bound = function.bound if isinstance(function, ArrayFunction) else ()
    if isinstance(function, ArrayFunction):
        element = _element_of_a_ufunc(function, signature, name)
    else:
        element = callees.of_python(name, function, CallRequest(tuple(signature), (), None, CUDA))
    source, names, plain, texts = on_the_stack.source_for(element, CUDA), list[str](), list[types.Type](), {}
    source.scope |= {f"a{at}": each for at, each in enumerate(bound)}
    for at, ty in enumerate(signature, len(bound)):
        is_writable = (
            not isinstance(function, ArrayFunction) or bool(element.operation) or at in element.perhaps_written
        )
        own, own_types, texts[f"a{at}"] = _received(source, f"x{at}", ty, is_writable=is_writable)
        names, plain = names + own, plain + own_types
    outputs = [np.dtype((each.dtype, each.extents)) if each.extents else each.dtype for each in element.outputs]
    numbers = [dtype for output in outputs for dtype, _ in on_the_stack.leaves(output)]
    if len(numbers) > MOST_RESULTS or not all(each.kind in "biufc" for each in numbers):
        raise TypeError(
            f"an exported function gives at most {MOST_RESULTS} numbers and nothing else, and {name} does not"
        )
    structs |= {views.name_of(each.base): described_dtype(each.base) for each in outputs if each.base.names}
    lines, found = on_the_stack.evaluation(source, texts, [each.extents or () for each in element.outputs])
    is_returned = len(outputs) == 1 and outputs[0].kind in "biuf"
    if is_returned:
        lines.append(f"return {found[0][0]}")
    for number, (text, dtype) in (
        enumerate(zip((text for each in found for text in each), numbers, strict=True)) if not is_returned else ()
    ):
        names, plain = [*names, f"r{number}"], [*plain, types.uint64]
        lines.append(f"{on_the_stack.viewed(source, f'r{number}', dtype, (1,))}[0] = {text}")
    described: Json = {
        "parameters": parameters,
        "results": list(map(described_dtype, outputs)),
        "is_returned": is_returned,
        "paths": [(*part.path, *inner) for part in element.parts for inner in part.inner_paths],
    }
    if isinstance(function, ArrayFunction):
        described["paths"] = [(at,) for at in range(len(outputs))] if len(outputs) > 1 else [()]
        cores = function.function.options.signature
        described["cores"] = [*(cores.inputs if cores else ()), *[()] * len(signature)][: len(signature)]
    return Exported(loops.define(name, names, lines or ["pass"], source.scope), tuple(plain), described)
