"""Pauses Python's cycle collector, for work that makes many objects which nearly all stay alive."""

import contextlib
import gc
from collections.abc import Iterator

_MOST_FROZEN_BY_PYTHON = 1000  # Python 3.12 starts with a few hundred immortal objects frozen.


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Disables the collector for the block. Each full collection would walk all of Numba's objects, and find little."""
    was_enabled = gc.isenabled()
    if was_enabled:  # Otherwise another thread may just have enabled it, and nobody would do so again.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Disables the collector for a block that runs once, then promotes all objects to the oldest generation.

    The collector would otherwise walk the new ones once in each generation. Only a full collection now finds the
    block's garbage, so work that repeats must not use this.
    That step is left out in a program that has called `gc.freeze` itself.
    """
    with paused():
        yield
        if gc.get_freeze_count() <= _MOST_FROZEN_BY_PYTHON:
            gc.freeze()
            gc.unfreeze()
