"""Spells the operands of an operation as C++, from their Numba types.

Each value that exists at run time becomes a placeholder, `$0$`, `$1$` and so on, with a C++ type. Beside it goes the
operand that lowering will fill it from. What is known when compiling is written out: `f(x, (1.0, y), None)` has the
arguments `$0$`, `{$1$, $2$}` and `nullptr`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from numba import types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.backends.numba_cuda import device_builtins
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
from cppyy_cuda.reflect import calls, definitions, entities, probe, respelling
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.expressions import Expression, Form, Placeholder
from cppyy_cuda.reflect.types import SCALARS, Class, Pointer, Scalar, Void


class Borrowed(NamedTuple):
    """The class as which an array's elements are passed (see borrowing.py). With `row`, so many numbers make one."""

    cls: Class
    row: int = 0


class OperandSource(NamedTuple):
    """Where a placeholder's value is: in which operand, and by which path of indices if that is a tuple."""

    operand: int
    path: tuple[int, ...] = ()

    def item(self, index: int) -> "OperandSource":
        """Returns the source of one item of this tuple."""
        return OperandSource(self.operand, (*self.path, index))


class Captures(NamedTuple):
    """Fills a placeholder with the address of a copy of the tuple of values that a Python function has captured."""

    source: OperandSource


def _array_placeholder(ty: types.Array, borrowed: Borrowed | None) -> Placeholder:
    """A C-contiguous array can pass as a pointer. Any other passes as a view, which has its strides."""
    element = borrowed.cls if borrowed else element_of(ty.dtype)
    if element is None:
        raise Refusal(f"C++ has no type for the elements of {ty}. For a class, make the array with cppyy_cuda.dtype.")
    placeholder = Placeholder(element, Form.DATA, const=not ty.mutable, rank=ty.ndim)
    if borrowed:
        placeholder = replace(
            placeholder, is_borrowed=True, row=borrowed.row, rank=ty.ndim - 1 if borrowed.row else ty.ndim
        )
    if ty.layout == "C" or ty.ndim == 0 or (ty.layout == "F" and ty.ndim == 1):
        return placeholder
    return replace(placeholder, form=Form.VIEW, order=ty.layout)


def _literal_placeholder(value: int) -> Placeholder:
    """An integer literal has the first of `int`, `long` and `unsigned long` that can hold it."""
    placeholder = Placeholder(SCALARS["int"], Form.VALUE, literal=True, bound=respelling.bound_of(value))
    name = next(name for name in ("int", "long", "unsigned long") if respelling.fits(placeholder, SCALARS[name]))
    return replace(placeholder, type=SCALARS[name])


def _placeholder(ty: types.Type, borrowed: Borrowed | None = None) -> Placeholder:
    """Returns the placeholder for one value, or raises `Refusal` if C++ has no type for it."""
    if isinstance(ty, types.IntegerLiteral):
        return _literal_placeholder(ty.literal_value)
    if isinstance(ty, types.StringLiteral):
        return Placeholder(Pointer(SCALARS["char"], const=True), Form.TEXT, text=ty.literal_value)
    if this := ty.this if isinstance(ty, MethodType) else as_object(ty):
        return Placeholder(this.ctype, Form.OBJECT, nullable=this.nullable, is_temporary=isinstance(ty, TemporaryType))
    if isinstance(ty, types.Array):
        return _array_placeholder(ty, borrowed)
    if borrowed:
        return Placeholder(borrowed.cls, Form.OBJECT, is_borrowed=True)
    if isinstance(ty, types.List):
        raise Refusal("a list goes to C++ only if it is written out, and used for nothing else. Pass an array.")
    if isinstance(ty, AddressType):
        return Placeholder(ty.ctype, Form.VALUE)
    if ty == types.voidptr or isinstance(ty, types.CPointer) and element_of(ty.dtype):
        return Placeholder(Pointer(element_of(getattr(ty, "dtype", types.none)) or Void()), Form.VALUE)
    if number := element_of(types.unliteral(ty)):
        return Placeholder(number, Form.VALUE)
    raise Refusal(f"a value of type {ty} cannot be passed to C++")


