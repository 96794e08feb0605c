"""Decides which integers a call must check at run time, and which other overloads take those that do not fit.

cppyy passes a Python `int` only to a parameter that has room for it. Otherwise it tries the next overload, and raises
if there is none. Compiled code has chosen its overload by the argument's type, so in comes that call, with the interval
of each integer argument. Out come the calls to try in turn, each with the intervals that its arguments must lie in.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit.lowering.bounds import Interval
from cppyy_cuda.reflect import calls, definitions, probe, respelling
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.expressions import Expression, Form
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Enum, Scalar, Sized

_EVERYTHING = Interval(-(2**127), 2**127)
_BEYOND_LONG = ("unsigned long", "unsigned long long", "double")
_OTHER_TYPES = ("int", "long", "long long", "short", "unsigned int", *_BEYOND_LONG, "float")


class KnownInteger(NamedTuple):
    """What is known of an integer argument. With `may_be_unsigned`, a negative one may stand for a `uint64`."""

    values: Interval
    may_be_unsigned: bool = False


class Capacity(NamedTuple):
    """The values that a parameter takes, and the name of its type."""

    values: Interval
    name: str

    @property
    def is_for_hashes(self) -> bool:
        """Whether the type is unsigned and has 64 bits, so that it takes the bits of any `uint64`."""
        return self.values == Interval(0, 2**64 - 1)


def complaint(rooms: Iterable[Capacity]) -> str:
    """Returns the message of the stop for an integer that does not fit one of these."""
    names = " or ".join(dict.fromkeys(room.name for room in rooms))
    return (
        f"an integer is too large or too small for C++'s {names}. "
        "If it is meant to wrap round, convert it first, as with numpy.uint64(x) or numpy.int32(x)."
    )


class CheckedCall(NamedTuple):
    """A call, and for the index of each placeholder that must be checked, the room that it has."""

    call: Call
    checks: dict[int, Capacity]


def _values_of(ctype: Sized) -> Interval:
    ctype = ctype.underlying if isinstance(ctype, Enum) else ctype
    if not isinstance(ctype, Scalar) or ctype.kind not in "iu":
        return _EVERYTHING
    bits = 8 * ctype.size
    return Interval(0, 2**bits - 1) if ctype.kind == "u" else Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


@functools.lru_cache(maxsize=4096)
def _conversions(expression: Expression, generation: tuple[int, ...]) -> dict[int, Scalar]:
    return probe.conversions(expression, evaluated=True)


@functools.lru_cache(maxsize=4096)
def _becomes_bool(expression: Expression, index: int, generation: tuple[int, ...]) -> bool:
    """Says whether an integer's parameter is a `bool`, of which no compiler warns.

    It is if the call takes an object that converts only to `bool`, and none that converts only to the integer's own
    type or to `int`.
    """
    placeholder = expression.placeholders[index]
    if placeholder.form is not Form.VALUE or expression.edition_in_use:
        return False
    only = (f"{definitions.helpers('asking')}::Only<{name}>" for name in (placeholder.type.spelling, "int", "bool"))
    objects = (f"typename cppyy_cuda::Once<{ctype}, decltype(${index}$)>::type()" for ctype in only)
    patterns = [expression.pattern.replace(f"${index}$", text) for text in objects]
    try:
        valid = probe.first_valid([replace(expression, pattern=pattern) for pattern in patterns])
    except Refusal:  # A template has taken the object.
        return False
    return valid is not None and valid[0] == 2


def _room(expression: Expression, index: int) -> Capacity:
    """Returns the values that reach a parameter unchanged, through the placeholder's type and C++'s conversion."""
    placeholder = expression.placeholders[index]
    own = _values_of(placeholder.type)
    target = _conversions(expression, session.generation()).get(index) if placeholder.form is Form.VALUE else None
    if target is None and own != _EVERYTHING and _becomes_bool(expression, index, session.generation()):
        return Capacity(Interval(0, 1), "bool")
    if target is None or target.kind not in "iu":
        return Capacity(own, placeholder.type.name)
    if own == _EVERYTHING:  # A float would lose its fraction, so this is no overload for floats.
        return Capacity(Interval(0, 0), target.name)
    # A placeholder that is wide enough carries all the bits, whatever its sign.
    wanted = _values_of(target)
    return Capacity(wanted if placeholder.type.size >= target.size else wanted.within(own), target.name)


def _with_type(call: Call, index: int, name: str) -> Call | None:
    """Returns the call with another type for one placeholder, if that is valid and has the same type of result."""
    placeholders = list(call.expression.placeholders)
    placeholders[index] = replace(placeholders[index], type=SCALARS[name], form=Form.VALUE)
    try:
        other = calls.exactly([call.expression.pattern], tuple(placeholders), call.expression.cuda_edition)
    except Refusal:
        return None
    return other if other and other.result == call.result and calls.instantiates(other.expression) else None


def _others(call: Call, index: int, values: Interval, taken: Interval) -> Iterator[CheckedCall]:
    """Yields the overloads for the `values` of one argument beyond those `taken`, integers first, as cppyy has them."""
    given, passed = call.given[index].type, call.expression.placeholders[index].type
    # Where C++ took the argument as it was and narrowed it, no other overload takes a number: it would be ambiguous.
    if given == passed and taken != _values_of(given):
        return
    for name in _BEYOND_LONG if given == passed else _OTHER_TYPES:
        if taken.holds(values.within(_values_of(SCALARS[name]))) or not (other := _with_type(call, index, name)):
            continue
        room = _room(other.expression, index)
        if not taken.holds(values.within(room.values)):
            yield CheckedCall(other, {} if room.values.holds(values) else {index: room})
            taken = Interval(min(taken.least, room.values.least), max(taken.greatest, room.values.greatest))


def overloads(call: Call, integers: Mapping[int, KnownInteger]) -> list[CheckedCall]:
    """Returns the calls to try in turn, given the integer arguments by the indices of their placeholders.

    The first is `call`, which has no checks if all are known to fit. There are others only where just one argument may
    not fit, since cppyy's choice would otherwise depend on which of them do.
    """
    expression, checks = call.expression, {}
    for index, (values, may_be_unsigned) in integers.items():
        placeholder = expression.placeholders[index]
        if placeholder.form not in (Form.VALUE, Form.ANY_ENUM) or Interval(0, 1).holds(values):
            continue
        # Typing has checked a literal, but for its sign. CUDA code, which cppyy cannot call, may have -1 for a mask.
        if placeholder.literal and (values.least >= 0 or expression.edition_in_use):
            continue
        if respelling.is_number(placeholder, "f"):
            continue
        room = _room(expression, index)
        if not room.values.holds(values) and not (may_be_unsigned and room.is_for_hashes):
            checks[index] = room
    if len(checks) != 1:
        return [CheckedCall(call, checks)]
    ((index, room),) = checks.items()
    return [CheckedCall(call, checks), *_others(call, index, integers[index].values, room.values)]
