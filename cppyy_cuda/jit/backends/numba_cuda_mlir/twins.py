"""Translates between Numba's types, which our passes use, and those of numba-cuda-mlir, which shares no class with it.

`inward` gives Numba's type for one of numba-cuda-mlir's, and `outward` is its inverse. A type that both libraries have,
such as an array of `float64`, is built again from the other's classes. Any other is wrapped: a type of ours in a
`Twin`, and a type that only numba-cuda-mlir has in a `Foreign`. Each wrapper derives from the class that the receiving
side tests for, so that a `size_t` is an integer there too. Halves and vectors have other classes in each library, and
are paired by name. A `Foreign` has no value in our code, which can only pass it by.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import ModuleType
from typing import Any

from numba import cuda, types
from numba.core.typeconv import Conversion
from numba.cuda import types as cuda_types
from numba.cuda.typing import templates
from numba_cuda_mlir import types as mlir_scalars
from numba_cuda_mlir.numba_cuda import typeconv as mlir_typeconv
from numba_cuda_mlir.numba_cuda import types as mlir_types
from numba_cuda_mlir.numba_cuda.types import Type as MlirType
from numba_cuda_mlir.numba_cuda.typing import templates as mlir_templates
from numba_cuda_mlir.type_defs.vector_types import VectorType

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.protocols import CallSignature
from cppyy_cuda.reflect.types import digest

_BY_NAME = ("Integer", "Float", "Boolean", "NoneType", "RawPointer", "UnicodeType", "EllipsisType", "Undefined")
_LITERALS = ("IntegerLiteral", "BooleanLiteral", "StringLiteral", "SliceLiteral")
# These classes have the same constructor in both libraries. It takes the values of these attributes.
_ARGUMENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_BY_NAME, ("name",)),
    **dict.fromkeys(_LITERALS, ("literal_value",)),
    **dict.fromkeys(("Tuple", "StarArgTuple"), ("types",)),
    **dict.fromkeys(("UniTuple", "StarArgUniTuple"), ("dtype", "count")),
    **dict.fromkeys(("CPointer", "DType", "RangeType"), ("dtype",)),
    **dict.fromkeys(("NumberClass", "TypeRef"), ("instance_type",)),
    **dict.fromkeys(("NPDatetime", "NPTimedelta"), ("unit",)),
    **dict.fromkeys(("CharSeq", "UnicodeCharSeq"), ("count",)),
    **dict.fromkeys(("EnumMember", "IntEnumMember"), ("instance_class", "dtype")),
    "ArrayIterator": ("array_type",),
    "Complex": ("name", "underlying_float"),
    "EnumerateType": ("source_type",),
    "NamedTuple": ("types", "instance_class"),
    "NamedUniTuple": ("dtype", "count", "instance_class"),
    "NestedArray": ("dtype", "shape"),
    "Omitted": ("value",),
    "Optional": ("type",),
    "Pair": ("first_type", "second_type"),
    "RangeIteratorType": ("yield_type",),
    "SliceType": ("name", "members"),
    "UniTupleIter": ("container",),
    "ZipType": ("source_types",),
}


class Twin(MlirType):
    """Stands for `own`, a type of ours, in numba-cuda-mlir. It passes on each question about a conversion."""

    def __init__(self, own: types.Type) -> None:
        self.own, self.name = own, own.name

    @property
    def key(self) -> Hashable:
        return self.own

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"cpp_{digest(repr((self.own.name, self.own.mangling_args, self.own._code)))[:12]}", ()

    def unify(self, context: object, other: MlirType) -> MlirType | None:
        return outward(self.own.unify(TypingTwin(context), inward(other)))

    def can_convert_to(self, context: object, other: MlirType) -> object:
        return outward(self.own.can_convert_to(TypingTwin(context), inward(other)))

    def can_convert_from(self, context: object, other: MlirType) -> object:
        return outward(self.own.can_convert_from(TypingTwin(context), inward(other)))


class CallableTwin(Twin, mlir_types.Callable):
    """The twin of an entity, a method or an object."""

    def get_call_type(self, context: Any, args: Sequence[MlirType], kws: Mapping[str, MlirType]) -> object:
        return context.resolve_function_type(self, args, kws)

    def get_call_signatures(self) -> tuple[list[object], bool]:
        return [], True

    def get_impl_key(self, sig: object) -> Hashable:
        return self


class IntegerTwin(Twin, mlir_types.Integer):
    """The twin of a labelled integer."""

    def __init__(self, own: types.Integer) -> None:
        super().__init__(own)
        self.bitwidth, self.signed = own.bitwidth, own.signed

    def __lt__(self, other: types.Integer) -> bool:
        return bool(self.bitwidth < other.bitwidth)

    def __gt__(self, other: types.Integer) -> bool:
        return bool(self.bitwidth > other.bitwidth)


class BoolTwin(Twin, mlir_types.Boolean):
    """The twin of C++'s `bool`."""


class ArrayTwin(Twin, mlir_types.Array):
    """The twin of a C array."""

    def __init__(self, own: types.Array) -> None:
        self.own = own
        mlir_types.Array.__init__(self, outward(own.dtype), own.ndim, own.layout, readonly=not own.mutable)

    def copy(self, *changes: object, **named: object) -> MlirType:
        return outward(self.own.copy(*inward(changes), **inward(named)))


class Foreign(types.Dummy):
    """Stands for `theirs`, a type that only numba-cuda-mlir has, in our passes. It has that type's attributes."""

    def __init__(self, theirs: MlirType) -> None:
        self.theirs, self.name = theirs, theirs.name

    @property
    def key(self) -> Hashable:
        return self.theirs

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return inward(getattr(self.theirs, name))

    def __repr__(self) -> str:
        return str(self.name)


