"""The least and the greatest value that an integer variable can have, as far as its one definition tells."""

import itertools
import operator
from typing import Any, NamedTuple

from numba import cuda, types

from cppyy_cuda.jit.body import Body, kind

_MOST_THREADS = 1 << 41  # along one axis of a grid
_MOST_TURNS = 1 << 48  # of a loop in one thread, which would take days
_DEEPEST = 60  # definitions to follow in a row
_MONOTONIC = (operator.add, operator.sub, operator.mul)
_SHRINKING = (operator.floordiv, operator.mod, operator.rshift, operator.and_)  # where neither operand is negative


class Interval(NamedTuple):
    least: int
    greatest: int

    def holds(self, other: "Interval") -> bool:
        return self.least <= other.least and other.greatest <= self.greatest


class Loop(NamedTuple):
    values: Interval | None  # of its index
    cannot_wrap: bool  # even in the step after the last turn


def _all_of(ty: types.Integer) -> Interval:
    literal = getattr(ty, "literal_value", None)
    return Interval(ty.minval, ty.maxval) if literal is None else Interval(literal, literal)


def _combined(function: Any, a: Interval, b: Interval) -> Interval:
    corners = [function(*pair) for pair in itertools.product(a, b)]
    return Interval(min(corners), max(corners))


def _values_in_range(start: Interval, stop: Interval, step: Interval, whole: Interval) -> Interval | None:
    """Where stop - start wraps round, Numba's loop passes its stop, and only time limits the index."""
    reach = _combined(operator.add, start, _combined(operator.mul, step, Interval(0, _MOST_TURNS)))
    if step.least >= 0 and stop.least - start.greatest >= whole.least:
        return Interval(start.least, max(start.greatest, min(stop.greatest - 1, reach.greatest)))
    if step.greatest < 0 and stop.greatest - start.least <= whole.greatest:
        return Interval(min(start.greatest, max(stop.least + 1, reach.least)), start.greatest)
    return reach if whole.holds(reach) else None


class Bounds:
    """A tuple of integers has one interval for all its items."""

    def __init__(self, body: Body) -> None:
        self.body, self.definitions = body, body.definitions()
        self.known: dict[str, Interval | None] = {}

    def _value(self, variable: Any) -> Any:
        statements = self.definitions.get(variable.name, [])
        return statements[0].value if len(statements) == 1 else None

    def _origin(self, variable: Any) -> Any:
        value = self._value(variable)
        return self._origin(value) if kind(value) == "Var" else value

    def _callee(self, value: Any) -> Any:
        is_plain_call = kind(value) == "call" and not value.vararg
        return getattr(self.body.type_of(value.func), "typing_key", None) if is_plain_call else None

    def of_threads(self, value: Any) -> Interval | None:
        """For an expression that gives a thread's place or the size of its grid."""
        if any(self._callee(value) is function for function in (cuda.grid, cuda.gridsize)):
            return Interval(0, _MOST_THREADS)
        is_dimension = kind(value) == "getattr" and str(self.body.type_of(value.value)) == "Dim3"
        return Interval(0, types.int32.maxval) if is_dimension else None

    def of(self, variable: Any, depth: int = 0) -> Interval | None:
        """None if it is no integer."""
        if variable.name not in self.known:
            ty = self.body.type_of(variable)
            ty = ty.dtype if isinstance(ty, types.UniTuple) else ty
            self.known[variable.name] = whole = _all_of(ty) if isinstance(ty, types.Integer) else None
            derived = self._derived(self._value(variable), depth + 1) if whole and depth < _DEEPEST else None
            if whole and derived and whole.holds(derived):  # or else it may have wrapped round
                self.known[variable.name] = derived
        return self.known[variable.name]

    def _derived(self, value: Any, depth: int) -> Interval | None:
        type_of = self.body.type_of
        match kind(value):
            case "Var":
                return self.of(value, depth)
            case "Const" | "Global" | "FreeVar" if type(value.value) is int:
                return Interval(value.value, value.value)
            case "static_getitem" | "exhaust_iter" if isinstance(type_of(value.value), types.UniTuple):
                return self.of(value.value, depth)
            case "getattr" if value.attr in ("size", "shape") and isinstance(type_of(value.value), types.Array):
                return Interval(0, types.intp.maxval)
            case "call" if self._callee(value) is len and isinstance(type_of(value.args[0]), types.Array):
                return Interval(0, types.intp.maxval)
            case "pair_first" if loop := self.loop(self._origin(value.value), depth):
                return loop.values
            case "binop" if isinstance(type_of(value.lhs), types.Integer):
                a, b = self.of(value.lhs, depth), self.of(value.rhs, depth)
                if a and b and value.fn in _MONOTONIC:
                    return _combined(value.fn, a, b)
                if a and b and value.fn in _SHRINKING and min(a.least, b.least) >= 0:
                    return Interval(0, a.greatest)
        return self.of_threads(value)

    def loop(self, value: Any, depth: int = 0) -> Loop | None:
        """For the `iternext` of a loop that makes its own iterator of a range, so that none is used after its end."""
        start: Any = self._origin(value.value) if kind(value) == "iternext" else None
        if kind(start) != "getiter" or not isinstance(ty := self.body.type_of(start.value), types.RangeType):
            return None
        call, whole = self._origin(start.value), _all_of(ty.dtype)
        given = [self.of(bound, depth) for bound in call.args] if self._callee(call) is range else [None]
        known = [bound for bound in given if bound and whole.holds(bound)]
        if known != given or not ty.dtype.signed:
            return Loop(None, cannot_wrap=False)
        first, stop, step = [*[Interval(0, 0)] * (len(known) == 1), *known, Interval(1, 1)][:3]
        values = _values_in_range(first, stop, step, whole)
        return Loop(values, bool(values and whole.holds(_combined(operator.add, values, step))))
