"""Types Python's arithmetic on the integers that C++ gives, so that it does not wrap where Python's would not.

cppyy makes a Python `int` of every C++ integer. Numba's unsigned types wrap below zero instead, and it takes a mixture
of `uint64` and `int64` for a signed number in arithmetic and for a float in a comparison. So an integer from C++ has a
labelled type (see types.py), and this module says what each operation on one gives. lowering/integers.py computes it.

    the operands                              the result
    any is unsigned, or is a `WideInteger`    a `WideInteger`, which has 128 bits and a sign; but `unsigned long` where
                                              just that type has room for every result, as for `a ^ b` of two hashes
    any is Numba's own `uint64`               `uint64`, which wraps, as NumPy's does beside a Python `int`
    otherwise                                 `long`

Numba's other functions know nothing of labels, and `for_numba` chooses the plain types that they get.
"""

import cmath
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import prange, types

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.types import WIDE, ArrayType, BoolType, IntegerType, LabelledInteger, present, unlabelled
from cppyy_cuda.reflect.types import BY_CODE, SCALARS

COMPARISONS = {operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.le: "<="}
COMPARISONS |= {operator.gt: ">", operator.ge: ">="}
_BITWISE = (operator.and_, operator.or_, operator.xor)
_RING = (operator.add, operator.sub, operator.mul, operator.pow)
_BINARY = (*_RING, *_BITWISE, operator.floordiv, operator.mod, operator.lshift, operator.rshift)
_SAME_AS: dict[object, object] = {getattr(operator, f"i{f.__name__.rstrip('_')}"): f for f in _BINARY}
_SAME_AS |= {operator.itruediv: operator.truediv, pow: operator.pow, operator.truth: bool}
_SAME_AS |= dict.fromkeys((operator.pos, operator.index, round, math.floor, math.ceil, math.trunc), int)
_LONG, _UNSIGNED_LONG = IntegerType(SCALARS["long"]), IntegerType(SCALARS["unsigned long"])
_CONTAINERS = (types.BaseTuple, types.Container, types.DictType, types.ListType)
_OVER_ITEMS = ("getiter", iter, enumerate, list, sorted, sum, min, max, operator.getitem, operator.contains)
_WITH_ANY_TYPE = (operator.is_, operator.is_not, print, type)


class Arithmetic(NamedTuple):
    """One operation on integers: the Python function that it applies, and the type of its result."""

    function: object
    type: types.Type


def is_labelled(ty: types.Type) -> bool:
    """Says whether this is an integer or a `bool` that C++ has given, or that was computed from one."""
    return isinstance(present(ty), LabelledInteger | BoolType)


def _is_integral(ty: types.Type) -> bool:
    return isinstance(ty, types.Integer | types.Boolean)


def _is_signed(ty: types.Type) -> bool:
    """Says whether a value of this type may be negative."""
    return ty.literal_value < 0 if isinstance(ty, types.IntegerLiteral) else getattr(ty, "signed", False)


def _has_top_bit(ty: types.Type) -> bool:
    """Says whether this is an unsigned type whose values may be too large for `int64`."""
    return isinstance(ty, types.Integer) and not ty.signed and ty.bitwidth == 64


def _needs_width(given: Sequence[types.Type]) -> bool:
    """Says whether results from these operands may need the 64th bit and a sign, so that `int64` will not do."""
    return any(ty == WIDE or _has_top_bit(ty) or isinstance(ty, LabelledInteger) and not ty.signed for ty in given)


def _spans_unsigned_long(function: object, left: types.Type, right: types.Type) -> bool:
    """Says whether an operation gives only values of `unsigned long`, and may give those that `long` lacks."""
    if function is operator.and_:
        return all(_has_top_bit(ty) or _is_signed(ty) for ty in (left, right)) and any(map(_has_top_bit, (left, right)))
    if function in (operator.or_, operator.xor):
        return not any(map(_is_signed, (left, right))) and any(map(_has_top_bit, (left, right)))
    if function is operator.mod:
        return _has_top_bit(right)
    return False


