"""Remembers which Python helpers return only objects that they have made, from which a caller may therefore move.

Storage planning finds that out when it compiles a helper. That is before the caller's type inference, which asks.
"""

import weakref
from collections.abc import Sequence

from numba import types

from cppyy_cuda import graphs
from cppyy_cuda.jit.body import is_kind
from cppyy_cuda.jit.storage.flow import Flow

# This is a registry. Each function has the lists of argument types for which its result is fresh.
_fresh: weakref.WeakKeyDictionary[object, set[tuple[types.Type, ...]]] = weakref.WeakKeyDictionary()


def note(function: object, arguments: Sequence[types.Type], flow: Flow) -> None:
    """Records whether all that a function returns is, behind any copies of the reference, created by it."""
    returned = [name for step in flow.steps if is_kind(step.statement, "Return") for name in step.operands]
    aliases = graphs.reachable(returned, lambda name: (step.operands[0] for step in flow.writers[name] if step.copies))
    if aliases and all(step.creates or step.copies for name in aliases for step in flow.writers[name]):
        _fresh.setdefault(function, set()).add(tuple(arguments))
    else:
        _fresh.get(function, set()).discard(tuple(arguments))


def is_fresh(function: object, arguments: Sequence[types.Type]) -> bool:
    """Says whether a function that has been compiled for these argument types returns only objects of its own."""
    return tuple(arguments) in _fresh.get(function, ())