class ForeignFunction(Foreign, types.Function):
    """A built-in function, or one of a library."""


class ForeignMethod(Foreign, types.BoundFunction):
    """A bound method of one of numba-cuda-mlir's own types."""


class ForeignRecursion(Foreign, types.RecursiveCall):
    """A function that is being compiled, as its own body sees it."""


class ForeignDispatcher(Foreign, types.Dispatcher):
    """A Python function that numba-cuda-mlir compiles."""

    __eq__, __hash__ = types.Type.__eq__, types.Type.__hash__  # Numba's compare a weak reference that this lacks.

    @property
    def dispatcher(self) -> object:
        return self.theirs.dispatcher

    def get_call_type(
        self, context: object, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> CallSignature | None:
        return inward(self.theirs.get_call_type(context, outward(args), outward(kws)))


_TWINS = (
    (types.Integer, IntegerTwin),
    (types.Boolean, BoolTwin),
    (types.Array, ArrayTwin),
    (types.Callable, CallableTwin),
    (types.Type, Twin),
)
FOREIGN = (
    (mlir_types.Function, ForeignFunction),
    (mlir_types.BoundFunction, ForeignMethod),
    (mlir_types.Dispatcher, ForeignDispatcher),
    (mlir_types.RecursiveCall, ForeignRecursion),
    (MlirType, Foreign),
)


def _rebuilt(ty: Any, source: ModuleType, target: ModuleType, translate: Callable[[object], object]) -> Any:
    """Returns a type of the library `source` as the same type of `target`, or None if the two do not share it."""
    name = type(ty).__name__
    if type(ty) is not getattr(source, name, None):
        return None
    if name == "Array":
        return target.Array(translate(ty.dtype), ty.ndim, ty.layout, readonly=not ty.mutable, aligned=ty.aligned)
    if name == "Record":
        fields = [(label, field._asdict() | {"type": translate(field.type)}) for label, field in ty.fields.items()]
        return target.Record(fields, ty.size, ty.aligned)
    if name in _ARGUMENTS:
        return getattr(target, name)(*(translate(getattr(ty, attribute)) for attribute in _ARGUMENTS[name]))
    return None


@functools.lru_cache(maxsize=4096)
def _own_type(ty: MlirType) -> types.Type:
    if isinstance(ty, Twin):
        return ty.own
    if ty == mlir_types.float16:
        return cuda_types.float16
    if ty in (mlir_types.bfloat16, mlir_scalars.bf16):
        return cuda_types.bfloat16
    if isinstance(ty, VectorType) and hasattr(cuda, ty.name):
        return cuda.vector_types.vector_types[ty.name]
    shared = _rebuilt(ty, mlir_types, types, inward)
    return shared if shared is not None else next(wrap(ty) for kind, wrap in FOREIGN if isinstance(ty, kind))


@functools.lru_cache(maxsize=4096)
def _their_type(ty: types.Type) -> MlirType:
    if isinstance(ty, Foreign):
        return ty.theirs
    if ty == cuda_types.bfloat16:
        return mlir_types.bfloat16
    if ours.vector_name(ty):
        return VectorType(outward(ty.base_type), ty.num_elements)
    # A `zip` holds iterators, whose state only our own lowering knows.
    shared = None if ours.marker_of(ty) is ours.Marker.ZIP else _rebuilt(ty, types, mlir_types, outward)
    return shared if shared is not None else next(wrap(ty) for kind, wrap in _TWINS if isinstance(ty, kind))


def _each(translate: Callable[[object], object], value: object) -> object:
    """Translates the items of a tuple, a list or a dictionary, and returns any other value as it is."""
    if type(value) in (tuple, list):
        assert isinstance(value, tuple | list)
        return type(value)(map(translate, value))
    return {key: translate(item) for key, item in value.items()} if isinstance(value, dict) else value


def inward(value: object) -> Any:
    """Translates a type of numba-cuda-mlir, or a signature, a conversion or a container of those, for our passes."""
    if isinstance(value, MlirType):
        return _own_type(value)
    if isinstance(value, mlir_templates.Signature):
        return templates.Signature(*inward((value.return_type, value.args, value.recvr)), value.pysig)
    return Conversion[value.name] if isinstance(value, mlir_typeconv.Conversion) else _each(inward, value)


def outward(value: object) -> Any:
    """Is the inverse of `inward`."""
    if isinstance(value, types.Type):
        return _their_type(value)
    if isinstance(value, templates.Signature):
        return mlir_templates.Signature(*outward((value.return_type, value.args, value.recvr)), value.pysig)
    return mlir_typeconv.Conversion[value.name] if isinstance(value, Conversion) else _each(outward, value)


def with_own_types(function: Callable[..., object]) -> Callable[..., Any]:
    """Wraps a function of numba-cuda-mlir, so that it takes and returns Numba's types."""
    return lambda *arguments: inward(function(*outward(arguments)))


class TypingTwin:
    """numba-cuda-mlir's typing context, with Numba's types in the questions and the answers."""

    def __init__(self, theirs: object) -> None:
        self._theirs = theirs

    def __getattr__(self, question: str) -> Callable[..., Any]:
        return with_own_types(getattr(self._theirs, question))


@functools.lru_cache(maxsize=4096)
def has_twins(ty: types.Type) -> bool:
    """Says whether a type is or contains one that numba-cuda-mlir knows only by its twin."""
    return any(isinstance(outward(part), Twin) for part in ours.parts(ty))
