"""What attributes, operators and loops mean for C++ operands. Typing and lowering both ask here, so they agree."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.arguments import Arguments, Source, is_integer
from cppyy_cuda.jit.inference.functors import Callback
from cppyy_cuda.jit.types import (
    AddressType,
    CursorType,
    EntityType,
    MethodType,
    ObjectType,
    as_object,
    of_result,
    present,
    record_class,
)
from cppyy_cuda.link.needs import Constant
from cppyy_cuda.reflect import calls, definitions, entities, journal, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.entities import ClassTemplate, Function, Namespace, TypeName

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "mod": "%", "and": "&", "or": "|", "xor": "^"}
_SYMBOLS |= {"lshift": "<<", "rshift": ">>"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
BINARY = {getattr(operator, f"__{name}__"): (name, symbol) for name, symbol in (_SYMBOLS | _COMPARISONS).items()}
IN_PLACE = {getattr(operator, f"i{name}"): getattr(operator, f"__{name}__") for name in _SYMBOLS}
UNARY = {operator.neg: ("neg", "-"), operator.pos: ("pos", "+"), operator.invert: ("invert", "~")}
_SAYS_METHOD = ("must be called", "could not be resolved", "bound function", "cannot determine which instance")
_WRAPS_INDEX = ("std::vector<", "std::array<", "std::basic_string<", "std::string", "std::span<", "std::deque<")


@dataclass(frozen=True)
class Operation:
    """With no `call`, the result is `constant`, or with `is_first_operand` that operand."""

    type: types.Type
    call: Call | None = None
    sources: tuple[Source | Callback, ...] = ()
    constant: Any = None
    is_first_operand: bool = False
    folded: Constant | None = None
    only_if: Call | None = None  # for an iterator: whether there is a next element


def calling(call: Call, arguments: Arguments) -> Operation:
    return Operation(of_result(call.result), call, tuple(arguments.sources))


def _on(*operands: types.Type) -> tuple[Arguments, list[str]]:
    arguments = Arguments()
    return arguments, [arguments.add(ty, Source(i)) for i, ty in enumerate(operands)]


def _demand(arguments: Arguments, patterns: Sequence[str], what: str, fixed: int = 1) -> Operation:
    if call := arguments.attempt(patterns, fixed):
        return calling(call, arguments)
    raise Refusal(f"{what}:\n  {arguments.why_not(patterns[0])}")


def refuse_override(ty: types.Type, *names: str) -> None:
    if found := as_object(ty):
        entities.refuse_override(TypeName(found.ctype), *names)


def is_cpp(ty: types.Type) -> bool:
    """Whether C++, and not Numba, says what operators do with it."""
    return bool(as_object(ty)) or isinstance(present(ty), AddressType)


def attribute(owner: types.Type, name: str) -> Operation | None:
    owner = present(owner)
    if isinstance(owner, EntityType) and isinstance(owner.entity, Namespace | TypeName) and name != "__call__":
        found = entities.member(owner.entity, name)
        return _variable(found) if isinstance(found, entities.Variable) else Operation(EntityType(found))
    if not (this := as_object(owner)):
        return None
    scope = TypeName(this.ctype)
    arguments, _ = _on(this)
    if isinstance(this.ctype, cpp.Scalar) and name == "value":
        return _demand(arguments, ["$0$"], name)
    if name == "__call__":
        return Operation(MethodType(this, Function(scope, "operator()"), False), is_first_operand=True)
    entities.refuse_override(scope, name)
    # cppyy looks through a smart pointer.
    pointee = None if entities.has_member(scope, name) else arguments.exactly("*$0$.operator->()")
    if field := arguments.exactly(f"$0$.{name}", *[f"$0$->{name}"] * bool(pointee)):
        if not isinstance(field.result.type, cpp.Void):  # as a static method is described
            return calling(field, arguments)
    if (
        pointee
        and isinstance(pointee.result.type, cpp.Class)
        and entities.has_member(TypeName(pointee.result.type), name)
    ):
        entities.refuse_override(TypeName(pointee.result.type), name)
        return Operation(MethodType(this, Function(TypeName(pointee.result.type), name), True), is_first_operand=True)
    if not field and not entities.has_member(scope, name):
        why = arguments.why_not(f"$0$.{name}")
        if not any(phrase in why for phrase in _SAYS_METHOD):
            raise Refusal(f"{this.ctype.name} has no public member {name}:\n  {why}")
    return Operation(MethodType(this, Function(scope, name), False), is_first_operand=True)


def _variable(variable: entities.Variable) -> Operation:
    call = calls.exactly([variable.spelling])
    if call is None:
        raise Refusal(f"{variable.name} cannot be used as a value")
    ctype, ty = call.result.type, of_result(call.result)
    if isinstance(ctype, cpp.Scalar | cpp.Enum) and (call.result.const or not call.result.reference):
        try:
            if definitions.is_cuda(variable.spelling) and not is_integer(ty):
                return Operation(ty, call)
            value = probe.value_of(variable.spelling, ctype)
        except Refusal:  # NVRTC tells only constant expressions
            return Operation(ty, call)
        # As a literal it can size a local array, and is an `int` where it fits, like the Python int that cppyy gives.
        number = ctype.underlying if isinstance(ctype, cpp.Enum) else ctype
        folded = Constant(variable.name, variable.spelling, number, repr(value))
        return Operation(types.literal(value) if is_integer(ty) else ty, constant=value, folded=folded)
    return Operation(ty, call)


def set_attribute(owner: types.Type, name: str, value: types.Type) -> Operation | None:
    if not (target := attribute(owner, name)):
        return None
    if target.call is None:
        raise Refusal(f"{name} is a constant, a function or a type, and cannot be assigned to")
    arguments = Arguments(list(target.call.given), list(target.sources))
    text = arguments.add(value, Source(1))
    pattern = f"(void)({target.call.expression.pattern} = {text})"
    return _demand(arguments, [pattern], f"cannot assign to {name}", fixed=len(target.sources))


def instantiate(template: types.Type, index: Any) -> Operation | None:
    """`template[index]`, where `index` holds Python values."""
    entity = template.entity if isinstance(template, EntityType) else None
    if not isinstance(template, MethodType) and not isinstance(entity, Function | ClassTemplate):
        return None
    if isinstance(template, MethodType):
        text = f"<{entities.template_argument(index)}>"
        method = MethodType(
            template.this, replace(template.function, template_arguments=text), template.through_pointer
        )
        return Operation(method, is_first_operand=True)
    assert isinstance(entity, Function | ClassTemplate)
    return Operation(EntityType(entities.instantiate(entity, index)))


def _known_value(ty: types.Type) -> Any:
    if isinstance(ty, types.BaseTuple):
        return tuple(map(_known_value, ty))
    if isinstance(ty, types.NumberClass):
        return np.dtype(ty.instance_type.name).type
    for kind, name in ((types.Literal, "literal_value"), (EntityType, "entity"), (types.Function, "typing_key")):
        if isinstance(ty, kind):
            return getattr(ty, name)
    raise Refusal(f"a template argument must be known when compiling, and this {ty} is not")


def _element(container: types.Type, index: types.Type) -> tuple[Arguments, list[str]]:
    """The ways to spell `container[index]`. cppyy lets `operator()` stand in for `operator[]`."""
    arguments, (whole,) = _on(container)
    this = as_object(container)
    if isinstance(index, types.BaseTuple):
        items = ", ".join(arguments.add(ty, Source(1, (i,))) for i, ty in enumerate(index))
        return arguments, [f"{whole}({items})", f"{whole}[{{{items}}}]"]
    at = arguments.add(index, Source(1))
    name = this.ctype.name if this else ""
    if name.startswith(("std::pair<", "std::tuple<")) and isinstance(index, types.IntegerLiteral):
        return arguments, [f"std::get<{index.literal_value}>({whole})"]
    if is_integer(index) and (name.startswith(_WRAPS_INDEX) or this and isinstance(this.ctype, cpp.Array)):
        at = f"cppyy_cuda::from_either_end({whole}, {at})"
    return arguments, [f"{whole}[{at}]", f"{whole}({at})", *[f"(&{whole})[{at}]"] * bool(this and this.nullable)]


def get_item(container: types.Type, index: types.Type) -> Operation | None:
    if isinstance(container, EntityType | MethodType):
        return instantiate(container, _known_value(index))
    if not is_cpp(container) or record_class(container) and isinstance(index, types.StringLiteral):
        return None
    refuse_override(container, "__getitem__")
    return _demand(*_element(container, index), f"{container} cannot be indexed by {index}")


def set_item(container: types.Type, index: types.Type, value: types.Type) -> Operation | None:
    if not is_cpp(container) or record_class(container) and isinstance(index, types.StringLiteral):
        return None
    refuse_override(container, "__setitem__")
    arguments, places = _element(container, index)
    text = arguments.add(value, Source(2))
    return _demand(
        arguments, [f"(void)({place} = {text})" for place in places], f"cannot assign to an item of {container}"
    )


def assign(element: types.Type, value: types.Type) -> Operation:
    """`array[i] = value`, once the element is at hand."""
    arguments, (place, text) = _on(element, value)
    return _demand(arguments, [f"(void)({place} = {text})"], f"cannot store {value} in this array")


def _operator(arguments: Arguments, pattern: str, fixed: int) -> Call | None:
    """`cudadef` code may have operators for a type that the host knows too, such as float4."""
    call = arguments.attempt([pattern], fixed)
    if call is None and any("operator" in chunk.source or "#include" in chunk.source for chunk in journal.cuda_chunks):
        with contextlib.suppress(Refusal):
            return arguments.attempt([journal.cuda_mark() + pattern], fixed)
    return call


def binary(function: Callable[..., Any], left: types.Type, right: types.Type) -> Operation | None:
    if not (is_cpp(left) or is_cpp(right)):
        return None
    name, symbol = BINARY[IN_PLACE.get(function, function)]
    refuse_override(left, f"__{name}__", *[f"__i{name}__"] * (function in IN_PLACE))
    refuse_override(right, f"__r{name}__")
    arguments, (a, b) = _on(left, right)
    if function in IN_PLACE and as_object(left) and (call := _operator(arguments, f"{a} {symbol}= {b}", fixed=1)):
        if call.result.type != cpp.Void() and not (call.result.reference and call.result.type == call.given[0].type):
            return calling(call, arguments)
        pattern = call.expression.pattern
        pattern = f"cppyy_cuda::in_place({a}, {pattern})" if call.result.reference else pattern
        call = Call(replace(call.expression, pattern=pattern), cpp.Result(cpp.Void()), call.given)
        return Operation(present(left), call, tuple(arguments.sources), is_first_operand=True)
    objects = sum(bool(as_object(ty)) for ty in (left, right))
    if call := _operator(arguments, f"{a} {symbol} {b}", fixed=2 if objects else 0):
        return calling(call, arguments)
    if name in ("eq", "ne") and (same := identical(left, right, symbol)):  # as cppyy does without operator==
        return same
    raise Refusal(
        f"C++ has no operator{symbol} for ({', '.join(arguments.shown)}):\n  {arguments.why_not(f'{a} {symbol} {b}')}"
    )


def identical(left: types.Type, right: types.Type, symbol: str) -> Operation | None:
    def address(ty: types.Type, text: str) -> str | None:
        return f"cppyy_cuda::address({text})" if as_object(ty) else text if text == "nullptr" else None

    operands = [ObjectType(found.ctype) if (found := as_object(ty)) else ty for ty in (left, right)]
    arguments, texts = _on(*operands)
    a, b = (address(*pair) for pair in zip(operands, texts, strict=True))
    if any(isinstance(ty, ObjectType) and ty.nullable for ty in map(present, (left, right))):
        arguments.holes = [replace(hole, form=hole.form.POINTER) for hole in arguments.holes]
        a, b = (text and text.replace("cppyy_cuda::address", "(void*)") for text in (a, b))
    call = arguments.exactly(f"{a} {symbol} {b}") if a and b else None
    return calling(call, arguments) if call else None


def unary(function: Callable[..., Any], operand: types.Type) -> Operation | None:
    if not is_cpp(operand):
        return None
    arguments, (x,) = _on(operand)
    if function in UNARY:
        name, symbol = UNARY[function]
        refuse_override(operand, f"__{name}__")
        if call := _operator(arguments, f"{symbol}{x}", fixed=1):
            return calling(call, arguments)
        return _demand(arguments, [f"{symbol}{x}"], f"C++ has no unary operator{symbol} for {operand}")
    if function in (bool, operator.truth, operator.not_):
        return _truth(operand, "!" if function is operator.not_ else "")
    refuse_override(operand, f"__{function.__name__}__")
    patterns = {
        len: [f"cppyy_cuda::length({x})", f"long(std::tuple_size<{arguments.holes[0].type.spelling}>::value)"][
            : 1 + _is_tuple(operand)
        ],
        int: [f"static_cast<long>({x})", *(f"long({x}.operator {t}())" for t in ("int", "unsigned", "unsigned long"))],
        float: [f"static_cast<double>({x})", f"double({x}.operator float())"],
        complex: [f"static_cast<std::complex<double>>({x})"],
    }[function]
    return _demand(arguments, patterns, f"{function.__name__}() cannot take a {operand}")


def _is_tuple(ty: types.Type) -> bool:
    return bool((this := as_object(ty)) and this.ctype.name.startswith(("std::pair<", "std::tuple<")))


def _truth(operand: types.Type, negation: str) -> Operation:
    """As cppyy has it: not null, and then `operator bool`, or else `size()`, or else true."""
    refuse_override(operand, "__bool__", "__len__")
    this = as_object(operand)
    arguments, (x,) = _on(operand)
    if this is None or isinstance(this.ctype, cpp.Scalar):
        return _demand(arguments, [f"{negation}bool({x})"], "no truth value")
    arguments.holes[0] = replace(arguments.holes[0], form=arguments.holes[0].form.POINTER)
    tests = (f"{x}->operator bool()", f"{x}->size() != 0", "true")
    call = arguments.exactly(*(f"{negation}bool({f'{x} && ' * this.nullable}{test})" for test in tests))
    assert call
    return calling(call, arguments)


def iterate(container: types.Type) -> Operation | None:
    if not as_object(container):
        return None
    refuse_override(container, "__iter__")
    arguments, (x,) = _on(container)
    cursor = _demand(arguments, [f"cppyy_cuda::cursor({x})"], f"{container} needs begin() and end() to be iterated")
    return replace(cursor, type=CursorType(cursor.type.ctype))


def advance(cursor: types.Type) -> Operation | None:
    if not isinstance(cursor, CursorType):
        return None
    arguments, (x,) = _on(cursor)
    element = _demand(arguments, [f"*{x}.at"], "its iterator cannot be dereferenced")
    return replace(element, type=types.Pair(element.type, types.boolean), only_if=arguments.exactly(f"{x}.next()"))


def unpack(whole: types.Type, count: int) -> list[Operation] | None:
    if not (this := as_object(whole)):
        return None
    arguments, (x,) = _on(whole)
    size = f"std::tuple_size<{this.ctype.spelling}>::value"
    if not arguments.exactly(f"std::get<0>({x})"):
        raise Refusal(f"{this.ctype.name} cannot be unpacked: only std::pair, std::tuple and std::array can")
    if (actual := probe.value_of(size, cpp.SCALARS["long"])) != count:
        raise Refusal(f"{this.ctype.name} has {actual} items, which cannot be unpacked into {count}")
    return [_demand(arguments, [f"std::get<{i}>({x})"], "cannot unpack") for i in range(count)]
