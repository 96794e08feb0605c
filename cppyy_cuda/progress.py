"""Says what a long compile is doing, where a person is watching."""

import contextlib
import sys
import threading
from collections.abc import Iterator

PATIENCE = 3.0  # seconds


def _is_watched() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


@contextlib.contextmanager
def telling(activity: str) -> Iterator[None]:
    timer = threading.Timer(PATIENCE, lambda: print(f"cppyy_cuda: {activity} ...", file=sys.stderr, flush=True))
    if _is_watched():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
