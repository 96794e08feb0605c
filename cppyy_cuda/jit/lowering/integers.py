"""Emits Python's arithmetic on integers, for the operations that inference/integers.py has typed.

Each operand is extended to 128 bits, the operation is done there with Python's rules, and the result is cut to its
type. The optimiser removes the upper half wherever it is not needed, which is nearly everywhere. Neither target has
instructions that divide such numbers or make floats of them, so those take the short way where the values fit 64 bits,
and otherwise run a loop.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cppyy_cuda.jit.backends.protocols import TargetContext
from cppyy_cuda.jit.inference.integers import COMPARISONS, Arithmetic
from cppyy_cuda.jit.lowering.actions import Action, Place, Value, items_of
from cppyy_cuda.jit.lowering.emitter import WORD, Emitter, either, string_literal
from cppyy_cuda.jit.types import WIDE, present

_WIDE, _DOUBLE = ir.IntType(WIDE.bitwidth), ir.DoubleType()
_ZERO, _ONE = _WIDE(0), _WIDE(1)
_INSTRUCTIONS: dict[object, str] = {
    function: function.__name__
    for function in (operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor)
}
_DIVISIONS = (operator.floordiv, operator.mod, divmod)
_Values = Sequence[ir.Value]


def _while(
    builder: ir.IRBuilder, start: _Values, test: Callable[..., ir.Value], step: Callable[..., _Values]
) -> _Values:
    """Emits `state = start; while test(*state): state = step(*state)`, and returns the last state."""
    before = builder.block
    header, turn, after = (builder.append_basic_block(name) for name in ("while", "turn", "after"))
    builder.branch(header)
    builder.position_at_end(header)
    state = [builder.phi(value.type) for value in start]
    builder.cbranch(test(*state), turn, after)
    builder.position_at_end(turn)
    for phi, first, following in zip(state, start, step(*state), strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(following, builder.block)
    builder.branch(header)
    builder.position_at_end(after)
    return state


def _is_negative(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", value, value.type(0))


def _negated_if(builder: ir.IRBuilder, test: ir.Value, value: ir.Value) -> ir.Value:
    negated = builder.fsub(_DOUBLE(-0.0), value) if value.type == _DOUBLE else builder.neg(value)
    return builder.select(test, negated, value)


def _magnitude(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _negated_if(builder, _is_negative(builder, value), value)


def _are_below(builder: ir.IRBuilder, bits: int, *magnitudes: ir.Value) -> ir.Value:
    return builder.icmp_unsigned("<", functools.reduce(builder.or_, magnitudes), _WIDE(2**bits))


def _rounded(builder: ir.IRBuilder, magnitude: ir.Value) -> ir.Value:
    """Returns the double nearest to an unsigned number. The bits that are shifted out leave a sticky bit."""

    def halve(number: ir.Value, scale: ir.Value) -> _Values:
        return builder.or_(builder.lshr(number, _ONE), builder.and_(number, _ONE)), builder.fadd(scale, scale)

    number, scale = _while(
        builder, [magnitude, _DOUBLE(1)], lambda number, _: builder.not_(_are_below(builder, 64, number)), halve
    )
    return builder.fmul(builder.uitofp(builder.trunc(number, WORD), _DOUBLE), scale)


def to_double(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Returns the double nearest to a `WideInteger`."""
    low = builder.trunc(value, WORD)
    return either(
        builder,
        builder.icmp_signed("==", builder.sext(low, _WIDE), value),
        lambda: [builder.sitofp(low, _DOUBLE)],
        lambda: [_negated_if(builder, _is_negative(builder, value), _rounded(builder, _magnitude(builder, value)))],
    )[0]


def printed(ty: types.Type, context: TargetContext, builder: ir.IRBuilder, value: ir.Value) -> tuple[str, _Values]:
    """Returns the format and the arguments with which the device's `printf` shows the low 64 bits of a magnitude."""
    value = context.cast(builder, value, ty, WIDE)
    signs = (string_literal(builder, sign) for sign in ("-", ""))
    return "%s%llu", [
        builder.select(_is_negative(builder, value), *signs),
        builder.trunc(_magnitude(builder, value), WORD),
    ]


def _next_digit(builder: ir.IRBuilder, quotient: ir.Value, rest: ir.Value, divisor: ir.Value) -> _Values:
    """One step of long division: appends a bit to the quotient, and takes the divisor from the rest if it goes in."""
    goes_in = builder.icmp_unsigned(">=", rest, divisor)
    longer = builder.or_(builder.shl(quotient, _ONE), builder.zext(goes_in, _WIDE))
    return longer, builder.select(goes_in, builder.sub(rest, divisor), rest)


