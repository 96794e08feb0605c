"""Maps each piece of Python's syntax, and each built-in function, to its operation for C++ operands.

`Meanings` is the entry point, and typing and lowering ask it the same questions, so they agree. It dispatches through
tables, keyed by a function and its number of operands, to the module for that kind of operation. The small built-ins,
such as `isinstance` and `ord`, and special methods such as `obj.__add__`, are here too.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from numba import types
from numba.np import numpy_support

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import references
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.protocols import TypingContext
from cppyy_cuda.jit.inference import (
    calling,
    containers,
    downcasts,
    fresh_results,
    indirection,
    members,
    operators,
    substitutes,
    text,
)
from cppyy_cuda.jit.inference.indirection import pointee_first
from cppyy_cuda.jit.inference.operation import Describe, Operation, Substitute, demand, is_cpp, on, refuse_override
from cppyy_cuda.jit.types import CharType, EntityType, Marker, MarkerType, MethodType, ObjectType
from cppyy_cuda.reflect import dtypes, entities
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import Function, TypeName

_NAMED_OPERATORS = {
    "__deref__": "*$0$",
    "__follow__": "$0$.operator->()",
    "__preinc__": "++$0$",
    "__predec__": "--$0$",
    "__postinc__": "$0$++",
    "__postdec__": "$0$--",
    "__assign__": "$0$ = $1$",
}
_NAMED_FUNCTIONS: dict[str, object] = {
    f"__{function.__name__}__": function for function in (len, bool, int, float, complex)
}
_SUBSTITUTES: dict[tuple[object, int], Callable[..., object]] = {
    (sum, 1): substitutes.total,
    (sum, 2): substitutes.total,
    (enumerate, 1): substitutes.numbered,
    (enumerate, 2): substitutes.numbered,
    (min, 1): substitutes.least,
    (max, 1): substitutes.greatest,
    (min, 2): substitutes.lesser,
    (max, 2): substitutes.greater,
    (Marker.ANY, 1): substitutes.any_true,
    (Marker.ALL, 1): substitutes.all_true,
    (operator.contains, 2): substitutes.contains,
}


def function_of(callee: object) -> object:
    """Returns the Python function or the marker behind the type of a callee, and any other callee as it is."""
    if isinstance(callee, MarkerType):
        return callee.marker
    return callee.typing_key if isinstance(callee, types.Function) else callee


def _get_item(container: types.Type, index: types.Type) -> Operation | None:
    """Describes `container[index]`, which for a template is its instantiation."""
    if isinstance(container, EntityType | MethodType):
        return members.instantiate(container, index=members.known_value(index))
    return pointee_first(containers.get_item)(container, index)


def _identity(symbol: str, left: types.Type, right: types.Type) -> Operation | None:
    """Describes `is` and `is not` between two objects, which compare addresses."""
    if not (ours.as_object(left) and ours.as_object(right)):
        return None
    if any(isinstance(ty, types.Optional) for ty in (left, right)):
        raise Refusal("`is` cannot compare an object that may be None with another object")
    return operators.identical(left, right, symbol=symbol)


def _dtype(cls: types.Type) -> Operation | None:
    entity = getattr(cls, "entity", None)
    if isinstance(entity, TypeName) and isinstance(entity.type, cpp.Class):
        return Operation(types.DType(numpy_support.from_dtype(dtypes.of_class(entity.type))))
    return None


def _code(letter: types.Type) -> Operation | None:
    """Describes `ord`."""
    return text.apply("long({0}.take())", letter) if isinstance(letter, CharType) else None


def _string(value: types.Type) -> Operation | None:
    """Describes `str`, which copies a `std::string` and leaves text as it is."""
    this = ours.as_object(value)
    if this and text.is_string(this.ctype):
        return demand(on(value)[0], ["std::string($0$)"], "cannot copy the string")
    return Operation(value, is_first_operand=True) if text.is_text(value) else None


def _letter(value: types.Type) -> Operation:
    """Makes a character of a byte that is compared with a string: C++ has no other type for `int8_t` and `uint8_t`."""
    is_byte = not isinstance(value, ours.EnumType) and ours.unlabelled(value) in (types.int8, types.uint8)
    return Operation(CharType(cpp.SCALARS["char"]) if is_byte else value, is_first_operand=True)


def _by_reference(value: types.Type) -> Operation:
    if not (isinstance(value, ObjectType) and isinstance(value.ctype, cpp.Scalar)):
        raise Refusal(f"ctypes.byref takes a ctypes scalar, such as ctypes.c_double(), and this is {value}")
    return Operation(ours.AddressType(cpp.Pointer(value.ctype)), is_first_operand=True)


def _is_instance(value: types.Type, classes: types.Type) -> Operation:
    """Describes `isinstance`, which is decided when compiling. It is refused if only the dynamic type could tell."""

    def holds(cls: types.Type) -> bool:
        if isinstance(cls, types.BaseTuple):
            return any([holds(item) for item in cls])
        entity, this = getattr(cls, "entity", None), ours.as_object(value)
        if not isinstance(entity, TypeName):
            return _is_python_instance(value, cls)
        if this is None or this.ctype == entity.type:
            return this is not None or getattr(value, "ctype", None) == entity.type
        arguments, (x,) = on(ObjectType(this.ctype))
        if arguments.exactly(f"cppyy_cuda::derives<{entity.type.spelling}, cppyy_cuda::CoreOf<decltype({x})>>()"):
            return True
        if getattr(this.ctype, "polymorphic", False) and getattr(entity.type, "polymorphic", False):
            if not arguments.exactly(
                f"cppyy_cuda::derives<cppyy_cuda::CoreOf<decltype({x})>, {entity.type.spelling}>()"
            ):
                return False
            raise Refusal(
                f"isinstance cannot tell whether this {this.ctype.name} is a {entity.name}, as the device has no "
                "run-time type information. Ask a virtual function."
            )
        return False

    if isinstance(value, types.Optional):
        raise Refusal("isinstance cannot take a value that may be None: test that first")
    return Operation(types.boolean, constant=holds(classes))


def _is_python_instance(value: types.Type, cls: types.Type) -> bool:
    if isinstance(cls, types.NumberClass):
        return bool(ours.unlabelled(types.unliteral(value)) == cls.instance_type)
    kinds = {bool: types.Boolean, int: types.Integer | types.Boolean, float: types.Float, complex: types.Complex}
    kinds |= {str: types.StringLiteral | types.UnicodeType, tuple: types.BaseTuple}
    wanted = function_of(cls)
    if wanted not in kinds:
        raise Refusal(f"isinstance cannot take {cls} as the class of a value from C++")
    return wanted is str if text.is_text(value) else isinstance(value, kinds[wanted])


def _functions() -> dict[tuple[object, int], Describe]:
    """Returns the table of describers. The keys "getiter" and "iternext" are Numba's names for the steps of a loop."""
    partial = functools.partial
    table: dict[tuple[object, int], Describe] = {
        (operator.getitem, 2): _get_item,
        (operator.setitem, 3): pointee_first(containers.set_item),
        (operator.contains, 2): pointee_first(containers.has_key),
        (operator.is_, 2): partial(_identity, "=="),
        (operator.is_not, 2): partial(_identity, "!="),
        (len, 1): pointee_first(containers.length),
        (iter, 1): pointee_first(containers.iterate),
        (next, 1): containers.take_next,
        (ord, 1): _code,
        (str, 1): pointee_first(_string),
        ("getiter", 1): pointee_first(containers.iterate),
        ("iternext", 1): containers.advance,
        (Marker.DTYPE, 1): _dtype,
        (Marker.LETTER, 1): _letter,
        (Marker.BYREF, 1): _by_reference,
        (Marker.ISINSTANCE, 2): pointee_first(_is_instance),
        (isinstance, 2): pointee_first(_is_instance),
    }
    for function in (*operators.BINARY, *operators.IN_PLACE):
        table[function, 2] = pointee_first(partial(operators.binary, function), count=2)
    for sign in operators.UNARY:
        table[sign, 1] = pointee_first(partial(operators.unary, sign))
    for function in operators.TESTS:
        table[function, 1] = pointee_first(partial(operators.truth, function))
    for kind in (int, float, complex):
        table[kind, 1] = pointee_first(partial(operators.to_number, kind))
    return table


