"""Answers the questions of Numba's type inference that have C++ operands, before Numba's own templates see them.

Inference asks its typing context for the type of each call, attribute and item. Each function here replaces one of
those methods. It asks `Meanings`, and falls back on `stock`, Numba's own method, if the operation is not C++'s. A
question with none of our types in it goes straight to `stock`.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import refusals
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.patching import Stock
from cppyy_cuda.jit.backends.protocols import TypingContext
from cppyy_cuda.jit.inference import integers, markers
from cppyy_cuda.jit.inference.meaning import Meanings, function_of, is_cpp_callable
from cppyy_cuda.jit.inference.operation import Substitute, is_cpp

# These make no assumption about an object. Numba's other built-ins would give what suits its own types.
_GENERAL_BUILT_INS = (print, getattr, hasattr, type)


def _atomic_operands(backend: Backend, callee: types.Type | str, given: Sequence[types.Type]) -> Sequence[types.Type]:
    """Lets an atomic operation take a C++ pointer, by typing that as an array. lowering/casts.py has the cast."""
    function = function_of(callee)
    is_atomic = isinstance(function, type) and function in vars(backend.cuda.atomic).values()
    if not (is_atomic and given and isinstance(given[0], ours.AddressType)):
        return given
    element = markers.element_behind(given[0])
    if element is None or given[0].ctype.const:
        raise Refusal(f"an atomic operation cannot write through a {given[0].ctype.name}")
    return (types.Array(element, 1, "C"), *given[1:])


def _cannot_take(function: object, given: Sequence[types.Type]) -> Refusal:
    name = getattr(function, "__name__", function)
    return Refusal(f"{name}() cannot take ({', '.join(map(str, given))}) in compiled code")


def _by_numba(
    backend: Backend, stock: Stock, callee: types.Type | str, args: Sequence[types.Type], kws: Mapping[str, types.Type]
) -> object:
    """Leaves a call to Numba, and replaces its error for C++ operands, which would list each implementation."""
    args = _atomic_operands(backend, callee, args)
    function, given = function_of(callee), [*args, *kws.values()]
    if (isinstance(callee, types.Function | types.BoundFunction) or callee in ("getiter", operator.getitem)) and given:
        plain = integers.for_numba(function, getattr(callee, "this", None), given)
        args, kws = tuple(plain[: len(args)]), dict(zip(kws, plain[len(args) :], strict=True))
    is_built_in = getattr(function, "__module__", "") == "builtins" and function not in _GENERAL_BUILT_INS
    if is_built_in and any(isinstance(ty, ours.ObjectType) for ty in given):
        raise _cannot_take(function, given)
    try:
        return stock(callee, args, kws)
    except backend.typing_error as error:
        if not isinstance(callee, types.Function) or not any(map(is_cpp, given)) or refusals.origin(error):
            raise
        raise _cannot_take(function, given) from None


def _call(
    backend: Backend,
    context: TypingContext,
    stock: Stock,
    callee: types.Type | str,
    args: Sequence[types.Type],
    kws: Mapping[str, types.Type],
) -> object:
    kws = dict(kws)
    given, names, meanings = (*args, *kws.values()), tuple(kws), Meanings(context)
    if isinstance(callee, str) and callee.startswith("static_"):
        return stock(callee, args, kws)
    if (result := markers.result_type(meanings, callee, given, names)) is not None:
        return backend.templates.Signature(result, given, None)
    meaning = (
        meanings.call(callee, given, names) if is_cpp_callable(callee) else meanings.function(callee, given, names)
    )
    if isinstance(meaning, Substitute):
        return stock(context.resolve_value_type(backend.jit(meaning.function)), args, kws)
    if meaning:
        return backend.templates.Signature(meaning.type, given, None)
    if not names and (arithmetic := integers.describe(function_of(callee), given)):
        return backend.templates.Signature(arithmetic.type, given, None)
    if isinstance(callee, ours.Callable):
        raise Refusal(f"{callee} cannot be called with ({', '.join(map(str, given))})")
    return _by_numba(backend, stock, callee, args, kws)


def _attribute(backend: Backend, context: TypingContext, stock: Stock, typ: types.Type, attr: str) -> object:
    operation = Meanings(context).attribute(typ, attr)
    if operation:
        return operation.type
    # The methods of Numba's arrays, such as `sum`, take only its own types.
    member = stock(typ, attr)
    return (
        stock(typ.plain, attr)
        if isinstance(typ, ours.ArrayType) and isinstance(member, types.BoundFunction)
        else member
    )


def _attribute_template(backend: Backend, context: TypingContext, stock: Stock, typ: types.Type, attr: str) -> object:
    """Finds no template for a C++ attribute. Numba looks for one to inline, and that of records raises on a method."""
    return None if Meanings(context).attribute(typ, attr) else stock(typ, attr)


def _set_attribute(
    backend: Backend, context: TypingContext, stock: Stock, target: types.Type, attr: str, value: types.Type
) -> object:
    if Meanings(context).set_attribute(target, attr, value):
        return backend.templates.Signature(types.none, (target, value), None)
    return stock(target, attr, value)


def _set_item(
    backend: Backend, context: TypingContext, stock: Stock, target: types.Type, index: types.Type, value: types.Type
) -> object:
    if Meanings(context).function(operator.setitem, (target, index, value)):
        return backend.templates.Signature(types.none, (target, index, value), None)
    # An array that a comprehension fills takes its dtype from the value.
    return stock(target, index, value if target.is_precise() else ours.unlabelled(value))


def _has_own_items(container: types.Type, index: object) -> bool:
    """Says whether C++ indexes this. Numba then gets no answer for a constant index, and asks again with its type."""
    if ours.record_class(container):
        return not isinstance(index, str)
    return any(map(is_cpp, ours.alternatives(ours.present(container))))


def _get_constant_item(
    backend: Backend, context: TypingContext, stock: Stock, value: types.Type, index: object
) -> object:
    if operation := Meanings(context).instantiation(value, index):
        return backend.templates.Signature(operation.type, (value,), None)
    return None if _has_own_items(value, index) else stock(value, index)


def _set_constant_item(
    backend: Backend, context: TypingContext, stock: Stock, target: types.Type, index: object, value: types.Type
) -> object:
    return None if _has_own_items(target, index) else stock(target, index, value)


def _answer(
    backend: Backend, answer: Callable[..., object], context: TypingContext, stock: Stock, *question: object
) -> object:
    if not ours.are_any_ours(question):
        return stock(*question)
    with refusals.as_typing_errors(backend):
        return answer(backend, context, stock, *question)


def register(backend: Backend) -> None:
    """Installs these answers, and the typing of `a, b = obj`, in one compiler."""
    answers: dict[str, Callable[..., object]] = {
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
    backend.answer_first("unify_pairs", lambda context, stock, first, second: integers.unify(first, second, stock))

    def unpacked(context: TypingContext, ty: types.Type, count: int) -> types.Type | None:
        with refusals.as_typing_errors(backend):
            items = Meanings(context).unpacking(ty, count) if ours.is_ours(ty) else None
        return items and types.BaseTuple.from_types([item.type for item in items])

    backend.type_unpacking(unpacked)