def _divide_magnitudes(builder: ir.IRBuilder, dividend: ir.Value, divisor: ir.Value) -> _Values:
    """Returns the quotient and the remainder of two unsigned numbers."""

    def in_words() -> _Values:
        parts = _divide_magnitudes(builder, builder.trunc(dividend, WORD), builder.trunc(divisor, WORD))
        return [builder.zext(part, _WIDE) for part in parts]

    def step(quotient: ir.Value, rest: ir.Value, bit: ir.Value) -> _Values:
        digit = builder.zext(cgutils.is_not_null(builder, builder.and_(dividend, bit)), _WIDE)
        rest = builder.or_(builder.shl(rest, _ONE), digit)
        return *_next_digit(builder, quotient, rest, divisor), builder.lshr(bit, _ONE)

    def bit_by_bit() -> _Values:
        start = [_ZERO, _ZERO, _WIDE(-(2**127))]
        return _while(builder, start, lambda *state: cgutils.is_not_null(builder, state[2]), step)[:2]

    if dividend.type == WORD:
        return builder.udiv(dividend, divisor), builder.urem(dividend, divisor)
    return either(builder, _are_below(builder, 64, dividend, divisor), in_words, bit_by_bit)


def _divmod(emit: Emitter, a: ir.Value, b: ir.Value) -> _Values:
    """Returns `a // b` and `a % b`, in 128 bits even if the operands have 64.

    The quotient is rounded down, so the remainder has the divisor's sign.
    """
    builder = emit.builder
    emit.stop_unless(cgutils.is_not_null(builder, b), ZeroDivisionError, "integer division or modulo by zero")
    divisor, signs_differ = _magnitude(builder, b), _is_negative(builder, builder.xor(a, b))
    quotient, rest = _divide_magnitudes(builder, _magnitude(builder, a), divisor)
    steps_down = builder.and_(signs_differ, cgutils.is_not_null(builder, rest))
    quotient = builder.add(builder.zext(quotient, _WIDE), builder.zext(steps_down, _WIDE))
    rest = builder.zext(builder.select(steps_down, builder.sub(divisor, rest), rest), _WIDE)
    return _negated_if(builder, signs_differ, quotient), _negated_if(builder, _is_negative(builder, b), rest)


