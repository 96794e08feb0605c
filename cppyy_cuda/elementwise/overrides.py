"""Hands a call to a container that wraps arrays, through NumPy's protocol `__array_ufunc__`.

pandas and xarray align their labels, call back with bare arrays, and label the results. Dask is asked directly, as by
the protocol it would find the dtypes by running the function on made-up values.
"""

import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np

from cppyy_cuda.arrays import libraries, views
from cppyy_cuda.arrays.views import DType, View
from cppyy_cuda.elementwise import application, operands
from cppyy_cuda.elementwise.application import UfuncCall
from cppyy_cuda.elementwise.resolution import ElementFunction, Resolved
from cppyy_cuda.jit.backends.backend import CPU, CUDA

_NUMPYS = np.ndarray.__array_ufunc__


def takes_over(value: object) -> bool:
    """Says whether a value has an `__array_ufunc__` of its own, and is no array that a loop can be given."""
    is_own = getattr(type(value), "__array_ufunc__", _NUMPYS) is not _NUMPYS
    return is_own and libraries.of_class(type(value)) in (None, libraries.NUMPY)


def _dtype_of(container: Any) -> DType:
    if not hasattr(container, "dtype"):
        return (
            np.result_type(*dict(container.dtypes).values())
            if hasattr(container, "dtypes")
            else np.asarray(container).dtype
        )
    return views.own_dtype(np.dtype(getattr(container.dtype, "numpy_dtype", container.dtype)))


def _cores(function: ElementFunction, call: UfuncCall) -> Sequence[Sequence[object]]:
    """Gives the core dimensions of each input. Only which inputs are arrays matters, so each is a placeholder."""
    return function.cores_of(
        [View(0, (), (), np.dtype(bool)) if operands.is_array(each) else each for each in call.inputs]
    )


def _resolved(function: ElementFunction, call: UfuncCall) -> Resolved:
    """Resolves the call for one element of each array."""

    def described(value: object, rank: int) -> View:
        shape = np.shape(value) if rank else ()  # type: ignore[call-overload]
        return View(0, shape[max(len(shape) - rank, 0) :], (0,) * rank, _dtype_of(operands.as_array(value)))

    ranks = map(len, _cores(function, call))
    inputs = [
        described(each, rank) if operands.is_array(each) else each
        for each, rank in zip(call.inputs, ranks, strict=True)
    ]
    is_cuda = function.options.target in ("auto", "cuda") and application.has_gpu()
    return function.resolve(inputs, call.keywords, CUDA if is_cuda else CPU)


class _OfArrays:
    """The ufunc as a function of the arrays alone, with the attributes that containers expect of NumPy's."""

    def __init__(self, name: str, function: Callable[..., object], **attributes: object) -> None:
        vars(self).update(attributes, __name__=name, _function=function)

    def __call__(self, *arrays: object, **options: object) -> object:
        return vars(self)["_function"](*arrays, **options)

    def __reduce__(self) -> tuple[object, ...]:
        """Dask pickles it. The function is stored by value, so the pickle names no code of ours."""
        return cloudpickle.loads, (cloudpickle.dumps(vars(self)["_function"]),)


def _with_only_arrays(ufunc: Callable[..., object], call: UfuncCall, skipped: int) -> Callable[..., Any]:
    places = [at for at, each in enumerate(call.inputs[skipped:]) if operands.is_array(each)]
    others, keywords = [None if operands.is_array(each) else each for each in call.inputs[skipped:]], call.keywords

    def of_arrays(*arrays: object, **options: object) -> object:
        given = dict(zip(places, arrays, strict=True))
        every = [given.get(at, each) for at, each in enumerate(others)]
        count = len(every) - len(keywords)
        return ufunc(*every[:count], **dict(zip(keywords, every[count:], strict=True)), **options)

    return FunctionType(of_arrays.__code__, {"__name__": "__main__"}, closure=of_arrays.__closure__)


def _by_dask(
    of_arrays: Callable[..., Any], function: ElementFunction, call: UfuncCall, arrays: Sequence[object]
) -> object:
    if call.out or call.where is not True:
        raise TypeError("a ufunc of Dask arrays takes neither out nor where")
    resolved = _resolved(function, call)
    if resolved.element.written or not resolved.output_shapes:
        raise TypeError(f"{function.name} changes its arguments or gives nothing, so Dask has nothing to compute")
    cores = [core for core, each in zip(_cores(function, call), call.inputs, strict=True) if operands.is_array(each)]
    sizes = [
        {f"out{number}_{axis}": n for axis, n in enumerate(shape)}
        for number, shape in enumerate(resolved.output_shapes)
    ]
    sides = (",".join(f"({','.join(f'n_{name}' for name in core)})" for core in side) for side in (cores, sizes))
    dtypes = resolved.dtypes(call.dtype)
    return sys.modules["dask.array"].apply_gufunc(
        of_arrays,
        "->".join(sides),
        *arrays,
        output_dtypes=dtypes if len(dtypes) > 1 else dtypes[0],
        output_sizes={f"n_{name}": n for each in sizes for name, n in each.items()},
        allow_rechunk=True,
        **({"dtype": call.dtype} if call.dtype else {}),
    )


def hand_over(ufunc: Callable[..., object], function: ElementFunction, call: UfuncCall) -> object:
    """Gives the answer of the first container that takes the call. Raises `TypeError` if none does."""
    of_arrays = _with_only_arrays(ufunc, call, function.callee.is_method)
    arrays = [each for each in call.inputs if operands.is_array(each)]
    containers = [each for each in (*arrays, *call.out, call.where) if takes_over(each)]
    if "dask.array" in sys.modules and all(isinstance(each, sys.modules["dask.array"].Array) for each in containers):
        return _by_dask(_OfArrays(function.name, of_arrays), function, call, arrays)
    signature, count = function.options.signature, len(_resolved(function, call).output_shapes)
    # pandas would take a function that is named `add` for its own addition.
    of_arrays = _OfArrays(
        f"ufunc {function.name}", of_arrays, nin=len(arrays), nout=count, signature=signature and signature.text
    )
    options = {"out": tuple(call.out) or None, "where": None if call.where is True else call.where, "dtype": call.dtype}
    given = {name: value for name, value in options.items() if value is not None}
    # As in NumPy, a subclass is asked before its base.
    for container in sorted(
        containers,
        key=lambda each: -sum(isinstance(each, type(other)) and type(each) is not type(other) for other in containers),
    ):
        method = type(container).__array_ufunc__  # type: ignore[attr-defined]
        if method and (answer := method(container, of_arrays, "__call__", *arrays, **given)) is not NotImplemented:
            return answer
    kinds = " and ".join(dict.fromkeys(type(each).__name__ for each in containers))
    raise TypeError(f"{kinds} does not take the ufunc of {function.name}. Pass the plain array that it holds.")