_FUNCTIONS = _functions()


def _is_special_method(name: str) -> bool:
    return name in (*_NAMED_OPERATORS, *_NAMED_FUNCTIONS, "__call__", "__smartptr__") or callable(
        vars(operator).get(name)
    )


def _special_method(method: MethodType, *given: types.Type) -> Operation:
    """Describes a call such as `obj.__add__(x)` or `obj.__deref__()`, by the operator that cppyy maps it to.

    A method's value is its object's address, so the method itself serves as that operand.
    """
    name, this = method.function.unqualified, method.this
    if name == "__call__":
        return calling.call(MethodType(this, replace(method.function, unqualified="operator()"), False), given)
    if name == "__smartptr__" and not given and indirection.is_smart_pointer(TypeName(this.ctype)):
        return Operation(ours.SmartPointerType(this.ctype, this.nullable), is_first_operand=True)
    if name in _NAMED_OPERATORS:
        arguments, texts = on(this, *given)
        pattern = _NAMED_OPERATORS[name].replace("$1$", texts[-1])
        if (name == "__assign__") != bool(given) and not name.startswith("__post"):
            raise Refusal(f"{name} takes {'one argument' if name == '__assign__' else 'no arguments'}")
        return demand(arguments, [pattern], f"{this.ctype.name} has no operator for {name}")
    describe = _FUNCTIONS.get((_NAMED_FUNCTIONS.get(name) or getattr(operator, name, None), 1 + len(given)))
    if describe and (operation := describe(this, *given)):
        return operation
    raise Refusal(f"{name} of {this.ctype.name} is not supported in compiled code")