def _true_divide(emit: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
    """Returns the double nearest to `a / b`. Doubles of integers beyond 53 bits would be rounded once too often."""
    builder = emit.builder
    emit.stop_unless(cgutils.is_not_null(builder, b), ZeroDivisionError, "division by zero")
    dividend, divisor = _magnitude(builder, a), _magnitude(builder, b)

    def is_short(quotient: ir.Value, rest: ir.Value, scale: ir.Value) -> ir.Value:
        return builder.and_(_are_below(builder, 55, quotient), cgutils.is_not_null(builder, rest))

    def step(quotient: ir.Value, rest: ir.Value, scale: ir.Value) -> _Values:
        return *_next_digit(builder, quotient, builder.shl(rest, _ONE), divisor), builder.fmul(scale, _DOUBLE(0.5))

    def by_long_division() -> _Values:
        start = [*_divide_magnitudes(builder, dividend, divisor), _DOUBLE(1)]
        quotient, rest, scale = _while(builder, start, is_short, step)
        sticky = builder.or_(quotient, builder.zext(cgutils.is_not_null(builder, rest), _WIDE))
        size = builder.fmul(_rounded(builder, sticky), scale)
        return [_negated_if(builder, _is_negative(builder, builder.xor(a, b)), size)]

    def of_doubles() -> _Values:
        return [builder.fdiv(*(builder.sitofp(builder.trunc(x, WORD), _DOUBLE) for x in (a, b)))]

    return either(builder, _are_below(builder, 53, dividend, divisor), of_doubles, by_long_division)[0]


def _shift(emit: Emitter, function: object, value: ir.Value, count: ir.Value) -> ir.Value:
    builder, most = emit.builder, _WIDE(WIDE.bitwidth - 1)
    emit.stop_unless(builder.not_(_is_negative(builder, count)), ValueError, "negative shift count")
    is_short = builder.icmp_unsigned("<=", count, most)
    count = builder.select(is_short, count, most)
    if function is operator.rshift:
        return builder.ashr(value, count)
    return builder.select(is_short, builder.shl(value, count), _ZERO)


def _power(emit: Emitter, base: ir.Value, exponent: Value) -> ir.Value:
    """Returns a power by repeated squaring, which is written out for a constant exponent."""
    builder = emit.builder
    if isinstance(exponent.type, types.IntegerLiteral):
        product = _ONE
        for digit in f"{abs(exponent.type.literal_value):b}":
            product = builder.mul(product, product)
            product = builder.mul(product, base) if digit == "1" else product
        return product

    def step(product: ir.Value, square: ir.Value, rest: ir.Value) -> _Values:
        factor = builder.select(builder.trunc(rest, cgutils.bool_t), square, _ONE)
        return builder.mul(product, factor), builder.mul(square, square), builder.lshr(rest, _ONE)

    count = emit.cast(exponent.llvm, exponent.type, WIDE)
    message = "an integer to a negative power is a float, and this result is an integer. Convert the base with float()."
    emit.stop_unless(builder.not_(_is_negative(builder, count)), ValueError, message)
    return _while(builder, [_ONE, base, count], lambda *state: cgutils.is_not_null(builder, state[2]), step)[0]


def _whole_part(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """Returns the integer that a whole double below 2**128 equals."""
    is_negative = builder.fcmp_ordered("<", number, _DOUBLE(0))
    size = _negated_if(builder, is_negative, number)
    high = builder.fptoui(builder.fmul(size, _DOUBLE(2.0**-64)), WORD)
    low = builder.fptoui(builder.fsub(size, builder.fmul(builder.uitofp(high, _DOUBLE), _DOUBLE(2.0**64))), WORD)
    magnitude = builder.or_(builder.shl(builder.zext(high, _WIDE), _WIDE(64)), builder.zext(low, _WIDE))
    return _negated_if(builder, is_negative, magnitude)


def _extended(emit: Emitter, operands: Sequence[Value]) -> list[ir.Value]:
    """Returns integers as signed numbers of one width, which is 64 bits if they are all of the type `int64`."""
    width = types.int64 if all(ty == types.int64 for ty, _ in operands) else WIDE
    return [emit.cast(value, ty, width) for ty, value in operands]


def _compare(emit: Emitter, symbol: str, *operands: Value) -> ir.Value:
    """Compares two numbers exactly. Rounding keeps the order of an integer and a float, unless it makes them equal."""
    builder, are_floats = emit.builder, [isinstance(present(operand.type), types.Float) for operand in operands]
    if not any(are_floats):
        return builder.icmp_signed(symbol, *_extended(emit, operands))
    left, right = (emit.cast(value, ty, types.float64) for ty, value in operands)

    def as_integers() -> _Values:
        a, b = (
            _whole_part(builder, left) if isinstance(present(ty), types.Float) else emit.cast(value, ty, WIDE)
            for ty, value in operands
        )
        return [builder.icmp_signed(symbol, a, b)]

    compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    if all(are_floats):
        return compare(symbol, left, right)
    differ = builder.fcmp_unordered("!=", left, right)
    return either(builder, differ, lambda: [compare(symbol, left, right)], as_integers)[0]


def _compare_in_order(emit: Emitter, symbol: str, left: Sequence[Value], right: Sequence[Value]) -> ir.Value:
    """Compares two sequences of one length by their first items that differ, or else by their last."""
    result = _compare(emit, symbol, left[-1], right[-1])
    for pair in reversed(list(zip(left[:-1], right[:-1], strict=True))):
        result = emit.builder.select(_compare(emit, "==", *pair), result, _compare(emit, symbol, *pair))
    return result


@dataclass(repr=False)
class Compute(Action):
    """Carries out one `Arithmetic`. It stops where Python raises, as for a division by zero.

    checks.py sets `fits_words` if all operands are known to fit an `int64`. Comparisons and divisions are then done in
    that type, which the optimiser does not find by itself.
    """

    arithmetic: Arithmetic
    fits_words: bool = False

    def __post_init__(self) -> None:
        self.function = self.arithmetic.function

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder, (function, ty) = emit.builder, self.arithmetic
        if self.fits_words and function in (*COMPARISONS, *_DIVISIONS):
            operands = [Value(types.int64, emit.cast(value, source, types.int64)) for source, value in operands]
        if function in _DIVISIONS:
            parts = _divmod(emit, *_extended(emit, operands))
            if function is not divmod:
                return Value(ty, emit.cast(parts[function is operator.mod], WIDE, ty))
            return Value(ty, cgutils.pack_array(builder, [emit.cast(part, WIDE, ty.dtype) for part in parts]))
        if function in COMPARISONS:
            left, right = (items_of(builder, operand) for operand in operands)
            return Value(ty, _compare_in_order(emit, COMPARISONS[function], left, right))
        operands = [item for operand in operands for item in items_of(builder, operand)]
        numbers = [emit.cast(operand.llvm, operand.type, WIDE) for operand in operands]
        if function is operator.not_:
            return Value(ty, cgutils.is_null(builder, *numbers))
        if function is operator.truediv:
            return Value(ty, _true_divide(emit, *numbers))
        if function is operator.pow and ty == types.float64:
            emit.stop_unless(cgutils.is_not_null(builder, numbers[0]), ZeroDivisionError, "0 to a negative power")
            signature = ty(ty, ty)
            floats = [to_double(builder, number) for number in numbers]
            return Value(ty, emit.context.get_function(operator.pow, signature)(builder, floats))
        return Value(ty, emit.cast(self._integer(emit, numbers, operands), WIDE, ty))

    def _integer(self, emit: Emitter, numbers: _Values, operands: Sequence[Value]) -> ir.Value:
        builder, function = emit.builder, self.arithmetic.function
        if function in _INSTRUCTIONS:
            return getattr(builder, _INSTRUCTIONS[function])(*numbers)
        if function in (operator.lshift, operator.rshift):
            return _shift(emit, function, *numbers)
        if function is operator.pow:
            return _power(emit, numbers[0], operands[1])
        if function in (min, max):
            symbol = "<" if function is min else ">"
            return functools.reduce(lambda a, b: builder.select(builder.icmp_signed(symbol, b, a), b, a), numbers)
        unary = {abs: functools.partial(_magnitude, builder), operator.neg: builder.neg, operator.invert: builder.not_}
        # What is left, such as `int` and `float`, is the cast to the result's type.
        return unary[function](*numbers) if function in unary else numbers[0]
