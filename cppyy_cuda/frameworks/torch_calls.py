"""Takes the call of a ufunc that has tensors.

Plain tensors that need no gradient are like any other arrays. Otherwise the call becomes a `CallForm` and its tensors,
for torch_operator.py, and `out` is assigned by PyTorch itself. Dynamo traces `traced`, which is kept simple for it.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cppyy_cuda.elementwise import operands
from cppyy_cuda.elementwise.application import UfuncCall
from cppyy_cuda.elementwise.function import ArrayFunction
from cppyy_cuda.errors import public_errors
from cppyy_cuda.frameworks import torch_operator
from cppyy_cuda.frameworks.forms import Blank, CallForm
from cppyy_cuda.marshal.per_thread import PerThread
from cppyy_cuda.reflect import proxies

_NUMBERS = (bool, int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
_IN_GRAPHS = (bool, int, float, complex, str, list, tuple, np.ndarray, type(None))


def _as_autocast_has_it(value: object) -> object:
    """Under autocast, C++ gets floats, as PyTorch's own special functions do."""
    is_half = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_half and torch.is_autocast_enabled(value.device.type) else value  # type: ignore[attr-defined]


def call(ufunc: ArrayFunction, given: UfuncCall) -> Sequence[Any]:
    """Gives the outputs of a call of which some argument is a tensor."""
    if torch._C._is_any_autocast_enabled():
        given = given._replace(inputs=[_as_autocast_has_it(each) for each in given.inputs])
    tensors = [each for each in (*given.inputs, *given.out, given.where) if isinstance(each, Tensor)]
    is_lazy = any(each.is_conj() or each.is_neg() for each in tensors)
    if torch_operator.is_bare(tensors) and not torch_operator.is_differentiated(tensors) and not is_lazy:
        torch_operator.demand_fresh(
            any(isinstance(each, proxies.Instance | PerThread) for each in given.inputs), tensors
        )
        return ufunc.apply(given)
    inputs, arrays, numbers = list[object](), [], []
    for each in given.inputs:
        gap = (
            Blank.NUMBER
            if type(each) in _NUMBERS
            else Blank.ARRAY
            if isinstance(each, Tensor) or operands.is_array(each)
            else None
        )
        inputs.append(gap or each)
        numbers += [each] * (gap is Blank.NUMBER)
        arrays += [each] * (gap is Blank.ARRAY)
    arrays += [given.where] * (given.where is not True)
    arrays = [
        each
        if isinstance(each, Tensor)
        else torch.as_tensor(np.array(each) if isinstance(each, list | tuple) else each, device=tensors[0].device)
        for each in arrays
    ]
    form = CallForm(ufunc, tuple(inputs), given.keywords, given.dtype, given.where is not True)
    if given.out and torch_operator.reads_outputs(form, arrays, numbers):
        raise TypeError(f"{ufunc.__name__} reads what is in out, so with out it cannot be traced or differentiated")
    results = torch_operator.call(form, arrays, numbers)
    if given.out and len(given.out) != len(results):
        raise ValueError(f"out has {len(given.out)} arrays, and {ufunc.__name__} has {len(results)} results")
    mask = arrays[-1] if form.has_mask else None
    return [
        result if out is None else _assigned(out, result, mask, form, arrays)
        for out, result in zip(given.out or [None] * len(results), results, strict=True)
    ]


def _assigned(out: Any, result: Tensor, mask: Tensor | None, form: CallForm, arrays: Sequence[Tensor]) -> Tensor:
    if not isinstance(out, Tensor) or not torch.can_cast(result.dtype, out.dtype):
        raise TypeError(f"out must be a tensor that can hold a result of {result.dtype}")
    if mask is None:
        return out.copy_(result)
    core_rank = result.ndim - max(each.ndim - core for each, core in zip(arrays, form.core_ranks, strict=True))
    return out.copy_(torch.where(mask[(..., *[None] * core_rank)], result.to(out.dtype), out))


_traced: dict[str, tuple[Any, tuple[object, ...]]] = {}  # Nothing tells us when a graph goes, so these stay.


@torch.compiler.assume_constant_result
def _keep(*identities: int) -> str:
    """Keeps a ufunc and its other arguments. Dynamo runs this while it traces and holds them, but passes no objects."""
    ufunc, *others = (ctypes.cast(identity, ctypes.py_object).value for identity in identities)
    _traced[key := " ".join(map(str, identities))] = ufunc, tuple(others)
    return key


@torch.compiler.allow_in_graph
@public_errors
def _in_graph(
    key: str,
    places: tuple[int, ...],
    keywords: tuple[str, ...],
    values: list[object],
    where: object,
    dtype: object,
    out: Any,
) -> Any:
    """Is one node of Dynamo's graph. The arguments at `places` are those that were kept."""
    ufunc, others = _traced[key]
    kept = dict(zip(places, others, strict=True))
    every = [kept.get(at, each) for at, each in enumerate(values)]
    count = len(every) - len(keywords)
    return ufunc(*every[:count], **dict(zip(keywords, every[count:], strict=True)), out=out, where=where, dtype=dtype)


def traced(
    ufunc: ArrayFunction,
    arguments: Sequence[object],
    named: dict[str, object],
    out: object,
    where: object,
    dtype: object,
) -> Any:
    """Does what a call of the ufunc does, under Dynamo."""
    values = [*arguments, *named.values()]
    places = tuple(
        at for at, each in enumerate(values) if not isinstance(each, Tensor) and type(each) not in _IN_GRAPHS
    )
    key = _keep(id(ufunc), *(id(values[at]) for at in places))  # `id` has Dynamo guard on which object it is.
    plain = [None if at in places else each for at, each in enumerate(values)]
    return _in_graph(key, places, tuple(named), plain, where, dtype, out)