def _call_object(this: types.Type, *given: types.Type, names: Sequence[str]) -> Operation | None:
    instance = ours.as_object(this)
    assert instance
    refuse_override(this, "__call__")
    return calling.call(MethodType(instance, Function(TypeName(instance.ctype), "operator()"), False), given, names)


def _call(callee: types.Type, *given: types.Type, names: Sequence[str]) -> Operation | None:
    """Describes a call of an object, a function, a class or a method. Some methods of strings are those of `str`."""
    callee = ours.present(callee)
    if ours.as_object(callee):
        return pointee_first(functools.partial(_call_object, names=names))(callee, *given)
    if not isinstance(callee, MethodType):
        return calling.call(callee, given, names)
    name = callee.function.unqualified
    if members.is_special(name) and not names:
        return _special_method(callee, *given)
    is_string = not text.is_text(callee.this) and name in text.METHODS and text.is_string(callee.this.ctype)
    if is_string and name.endswith("find"):
        return text.as_position(calling.call(callee, given, names))
    if is_string or text.is_text(callee.this):
        if len(given) != 1 or names:
            raise Refusal(f"{name} of text takes one argument in compiled code")
        return text.method(name, callee.this, *given)
    return calling.call(callee, given, names)


def has_cpp(given: Sequence[types.Type]) -> bool:
    """Says whether any of these types is or contains an object or a C++ pointer."""
    return any(is_cpp(part) for ty in given for part in ours.parts(ty))


def is_cpp_callable(callee: object) -> bool:
    """Says whether a call of this is C++'s to resolve: it is an entity, a bound method or an object."""
    if not isinstance(callee, types.Type) or isinstance(callee, MarkerType):
        return False
    return isinstance(ours.present(callee), ours.Callable) or bool(ours.as_object(callee))


