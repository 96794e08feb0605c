"""What the loops on the device and on the host have in common: their parameters, and the statements for one element.

A loop takes only numbers and instances. First come those that differ from call to call, one for each `LoopSlot`: an
array's address, or the value itself. The rest are the `Geometry`: the lengths of the axes, and each array's steps and
core lengths. Elements are numbered in the order in which the loop's axes go, and a loop does a range of those numbers.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import NamedTuple, cast

import numpy as np
from numba import types

from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import DType, Shape, View
from cppyy_cuda.elementwise import operands
from cppyy_cuda.elementwise.callees import ElementCall
from cppyy_cuda.elementwise.operands import ArrayOperand, ConstantOperand
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.kernel import raw_arrays
from cppyy_cuda.reflect import entities

FLAG: DType = np.dtype(np.bool_)
MODULE = "ufunc"  # Generated functions are in this. A fingerprint would take one of ours for the same by its name.
_GENERATED_PLACE = re.compile(r"^<ufunc [^\n]*?>:\d+: ")


class Variant(NamedTuple):
    """What a loop is compiled for besides its `ElementCall`: the dtype of each output, and whether it has a mask."""

    dtypes: tuple[DType, ...]
    has_mask: bool = False


class LoopSlot(NamedTuple):
    """An operand that exists at run time. It is an array of `dtype`, or else a value of the type `value`.

    The function gets an array's element, or with `core_rank` or `is_pointer` an array that starts there.
    """

    name: str
    dtype: DType | None
    core_rank: int = 0
    is_pointer: bool = False
    is_read_only: bool = False
    value: types.Type | None = None


def slots_of(element: ElementCall, variant: Variant) -> list[LoopSlot]:
    """Gives the slots of the inputs, `a0` and so on, then those of the outputs, `b0` and so on, and then any `mask`."""
    slots = []
    for at, each in enumerate(element.inputs):
        if isinstance(each, ArrayOperand):
            is_read_only = bool(each.core_rank) and not element.operation and at not in element.perhaps_written
            slots.append(LoopSlot(f"a{at}", each.dtype, each.core_rank, is_read_only=is_read_only))
        elif not isinstance(each, ConstantOperand):
            slots.append(LoopSlot(f"a{at}", None, value=each))
    stores = [part.store for part in element.parts for _ in part.outputs]
    for at, (output, dtype) in enumerate(zip(element.outputs, variant.dtypes, strict=True)):
        if at >= len(stores):
            rank = output.core_rank if output.passed_rank else 0
            slots.append(LoopSlot(f"b{at}", output.passed_dtype, rank, is_pointer=bool(output.passed_rank)))
        else:
            is_bytes = output.core_rank or not views.is_number(dtype)
            slots.append(LoopSlot(f"b{at}", np.dtype("u1") if is_bytes else dtype, is_pointer=bool(stores[at])))
    return slots + [LoopSlot("mask", FLAG)] * variant.has_mask


class Geometry(NamedTuple):
    """How a loop goes through arrays that broadcast to `shape`, whose axes it takes in this `order`, slowest first.

    It has joined some of them, and has these `lengths` left. Each array has its `steps` for those, and its core shape.
    """

    shape: Shape
    order: list[int]
    lengths: list[int]
    steps: list[list[int]]
    cores: list[Shape]

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    def numbers(self, slots: Sequence[LoopSlot]) -> list[int]:
        """Gives the values of the parameters that `geometry_names` names."""
        arrays = zip((slot for slot in slots if slot.dtype), self.steps, self.cores, strict=True)
        return [*self.lengths, *(n for slot, steps, core in arrays for n in (*steps, *core[: slot.core_rank]))]

    def index_of(self, number: int) -> Shape:
        """Gives the index in `shape` of the element with this number."""
        ordered = np.unravel_index(number, [self.shape[axis] for axis in self.order])
        return tuple(int(ordered[self.order.index(axis)]) for axis in range(len(self.shape)))

    def flags(self, address: int, device: int, owner: object) -> View:
        """Gives the view of one byte for each element, in the order of their numbers."""
        return View(address, self.shape, views.strides_for(self.shape, FLAG, self.order), FLAG, device, True, owner)


def geometry_of(shape: Shape, arrays: Sequence[View]) -> Geometry:
    """Gives the geometry for arrays whose first axes have been broadcast to `shape`. It follows their memory."""
    order = views.order_of(arrays, len(shape)) if arrays else list(range(len(shape)))
    lengths, steps = views.merged(shape, [array.strides for array in arrays], order)
    return Geometry(shape, order, lengths, steps, [array.shape[len(shape) :] for array in arrays])


def geometry_names(slots: Sequence[LoopSlot], rank: int) -> list[str]:
    """Names the parameters that hold a geometry of so many axes."""
    names = [f"length{axis}" for axis in range(rank)]
    for slot in (slot for slot in slots if slot.dtype):
        names += [f"{slot.name}_step{axis}" for axis in range(rank)]
        names += [f"{slot.name}_core{axis}" for axis in range(slot.core_rank)]
    return names


def core_strides(slot: LoopSlot) -> list[str]:
    """Spells the strides of a slot's contiguous core, in Python and C++ alike."""
    assert slot.dtype
    later = ([f"{slot.name}_core{each}" for each in range(axis + 1, slot.core_rank)] for axis in range(slot.core_rank))
    return [" * ".join([str(slot.dtype.itemsize), *lengths]) for lengths in later]


