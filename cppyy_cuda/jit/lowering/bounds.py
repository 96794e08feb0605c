"""Interval analysis: finds the least and the greatest value of an integer variable, and of a loop's index.

In comes typed IR. The analysis follows the definition of a variable that has just one, through constants, thread
indices, array sizes, `range` loops and arithmetic. Anything else, and anything that may wrap round, has the whole range
of its type. indices.py passes the results to the optimiser as assumptions, and checks.py leaves checks out, so an
interval that is too narrow gives wrong code.
"""

import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeGuard

from numba import types

from cppyy_cuda.jit.backends.protocols import IRNode, IRVar
from cppyy_cuda.jit.body import Body, is_kind, is_var, kind, operands_of
from cppyy_cuda.jit.types import LabelledInteger, PositionType, unlabelled

_MOST_THREADS = 1 << 41  # A grid has no more along one axis.
_MOST_TURNS = 1 << 48  # One thread would take days for a longer loop.
_DEEPEST = 60  # A longer chain of definitions is not followed.
_MONOTONIC = (operator.add, operator.sub, operator.mul)
# These give no more than their left operand, where neither is negative.
_SHRINKING = (operator.floordiv, operator.mod, operator.rshift, operator.and_)


class Interval(NamedTuple):
    """The integers from `least` to `greatest`, both included."""

    least: int
    greatest: int

    def holds(self, other: "Interval") -> bool:
        """Says whether `other` lies within this interval."""
        return self.least <= other.least and other.greatest <= self.greatest

    def within(self, other: "Interval") -> "Interval":
        """Returns the part of this interval that lies within `other`. If none does, its ends are crossed."""
        return Interval(max(self.least, other.least), min(self.greatest, other.greatest))


INT64 = Interval(types.int64.minval, types.int64.maxval)


class Loop(NamedTuple):
    """What is known of a loop over a `range`."""

    values: Interval | None  # These are the values of its index, if they are known.
    cannot_wrap: bool  # That holds even for the step after the last turn.
    stays_below_stop: bool = False  # It counts upwards, and the distance to its stop does not wrap round.


def _exactly(value: int) -> Interval:
    return Interval(value, value)


def all_of(ty: types.Integer) -> Interval:
    """Returns the values of a type."""
    if isinstance(ty, types.IntegerLiteral):
        return _exactly(ty.literal_value)
    return Interval(ty.minval, ty.maxval)


def _combined(function: Callable[[int, int], int], left: Interval, right: Interval) -> Interval:
    """Returns the values of a function that has its extremes at the corners."""
    corners = [function(*pair) for pair in itertools.product(left, right)]
    return Interval(min(corners), max(corners))


def _start_stop_and_step(arguments: list[Interval]) -> list[Interval]:
    match arguments:
        case [stop]:
            return [_exactly(0), stop, _exactly(1)]
        case [start, stop]:
            return [start, stop, _exactly(1)]
    return arguments


def _values_in_range(start: Interval, stop: Interval, step: Interval, whole: Interval) -> Interval | None:
    """Returns the values of a loop's index, whose type has the values `whole`."""
    distance = _combined(operator.mul, step, Interval(0, _MOST_TURNS))
    reach = _combined(operator.add, start, distance)
    if step.least >= 0 and stop.least - start.greatest >= whole.least:
        last = min(stop.greatest - 1, reach.greatest)
        return Interval(start.least, max(start.greatest, last))
    if step.greatest < 0 and stop.greatest - start.least <= whole.greatest:
        last = max(stop.least + 1, reach.least)
        return Interval(min(start.greatest, last), start.greatest)
    # Where stop - start wraps round, Numba's loop passes its stop, and only time limits the index.
    return reach if whole.holds(reach) else None


