"""Pauses Python's cycle collector, for work that makes many objects which nearly all stay alive."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Disables the collector for the block. Each full collection would walk all of Numba's objects, and find little."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
