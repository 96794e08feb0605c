"""Python's built-in functions over containers, written as plain loops.

Numba's own `sum`, `min`, `enumerate` and so on know only its own types. Where an operand is C++, meaning.py picks one
of these instead, and Numba compiles it for that operand like any helper.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_ENDLESS = 1 << 62
_Item = TypeVar("_Item")
_Number = TypeVar("_Number", bound=float)  # A class with the same operators does as well.


def total(items: Iterable[float], start: float = 0) -> float:
    """Replaces `sum`."""
    for item in items:
        start = start + item
    return start


def numbered(items: Iterable[_Item], start: int = 0) -> Iterator[tuple[int, _Item]]:
    """Replaces `enumerate`."""
    return zip(range(start, start + _ENDLESS), items)  # noqa: B905


def least(items: Iterable[_Number]) -> _Number:
    """Replaces `min` of a container."""
    rest = iter(items)
    best = next(rest)
    for item in rest:
        if item < best:
            best = item
    return best


def greatest(items: Iterable[_Number]) -> _Number:
    """Replaces `max` of a container."""
    rest = iter(items)
    best = next(rest)
    for item in rest:
        if item > best:
            best = item
    return best


def lesser(first: _Number, second: _Number) -> _Number:
    """Replaces `min` of two values."""
    return second if second < first else first


def greater(first: _Number, second: _Number) -> _Number:
    """Replaces `max` of two values."""
    return second if second > first else first


def any_true(items: Iterable[object]) -> bool:
    """Replaces `any`."""
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(items: Iterable[object]) -> bool:
    """Replaces `all`."""
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Iterable[object], wanted: object) -> bool:
    """Replaces `wanted in items`, for a sequence."""
    for item in items:  # noqa: SIM110
        if item == wanted:
            return True
    return False
