"""Answers the questions of Numba's type inference that have C++ operands, before Numba's own templates see them."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numba import cuda, types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import refusals
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.inference import markers
from cppyy_cuda.jit.inference.meaning import Meanings, function_of, is_cpp_callable
from cppyy_cuda.jit.inference.operation import Substitute, is_cpp

Stock = Callable[..., Any]
# These make no assumption about an object. Numba's other built-ins would give what suits its own types.
_GENERAL_BUILT_INS = (print, getattr, hasattr, type)


def _atomic_operands(callee: Any, given: Sequence[types.Type]) -> Sequence[types.Type]:
    """An atomic operation takes a pointer as an array. values.py has the cast."""
    function = function_of(callee)
    is_atomic = isinstance(function, type) and function in vars(cuda.atomic).values()
    if not (is_atomic and given and isinstance(given[0], ours.AddressType)):
        return given
    element = markers.element_behind(given[0])
    if element is None or given[0].ctype.const:
        raise Refusal(f"an atomic operation cannot write through a {given[0].ctype.name}")
    return (types.Array(element, 1, "C"), *given[1:])


def _cannot_take(function: Any, given: Sequence[types.Type]) -> Refusal:
    name = getattr(function, "__name__", function)
    return Refusal(f"{name}() cannot take ({', '.join(map(str, given))}) in compiled code")


def _by_numba(backend: Backend, stock: Stock, callee: Any, args: Sequence[types.Type], kws: Any) -> Any:
    """Numba's own error would list each of its implementations."""
    args = _atomic_operands(callee, args)
    function, given = function_of(callee), [*args, *kws.values()]
    is_built_in = getattr(function, "__module__", "") == "builtins" and function not in _GENERAL_BUILT_INS
    if is_built_in and any(isinstance(ty, ours.ObjectType) for ty in given):
        raise _cannot_take(function, given)
    try:
        return stock(callee, args, kws)
    except backend.core("errors").TypingError as error:
        if not isinstance(callee, types.Function) or not any(map(is_cpp, given)) or refusals.origin(error):
            raise
        raise _cannot_take(function, given) from None


def _call(
    backend: Backend, context: Any, stock: Stock, callee: Any, args: Sequence[Any], kws: Mapping[str, Any]
) -> Any:
    kws = dict(kws)
    given, names, meanings = (*args, *kws.values()), tuple(kws), Meanings(context)
    if isinstance(callee, str) and callee.startswith("static_"):
        return stock(callee, args, kws)
    if (result := markers.result_type(meanings, callee, given, names)) is not None:
        return backend.templates.Signature(result, given, None)
    found = meanings.call(callee, given, names) if is_cpp_callable(callee) else meanings.function(callee, given, names)
    if isinstance(found, Substitute):
        return stock(context.resolve_value_type(backend.jit(found.function)), args, kws)
    if found:
        return backend.templates.Signature(found.type, given, None)
    if isinstance(callee, ours.Callable):
        raise Refusal(f"{callee} cannot be called with ({', '.join(map(str, given))})")
    return _by_numba(backend, stock, callee, args, kws)


def _attribute(backend: Backend, context: Any, stock: Stock, typ: types.Type, attr: str) -> Any:
    found = Meanings(context).attribute(typ, attr)
    return found.type if found else stock(typ, attr)


def _attribute_template(backend: Backend, context: Any, stock: Stock, typ: types.Type, attr: str) -> Any:
    """Numba looks for one to inline, and its template for records raises on a name that is no field."""
    return None if Meanings(context).attribute(typ, attr) else stock(typ, attr)


def _set_attribute(backend: Backend, context: Any, stock: Stock, target: types.Type, attr: str, value: Any) -> Any:
    if Meanings(context).set_attribute(target, attr, value):
        return backend.templates.Signature(types.none, (target, value), None)
    return stock(target, attr, value)


def _set_item(backend: Backend, context: Any, stock: Stock, target: types.Type, index: Any, value: Any) -> Any:
    if Meanings(context).function(operator.setitem, (target, index, value)):
        return backend.templates.Signature(types.none, (target, index, value), None)
    return stock(target, index, value)


def _has_own_items(container: types.Type, index: Any) -> bool:
    """For these Numba is given no answer, so that it asks again with the type of the index."""
    if ours.record_class(container):
        return not isinstance(index, str)
    return any(map(is_cpp, ours.alternatives(ours.present(container))))


def _get_constant_item(backend: Backend, context: Any, stock: Stock, value: types.Type, index: Any) -> Any:
    if found := Meanings(context).instantiation(value, index):
        return backend.templates.Signature(found.type, (value,), None)
    return None if _has_own_items(value, index) else stock(value, index)


def _set_constant_item(backend: Backend, context: Any, stock: Stock, target: types.Type, index: Any, value: Any) -> Any:
    return None if _has_own_items(target, index) else stock(target, index, value)


def _has_ours(question: Any) -> bool:
    if isinstance(question, types.Type):
        return ours.is_ours(question)
    items = question.values() if isinstance(question, dict) else question if isinstance(question, tuple | list) else ()
    return any(map(_has_ours, items))


def _answer(backend: Backend, answer: Callable[..., Any], context: Any, stock: Stock, *question: Any) -> Any:
    if not _has_ours(question):
        return stock(*question)
    with refusals.as_typing_errors(backend):
        return answer(backend, context, stock, *question)


def register(backend: Backend) -> None:
    answers: dict[str, Callable[..., Any]] = {
        "resolve_function_type": _call,
        "resolve_getattr": _attribute,
        "find_matching_getattr_template": _attribute_template,
        "resolve_setattr": _set_attribute,
        "resolve_setitem": _set_item,
        "resolve_static_getitem": _get_constant_item,
        "resolve_static_setitem": _set_constant_item,
    }
    for question, answer in answers.items():
        backend.answer_first(question, functools.partial(_answer, backend, answer))

    def unpacked(context: Any, ty: types.Type, count: int) -> types.Type | None:
        with refusals.as_typing_errors(backend):
            items = Meanings(context).unpacking(ty, count) if ours.is_ours(ty) else None
        return items and types.BaseTuple.from_types([item.type for item in items])

    backend.type_unpacking(unpacked)