def _integer_result(function: object, given: Sequence[types.Type]) -> types.Type:
    if types.uint64 in given:
        return types.uint64
    if len(given) == 2 and _spans_unsigned_long(function, *given):
        return _UNSIGNED_LONG
    return WIDE if _needs_width(given) else _LONG


def _holding_both(first: types.Type, second: types.Type) -> types.Type | None:
    """Returns the type that holds the values of two types of integers, of which the first is labelled."""
    both = (first, second)
    if first == second:
        return first
    if all(isinstance(ty, types.Boolean) for ty in both):
        return BoolType()
    if any(map(_has_top_bit, both)) and not any(map(_is_signed, both)):
        return _UNSIGNED_LONG
    if _needs_width(both):
        return WIDE
    code = np.promote_types(*(unlabelled(types.unliteral(ty)).name for ty in both)).str[1:]  # So does Numba.
    return IntegerType(BY_CODE[code])


def unify(first: types.Type, second: types.Type, stock: Callable[..., types.Type | None]) -> types.Type | None:
    """Returns the type of a variable that is assigned both types, or None. `stock` is Numba's own rule for that.

    Numba would make a float of a `uint64` and an `int64`, and knows nothing of labels.
    """
    both = (first, second)
    if first is second or not any(isinstance(ty, LabelledInteger | BoolType | ArrayType) for ty in both):
        return stock(*both)
    if all(map(_is_integral, both)):
        return _common(both)
    if isinstance(first, ArrayType) and isinstance(second, ArrayType) and first.dtype == second.dtype:
        plain = stock(*both)
        return plain and first.copy(layout=plain.layout, readonly=not plain.mutable)
    loses_labels = all(isinstance(ty, types.Number | types.Boolean | types.Array) for ty in both)
    return stock(*map(unlabelled, both)) if loses_labels else stock(*both)


def _common(given: Sequence[types.Type]) -> types.Type:
    """Returns the type that holds the values of all these integer types, of which one at least is labelled."""
    common = next(filter(is_labelled, given))
    for ty in given:
        common = _holding_both(common, ty)
    return common


def _of_one(function: object, operand: types.Type) -> types.Type | None:
    if function in (bool, operator.not_):
        return types.boolean
    if function is float:
        return types.float64
    is_unchanged = function is int or function is abs and not _is_signed(operand)
    if is_unchanged and isinstance(operand, IntegerType):
        return operand
    if function in (int, abs, operator.neg, operator.invert):
        return _integer_result(function, [operand])
    return None


def _of_two(function: object, left: types.Type, right: types.Type) -> types.Type | None:
    if function in COMPARISONS:
        return types.boolean
    if function is operator.truediv:
        return types.float64
    if function in _BITWISE and isinstance(left, types.Boolean) and isinstance(right, types.Boolean):
        return left if left == right else types.boolean
    if function is operator.pow and isinstance(right, types.IntegerLiteral) and right.literal_value < 0:
        return types.float64
    if function is divmod:
        return types.UniTuple(_integer_result(function, [left, right]), 2)
    return _integer_result(function, [left, right]) if function in _BINARY else None


def _are_like_tuples(left: types.Type, right: types.Type) -> bool:
    """Says whether these are two tuples of real numbers, of one length, with a labelled integer among them."""
    if not (isinstance(left, types.BaseTuple) and isinstance(right, types.BaseTuple) and len(left) == len(right)):
        return False
    items = [*left, *right]
    return any(map(is_labelled, items)) and all(_is_integral(ty) or ty in types.real_domain for ty in items)


