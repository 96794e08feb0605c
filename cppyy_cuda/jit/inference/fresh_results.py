"""Remembers which Python helpers return only objects that they have made, from which a caller may therefore move.

Storage planning finds that out when it compiles a helper. That is before the caller's type inference, which asks.
"""

import weakref
from collections.abc import Sequence

from numba import types

# This is a registry. Each function has the lists of argument types for which its result is fresh.
_fresh: weakref.WeakKeyDictionary[object, set[tuple[types.Type, ...]]] = weakref.WeakKeyDictionary()


def note(function: object, arguments: Sequence[types.Type], *, is_fresh: bool) -> None:
    """Records whether a function, compiled for these argument types, returns only objects of its own."""
    if is_fresh:
        _fresh.setdefault(function, set()).add(tuple(arguments))
    else:
        _fresh.get(function, set()).discard(tuple(arguments))


def is_fresh(function: object, arguments: Sequence[types.Type]) -> bool:
    """Says whether a function that has been compiled for these argument types returns only objects of its own."""
    return tuple(arguments) in _fresh.get(function, ())