class ElementFailed(RuntimeError):
    """The function has thrown or stopped for the element at an index."""

    @staticmethod
    def at(name: str, index: Shape, message: str) -> "ElementFailed":
        """Gives the error for the function `name`."""
        place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
        return ElementFailed(f"{name} failed{place}: {_GENERATED_PLACE.sub('', message)}")


class PythonSource:
    """Writes the Python of a loop, for Numba to compile. `scope` has the values of the names in it."""

    def __init__(self, element: ElementCall, variant: Variant, backend: Backend) -> None:
        self.element, self.slots, self.backend = element, slots_of(element, variant), backend
        self.scope: dict[str, object] = {"__name__": MODULE, "function": element.function}

    def array_at(self, slot: LoopSlot, address: str) -> str:
        """Spells what the function gets of a slot whose element is at an address."""
        assert slot.dtype
        ty = types.Array(operands.element_type(slot.dtype), slot.core_rank or 1, "C", readonly=slot.is_read_only)
        self.scope[f"{slot.name}_at"] = raw_arrays.maker(ty, self.backend, is_global=self.backend.is_cuda)
        lengths = [f"{slot.name}_core{axis}" for axis in range(slot.core_rank)]
        numbers = ", ".join([*lengths, *core_strides(slot)] or ["1", str(slot.dtype.itemsize)])
        return f"{slot.name}_at({address}, ({numbers})){'' if slot.core_rank or slot.is_pointer else '[0]'}"

    def call(self, texts: dict[str, str]) -> str:
        """Spells the call of the function, given the text for each slot by its name."""
        element = self.element
        for at, each in enumerate(element.inputs):
            if isinstance(each, ConstantOperand) and each.number is not None:
                self.scope[f"a{at}"], texts = (
                    operands.enumerator_maker(each.value),
                    texts | {f"a{at}": f"a{at}({each.number})"},
                )
            elif isinstance(each, ConstantOperand):
                self.scope[f"a{at}"] = each.value
        first = len(element.outputs) - len(element.left_out)
        names = [
            *(f"a{at}" for at in range(len(element.inputs))),
            *(f"b{at}" for at in range(first, len(element.outputs))),
        ]
        return spelled_call("function", [texts.get(name, name) for name in names], element.keywords)

    def statements(self, address_of: Callable[[LoopSlot], str], texts: dict[str, str] | None = None) -> list[str]:
        """Gives the statements for one element. `texts` has other spellings for slots that are no arrays."""
        texts = (texts or {}) | {slot.name: self.array_at(slot, address_of(slot)) for slot in self.slots if slot.dtype}
        lines = self.evaluation(texts)
        return [f"if {texts['mask']}:", *indented(lines)] if "mask" in texts else lines

    def evaluation(self, texts: dict[str, str]) -> list[str]:
        """Gives the statements that call the function and store its results, given the text for each slot."""
        lines, targets = [f"result = {self.call(texts)}"], (texts[f"b{at}"] for at in itertools.count())
        for number, part in enumerate(self.element.parts):
            value, own = "result" + "".join(f"[{at}]" for at in part.path), [next(targets) for _ in part.outputs]
            if part.store:
                self.scope[f"store{number}"] = entities.Proxy(part.store)
            lines.append(f"store{number}({value}, {', '.join(own)})" if part.store else f"{own[0]} = {value}")
        return lines

    def define(self, parameters: Sequence[str], lines: Sequence[str]) -> FunctionType:
        """Gives the function with this body, under the name of the element's function."""
        return define(self.element.name, parameters, lines, self.scope)


def spelled_call(function: str, arguments: Sequence[str], keywords: Sequence[str]) -> str:
    """Spells a call whose last arguments have these keywords."""
    count = len(arguments) - len(keywords)
    named = (f"{keyword}={text}" for keyword, text in zip(keywords, arguments[count:], strict=True))
    return f"{function}({', '.join([*arguments[:count], *named])})"


def indented(lines: Sequence[str]) -> list[str]:
    """Gives lines of Python as the body of a statement."""
    return [f"    {line}" for line in lines]


def define(name: str, parameters: Sequence[str], lines: Sequence[str], scope: dict[str, object]) -> FunctionType:
    """Gives a generated function whose globals are `scope`. Messages name its file after it."""
    source = "\n".join([f"def generated({', '.join(parameters)}):", *indented(lines)])
    exec(compile(source, f"<ufunc {name}>", "exec"), scope)
    function = cast(FunctionType, scope.pop("generated"))
    function.__name__ = function.__qualname__ = name
    return function
