"""What we need of the dispatchers of all back ends: their compiled code, their signatures, and their pickles."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from cppyy_cuda.errors import Refusal, public_errors
from cppyy_cuda.jit.backends.backend import CPU, CUDA, Backend
from cppyy_cuda.jit.backends.protocols import CallSignature, CodeLibrary, Dispatcher, TargetContext

Reduction = tuple[Any, ...]  # This is what `__reduce__` returns: a function, and its arguments.
_backends: dict[type, Backend] = {}  # This is a registry, by the class of each one's dispatchers.


def backend_of(value: object) -> Backend | None:
    """Returns the back end whose decorator made a value, or None if it is no dispatcher."""
    return next((backend for kind, backend in _backends.items() if isinstance(value, kind)), None)


def libraries_of(context: TargetContext, function: types.Type, signature: CallSignature) -> Sequence[CodeLibrary]:
    """Returns the code libraries behind a call of a compiled Python function, or none for any other callee."""
    try:
        return getattr(context.get_function(function, signature), "libs", ())
    except NotImplementedError:
        return ()


def declared_signatures(function: Dispatcher) -> list[CallSignature]:
    """Returns the signatures that the function's decorator gave, or none if it compiles for any arguments."""
    signatures = [] if function._can_compile else list(function.nopython_signatures)
    return backend.as_numbas(signatures) if (backend := backend_of(function)) else signatures


def callable_by(backend: Backend, function: Dispatcher) -> Dispatcher:
    """Returns a dispatcher itself if a back end can call it, and otherwise that back end's for the same function.

    Raises `Refusal` for one with declared signatures, whose conversions numba-cuda-mlir would not make.
    """
    owner = backend_of(function)
    if owner is None or owner == backend or {owner, backend} == {CPU, CUDA}:
        return function
    if not function._can_compile:
        name = function.py_func.__name__
        raise Refusal(f"{name} has declared signatures, and is of another back end. Give it the kernel's own cuda.jit.")
    return backend.jit(function.py_func)


def is_cpu_dispatcher(value: object) -> bool:
    """Says whether a value was made by `njit`."""
    return isinstance(value, CPU.dispatcher_class)


def forget_overloads(function: Dispatcher) -> None:
    """Makes a CPU dispatcher compile again at its next call. One with declared signatures is left as it is."""
    if function._can_compile:
        function._reset_overloads()


def pickled_state(value: Any) -> dict[str, Any] | None:
    """Returns the arguments for the `_rebuild` method of a dispatcher's class, or None for any other value.

    Numba's own `__reduce__` would hand the Python function in them to another pickler, which lacks our reducers.
    """
    return dict(value._reduce_states()) if backend_of(value) else None


def register(backend: Backend, reduce: Callable[[Dispatcher], Reduction | None]) -> None:
    """Makes a back end's dispatchers known, and has `reduce(dispatcher)` pickle them unless it returns None."""
    kind: Any = backend.dispatcher_class
    reduce, stock = public_errors(reduce), kind.__reduce__
    kind.__reduce__ = lambda function: reduce(function) or stock(function)
    _backends[kind] = backend
