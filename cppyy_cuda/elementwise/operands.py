"""Sorts the arguments of a ufunc into arrays, values and constants, and gives the type that each is compiled for."""

import datetime
import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numba import types

from cppyy_cuda.arrays import outlining, views
from cppyy_cuda.arrays.outlining import INSTANCES
from cppyy_cuda.arrays.views import BFLOAT16, DType
from cppyy_cuda.jit import references
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.types import EnumType
from cppyy_cuda.reflect import dtypes, entities, probe, proxies
from cppyy_cuda.reflect.types import Class, Enum

# The seconds in each of NumPy's units of time, as a fraction. Months and years have no fixed length.
UNITS = {"W": (604800, 1), "D": (86400, 1), "h": (3600, 1), "m": (60, 1), "s": (1, 1)} | {
    f"{prefix}s": (1, 1000 ** (1 + power)) for power, prefix in enumerate("munpfa")
}


class ArrayOperand(NamedTuple):
    """An array, of which each call gets one element, or with a `core_rank` a contiguous row or table."""

    dtype: DType
    core_rank: int = 0


@dataclass(frozen=True)
class ConstantOperand:
    """A value that is a part of the compiled code: text, None, an enumerator or a function."""

    value: object = field(compare=False)
    key: object

    @property
    def number(self) -> int | None:
        """The value of an enumerator."""
        return proxies.enumerator_value(self.value)


OperandType: TypeAlias = ArrayOperand | ConstantOperand | types.Type  # The last is that of a number or an instance.


def is_array(value: object) -> bool:
    """Says whether an argument is taken for an array. Halves, complex numbers and durations are arrays of no axes."""
    if isinstance(value, np.generic):
        return value.dtype.kind not in "biufU" or value.dtype == np.float16
    is_plain = isinstance(value, (int, float, str, *INSTANCES)) or value is None or isinstance(value, proxies.Null)
    return not (is_plain or entities.is_cppyys(value) or references.is_compiled(value) or _is_function(value))


def _is_function(value: object) -> bool:
    return isinstance(value, type(is_array))


def as_array(value: object) -> object:
    """Converts Python's own durations, which NumPy would take for objects."""
    return np.timedelta64(value) if type(value) is datetime.timedelta else value


def type_of(value: object, backend: Backend, *, for_cpp: bool) -> OperandType:
    """Gives the type of an argument that is no array. As under cppyy, C++ takes an integer for an `int` if it fits."""
    if type(value) is int:
        if not -(2**63) <= value < 2**64:
            raise OverflowError(f"the integer {value} has more than 64 bits")
        return types.int32 if for_cpp and -(2**31) <= value < 2**31 else types.int64 if value < 2**63 else types.uint64
    if isinstance(value, (bool, float, np.number, np.bool_, *INSTANCES)):
        return numba.typeof(value)
    if _is_function(value):
        value = backend.jit(value)  # type: ignore[arg-type]
    is_plain = isinstance(value, int | str) or not entities.is_cppyys(value)
    return ConstantOperand(value, (type(value), value) if is_plain else entities.entity(value))


def computed_as(dtype: DType, backend: Backend) -> DType:
    """Gives the dtype in which a loop has an array's elements. The host has no halves, and a `float` holds any."""
    return (
        np.dtype("f4") if not backend.is_cuda and views.is_real(dtype) and dtype.itemsize == 2 else views.native(dtype)
    )


def _enum_of(enumerator: Any) -> Enum:
    ctype = probe.type_named(type(enumerator).__cpp_name__)
    assert isinstance(ctype, Enum)
    return ctype


def enumerator_maker(enumerator: object) -> object:
    """Gives what compiled code calls with a number, to get an enumerator of the same type as this one."""
    return entities.Proxy(entities.TypeName(_enum_of(enumerator)))


def duration_class(unit: str, count: int = 1) -> Class:
    """Gives the `std::chrono::duration` that has the bytes of a `timedelta64` of this unit."""
    if unit not in UNITS:
        raise TypeError(f"std::chrono has no duration for a timedelta64 of the unit {unit!r}. Convert it to days.")
    cls = probe.type_named(f"std::chrono::duration<long, std::ratio<{count * UNITS[unit][0]}, {UNITS[unit][1]}>::type>")
    assert isinstance(cls, Class)
    return cls


@functools.lru_cache(maxsize=1024)
def element_type(dtype: DType) -> types.Type:
    """Gives Numba's type for an array's elements. A duration is a C++ object. Raises `TypeError` if C++ has none."""
    if dtype == BFLOAT16 or dtype == np.float16:
        return outlining.element_type(dtype)
    if dtype.kind == "m":
        return numba.from_dtype(dtypes.of_class(duration_class(*np.datetime_data(dtype.str))))
    if dtype.kind not in "biufcV" or dtype.hasobject or dtype.char in "gG" or dtype.kind == "V" and not dtype.names:
        advice = " Subtract an epoch from it, to get durations." * (dtype.kind == "M")
        raise TypeError(f"C++ has no type for the elements of an array of {views.name_of(dtype)}.{advice}")
    return numba.from_dtype(dtype)


def numba_type(operand: OperandType, backend: Backend, *, is_writable: bool = True) -> types.Type:
    """Gives the type of what the function of elements is called with."""
    if isinstance(operand, ArrayOperand):
        element = element_type(operand.dtype)
        return types.Array(element, operand.core_rank, "C", readonly=not is_writable) if operand.core_rank else element
    if isinstance(operand, ConstantOperand) and operand.number is not None:
        return EnumType(_enum_of(operand.value))
    if isinstance(operand, ConstantOperand):
        return (
            types.literal(operand.value)
            if isinstance(operand.value, str)
            else backend.module("typing.typeof", "core.typing.typeof").typeof(operand.value)
        )
    return operand
