"""What we need of the dispatchers of both targets: their compiled code, their signatures, and their pickles."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.cuda.dispatcher import CUDADispatcher

from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit.backends.backend import CPU
from cppyy_cuda.jit.backends.protocols import CallSignature, CodeLibrary, Dispatcher, TargetContext

Reduction = tuple[Any, ...]  # This is what `__reduce__` returns: a function, and its arguments.


def libraries_of(context: TargetContext, function: types.Type, signature: CallSignature) -> Sequence[CodeLibrary]:
    """Returns the code libraries behind a call of a compiled Python function, or none for any other callee."""
    try:
        return getattr(context.get_function(function, signature), "libs", ())
    except NotImplementedError:
        return ()


def call_compiled(
    context: TargetContext, builder: ir.IRBuilder, function: Dispatcher, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Emits a call of a dispatcher's only overload, and returns the flag that says whether it raised.

    Unlike Numba's own way, this works in a function that does not have Numba's calling convention.
    """
    (compiled,) = function.overloads.values()
    context.add_linking_libs([compiled.library])
    description = compiled.fndesc
    if hasattr(description, "declare_function"):
        callee, convention = description.declare_function(builder.module), description.call_conv
    else:
        callee, convention = context.declare_function(builder.module, description), context.call_conv
    return convention.call_function(builder, callee, description.restype, description.argtypes, arguments)[0].is_error


def declared_signatures(function: Dispatcher) -> list[CallSignature]:
    """Returns the signatures that the function's decorator gave, or none if it compiles for any arguments."""
    return [] if function._can_compile else list(function.nopython_signatures)


def is_cpu_dispatcher(value: object) -> bool:
    """Says whether a value was made by `njit`."""
    return isinstance(value, CPU.core("dispatcher").Dispatcher)


def forget_overloads(function: Dispatcher) -> None:
    """Makes a CPU dispatcher compile again at its next call. One with declared signatures is left as it is."""
    if function._can_compile:
        function._reset_overloads()


def pickled_state(value: Any) -> dict[str, Any] | None:
    """Returns the arguments for the `_rebuild` method of a dispatcher's class, or None for any other value.

    Numba's own `__reduce__` would hand the Python function in them to another pickler, which lacks our reducers.
    """
    return dict(value._reduce_states()) if isinstance(value, CUDADispatcher) or is_cpu_dispatcher(value) else None


def on_pickle(reduce: Callable[[Dispatcher], Reduction | None]) -> None:
    """Has `reduce(dispatcher)` pickle the dispatchers of both targets. Where it returns None, Numba does."""
    reduce = public_errors(reduce)
    for kind in (CUDADispatcher, CPU.core("dispatcher").Dispatcher):
        kind.__reduce__ = lambda function, stock=kind.__reduce__: reduce(function) or stock(function)