@dataclass
class Arguments:
    """Collects the placeholders of one C++ expression, as its operands are added.

    `sources` has the origin of each placeholder's value, and `shown` the operands' types for messages. `functors` and
    `borrowed` have what is known so far of the Python functions and NumPy records among the operands.
    """

    placeholders: list[Placeholder] = field(default_factory=list)
    sources: list[OperandSource | Captures | Callback] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    functors: dict[types.Type, Functor] = field(default_factory=dict)
    borrowed: dict[OperandSource, Borrowed | str] = field(
        default_factory=dict
    )  # A string is C++ that asks for the class.
    cuda_edition: int = 0  # Not 0 if a pattern for these arguments has a name from `cudadef` code.

    def refer_to(self, function: entities.Function) -> None:
        """Notes that the patterns name this function, which decides whether Cling or NVRTC is asked about them."""
        self.cuda_edition = definitions.oldest(self.cuda_edition, function.cuda_edition)

    def add(self, ty: types.Type, source: OperandSource) -> str:
        """Adds the placeholders for one value, and returns its C++ text. Raises `Refusal` if C++ cannot take it."""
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
            self.refer_to(entity)
            return entity.spelling
        if device_builtins.is_grid_group(ty):
            self.shown.append("grid_group")
            return "::cooperative_groups::this_grid()"
        if name := vector_name(ty):
            intrinsics.declare([name])
            self.shown.append(name)
            items = [self._fill(_placeholder(ty.base_type), source.item(i)) for i in range(ty.num_elements)]
            return f"{probe.type_named(name).spelling}{{{', '.join(items)}}}"
        borrowed = self.borrowed.get(source)
        if isinstance(borrowed, str):
            return borrowed
        placeholder = _placeholder(ty, borrowed)
        self.shown.append(placeholder.name)
        return self._fill(placeholder, source)

    def _add_function(self, ty: types.Type, source: OperandSource) -> str:
        functor = self.functors.setdefault(ty, Functor(ty))
        self.shown.append(f"the Python function {functor.python_name}")
        address = Placeholder(Pointer(Void()), Form.VALUE, literal=True)
        abi_parameters = [self._fill(address, Captures(source.item(2)))] if functor.word_count else []
        abi_parameters += [self._fill(address, callback) for callback in functor.callbacks]
        return f"{functor.define()}::make({', '.join(abi_parameters)})"

    def _add_shaped(self, ty: types.BaseTuple, source: OperandSource) -> str:
        """Adds a local or shared array. Its constant shape lets it bind to a reference such as `double (&)[3]`."""
        _, array, shape = ty
        text = self.add(array, source.item(1))
        lengths = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
        extents = tuple(getattr(length, "literal_value", 0) for length in lengths)
        if self.sources[-1:] == [source.item(1)] and all(extents):
            self.placeholders[-1] = replace(self.placeholders[-1], extents=extents[: self.placeholders[-1].rank])
        return text

    def _fill(self, placeholder: Placeholder, source: OperandSource | Captures | Callback) -> str:
        self.placeholders.append(placeholder)
        self.sources.append(source)
        return f"${len(self.placeholders) - 1}$"

    def attempt(self, patterns: Sequence[str], fixed: int = 0) -> Call | None:
        """Returns the first valid call among the patterns, with cppyy's conversions of arguments, or None.

        The first `fixed` placeholders, such as a method's object, are not converted.
        """
        return calls.attempt(patterns, tuple(self.placeholders), fixed=fixed, cuda_edition=self.cuda_edition)

    def exactly(self, *patterns: str) -> Call | None:
        """Returns the first of the patterns that is valid with the placeholders as they are, or None."""
        return calls.exactly(patterns, tuple(self.placeholders), self.cuda_edition)

    def expression(self, pattern: str) -> Expression:
        """Returns a pattern together with the placeholders so far."""
        return Expression(pattern, tuple(self.placeholders), self.cuda_edition)

    def why_not(self, pattern: str) -> str:
        """Returns the compiler's reason for rejecting a pattern."""
        return probe.why_invalid(self.expression(pattern))

    def type_list(self, skip: int) -> str:
        """Spells the types of all but the first `skip` placeholders, as Cling's lookup of a template takes them."""
        kinds = [(placeholder.type.spelling, placeholder.form) for placeholder in self.placeholders[skip:]]
        return ", ".join(name + {Form.DATA: "*", Form.OBJECT: "&"}.get(form, "") for name, form in kinds)


def is_integer(ty: types.Type) -> bool:
    """Says whether C++ takes a value of this type as an integer. A `bool` and an enum do not count."""
    return isinstance(element := element_of(types.unliteral(ty)), Scalar) and element.kind in "iu"
