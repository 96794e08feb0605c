"""`ufunc`: a function of elements comes in, and a function of arrays goes out. The work is in elementwise/.

This file tells what kind of function it was given, and keeps what has been compiled for each, so that `ufunc(f)(x)` may
be written in one expression.
"""

import functools
from dataclasses import replace
from types import FunctionType

from cppyy_cuda.api import arguments, public
from cppyy_cuda.api.ufunc_calls import Ufunc
from cppyy_cuda.elementwise import core_dimensions
from cppyy_cuda.elementwise.callees import CppCallee, PythonCallee
from cppyy_cuda.elementwise.resolution import ElementFunction, UfuncOptions
from cppyy_cuda.jit import references
from cppyy_cuda.jit.values import DeviceCopy
from cppyy_cuda.marshal.per_thread import PerThread, PerThreadMethod, unwrapped
from cppyy_cuda.reflect import entities, proxies
from cppyy_cuda.reflect.entities import Function, TypeName

_CHOICES = {"target": ("auto", "cuda", "cpu", "parallel"), "errors": ("raise", "nan")}
_USUAL = UfuncOptions()


def _callee(f: object) -> tuple[CppCallee | PythonCallee, tuple[object, ...]] | None:
    """Gives what is called for each element and the object that it is called on, or None if `f` is no function."""
    if isinstance(f, PerThreadMethod):
        found = _callee(f.bound)
        return found and (found[0], (f.this,) * len(found[1]))
    if isinstance(f, proxies.Instance | PerThread | DeviceCopy):
        cls = f._numba_type_.cls if isinstance(f, DeviceCopy) else entities.class_of(type(unwrapped(f)))
        is_functor = isinstance(f, DeviceCopy) or callable(unwrapped(f))
        return (CppCallee(Function(TypeName(cls), "operator()"), True), (f,)) if is_functor else None
    if function := arguments.function_or_method(f):
        this = proxies.object_of(f)
        return CppCallee(function, this is not None), () if this is None else (this,)
    python = f.py_func if references.is_compiled(f) else f
    return (PythonCallee(python), ()) if isinstance(python, FunctionType) else None


@functools.lru_cache(maxsize=256)
def _element_function(callee: CppCallee | PythonCallee, options: UfuncOptions) -> ElementFunction:
    return ElementFunction(callee, options)


@functools.lru_cache(maxsize=256)
def _unbound(callee: CppCallee | PythonCallee, options: UfuncOptions, grad: Ufunc | str | None) -> Ufunc:
    """A ufunc that holds an object is not kept, so that the object can be freed."""
    return Ufunc(_element_function(callee, options), (), grad)


def _made(f: object, options: UfuncOptions, grad: Ufunc | str | None, what: str) -> Ufunc:
    if isinstance(f, Ufunc):
        callee, bound = f.function.callee, f.bound
    elif found := _callee(f):
        callee, bound = found
    else:
        raise TypeError(
            f"{what} must be a C++ function, template, bound method or functor, or a Python function, not {f!r}"
        )
    if bound or isinstance(grad, Ufunc) and grad.bound:
        return Ufunc(_element_function(callee, options), bound, grad)
    return _unbound(callee, options, grad)


def _options(signature: object, target: str, errors: str, jit_options: dict[str, object]) -> UfuncOptions:
    for name, value in (("target", target), ("errors", errors)):
        if value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")
    cores = None if signature is None else core_dimensions.parse(signature)
    return UfuncOptions(cores, target, errors, arguments.kernel_options(jit_options, "ufunc"))


@public
def ufunc(
    f: object,
    *,
    signature: str | None = None,
    target: str = "auto",
    errors: str = "raise",
    grad: object = None,
    **jit_options: object,
) -> Ufunc:
    """Returns a function of elements as a function of arrays, which it broadcasts as NumPy does.

    `f` is a C++ function, template, bound method or functor, or a Python function that Numba can compile. Call the
    result as cppyy would call `f`, with arrays in place of numbers or structs, and optionally `out`, `where` and
    `dtype`. It gives arrays of the arguments' own library. Parameters of the form `T&` or `T[N]` that a call leaves out
    come back in a tuple, after the function's own result.

    `signature` has NumPy's core dimensions, as in "(n),()->(3)", for parameters that take rows or tables. `target` is
    "cuda", "cpu", "parallel" for all cores, or "auto" for the GPU if there is one. `errors` is "raise", or "nan" to
    fill the elements for which `f` throws. `grad` gives PyTorch and JAX the partial derivatives: it is a function of
    the same arguments, or "numeric". `jit_options` are those of `cuda.jit`.

    Raises `TypeError` or `ValueError` for a wrong argument. A call raises those too, `RuntimeError` with the index of
    the first element that fails, and what compiling a kernel does.
    """
    is_usual = signature is None and target == "auto" and errors == "raise" and not jit_options
    options = _USUAL if is_usual else _options(signature, target, errors, jit_options)
    if isinstance(grad, str) and grad != "numeric":
        raise ValueError(f'grad must be a function or "numeric", not {grad!r}')
    slopes = (
        grad if grad is None or isinstance(grad, str) else _made(grad, replace(options, signature=None), None, "grad")
    )
    return _made(f, options, slopes, "f")
