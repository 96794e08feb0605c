"""Attributes and template brackets, on C++ scopes and objects.

`scope.name` is looked up through cppyy, and gives an entity or a variable. A constant is read when compiling, and any
other variable becomes a C++ expression. For `obj.name`, the compiler is asked whether it is a field, and otherwise it
is a bound method, whose overloads are resolved when it is called.
"""

from dataclasses import replace

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference import functors, text
from cppyy_cuda.jit.inference.arguments import Arguments, OperandSource, is_integer
from cppyy_cuda.jit.inference.operation import Operation, calling, demand, on
from cppyy_cuda.jit.types import (
    AddressType,
    CharType,
    EntityType,
    MethodType,
    ObjectType,
    PositionType,
    as_object,
    element_of,
    of_result,
    present,
)
from cppyy_cuda.link.needs import Constant
from cppyy_cuda.reflect import calls, entities, layout, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import ClassTemplate, Function, Namespace, TypeName
from cppyy_cuda.reflect.expressions import Expression

_SAYS_METHOD = ("must be called", "could not be resolved", "bound function", "cannot determine which instance")


def is_special(name: str) -> bool:
    """Says whether a name is of the form `__name__`."""
    return name.startswith("__") and name.endswith("__")


def _method(this: ObjectType | AddressType, scope: TypeName, name: str, *, through_pointer: bool = False) -> Operation:
    return Operation(MethodType(this, Function(scope, name), through_pointer), is_first_operand=True)


def attribute(owner: types.Type, name: str) -> Operation | None:
    """Returns the operation for `owner.name`, or None if the owner is not C++. Raises `Refusal` if there is none."""
    owner = present(owner)
    if isinstance(owner, EntityType | MethodType):
        return _of_entity(owner, name)
    if isinstance(owner, AddressType) and text.is_text(owner):
        text.refuse_unknown_method(name)
        return _method(owner, TypeName(owner.ctype), name)
    this = as_object(owner)
    return _of_object(this, name) if this else None


def _of_entity(owner: EntityType | MethodType, name: str) -> Operation:
    entity = owner.entity if isinstance(owner, EntityType) else owner.function
    if name == "__overload__":
        raise Refusal("__overload__ runs on the host: choose the overload outside, as in f = gbl.f.__overload__('int')")
    if not isinstance(entity, Namespace | TypeName) or is_special(name):
        raise Refusal(f"{entity.name or 'gbl'} has no attribute {name} in compiled code")
    member = entities.member(entity, name)
    if not isinstance(member, entities.Variable):
        return Operation(EntityType(member))
    if name == "npos" and isinstance(entity, TypeName) and text.is_string(entity.type):
        return Operation(PositionType(cpp.SCALARS["long"]), constant=-1)
    return _variable(member, entity, name)


def _of_object(this: ObjectType, name: str) -> Operation:
    scope = TypeName(this.ctype)
    arguments, _ = on(this)
    if isinstance(this.ctype, cpp.Scalar) and name == "value":
        return demand(arguments, ["$0$"], name)
    entities.refuse_override(scope, name)
    if is_special(name):
        return _method(this, scope, name)
    if text.is_string(this.ctype) and (name in text.METHODS or name == "npos"):
        return _of_entity(EntityType(scope), name) if name == "npos" else _method(this, scope, name)
    # cppyy asks `operator->` for the members that a class lacks.
    is_own = entities.has_member(scope, name)
    pointee = None if is_own else arguments.exactly("*$0$.operator->()")
    is_flexible = (
        isinstance(this.ctype, cpp.Class)
        and not this.ctype.cuda_only
        and name == layout.flexible_array_of(this.ctype.spelling)
    )
    own = f"(+$0$.cppyy_cuda_flexible({name}))" if is_flexible else f"$0$.{name}"
    field = arguments.exactly(own, f"$0$->{name}") if pointee else arguments.exactly(own)
    # A static method is described as void.
    if field and not isinstance(field.result.type, cpp.Void):
        return calling(field, arguments)
    inner = TypeName(pointee.result.type) if pointee and isinstance(pointee.result.type, cpp.Class) else None
    if inner and entities.has_member(inner, name):
        entities.refuse_override(inner, name)
        return _method(this, inner, name, through_pointer=True)
    if not field and not is_own:
        why = arguments.why_not(f"$0$.{name}")
        if not any(phrase in why for phrase in _SAYS_METHOD):
            nearest = entities.suggestion(scope, name) or (entities.suggestion(inner, name) if inner else "")
            raise Refusal(f"{this.ctype.name} has no public member {name}.{nearest}\n  {why}")
    return _method(this, scope, name)


