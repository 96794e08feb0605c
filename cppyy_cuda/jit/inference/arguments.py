"""From the Numba types of an operation's operands to holes in a C++ expression."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.backends import private
from cppyy_cuda.jit.inference import functors
from cppyy_cuda.jit.inference.functors import Callback, Functor
from cppyy_cuda.jit.types import (
    AddressType,
    EntityType,
    Marker,
    MethodType,
    TemporaryType,
    as_object,
    element_of,
    marker_of,
    present,
    vector_name,
)
from cppyy_cuda.reflect import calls, entities, probe, respelling
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.expressions import Expression, Form, Hole
from cppyy_cuda.reflect.types import SCALARS, Class, Pointer, Scalar, Void


class Borrowed(NamedTuple):
    """The class that an array's records, or its rows of so many numbers, are passed as."""

    cls: Class
    row: int = 0


class Source(NamedTuple):
    """Where a hole's value is: in which operand, and which item of it if that is a tuple."""

    operand: int
    path: tuple[int, ...] = ()

    def item(self, index: int) -> "Source":
        return Source(self.operand, (*self.path, index))


class Captures(NamedTuple):
    """The address of a copy of the values that a Python function has captured."""

    source: Source


def _array_hole(ty: types.Array, borrowed: Borrowed | None) -> Hole:
    element = borrowed.cls if borrowed else element_of(ty.dtype)
    if element is None:
        raise Refusal(f"C++ has no type for the elements of {ty}. For a class, make the array with cppyy_cuda.dtype.")
    hole = Hole(element, Form.DATA, const=not ty.mutable, rank=ty.ndim)
    if borrowed:
        hole = replace(hole, is_borrowed=True, row=borrowed.row, rank=ty.ndim - 1 if borrowed.row else ty.ndim)
    if ty.layout == "C" or ty.ndim == 0 or (ty.layout == "F" and ty.ndim == 1):
        return hole
    return replace(hole, form=Form.VIEW, order=ty.layout)


def _literal_hole(value: int) -> Hole:
    hole = Hole(SCALARS["int"], Form.VALUE, literal=True, bound=respelling.bound_of(value))
    name = next(name for name in ("int", "long", "unsigned long") if respelling.fits(hole, SCALARS[name]))
    return replace(hole, type=SCALARS[name])


def _hole(ty: types.Type, borrowed: Borrowed | None = None) -> Hole:
    if isinstance(ty, types.IntegerLiteral):
        return _literal_hole(ty.literal_value)
    if isinstance(ty, types.StringLiteral):
        return Hole(Pointer(SCALARS["char"], const=True), Form.TEXT, text=ty.literal_value)
    if found := ty.this if isinstance(ty, MethodType) else as_object(ty):
        return Hole(found.ctype, Form.OBJECT, nullable=found.nullable, is_temporary=isinstance(ty, TemporaryType))
    if isinstance(ty, types.Array):
        return _array_hole(ty, borrowed)
    if borrowed:
        return Hole(borrowed.cls, Form.OBJECT, is_borrowed=True)
    if isinstance(ty, types.List):
        raise Refusal("a list goes to C++ only if it is written out, and used for nothing else. Pass an array.")
    if isinstance(ty, AddressType):
        return Hole(ty.ctype, Form.VALUE)
    if ty == types.voidptr or isinstance(ty, types.CPointer) and element_of(ty.dtype):
        return Hole(Pointer(element_of(getattr(ty, "dtype", types.none)) or Void()), Form.VALUE)
    if number := element_of(types.unliteral(ty)):
        return Hole(number, Form.VALUE)
    raise Refusal(f"a value of type {ty} cannot be passed to C++")


@dataclass
class Arguments:
    holes: list[Hole] = field(default_factory=list)
    sources: list[Source | Captures | Callback] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    functors: dict[types.Type, Functor] = field(default_factory=dict)
    borrowed: dict[Source, Borrowed | str] = field(default_factory=dict)  # A string is C++ that asks for the class.

    def add(self, ty: types.Type, source: Source) -> str:
        """The C++ text for a value."""
        ty = present(ty)
        entity = ty.entity if isinstance(ty, EntityType) else None
        if functors.is_function(ty):
            return self._add_function(ty, source)
        if marker_of(ty) is Marker.SHAPED:
            return self._add_shaped(ty, source)
        if isinstance(ty, types.BaseTuple):
            return "{" + ", ".join(self.add(item, source.item(i)) for i, item in enumerate(ty)) + "}"
        if isinstance(ty, types.NoneType) or isinstance(entity, entities.Null):
            self.shown.append("nullptr")
            return "nullptr"
        if isinstance(entity, entities.Function):
            self.shown.append(entity.name)
            return entity.spelling
        if private.is_grid_group(ty):
            self.shown.append("grid_group")
            return "::cooperative_groups::this_grid()"
        if name := vector_name(ty):
            intrinsics.declare([name])
            self.shown.append(name)
            items = [self._fill(_hole(ty.base_type), source.item(i)) for i in range(ty.num_elements)]
            return f"{probe.type_named(name).spelling}{{{', '.join(items)}}}"
        borrowed = self.borrowed.get(source)
        if isinstance(borrowed, str):
            return borrowed
        hole = _hole(ty, borrowed)
        self.shown.append(hole.name)
        return self._fill(hole, source)

    def _add_function(self, ty: types.Type, source: Source) -> str:
        functor = self.functors.setdefault(ty, Functor(ty))
        self.shown.append(f"the Python function {functor.python_name}")
        address = Hole(Pointer(Void()), Form.VALUE, literal=True)
        wires = [self._fill(address, Captures(source.item(2)))] if functor.word_count else []
        wires += [self._fill(address, callback) for callback in functor.callbacks]
        return f"{functor.define()}::make({', '.join(wires)})"

    def _add_shaped(self, ty: types.BaseTuple, source: Source) -> str:
        _, array, shape = ty
        text = self.add(array, source.item(1))
        lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
        extents = tuple(getattr(length, "literal_value", 0) for length in lengths)
        if self.sources[-1:] == [source.item(1)] and all(extents):
            self.holes[-1] = replace(self.holes[-1], extents=extents[: self.holes[-1].rank])
        return text

    def _fill(self, hole: Hole, source: Source | Captures | Callback) -> str:
        self.holes.append(hole)
        self.sources.append(source)
        return f"${len(self.holes) - 1}$"

    def attempt(self, patterns: Sequence[str], fixed: int = 0) -> Call | None:
        return calls.attempt(patterns, tuple(self.holes), fixed=fixed)

    def exactly(self, *patterns: str) -> Call | None:
        return calls.exactly(patterns, tuple(self.holes))

    def why_not(self, pattern: str) -> str:
        return probe.why_invalid(Expression(pattern, tuple(self.holes)))

    def type_list(self, skip: int) -> str:
        """The types as Cling's lookup of a template takes them."""
        kinds = [(hole.type.spelling, hole.form) for hole in self.holes[skip:]]
        return ", ".join(name + {Form.DATA: "*", Form.OBJECT: "&"}.get(form, "") for name, form in kinds)


def is_integer(ty: types.Type) -> bool:
    return isinstance(element := element_of(types.unliteral(ty)), Scalar) and element.kind in "iu"
