"""Lets plain NumPy data pass as objects of a C++ class with the same layout, which we call borrowing the class.

A record array whose dtype is the user's own, or a matrix with rows of three doubles, may go to a parameter `Point*`. To
learn which class the parameter has, the call is compiled with an argument that converts to any class, and whose
conversion makes the compiler warn, naming that class. The two layouts are then compared, scalar by scalar.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import types
from numba.np import numpy_support

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.inference.arguments import Borrowed, OperandSource
from cppyy_cuda.jit.types import Marker, marker_of, present, record_class
from cppyy_cuda.reflect import calls, definitions, dtypes, layout, probe
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.expressions import Expression

# For each operand, this has its class, or the C++ text of an argument that asks for the class.
Known = dict[OperandSource, Borrowed | str]


class _Leaf(NamedTuple):
    """One scalar in a record: its offset, its NumPy type code, and its path of field names."""

    offset: int
    code: str
    name: str


def _leaves(dtype: np.dtype[np.generic], offset: int = 0, name: str = "") -> Iterator[_Leaf]:
    if dtype.subdtype:
        element, shape = dtype.subdtype
        for i in range(math.prod(shape)):
            yield from _leaves(element, offset + i * element.itemsize, f"{name}[{i}]")
    elif dtype.fields and dtype.names:
        for field in dtype.names:
            yield from _leaves(dtype.fields[field][0], offset + dtype.fields[field][1], f"{name}.{field}".lstrip("."))
    else:
        yield _Leaf(offset, dtype.str[1:], name)


def _is_foreign(ty: types.Type) -> bool:
    """Says whether this is a record whose dtype does not come from `cppyy_cuda.dtype`."""
    return isinstance(ty, types.Record) and not record_class(ty)


def candidates(operands: Sequence[tuple[types.Type, OperandSource]], *, rows: bool) -> dict[OperandSource, types.Type]:
    """Returns the operands that may borrow a class: foreign records and arrays of them.

    With `rows`, C-contiguous matrices of numbers and arrays of complex numbers count too.
    """
    chosen = {}
    for ty, source in operands:
        if marker_of(ty := present(ty)) is Marker.SHAPED:
            ty, source = ty[1], source.item(1)
        is_array = isinstance(ty, types.Array)
        is_matrix = is_array and ty.ndim > 1 and ty.layout == "C" and isinstance(ty.dtype, types.Number)
        is_complex = is_array and ty.layout == "C" and isinstance(ty.dtype, types.Complex)
        if _is_foreign(ty.dtype if is_array else ty) or (rows and (is_matrix or is_complex)):
            chosen[source] = ty
    return chosen


def discover(
    call: str, wanted: dict[OperandSource, types.Type], spell: Callable[[Known], Expression | None]
) -> Known | None:
    """Returns the class that each `wanted` operand is passed as, or None if the call takes no classes there.

    `call` is a label that no other call has. `spell` returns the call's valid expression with given texts for those
    operands, or None. Raises `Refusal` if a class has another layout than its operand.
    """

    def asking(purpose: str) -> tuple[dict[OperandSource, str], Known]:
        askers = {source: f"cppyy_cuda_functor_{cpp.digest(repr((call, source, purpose)))}" for source in wanted}
        texts: Known = {}
        for source, asker in askers.items():
            definitions.define(asker, f"struct {asker};")
            ty = wanted[source]
            kind, element = ("AnyClass", ty.dtype) if isinstance(ty, types.Array) else ("AnyObject", ty)
            size = element.size if isinstance(element, types.Record) else 0
            texts[source] = f"{definitions.helpers('asking')}::{kind}<{asker}, {size}>{{}}"
        return askers, texts

    # The compiler warns once for each asker, so the search for a valid spelling has askers of its own.
    trial_askers, texts = asking("spelling")
    if not (expression := spell(texts)):
        return None
    askers, pattern = asking("classes")[0], expression.pattern
    for source in wanted:
        pattern = pattern.replace(trial_askers[source], askers[source])
    warned = {each.functor: each for each in probe.functor_calls(replace(expression, pattern=pattern))}
    if not set(askers.values()) <= warned.keys():
        return None
    return {source: _checked(ty, warned[askers[source]].argument_types()[0]) for source, ty in wanted.items()}


def _checked(ty: types.Type, cls: cpp.Sized) -> Borrowed:
    """Returns how an operand is passed as `cls`, or raises `Refusal` unless both have the same scalars in place."""
    assert isinstance(cls, cpp.Class)
    given = numpy_support.as_dtype(ty.dtype if isinstance(ty, types.Array) else ty)
    if given.kind == "c" and cls.size == given.itemsize:  # A complex number is a record of its two parts.
        given = np.dtype([("", given.type(0).real.dtype)] * 2)
    row = 0 if given.names else max(cls.size // given.itemsize, 1)
    whole = np.dtype((given, (row,))) if row else given
    ours = sorted(_leaves(whole))
    try:
        theirs = _members_of_aggregate(cls, ours) if cls.cuda_only else sorted(_leaves(dtypes.of_class(cls)))
    except TypeError as error:
        raise Refusal(str(error)) from None
    is_same = whole.itemsize == cls.size and [leaf[:2] for leaf in ours] == [leaf[:2] for leaf in theirs]
    if not is_same or (not cls.cuda_only and layout.may_point(cls)):
        what = f"rows of {given}" if row else f"the dtype {given}"
        raise Refusal(f"the layout of {cls.name} is not that of {what}. Make the array with cppyy_cuda.dtype.")
    places = {leaf.name: leaf.offset for leaf in theirs}
    for leaf in ours:
        if places.get(leaf.name, leaf.offset) != leaf.offset:
            raise Refusal(f"{leaf.name} is at another place in {cls.name} than in the dtype {given}")
    return Borrowed(cls, row)


def _members_of_aggregate(cls: cpp.Class, expected: list[_Leaf]) -> list[_Leaf]:
    """Returns `expected` if those are the members of a class that only NVRTC knows, and otherwise nothing.

    NVRTC does not list a class's members. But an aggregate without padding has exactly these if it can be initialised
    from values that convert to just these types, in this order.
    """
    scalars = [cpp.BY_CODE.get(leaf.code) for leaf in expected]
    if None in scalars or sum(scalar.size for scalar in scalars if scalar) != cls.size or not cls.aggregate:
        return []
    only = f"{definitions.helpers('asking')}::Only"
    items = ", ".join(f"{only}<{scalar.spelling}>()" for scalar in scalars if scalar)
    return expected if calls.exactly([f"{cls.spelling}{{{items}, $...$}}"]) else []
