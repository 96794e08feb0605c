"""Describes what a function of elements gives, as the arrays that will hold it.

A C++ type or a Numba type comes in, and `OutputArray`s go out. A pair or a tuple is taken apart, a `std::array` adds
axes, a struct is an element of a structured dtype, and a duration is a `timedelta64`. For a C++ object there is also a
generated function that stores its parts, which serves the loops on both the device and the host.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from cppyy_cuda.arrays.views import BFLOAT16, DType, Shape
from cppyy_cuda.cxx import type_names
from cppyy_cuda.elementwise import operands
from cppyy_cuda.jit import types as ours
from cppyy_cuda.reflect import calls, definitions, dtypes, probe
from cppyy_cuda.reflect.entities import Function, Namespace
from cppyy_cuda.reflect.expressions import Form, Placeholder
from cppyy_cuda.reflect.types import SCALARS, Array, Class, Enum, Scalar, Sized, Type, digest


class OutputArray(NamedTuple):
    """One array of results. Each element has `core_rank` further axes, with these `extents` if the type has them."""

    dtype: DType
    core_rank: int = 0
    extents: Shape | None = ()
    whole: Class | None = None  # C++ takes all the core dimensions as one object of this class, a `std::array`.

    @property
    def passed_dtype(self) -> DType:
        """The dtype as which C++ sees the array."""
        return dtypes.of_class(self.whole) if self.whole else self.dtype

    @property
    def passed_rank(self) -> int:
        """The rank of the array that C++ gets for one element, or 0 if it gets a reference to that element."""
        return 0 if self.whole else max(self.core_rank, self.extents is None)


class ResultPart(NamedTuple):
    """A number or a C++ object in a result, at this `path` of indices if the result is a tuple of Python's."""

    outputs: tuple[OutputArray, ...]
    store: Function | None = None  # An object goes to this, with a pointer for each of the outputs.
    path: tuple[int, ...] = ()
    inner_paths: tuple[tuple[int, ...], ...] = ((),)  # Each output is at such a path in the object's own tuples.


def _template_of(ctype: Type) -> tuple[str, list[str]]:
    name, arguments = type_names.template_of(ctype.name) if isinstance(ctype, Class) else ("", [])
    is_standard = type_names.split_scopes(name)[0] in ("std", "cuda", "thrust")
    return type_names.unqualified(name) if is_standard and arguments else "", arguments


def _member(cls: Class, *patterns: str) -> tuple[str, Sized]:
    """Gives the first valid pattern for a part of an object of this class, and that part's type."""
    call = calls.exactly(patterns, (Placeholder(cls, Form.OBJECT),))
    assert call and isinstance(call.result.type, Sized)
    return call.expression.pattern, call.result.type


