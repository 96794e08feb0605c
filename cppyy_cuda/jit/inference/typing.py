"""Tells Numba's type inference the result of each operation on C++ operands."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.np import numpy_support

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import private
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.inference import calling, operations
from cppyy_cuda.jit.inference.arguments import Source, is_integer
from cppyy_cuda.jit.inference.operations import Operation
from cppyy_cuda.jit.private import Flavour
from cppyy_cuda.reflect import dtypes, entities
from cppyy_cuda.reflect.types import Class

Describe = Callable[..., Operation | None]
UNARY: tuple[Any, ...] = (*operations.UNARY, bool, operator.truth, operator.not_, len, int, float, complex)


def adopt(instance: Any) -> Any:
    """Stands in the IR where an instance from Python becomes an object."""
    return instance


def adopted(ty: types.Type) -> types.Type:
    if isinstance(ty, types.BaseTuple):
        return types.BaseTuple.from_types([adopted(item) for item in ty], getattr(ty, "instance_class", None))
    return ours.ObjectType(ty.cls) if isinstance(ty, ours.InstanceType) else ty


def stores_object(array: types.Type, index: types.Type, value: types.Type) -> bool:
    """Whether `array[index] = value` assigns to one element of an array of a C++ class."""
    if (
        not (isinstance(array, types.Array) and array.mutable and ours.record_class(array.dtype))
        or value == array.dtype
    ):
        return False
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    return len(indices) == array.ndim and all(map(is_integer, indices))


def _set_item(container: types.Type, index: types.Type, value: types.Type) -> Operation | None:
    if stores_object(container, index, value):
        return operations.assign(container.dtype, value)
    return operations.set_item(container, index, value)


def _dtype(cls: types.Type) -> Operation | None:
    entity = cls.entity if isinstance(cls, ours.EntityType) else None
    if isinstance(entity, entities.TypeName) and isinstance(entity.type, Class):
        return Operation(types.DType(numpy_support.from_dtype(dtypes.of_class(entity.type))))
    return None


def _call(callee: types.Type, *args: types.Type, **kws: types.Type) -> Operation | None:
    anywhere = Source(0)
    return calling.call(callee, [(ty, anywhere) for ty in args], {name: (ty, anywhere) for name, ty in kws.items()})


def reporting(flavour: Flavour, function: Callable[..., Any], *args: Any, **kws: Any) -> Any:
    """Numba goes on with inference after its own error, as the types may yet change."""
    try:
        return function(*args, **kws)
    except Refusal as refusal:
        raise flavour.core("errors").TypingError(str(refusal)) from None


def _function_template(flavour: Flavour, what: Any, describe: Describe, arity: int | None) -> type:
    class Template(flavour.templates.AbstractTemplate):  # type: ignore[name-defined]
        key = what
        prefer_literal = True

        def generic(self, args: Any, kws: Any) -> Any:
            if arity is not None and (kws or len(args) != arity):
                return None
            operation = reporting(flavour, describe, *args, **dict(kws))
            return operation and flavour.templates.Signature(operation.type, tuple(args), None)

        apply = generic  # Numba's own would try again without literals

    return Template


def _static_get_item(container: types.Type, index: Any) -> Operation | None:
    if ours.record_class(container) and isinstance(index, int):
        return operations.get_item(container, types.literal(index))
    return operations.instantiate(container, index)


def _static_set_item(container: types.Type, index: Any, value: types.Type) -> Operation | None:
    is_element = ours.record_class(container) and isinstance(index, int)
    return operations.set_item(container, types.literal(index), value) if is_element else None


def install(flavour: Flavour, context: Any) -> None:
    registry = flavour.templates.Registry()
    functions: list[tuple[Any, Describe, int]] = [
        *((f, functools.partial(operations.binary, f), 2) for f in (*operations.BINARY, *operations.IN_PLACE)),
        *((f, functools.partial(operations.unary, f), 1) for f in UNARY),
        (operator.getitem, operations.get_item, 2),
        (operator.setitem, _set_item, 3),
        (adopt, lambda ty: Operation(adopted(ty)), 1),
        (dtypes.dtype, _dtype, 1),
    ]
    context.refresh()  # so that Numba's own meaning of each function is there to be added to
    for function, describe, arity in functions:
        registry.register_global(function, types.Function(_function_template(flavour, function, describe, arity)))
    context.install_registry(registry)

    syntax: list[tuple[Any, Describe, int | None]] = [
        (ours.Callable, _call, None),
        ("static_getitem", _static_get_item, 2),
        ("static_setitem", _static_set_item, 3),
        ("getiter", operations.iterate, 1),
        ("iternext", operations.advance, 1),
    ]
    for key, describe, count in syntax:
        private.ask_first(context, _function_template(flavour, key, describe, count), attribute=False)
    for owner in (ours.EntityType, ours.ObjectType, types.Record):

        class Attributes(flavour.templates.AttributeTemplate):  # type: ignore[name-defined]
            key = owner

            def generic_resolve(self, ty: types.Type, name: str) -> types.Type | None:
                operation = reporting(flavour, operations.attribute, ty, name)
                return operation and operation.type

        private.ask_first(context, Attributes, attribute=True)


def register_unpacking(flavour: Flavour) -> None:
    def unpacked(ty: types.Type, count: int) -> types.Type | None:
        items = reporting(flavour, operations.unpack, ty, count)
        return items and types.BaseTuple.from_types([item.type for item in items])

    flavour.type_unpacking(unpacked)
