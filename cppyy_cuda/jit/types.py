"""The Numba types of C++ things, and the way between them and C++ types."""

from typing import Any

import numpy as np
from numba import types
from numba.core.typeconv import Conversion
from numba.cuda import types as cuda_types
from numba.np import numpy_support

from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.reflect import dtypes, intrinsics
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.entities import Entity, Function

_HALVES = {"float16": "h2", "__nv_bfloat16": "H2"}


class Callable(types.Callable):
    """inference/typing.py gives these their `get_call_type`."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return context.resolve_function_type(Callable, (self, *args), kws)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> Any:
        return self


class EntityType(Callable, types.Dummy):
    """A namespace, class, function or template: known when compiling, with no value at run time."""

    def __init__(self, entity: Entity) -> None:
        self.entity = entity
        super().__init__(f"C++ {entity.name or 'gbl'}")

    @property
    def key(self) -> Any:
        return self.entity


class ObjectType(Callable):
    """An object, held by its address, so that two names can be one object."""

    mutable = True

    def __init__(self, ctype: cpp.Sized, nullable: bool = False) -> None:
        self.ctype, self.nullable = ctype, nullable
        super().__init__(f"C++ {ctype.name}{'*' * nullable}")

    @property
    def key(self) -> Any:
        return self.ctype, self.nullable

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return f"cpp_{cpp.digest(self.ctype.spelling)}{'p' * self.nullable}", ()

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        source = as_object(other) if not isinstance(other, types.Optional) else None
        return Conversion.safe if source and source.ctype == self.ctype and source.nullable <= self.nullable else None

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        return (
            Conversion.safe
            if self.ctype.name == vector_name(other) and self.ctype.name in intrinsics.declared
            else None
        )


class CursorType(ObjectType):
    """The state of a `for` loop over an object."""


class MethodType(Callable):
    """A method with its object, whose address is its value."""

    def __init__(self, this: ObjectType, function: Function, through_pointer: bool) -> None:
        self.this, self.function, self.through_pointer = this, function, through_pointer
        super().__init__(f"C++ method {function.name}")

    @property
    def key(self) -> Any:
        return self.this, self.function


class InstanceType(types.Type):
    """An instance on its way in from Python. The function's first statement turns it into an object."""

    def __init__(self, cls: cpp.Class, schema: Schema, is_writable: bool = False) -> None:
        self.cls, self.schema, self.is_writable = cls, schema, is_writable
        super().__init__(f"C++ instance of {cls.name}")

    @property
    def key(self) -> Any:
        return self.cls, self.schema, self.is_writable

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return f"instance_{cpp.digest(self.cls.spelling)}", ()


class AddressType(types.Type):
    """A pointer to anything but a class."""

    def __init__(self, ctype: cpp.Pointer) -> None:
        self.ctype = ctype
        super().__init__(f"C++ {ctype.name}")

    @property
    def key(self) -> Any:
        return self.ctype

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        same_target = isinstance(other, types.CPointer) and element_of(other.dtype) == self.ctype.to
        return Conversion.safe if same_target or other == types.voidptr else None


class EnumType(types.Integer):
    """An integer, as in cppyy, that remembers its enum."""

    def __init__(self, ctype: cpp.Enum) -> None:
        self.ctype = ctype
        super().__init__(np.dtype(ctype.underlying.code.replace("b", "u")).name)  # Numba reads an integer's name

    @property
    def key(self) -> Any:
        return self.ctype

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return f"enum_{cpp.digest(self.ctype.spelling)}", ()

    @property
    def plain(self) -> types.Integer:
        return types.Integer.from_bitwidth(self.bitwidth, self.signed)

    def cast_python_value(self, value: Any) -> Any:
        return self.plain.cast_python_value(value)

    def can_convert_to(self, context: Any, other: types.Type) -> Conversion | None:
        found = None if isinstance(other, EnumType) else context.can_convert(self.plain, other)
        return found and max(found, Conversion.promote)

    def unify(self, context: Any, other: types.Type) -> types.Type | None:
        return context.unify_pairs(self.plain, other)


def record_class(ty: types.Type) -> cpp.Class | None:
    """The class of an element of an array whose dtype is from `cppyy_cuda.dtype`."""
    for field in ty.fields.values() if isinstance(ty, types.Record) else ():
        if (cls := dtypes.class_titled(field.title)) and cls.size == ty.size:
            return cls
    return None


def as_object(ty: types.Type) -> ObjectType | None:
    ty = present(ty)
    if cls := record_class(ty):
        return ObjectType(cls)
    return ty if isinstance(ty, ObjectType) else None


def present(ty: types.Type) -> types.Type:
    return ty.type if isinstance(ty, types.Optional) else ty


def element_of(ty: types.Type) -> cpp.Sized | None:
    """The C++ type of a number or an array's element."""
    if isinstance(ty, EnumType):
        return ty.ctype
    if isinstance(ty, types.Number) and ty.name in _HALVES:
        return cpp.BY_CODE[_HALVES[ty.name]]
    if isinstance(ty, types.Number | types.Boolean) and ty.name in np.sctypeDict:
        return cpp.BY_CODE.get(np.dtype(ty.name).str[1:])
    return record_class(ty)


def vector_name(ty: types.Type) -> str | None:
    """CUDA's name for one of Numba's vector types."""
    if not hasattr(ty, "num_elements"):
        return None
    element = cpp.BY_CODE[np.dtype(ty.base_type.name).str[1:]].name.replace("long", "longlong")
    return element.replace("unsigned ", "u").removeprefix("signed ") + str(ty.num_elements)


def number(scalar: cpp.Scalar) -> types.Type:
    if scalar.kind in "hH":
        return cuda_types.float16 if scalar.kind == "h" else cuda_types.bfloat16
    return numpy_support.from_dtype(np.dtype(scalar.code))


def of_result(result: cpp.Result) -> types.Type:
    match ctype := result.type:
        case cpp.Void():
            return types.none
        case cpp.Scalar():
            return number(ctype)
        case cpp.Enum():
            return EnumType(ctype)
        case cpp.Pointer(to=cpp.Class() as cls):
            return ObjectType(cls, nullable=True)
        case cpp.Pointer():
            return AddressType(ctype)
        case cpp.Array(innermost=cpp.Scalar() as scalar) if ctype.count and scalar.name != "long double":
            return types.Array(number(scalar), len(ctype.shape), "C", readonly=result.const)
    return ObjectType(ctype)


def parts(ty: types.Type) -> list[types.Type]:
    """`ty` and every type inside it."""
    inner: list[Any] = []
    if isinstance(ty, types.BaseTuple):
        inner = list(ty)
    elif isinstance(ty, types.Pair):
        inner = [ty.first_type, ty.second_type]
    elif isinstance(ty, types.Optional):
        inner = [ty.type]
    elif isinstance(ty, types.DictType):
        inner = [ty.key_type, ty.value_type]
    elif isinstance(ty, types.IteratorType):
        inner = [ty.yield_type]
    elif isinstance(ty, types.List | types.Set | types.ListType | types.Array):
        inner = [ty.dtype]
    return [ty, *(part for child in inner for part in parts(child))]


def is_ours(ty: types.Type) -> bool:
    ours = Callable | InstanceType | AddressType
    return any(isinstance(part, ours) or record_class(part) for part in parts(ty))
