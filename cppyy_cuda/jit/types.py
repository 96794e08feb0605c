"""The Numba types of C++ things, and the conversions between Numba's types and C++'s (reflect/types.py).

    gbl.ns, gbl.f, gbl.Point    EntityType, which has no value at run time
    an object, or a Point*      ObjectType, whose value is an address
    obj.method                  MethodType, whose value is the object's address
    a kernel's argument         InstanceType, until the first statement makes an object of it
    double*, const char*        AddressType
    an enum, a char             EnumType and CharType, which are integers
    unsigned, int, bool         IntegerType and BoolType, on which arithmetic is Python's
    size - 1                    WideInteger, which has room for both signed and unsigned results
    double[3]                   ArrayType, which is one of Numba's arrays
    double                      Numba's own number

Numba interns types by their `key`, and names compiled functions by their `mangling_args`.
"""

import enum
import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from numba import types
from numba.core.typeconv import Conversion
from numba.cuda import types as cuda_types
from numba.np import numpy_support

from cppyy_cuda.jit.backends.protocols import CallSignature, TypingContext
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.reflect import dtypes
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.entities import Entity, Function

_HALVES = {"float16": "h2", "__nv_bfloat16": "H2"}


class Callable(types.Callable):
    """The base of our types that can be called. inference/typing.py resolves the calls, so there are no templates."""

    def get_call_type(
        self, context: TypingContext, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> CallSignature | None:
        return context.resolve_function_type(self, args, kws)

    def get_call_signatures(self) -> tuple[list[CallSignature], bool]:
        return [], True

    def get_impl_key(self, sig: CallSignature) -> Hashable:
        return self


class EntityType(Callable, types.Dummy):
    """The type of a namespace, class, function or template. The type says which, so it has no value at run time."""

    def __init__(self, entity: Entity) -> None:
        self.entity = entity
        super().__init__(f"C++ {entity.name or 'gbl'}")

    @property
    def key(self) -> Hashable:
        return self.entity


class MarkerType(Callable, types.Dummy):
    """The type of one `Marker`."""

    def __init__(self, marker: "Marker") -> None:
        self.marker = marker
        super().__init__(f"function {marker.value}")


class Marker(enum.Enum):
    """A pseudo-function that we put in the IR before type inference, or the tag of a tuple that stands for more.

    Numba treats it as any global. inference/markers.py and inference/meaning.py type the calls, and lowering/convert.py
    replaces them.
    """

    ADOPT = "adopt"  # This makes an object of an argument.
    TEMPORARY = "temporary"  # This says that C++ may move from a value.
    LETTER = "letter"  # This says that a value is compared with a string.
    # Each of these replaces the Python function of its name.
    ISINSTANCE = "isinstance"
    DTYPE = "cppyy_cuda.dtype"
    ANY = "any"
    ALL = "all"
    BYREF = "byref"
    CARRAY = "carray"
    FARRAY = "farray"
    # Each of these is the first item of a tuple, and says what the tuple stands for.
    ZIP = "zip"
    ADAPTED = "adapted function"
    SHAPED = "array with extents"


class Held(Callable):
    """The base of the types whose value is an object's address.

    A variable that is assigned several of them gets an `EitherType`, where Numba would refuse to unify them.
    """

    def unify(self, context: TypingContext, other: types.Type) -> types.Type | None:
        if not isinstance(other, Held):
            return None
        members = {*alternatives(self), *alternatives(other)}
        narrower = {a for a in members for b in members if a != b and b.can_convert_from(context, a)}
        members -= {member for member in narrower if type(member) is ObjectType and not member.nullable}
        return EitherType(members) if len(members) > 1 else members.pop()


class ObjectType(Held):
    """A C++ object. Its value is its address, so that two variables can be one object, as in Python.

    With `nullable` it came from a pointer, which may be null.
    """

    mutable = True

    def __init__(self, ctype: cpp.Sized, nullable: bool = False) -> None:
        self.ctype, self.nullable = ctype, nullable
        super().__init__(f"C++ {ctype.name}*" if nullable else f"C++ {ctype.name}")

    @property
    def key(self) -> Hashable:
        return self.ctype, self.nullable

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"{type(self).__name__}_{cpp.digest(self.ctype.spelling)}{'p' if self.nullable else ''}", ()

    def can_convert_from(self, context: TypingContext | None, other: types.Type) -> Conversion | None:
        """An object converts to a pointer to its class, and an element of an array of the class to either."""
        source = as_object(other) if not isinstance(other, types.Optional) else None
        if type(self) is not ObjectType or type(source) is not ObjectType:
            return None
        return Conversion.safe if source.ctype == self.ctype and source.nullable <= self.nullable else None

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        """CUDA's `float4` and its like convert to Numba's vector types."""
        return (
            Conversion.safe
            if self.ctype.name == vector_name(other) and self.ctype.name in intrinsics.declared
            else None
        )


class CursorType(ObjectType):
    """The state of a `for` loop over an object."""


class TemporaryType(ObjectType):
    """An object that C++ may move from. It goes straight from where it is made to one operation."""


class SmartPointerType(ObjectType):
    """The result of `__smartptr__()`: a smart pointer that means itself, where any other means its pointee."""


class EitherType(Held):
    """A tagged union of several classes or methods. Its value is an address, and an index into `members`."""

    def __init__(self, members: Iterable[Held]) -> None:
        self.members = tuple(sorted(members, key=lambda member: (member.name, repr(member.key))))
        super().__init__(" or ".join(member.name for member in self.members))

    @property
    def key(self) -> Hashable:
        return self.members

    def position_of(self, ty: types.Type) -> int | None:
        """Returns the index of the member that can hold a value of this type, or None."""
        fitting = (i for i, member in enumerate(self.members) if member == ty or member.can_convert_from(None, ty))
        return next(fitting, None)

    def can_convert_from(self, context: TypingContext, other: types.Type) -> Conversion | None:
        return None if None in map(self.position_of, alternatives(other)) else Conversion.safe


def alternatives(ty: types.Type) -> tuple[types.Type, ...]:
    """Returns the members of an `EitherType`, and any other type alone."""
    return ty.members if isinstance(ty, EitherType) else (ty,)


class MethodType(Held):
    """A bound method, whose value is its object's address. With `through_pointer`, it is reached by `operator->`."""

    def __init__(self, this: ObjectType, function: Function, through_pointer: bool) -> None:
        self.this, self.function, self.through_pointer = this, function, through_pointer
        super().__init__(f"C++ method {function.name}")

    @property
    def key(self) -> Hashable:
        return self.this, self.function, self.through_pointer


class InstanceType(types.Type):
    """An instance that Python passes as an argument. The function's first statement turns it into an object.

    `schema` says what its pointers lead to, so a kernel is compiled again when they lead to other classes.
    """

    def __init__(self, cls: cpp.Class, schema: Schema, is_writable: bool = False) -> None:
        self.cls, self.schema, self.is_writable = cls, schema, is_writable
        super().__init__(f"C++ instance of {cls.name}")

    @property
    def key(self) -> Hashable:
        return self.cls, self.schema, self.is_writable

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"instance_{cpp.digest(self.cls.spelling)}", ()


class AddressType(types.Type):
    """A pointer to anything but a class. One to characters is text, as in cppyy."""

    def __init__(self, ctype: cpp.Pointer) -> None:
        self.ctype = ctype
        super().__init__(f"C++ {ctype.name}")

    @property
    def key(self) -> Hashable:
        return self.ctype

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        same_target = isinstance(other, types.CPointer) and element_of(other.dtype) == self.ctype.to
        return Conversion.safe if same_target or other == types.voidptr else None


class PrintedType(types.Type):
    """The address of UTF-8 text, on its way to Numba's `print`."""

    def __init__(self) -> None:
        super().__init__("printed C++ text")


class LabelledInteger(types.Integer):
    """The base of the integer types that remember their C++ type. inference/integers.py has their arithmetic."""

    def __init__(self, ctype: cpp.Enum | cpp.Scalar) -> None:
        self.ctype = ctype
        code = ctype.underlying.code if isinstance(ctype, cpp.Enum) else ctype.code
        super().__init__(np.dtype(code.replace("b", "u")).name)  # Numba reads an integer's name

    @property
    def key(self) -> Hashable:
        return self.ctype

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"{type(self).__name__}_{cpp.digest(self.ctype.spelling)}", ()

    @property
    def plain(self) -> types.Integer:
        """Numba's own integer type of the same width and sign."""
        return types.Integer.from_bitwidth(self.bitwidth, self.signed)

    def __lt__(self, other: types.Integer) -> bool:  # Numba orders its integer types by width.
        return bool(self.bitwidth < other.bitwidth)

    def __gt__(self, other: types.Integer) -> bool:
        return bool(self.bitwidth > other.bitwidth)

    def cast_python_value(self, value: int) -> np.integer:
        return self.plain.cast_python_value(value)

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        conversion = None if isinstance(other, LabelledInteger) else context.can_convert(self.plain, other)
        return conversion and max(conversion, Conversion.promote)


class IntegerType(LabelledInteger):
    """An integer that C++ has given, or that was computed from one and has 64 bits."""

    def can_convert_from(self, context: TypingContext, other: types.Type) -> Conversion | None:
        """Lets a number be stored in a C array of this type."""
        return context.can_convert(unlabelled(other), self.plain) and Conversion.unsafe


class UnsignedLong(int):
    """A constant that we put in the IR, and that is to have the `IntegerType` of `unsigned long`."""


class WideInteger(LabelledInteger):
    """The result of arithmetic on an unsigned integer. It has 128 bits and a sign, and C++ takes it for a `long`."""

    def __init__(self) -> None:
        self.ctype = cpp.SCALARS["long"]
        types.Integer.__init__(self, "int128")

    @property
    def plain(self) -> types.Integer:
        return types.int64

    def cast_python_value(self, value: int) -> int:  # type: ignore[override]
        return value


WIDE = WideInteger()


class BoolType(types.Boolean):
    """A `bool` that C++ has given. In arithmetic it is an integer, where `~` of Numba's own is `not`."""

    def __init__(self) -> None:
        super().__init__("bool")

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        conversion = None if isinstance(other, LabelledInteger) else context.can_convert(types.boolean, other)
        return conversion and max(conversion, Conversion.promote)


class EnumType(LabelledInteger):
    """A value of an enum, which is an integer in cppyy too."""


class CharType(LabelledInteger):
    """A character. It compares and tests as the string of one letter that cppyy makes of it."""


class PositionType(LabelledInteger):
    """`std::string::npos` or the result of `find`. As in cppyy, npos equals both -1 and the largest size_t."""


class ArrayType(types.Array):
    """A C array of numbers, or a part of one. As in cppyy, its indices are checked and its integers are Python's."""

    @property
    def plain(self) -> types.Array:
        """Numba's own type for the same memory."""
        return super().copy(dtype=unlabelled(self.dtype))

    def copy(self, *changes: object, **named: object) -> types.Array:
        made = super().copy(*changes, **named)
        return ArrayType(made.dtype, made.ndim, made.layout, readonly=not made.mutable)

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        if isinstance(other, ArrayType):
            return super().can_convert_to(context, other)
        conversion = context.can_convert(self.plain, other)
        return conversion and max(conversion, Conversion.promote)


def unlabelled(ty: types.Type) -> types.Type:
    """Returns Numba's own type in place of an integer, a `bool` or a C array of ours, and any other type as it is."""
    return (
        ty.plain if isinstance(ty, LabelledInteger | ArrayType) else types.boolean if isinstance(ty, BoolType) else ty
    )


def record_class(ty: types.Type) -> cpp.Class | None:
    """Returns the C++ class of an element of an array whose dtype is from `cppyy_cuda.dtype`, and otherwise None."""
    if isinstance(ty, types.Record):
        for field in ty.fields.values():
            if (cls := dtypes.class_titled(field.title)) and cls.size == ty.size:
                return cls
    return None


def as_object(ty: types.Type) -> ObjectType | None:
    """Returns the type as an object's, for an object, an optional one or an array's element of a class, or None."""
    ty = present(ty)
    if cls := record_class(ty):
        return ObjectType(cls)
    return ty if isinstance(ty, ObjectType) else None


def present(ty: types.Type) -> types.Type:
    """Returns the type inside an optional type, and any other as it is."""
    return ty.type if isinstance(ty, types.Optional) else ty


def element_of(ty: types.Type) -> cpp.Sized | None:
    """Returns the C++ type of a number or of an array's element, or None if it has none."""
    if isinstance(ty, LabelledInteger):
        return ty.ctype
    if isinstance(ty, types.Number) and ty.name in _HALVES:
        return cpp.BY_CODE[_HALVES[ty.name]]
    if isinstance(ty, types.Number | types.Boolean) and ty.name in np.sctypeDict:
        return cpp.BY_CODE.get(np.dtype(ty.name).str[1:])
    return record_class(ty)


def vector_name(ty: types.Type) -> str | None:
    """Returns CUDA's name for one of Numba's vector types, as "float4" for `float32x4`, and None for any other type."""
    if not hasattr(ty, "num_elements"):
        return None
    element = cpp.BY_CODE[np.dtype(ty.base_type.name).str[1:]].name.replace("long", "longlong")
    return element.replace("unsigned ", "u").removeprefix("signed ") + str(ty.num_elements)


def number(scalar: cpp.Scalar) -> types.Type:
    """Returns Numba's type for a C++ arithmetic type."""
    if scalar.kind in "hH":
        return cuda_types.float16 if scalar.kind == "h" else cuda_types.bfloat16
    return numpy_support.from_dtype(np.dtype(scalar.code))


def of_result(result: cpp.Result) -> types.Type:
    """Returns the Numba type of a C++ expression's value, which follows what cppyy makes of it in Python."""
    match ctype := result.type:
        case cpp.Void():
            return types.none
        case cpp.Scalar() if ctype.name in cpp.CHARACTERS:
            return CharType(ctype)
        case cpp.Scalar(kind="b"):
            return BoolType()
        case cpp.Scalar():
            return IntegerType(ctype) if ctype.kind in "iu" else number(ctype)
        case cpp.Enum():
            return EnumType(ctype)
        case cpp.Pointer(to=cpp.Class() as cls):
            return ObjectType(cls, nullable=True)
        case cpp.Pointer():
            return AddressType(ctype)
        case cpp.Array(innermost=cpp.Scalar() as scalar) if ctype.count and scalar.name != "long double":
            element = (
                IntegerType(scalar) if scalar.kind in "iu" and scalar.name not in cpp.CHARACTERS else number(scalar)
            )
            return ArrayType(element, len(ctype.shape), "C", readonly=result.const)
    return ObjectType(ctype)


def parts(ty: types.Type) -> list[types.Type]:
    """Returns `ty` and every type inside it, such as the items of a tuple or the element of an array."""
    inner: list[types.Type] = []
    if isinstance(ty, types.BaseTuple):
        inner = list(ty)
    elif isinstance(ty, EitherType):
        inner = list(ty.members)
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


@functools.lru_cache(maxsize=1024)
def is_ours(ty: types.Type) -> bool:
    """Says whether a type is or contains one that Numba cannot handle alone."""
    ours = Callable | InstanceType | AddressType | LabelledInteger | BoolType | ArrayType
    return any(isinstance(part, ours) or record_class(part) for part in parts(ty))


def are_any_ours(given: object) -> bool:
    """Says whether a type is ours, or any in nested tuples, lists and dictionaries."""
    if isinstance(given, types.Type):
        return is_ours(given)
    items = given.values() if isinstance(given, dict) else given if isinstance(given, tuple | list) else ()
    return any(map(are_any_ours, items))


def marker_of(ty: types.Type) -> Marker | None:
    """Returns the tag of a tuple whose first item is a `Marker`, and None for any other type."""
    is_marked = isinstance(ty, types.BaseTuple) and len(ty) > 0 and isinstance(ty[0], MarkerType)
    return ty[0].marker if is_marked else None
