"""Python's functions over containers, as plain loops. Each is compiled for the C++ that it is given."""

from typing import Any

_ENDLESS = 1 << 62


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def numbered(items: Any, start: Any = 0) -> Any:
    return zip(range(start, start + _ENDLESS), items)  # noqa: B905


def least(items: Any) -> Any:
    rest = iter(items)
    best = next(rest)
    for item in rest:
        if item < best:
            best = item
    return best


def greatest(items: Any) -> Any:
    rest = iter(items)
    best = next(rest)
    for item in rest:
        if item > best:
            best = item
    return best


def lesser(first: Any, second: Any) -> Any:
    return second if second < first else first


def greater(first: Any, second: Any) -> Any:
    return second if second > first else first


def any_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item == wanted:
            return True
    return False
