"""Ufuncs inside PyTorch and JAX: as operators that those can trace, map and differentiate.

`taking` says which framework a call belongs to. Nothing here imports one unless the user's arrays come from it.

`forms.py` has what both need: a call without its arrays. `torch_calls.py` takes a call with tensors, and
`torch_operator.py` is the custom operator behind it. `jax_calls.py` has the primitive of JAX, and `jax_handler.py` is
what XLA calls. The derivatives themselves come from `elementwise/derivatives.py`.
"""

import functools
import importlib
import sys
from collections.abc import Iterable
from types import ModuleType

_module = functools.cache(lambda name: importlib.import_module(f"{__name__}.{name}"))


def taking(arguments: Iterable[object]) -> ModuleType | None:
    """Gives the module whose `call` sees to these arguments, or None if none of them is a framework's array."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    for argument in arguments if torch or jax else ():
        if torch and isinstance(argument, torch.Tensor):
            return _module("torch_calls")
        if jax and isinstance(argument, jax.Array):
            return _module("jax_calls")
    return None
