"""Makes a pickled kernel or `@njit` function carry the C++ that it needs.

A dispatcher comes in, and `shipping.pickles` makes its record. This module adds what takes knowledge of Numba: the
identifiers in the function's code, the state of each dispatcher in the payload, and our Numba types in a declared
signature. Such a type is stored as a call of `numba.typeof` on a value that has it, so the pickle names no class of
ours.
"""

from collections.abc import Callable, Iterable

import numba
from numba import extending, types
from numba.core.typeconv import Conversion

from cppyy_cuda.cxx import lexer
from cppyy_cuda.jit import references
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.dispatchers import Reduction
from cppyy_cuda.jit.backends.protocols import Dispatcher
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.reflect import dtypes, entities
from cppyy_cuda.shipping import pickles
from cppyy_cuda.shipping.any_instance import AnyInstanceOf


class DeclaredInstanceType(ours.InstanceType):
    """A parameter of an unpickled `@njit` function's declared signature, which takes any instance of its class.

    The sender's type had the schema of one instance. That does not travel, and code for the CPU does not need it.
    """

    def can_convert_from(self, context: object, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, ours.InstanceType) and other.cls == self.cls else None


def _typeof_any_instance(value: AnyInstanceOf, context: object) -> types.Type:
    from cppyy_cuda.shipping import payload

    cls = entities.class_of(payload.find(value.class_name))
    return DeclaredInstanceType(cls, Schema(cls.spelling))


class PickledCall:
    """Is pickled as a call, and so comes back as the call's result."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.reduction = function, arguments


def _reduce_in_payload(value: object) -> Reduction | None:
    """Takes a dispatcher or one of our Numba types apart, and returns None for any other value."""
    from cppyy_cuda.shipping import payload

    if isinstance(value, PickledCall):
        return value.reduction
    if isinstance(value, ours.InstanceType):
        return numba.typeof, (PickledCall(AnyInstanceOf, value.cls.name),)
    if isinstance(value, ours.EnumType):
        return numba.typeof, (PickledCall(payload.enumerator, value.ctype.name, 0),)
    if isinstance(value, ours.EntityType):
        return numba.typeof, (entities.Proxy(value.entity),)
    if (states := dispatchers.pickled_state(value)) is None:
        return None
    if "sigs" in states:  # No Python value has our other types, so a result of one is left for Numba to infer again.
        states["sigs"] = [sig.args if ours.is_ours(sig.return_type) else sig for sig in states["sigs"]]
    return payload.dispatcher, (type(value), states)


def _reduce(dispatcher: Dispatcher) -> Reduction | None:
    """Returns None for a function that cannot use C++, which Numba then pickles in its own way.

    Any function may be given an array of a C++ class and call its methods, so each class that has a dtype goes too.
    """
    declared = (ty for signature in dispatchers.declared_signatures(dispatcher) for ty in signature.args)
    takes_cpp = any(ours.is_ours(ty) or isinstance(ty, ours.EnumType) for ty in declared)
    if not dtypes.class_names() and not takes_cpp and not references.names_cpp(dispatcher.py_func):
        return None
    return pack(dispatcher, [dispatcher.py_func])


def pack(value: object, functions: Iterable[object]) -> Reduction:
    """Returns the reduction of a value, with the C++ that it and these Python functions may use."""
    identifiers = lexer.identifiers(" ".join(dtypes.class_names())).union(*map(references.identifiers, functions))
    return pickles.pack(value, identifiers, _reduce_in_payload)


def register_dispatchers(backend: Backend) -> None:
    """Has the dispatchers of a back end pickled with their C++."""
    dispatchers.register(backend, _reduce)


def register() -> None:
    """Makes cppyy's objects picklable."""
    pickles.register()
    extending.typeof_impl.register(AnyInstanceOf, _typeof_any_instance)
    extending.register_model(DeclaredInstanceType)(extending.models.OpaqueModel)