@dataclass(frozen=True)
class Meanings:
    """Gives the `Operation` for each kind of syntax, from the types of its operands.

    Each method returns None where the operands are Numba's own business, and raises `Refusal` where they are C++ and
    the operation is not valid. All of them see through smart pointers, and branch on an `EitherType`.
    """

    context: TypingContext

    def _each(self, describe: Describe, *operands: types.Type, looks_up: Sequence[str] = ()) -> Operation | None:
        return indirection.for_each_class(self.context, downcasts.checked(describe, looks_up), operands)

    def of_object(self, describe: Describe, operand: types.Type) -> Operation | None:
        """Applies any describer of one operand."""
        return self._each(pointee_first(describe), operand)

    def attribute(self, owner: types.Type, name: str) -> Operation | None:
        """Describes `owner.name`."""
        if members.is_special(name) and ours.as_object(owner) and not _is_special_method(name):
            raise Refusal(f"{name} of a C++ object is not supported in compiled code")
        describe = functools.partial(members.attribute, name=name)
        return self._each(describe if name == "__smartptr__" else pointee_first(describe), owner, looks_up=[name])

    def set_attribute(self, owner: types.Type, name: str, value: types.Type) -> Operation | None:
        """Describes `owner.name = value`."""
        return self._each(
            pointee_first(functools.partial(members.set_attribute, name=name)), owner, value, looks_up=[name]
        )

    def instantiation(self, template: types.Type, index: object) -> Operation | None:
        """Describes `template[index]`, where `index` is a Python constant."""
        if not all(isinstance(ty, EntityType | MethodType) for ty in ours.alternatives(template)):
            return None
        return self._each(functools.partial(members.instantiate, index=index), template)

    def unpacking(self, whole: types.Type, count: int) -> list[Operation] | None:
        """Describes `a, b, ... = whole`, with one operation for each of the `count` variables."""
        describers = (functools.partial(containers.unpacked_item, position=i, count=count) for i in range(count))
        items = [self._each(pointee_first(describe), whole) for describe in describers]
        return [item for item in items if item] or None

    def call(self, callee: types.Type, given: Sequence[types.Type], names: Sequence[str] = ()) -> Operation | None:
        """Describes a call of a C++ callee, which is operand 0. `names` are the keywords of the last arguments."""
        looks_up = ["operator()"] if ours.as_object(callee) else []
        return self._each(functools.partial(_call, names=names), callee, *given, looks_up=looks_up)

    def function(
        self, callee: object, given: Sequence[types.Type], names: Sequence[str] = ()
    ) -> Operation | Substitute | None:
        """Describes a call of a built-in function or an operator, or a piece of syntax by Numba's name, as "getiter".

        The result is a `Substitute` where a loop in Python does the work.
        """
        function = function_of(callee)
        if names and tuple(names) != ("start",):
            return None
        if isinstance(function, types.NumberClass) and len(given) == 1:
            describe = functools.partial(operators.to_number_type, function.instance_type)
            return self._each(pointee_first(describe), *given)
        key = function, len(given)
        looks_up = downcasts.names_of(function)
        if key in _FUNCTIONS and (operation := self._each(_FUNCTIONS[key], *given, looks_up=looks_up)):
            return operation
        is_over_letters = any(isinstance(ty, CharType) for ty in given) and function is operator.contains
        if key in _SUBSTITUTES and (has_cpp(given) or is_over_letters or isinstance(function, Marker)):
            return Substitute(_SUBSTITUTES[key])
        return None

    def is_temporary(self, producer: types.Type, given: Sequence[types.Type], names: Sequence[str]) -> bool:
        """Says whether a call makes a new object, or is `std.move`, so that C++ may move from its result."""
        if getattr(producer, "entity", None) == entities.MOVE:
            return True
        helper = producer.dispatcher.py_func if isinstance(producer, types.Dispatcher) else function_of(producer)
        if references.is_helper(helper):
            count = len(given) - len(names)
            keywords = dict(zip(names, given[count:], strict=True))
            signature = self.context.resolve_function_type(producer, tuple(given[:count]), keywords)
            return signature is not None and fresh_results.is_fresh(helper, signature.args)
        operation = self.call(producer, given, names) if is_cpp_callable(producer) else self.function(producer, given)
        if not isinstance(operation, Operation):
            return False
        return all(leaf.makes_object for leaf in operation.leaves)