def _variable(variable: entities.Variable, scope: Namespace | TypeName, name: str) -> Operation:
    """Describes the reading of a global or static variable, and folds a constant number into the code."""
    is_known = isinstance(scope, Namespace) or entities.python_scope(scope) is None or entities.has_member(scope, name)
    try:
        call = calls.exactly([variable.spelling], cuda_edition=variable.cuda_edition)
    except Refusal:
        if is_known:
            raise
        call = None
    if call is None:
        raise Refusal(f"{variable.name} is not a value that compiled code can use.{entities.suggestion(scope, name)}")
    ctype, ty = call.result.type, of_result(call.result)
    if not isinstance(ctype, cpp.Scalar | cpp.Enum) or (call.result.reference and not call.result.const):
        return Operation(ty, call)
    if variable.cuda_edition and not is_integer(ty):
        return Operation(ty, call)
    try:
        value = probe.value_of(variable.spelling, ctype, variable.cuda_edition)
    except Refusal:  # NVRTC tells only the values of constant expressions.
        return Operation(ty, call)
    number = ctype.underlying if isinstance(ctype, cpp.Enum) else ctype
    folded = Constant(variable.name, variable.spelling, number, repr(value), variable.cuda_edition)
    # As a literal it can size a local array, and is an `int` where it fits, like the Python int that cppyy gives.
    # But Numba's arithmetic would take a literal with the top bit set for a negative number.
    is_literal = is_integer(ty) and not isinstance(ty, CharType) and value.real <= types.int64.maxval
    return Operation(types.literal(value) if is_literal else ty, constant=value, folded=folded)


def set_attribute(owner: types.Type, value: types.Type, *, name: str) -> Operation | None:
    """Returns the operation for `owner.name = value`, or None if the owner is not C++."""
    if not (target := attribute(owner, name)):
        return None
    if target.call is None:
        raise Refusal(f"{name} is a constant, a function or a type, and cannot be assigned to")
    call, sources = target.call, target.sources

    def spell(known: functors.Functors) -> tuple[Arguments, str]:
        arguments = Arguments(
            list(call.given), list(sources), functors=dict(known), cuda_edition=call.expression.cuda_edition
        )
        return arguments, f"(void)({call.expression.pattern} = {arguments.add(value, OperandSource(1))})"

    def expression(known: functors.Functors) -> Expression:
        arguments, pattern = spell(known)
        return arguments.expression(pattern)

    arguments, pattern = spell(functors.discover(f"assigning {name} of {owner}", [value], expression))
    assignment = demand(arguments, [pattern], f"cannot assign to {name}", fixed=len(sources))
    return replace(assignment, wraps=isinstance(owner, ObjectType) and isinstance(owner.ctype, cpp.Scalar))


def instantiate(template: types.Type, *, index: object) -> Operation:
    """Returns the operation for `template[index]`, where `index` holds Python values and Numba's types."""
    index = _with_cpp_types(index)
    if isinstance(template, MethodType):
        function = entities.with_template_arguments(template.function, index)
        return Operation(MethodType(template.this, function, template.through_pointer), is_first_operand=True)
    if not isinstance(template.entity, Function | ClassTemplate):
        raise Refusal(f"{template.entity.name} is not a template")
    return Operation(EntityType(entities.instantiate(template.entity, index)))


def _with_cpp_types(index: object) -> object:
    if isinstance(index, tuple):
        return tuple(map(_with_cpp_types, index))
    return (element_of(index) or index) if isinstance(index, types.Type) else index


def known_value(ty: types.Type) -> object:
    """Returns the template argument that a value of this type stands for. Raises `Refusal` if that is not constant."""
    match ty:
        case types.BaseTuple():
            return tuple(map(known_value, ty))
        case types.NumberClass() | types.TypeRef():
            return ty.instance_type
        case types.DType():
            return ty.dtype
        case types.Literal():
            return ty.literal_value
        case EntityType():
            return ty.entity
        case types.Function():
            return ty.typing_key
    raise Refusal(f"a template argument must be known when compiling, and this {ty} is not")
