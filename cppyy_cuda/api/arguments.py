"""Checks and converts the arguments that several public functions take: functions, options, signatures and targets.

What a user passed comes in. A value of a known type goes out, or a `TypeError` or `ValueError` that names the argument.
"""

import inspect
import reprlib
from collections.abc import Mapping
from types import FunctionType
from typing import cast

from numba import cuda, types
from numba.cuda.cudadrv import nvrtc

from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends.protocols import ComputeCapability
from cppyy_cuda.reflect import entities, proxies
from cppyy_cuda.reflect.session import session

Signature = tuple[types.Type, ...]
_MOST_KNOWN = 1024
_KERNEL_OPTIONS = {*inspect.signature(cuda.jit).parameters, "fastmath", "max_registers", "extensions"}
_KERNEL_OPTIONS -= {"func_or_sig", "device", "kws"}
_known: dict[object, list[tuple[object, entities.Function | None]]] = {}  # See `function_or_method`.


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


def function_or_method(f: object) -> entities.Function | None:
    """Does as `cpp_function` in a few microseconds, and for a bound method too.

    cppyy makes a new Python object each time that a function is named, so the answer is kept under what tells them
    apart.
    """
    this, template = proxies.object_of(f), None
    if isinstance(f, proxies.Overload):
        key: object = f.im_class, type(this), f.__name__, f.__doc__, session.generation()
    elif isinstance(f, proxies.FunctionTemplate) and this is None:
        key, template = (proxies.written_arguments(f), session.generation()), f
    else:
        return cpp_function(f) if this is None else entities.method_of(f)
    for other, function in _known.get(key, ()):
        if template is None or other == template:
            return function
    if len(_known) >= _MOST_KNOWN:
        _known.clear()
    function = cpp_function(f) if this is None else entities.method_of(f)
    _known.setdefault(key, []).append((template, function))
    return function


def kernel_options(options: Mapping[str, object], taker: str) -> tuple[tuple[str, object], ...]:
    """Returns options of `cuda.jit` in a form that can be hashed. Raises `TypeError` for any other."""
    if unknown := sorted(options.keys() - _KERNEL_OPTIONS):
        raise TypeError(f"{taker} has no option {unknown[0]!r}, nor has a kernel of cuda.jit")
    return tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in sorted(options.items()))


def forwarder(function: entities.Function, count: int, *, returns: bool = True) -> FunctionType:
    """Returns a Python function, for Numba to compile, that passes its `count` arguments on to a C++ function."""
    names = ", ".join(f"a{number}" for number in range(count))
    scope = {"function": entities.Proxy(function), "__name__": __name__}
    exec(f"def call({names}): {'return ' if returns else ''}function({names})", scope)
    call = cast(FunctionType, scope["call"])
    call.__name__ = call.__qualname__ = function.unqualified
    return call


def python_function(func: object, signature: Signature, what: str = "func") -> FunctionType:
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
