"""From the Numba types of an operation's operands to holes in a C++ expression."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.functors import Callback, Functor
from cppyy_cuda.jit.types import AddressType, EntityType, MethodType, as_object, element_of, present, vector_name
from cppyy_cuda.reflect import calls, entities, intrinsics, probe
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.holes import Expression, Form, Hole
from cppyy_cuda.reflect.types import SCALARS, Pointer, Scalar, Void


class Source(NamedTuple):
    """Where a hole's value is: in which operand, and which item of it if that is a tuple."""

    operand: int
    path: tuple[int, ...] = ()

    def item(self, index: int) -> "Source":
        return Source(self.operand, (*self.path, index))


def _string(text: str) -> str:
    return (
        '"' + "".join(chr(b) if chr(b).isalnum() and b < 128 or b == 32 else f"\\{b:03o}" for b in text.encode()) + '"'
    )


def _array_hole(ty: types.Array) -> Hole:
    element = element_of(ty.dtype)
    if element is None:
        raise Refusal(f"C++ has no type for the elements of {ty}. For a class, make the array with cppyy_cuda.dtype.")
    if ty.layout != "C" and not (ty.layout == "F" and ty.ndim == 1):
        raise Refusal(
            f"only a C-contiguous array can be passed to C++, and {ty} may not be one. "
            f"Pass a whole array, a row or a slice without a step; in a signature, write {ty.dtype}[::1]."
        )
    return Hole(element, Form.DATA, const=not ty.mutable, rank=ty.ndim)


def _hole(ty: types.Type) -> Hole:
    if isinstance(ty, types.IntegerLiteral):
        name = (
            "int" if -(2**31) <= ty.literal_value < 2**31 else "long" if ty.literal_value < 2**63 else "unsigned long"
        )
        return Hole(SCALARS[name], Form.VALUE, literal=True)
    if found := ty.this if isinstance(ty, MethodType) else as_object(ty):
        return Hole(found.ctype, Form.OBJECT, nullable=found.nullable)
    if isinstance(ty, types.Array):
        return _array_hole(ty)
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
    sources: list[Source | Callback] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    functors: dict[types.Type, Functor] = field(default_factory=dict)

    def add(self, ty: types.Type, source: Source) -> str:
        """The C++ text for a value."""
        ty = present(ty)
        entity = ty.entity if isinstance(ty, EntityType) else None
        if isinstance(ty, types.BaseTuple):
            return "{" + ", ".join(self.add(item, source.item(i)) for i, item in enumerate(ty)) + "}"
        if isinstance(ty, types.StringLiteral):
            self.shown.append("const char*")
            return _string(ty.literal_value)
        if isinstance(ty, types.NoneType) or isinstance(entity, entities.Null):
            self.shown.append("nullptr")
            return "nullptr"
        if isinstance(entity, entities.Function):
            self.shown.append(entity.name)
            return entity.spelling
        if name := vector_name(ty):
            intrinsics.declare([name])
            self.shown.append(name)
            items = [self._fill(_hole(ty.base_type), source.item(i)) for i in range(ty.num_elements)]
            return f"{probe.type_named(name).spelling}{{{', '.join(items)}}}"
        if isinstance(ty, types.Dispatcher):
            functor = self.functors.setdefault(ty, Functor(ty))
            self.shown.append(f"the Python function {functor.python_name}")
            addresses = [self._fill(Hole(Pointer(Void()), Form.VALUE, literal=True), c) for c in functor.callbacks]
            return f"{functor.define()}::make({', '.join(addresses)})"
        self.shown.append(_hole(ty).name)
        return self._fill(_hole(ty), source)

    def _fill(self, hole: Hole, source: Source | Callback) -> str:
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