def dtype_and_extents(ctype: Type) -> tuple[DType, Shape]:
    """Gives the array that has the bytes of a type. Raises `TypeError` if there is none."""
    template, _ = _template_of(ctype)
    if isinstance(ctype, Array) or isinstance(ctype, Class) and template == "array":
        element = ctype.element if isinstance(ctype, Array) else _member(ctype, "$0$[0]")[1]
        dtype, extents = dtype_and_extents(element)
        return dtype, (ctype.size // element.size, *extents)
    if isinstance(ctype, Class) and template == "duration":
        unit, is_exact = _unit_of(ctype)
        if is_exact:
            return np.dtype(f"m8[{unit}]"), ()
    if isinstance(ctype, Class):
        return dtypes.of_class(ctype), ()
    scalar = ctype.underlying if isinstance(ctype, Enum) else ctype
    if not isinstance(scalar, Scalar):
        raise TypeError(f"an array cannot hold a {ctype.name}")
    return BFLOAT16 if scalar.kind == "H" else np.dtype(scalar.code.replace("h", "f")), ()


def _unit_of(duration: Class) -> tuple[str, bool]:
    """Gives NumPy's unit for a duration, and whether the bytes are the same. One with a fraction gets nanoseconds."""
    count = _member(duration, "$0$.count()")[1]
    period = tuple(probe.value_of(f"{duration.spelling}::period::{part}", SCALARS["long"]) for part in ("num", "den"))
    units = {fraction: unit for unit, fraction in operands.UNITS.items()}
    is_whole = isinstance(count, Scalar) and count.kind in "iu" and period in units
    return units[period] if is_whole else "ns", is_whole and count.size == 8  # type: ignore[index]


def _leaves(
    ctype: Sized, access: str, path: tuple[int, ...] = ()
) -> Iterator[tuple[OutputArray, str, tuple[int, ...]]]:
    """Gives each output of a value that C++ spells as `access`, with its store to `$p$` and its path."""
    template, arguments = _template_of(ctype)
    if isinstance(ctype, Class) and template in ("pair", "tuple"):
        for index in range(len(arguments)):
            space = type_names.split_scopes(ctype.name)[0].replace("cuda", "cuda::std")
            pattern, part = _member(ctype, f"::{space}::get<{index}>($0$)")
            yield from _leaves(part, pattern.replace("$0$", access), (*path, index))
    elif isinstance(ctype, Class) and template == "duration":
        unit, is_exact = _unit_of(ctype)
        whole = f"std::chrono::round<{operands.duration_class(unit).spelling}>({access})"
        ticks = f"std::chrono::duration<double, {operands.duration_class(unit).spelling}::period>({access}).count()"
        fits = "true" if is_exact else f"-9.2e18 < {ticks} && {ticks} < 9.2e18"  # Any other becomes NaT.
        yield (
            OutputArray(np.dtype(f"m8[{unit}]")),
            f"*(long*)$p$ = {fits} ? {whole}.count() : -0x7fffffffffffffffL - 1;",
            path,
        )
    else:
        dtype, extents = dtype_and_extents(ctype)
        if isinstance(ctype, Scalar | Enum):
            yield OutputArray(dtype), f"*$p$ = cppyy_cuda::Decayed<decltype(*$p$)>({access});", path
        else:
            bytewise = f"cppyy_cuda::deliver($p$, {access});"
            yield OutputArray(dtype, len(extents), extents), bytewise, path


def of_cpp(ctype: Type, path: tuple[int, ...] = ()) -> list[ResultPart]:
    """Describes a result of a C++ type. Raises `TypeError` if arrays cannot hold it."""
    if not isinstance(ctype, Sized):
        return []
    if not isinstance(ctype, Class):
        return [ResultPart((OutputArray(dtype_and_extents(ctype)[0]),), None, path)]
    leaves = list(_leaves(ctype, "r"))
    numbers = range(len(leaves))
    head = (
        ", ".join(["class R", *(f"class P{n}" for n in numbers)]),
        ", ".join(["R&& r", *(f"P{n}* p{n}" for n in numbers)]),
    )
    body = " ".join(statement.replace("$p$", f"p{n}") for n, (_, statement, _) in enumerate(leaves))
    edition = f"/* {ctype.spelling} */" if ctype.cuda_only else ""  # This keeps it from Cling.
    name = f"cppyy_cuda_store_{digest(edition + body)}"
    definitions.define(name, f"{edition}template <{head[0]}> void {name}({head[1]}) {{ {body} }}")
    outputs, inner_paths = tuple(output for output, _, _ in leaves), tuple(inner for _, _, inner in leaves)
    return [ResultPart(outputs, Function(Namespace(""), name), path, inner_paths)]


def of_numba(ty: types.Type, path: tuple[int, ...] = ()) -> list[ResultPart]:
    """Describes what a Python function returns. Raises `TypeError` if arrays cannot hold it."""
    if isinstance(ty, types.BaseTuple):
        return [part for index, item in enumerate(ty) for part in of_numba(item, (*path, index))]
    if isinstance(ty, types.NoneType):
        return []
    held = None if isinstance(ty, types.Optional) else ours.as_object(ty)
    if ctype := held.ctype if held and not held.nullable else ours.element_of(types.unliteral(ty)):
        return of_cpp(ctype, path)
    raise TypeError(f"an array cannot hold a {ty}")


def outputs_of(parts: Sequence[ResultPart]) -> tuple[OutputArray, ...]:
    """Gives the outputs of all the parts, in order."""
    return tuple(output for part in parts for output in part.outputs)