def describe(function: object, operands: Sequence[types.Type]) -> Arithmetic | None:
    """Returns the arithmetic for a call of an operator or a built-in function, or None if it is Numba's to do.

    It is ours if all operands are integers and one is labelled, or if a float is compared with an integer that it may
    be unable to hold.
    """
    if function in (min, max) and len(operands) == 1 and isinstance(operands[0], types.BaseTuple):
        operands = operands[0].types * 2
    if function in COMPARISONS and _are_like_tuples(*operands):
        return Arithmetic(function, types.boolean)
    if not any(map(is_labelled, operands)):
        return None
    if isinstance(function, types.NumberClass) and len(operands) == 1:  # An explicit conversion may wrap.
        return Arithmetic(int, function.instance_type) if present(operands[0]) == WIDE else None
    function, given = _SAME_AS.get(function, function), list(map(present, operands))
    result = None
    if not all(map(_is_integral, given)):
        is_inexact = any(isinstance(ty, LabelledInteger) and ty.bitwidth >= 64 for ty in given)
        if function in COMPARISONS and is_inexact and any(ty in types.real_domain for ty in given):
            result = types.boolean
    elif function in (min, max) and len(given) > 1:
        result = _common(given)
    elif len(given) == 1:
        result = _of_one(function, *given)
    elif len(given) == 2:
        result = _of_two(function, *given)
    return None if result is None else Arithmetic(function, result)


def _takes_floats(function: object, given: Sequence[types.Type]) -> bool:
    """Says whether Python would make floats of the integers in this call before it computes anything."""
    name = getattr(function, "__name__", "")
    if getattr(math, name, None) is function or getattr(cmath, name, None) is function:
        return function not in (math.ldexp, math.gcd)
    if isinstance(function, np.ufunc) and function is not np.ldexp and not any("l" in t for t in function.types):
        return True
    is_arithmetic = function in (*_SAME_AS, *_BINARY, *COMPARISONS, operator.truediv, divmod, min, max)
    elements = [ty.dtype if isinstance(ty, types.Array) else ty for ty in map(present, given)]
    has_float = any(isinstance(ty, types.Float | types.Complex) for ty in elements)
    return function is complex or has_float and (is_arithmetic or isinstance(function, np.ufunc))


def _plain(ty: types.Type) -> types.Type:
    """Returns a type without the labels of its integers, those in a tuple too."""
    if isinstance(ty, types.BaseAnonymousTuple) and any(map(is_labelled, ty)):
        return types.BaseTuple.from_types([_plain(item) for item in ty])
    return unlabelled(present(ty) if is_labelled(ty) else ty)


def _uniform(ty: types.Type) -> types.Type:
    """Gives all items of a tuple of integers one type, as Numba cannot loop over a tuple of several."""
    if isinstance(ty, types.Tuple) and any(map(is_labelled, ty)) and all(map(_is_integral, ty)):
        return types.UniTuple(_common(ty.types), len(ty))
    return ty


def for_numba(function: object, receiver: types.Type | None, given: Sequence[types.Type]) -> list[types.Type]:
    """Returns the types as which one of Numba's own functions, or a method of `receiver`, is to take its arguments.

    Numba's lowering casts to them. A `WideInteger` becomes an `int64` or a float. What a list, a tuple or another
    container takes keeps its label, so that it comes out as it went in.
    """
    if function in _OVER_ITEMS and isinstance(given[0], types.BaseTuple) or function is zip:
        return list(map(_uniform, given))
    if function in _OVER_ITEMS and isinstance(given[0], ArrayType):
        return [given[0], *map(_plain, given[1:])]
    is_of_container = isinstance(given[0] if receiver is None else receiver, _CONTAINERS)
    if is_of_container and getattr(function, "__module__", "") != "numpy" or function in _WITH_ANY_TYPE:
        return list(given)
    if any(isinstance(ty, types.List) and ty.dtype == WIDE for ty in given):
        raise Refusal(
            "NumPy has no type for arithmetic on unsigned integers of C++. Convert each item, as with int64(x)."
        )
    if function in (range, prange):
        return [types.int64 if is_labelled(ty) else ty for ty in given]
    if _takes_floats(function, given):
        # Beside a `float32`, a narrow integer stays as it is, so that the result is a `float32` as it is in NumPy.
        is_alone = not any(isinstance(ty, types.Float | types.Complex | types.Array) for ty in given)
        return [types.float64 if is_labelled(ty) and (is_alone or present(ty) == WIDE) else _plain(ty) for ty in given]
    return list(map(_plain, given))