class Bounds:
    """The intervals of one function's variables, found on demand. A tuple of integers has one for all its items."""

    def __init__(self, body: Body) -> None:
        self.body, self.definitions = body, body.definitions()
        self.known: dict[str, Interval] = {}

    def _value(self, variable: IRVar) -> IRNode | None:
        """Returns the variable's value, if it has just one definition."""
        statements = self.definitions.get(variable.name, [])
        return statements[0].value if len(statements) == 1 else None

    def _origin(self, variable: IRVar) -> IRNode | None:
        """Returns the value behind a chain of plain assignments."""
        value = self._value(variable)
        return self._origin(value) if is_var(value) else value

    def _calls(self, value: IRNode | None, function: object) -> TypeGuard[IRNode]:
        if not is_kind(value, "call") or value.vararg:
            return False
        return getattr(self.body.type_of(value.func), "typing_key", None) is function

    def of_threads(self, value: IRNode | None) -> Interval | None:
        """Returns the interval of a thread's index or of the size of its grid, and None for any other expression."""
        cuda = self.body.backend.cuda
        if (is_size := self._calls(value, cuda.gridsize)) or self._calls(value, cuda.grid):
            return Interval(int(is_size), _MOST_THREADS)
        if is_kind(value, "getattr") and str(self.body.type_of(value.value)) == "Dim3":
            return Interval(0, types.int32.maxval)
        return None

    def of(self, variable: IRVar, depth: int = 0) -> Interval | None:
        """Returns the interval of a variable, or None if it is no integer."""
        if variable.name in self.known:
            return self.known[variable.name]
        ty = self.body.type_of(variable)
        if isinstance(ty, types.UniTuple):
            ty = ty.dtype
        if not isinstance(ty, types.Integer):
            return None
        # A definition that leads back to this variable finds all of its type's values.
        whole = self.known[variable.name] = all_of(ty)
        if depth < _DEEPEST:
            derived = self._of_expression(self._value(variable), depth + 1)
            if derived and whole.holds(derived):  # Otherwise it may have wrapped round.
                self.known[variable.name] = derived
        return self.known[variable.name]

    def _of_expression(self, value: IRNode | None, depth: int) -> Interval | None:
        """Returns the interval of an expression in unbounded arithmetic, or None if it is not known."""
        if value is None:
            return None
        type_of = self.body.type_of
        if is_var(value):
            return self.of(value, depth)
        match kind(value):
            case "Const" | "Global" | "FreeVar" if type(value.value) is int:
                return _exactly(value.value)
            case "static_getitem" | "exhaust_iter" if isinstance(type_of(value.value), types.UniTuple):
                return self.of(value.value, depth)
            case "getattr" if value.attr in ("size", "shape") and isinstance(type_of(value.value), types.Array):
                return Interval(0, types.intp.maxval)
            case "call" if self._calls(value, len) and isinstance(type_of(value.args[0]), types.Array):
                return Interval(0, types.intp.maxval)
            case "pair_first":
                loop = self.loop(self._origin(value.value), depth)
                return loop.values if loop else None
            case "binop" if isinstance(type_of(value.lhs), types.Integer):
                return self._of_operation(value.fn, value.lhs, value.rhs, depth)
            case "cppyy_cuda" if value.action.function and len(value.args) == 2:
                return self._of_operation(value.action.function, value.args[0], value.args[1], depth)
        return self.of_threads(value)

    def _of_operation(self, function: Callable[[int, int], int], lhs: IRVar, rhs: IRVar, depth: int) -> Interval | None:
        left, right = self.of(lhs, depth), self.of(rhs, depth)
        if left is None or right is None:
            return None
        if function in _MONOTONIC:
            return _combined(function, left, right)
        if function is operator.mod and right.least > 0:
            return Interval(0, right.greatest - 1)
        if function is operator.and_ and right.least >= 0:
            return Interval(0, right.greatest)
        if function in _SHRINKING and left.least >= 0 and right.least >= 0:
            return Interval(0, left.greatest)
        return None

    def may_be_unsigned(self, variable: IRVar) -> bool:
        """Says whether an `int64` may have the bits of a `uint64` whose top bit is set.

        So it is with npos, and with what Numba's own arithmetic makes of a `uint64`, as in `x & 0xFFFFFFFFFFFFFFFF`.
        """
        seen, pending = {variable.name}, [variable]
        while pending:
            ty = self.body.type_of(current := pending.pop())
            if isinstance(ty, PositionType) or types.unliteral(ty) == types.uint64:
                return True
            for statement in self.definitions.get(current.name, []) if unlabelled(ty) == types.int64 else []:
                if is_var(statement.value) or is_kind(statement.value, "binop", "inplace_binop", "unary"):
                    pending += [operand for operand in operands_of(statement) if operand.name not in seen]
                    seen.update(operand.name for operand in pending)
        return False

    def loop(self, value: IRNode | None, depth: int = 0) -> Loop | None:
        """Describes the loop that an `iternext` expression advances.

        Returns None unless the loop makes its own iterator of a `range`, which no other code can then advance.
        """
        if not is_kind(value, "iternext"):
            return None
        iterator = self._origin(value.value)
        if not is_kind(iterator, "getiter"):
            return None
        ty = self.body.type_of(iterator.value)
        if not isinstance(ty, types.RangeType):
            return None
        unknown = Loop(None, cannot_wrap=False)
        call, whole = self._origin(iterator.value), all_of(ty.dtype)
        if not self._calls(call, range) or not ty.dtype.signed:
            return unknown
        arguments = []
        for argument in call.args:
            interval = self.of(argument, depth)
            if interval and isinstance(self.body.type_of(argument), LabelledInteger):
                interval = interval.within(whole)  # checks.py sees to that.
            if interval is None or not whole.holds(interval):
                return unknown
            arguments.append(interval)
        start, stop, step = _start_stop_and_step(arguments)
        values = _values_in_range(start, stop, step, whole)
        if values is None:
            return unknown
        cannot_wrap = whole.holds(_combined(operator.add, values, step))
        return Loop(values, cannot_wrap, cannot_wrap and step.least > 0 and stop.least - start.greatest >= whole.least)
