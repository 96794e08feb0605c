"""Checks and converts the arguments that `compile` and `export` share: functions, signatures and architectures.

What a user passed comes in. A value of a known type goes out, or a `TypeError` or `ValueError` that names the argument.
"""

import inspect
import reprlib
from collections.abc import Callable
from types import FunctionType
from typing import cast

from numba import types
from numba.cuda.cudadrv import nvrtc

from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends.protocols import ComputeCapability
from cppyy_cuda.reflect import entities

Signature = tuple[types.Type, ...]


def signature_of(given: object) -> Signature:
    """Returns a tuple or list of Numba types as a tuple."""
    if not isinstance(given, tuple | list) or not all(isinstance(ty, types.Type) for ty in given):
        raise TypeError(f"signature must be a tuple of Numba types, such as (numba.float64[::1],), not {given!r}")
    return tuple(given)


def capability_of(cc: object) -> ComputeCapability:
    """Returns a compute capability that the toolkit supports, such as `(8, 6)` or `(9, 0, "a")`, as a tuple."""
    match cc:
        case [int(major), int(minor), *suffix] if suffix in ([], [""], ["a"], ["f"]):
            if (major, minor) not in (supported := nvrtc.get_supported_ccs()):
                raise ValueError(f"cc is {cc!r}, and this CUDA toolkit supports {', '.join(map(str, supported))}")
            return major, minor, *suffix
    raise TypeError(f"cc must be a compute capability, such as (9, 0), not {cc!r}")


def cpp_function(func: object) -> entities.Function | None:
    """Returns the C++ function or template that a value is, or None if it is something else."""
    entity = entities.entity(func)
    return entity if isinstance(entity, entities.Function) else None


def forwarder(function: entities.Function, count: int, *, returns: bool = True) -> Callable[..., object]:
    """Returns a Python function, for Numba to compile, that passes its `count` arguments on to a C++ function."""
    names = ", ".join(f"a{number}" for number in range(count))
    scope = {"function": entities.Proxy(function), "__name__": __name__}
    exec(f"def call({names}): {'return ' if returns else ''}function({names})", scope)
    call = cast(FunctionType, scope["call"])
    call.__name__ = call.__qualname__ = function.unqualified
    return call


def python_function(func: object, signature: Signature, what: str = "func") -> Callable[..., object]:
    """Returns the Python function to compile for a signature: `func` itself, a dispatcher's own, or a `forwarder`.

    Raises `TypeError`, which calls the argument `what`, if it is no function or takes another number of arguments.
    """
    if function := cpp_function(func):
        return forwarder(function, len(signature))
    python = getattr(func, "py_func", None) if references.is_compiled(func) else func
    if not isinstance(python, FunctionType):
        raise TypeError(f"{what} must be a Python function, a dispatcher or a C++ function, not {reprlib.repr(func)}")
    parameters = inspect.signature(python, follow_wrapped=False).parameters
    if len(parameters) != len(signature):
        raise TypeError(
            f"{python.__name__} has {len(parameters)} parameters, and its signature has {len(signature)} types"
        )
    return python
