"""Gives the driver's handle for a stream object of any library that users bring."""

from typing import Any


def handle_of(stream: Any) -> int | None:
    """Gives the driver's handle for a stream of Numba, CuPy, PyTorch or cuda.core, or None for 0 and None.

    Raises `TypeError` for anything else.
    """
    stream = getattr(stream, "stream", stream)  # This is for a `GraphBuilder`.
    if stream is None or isinstance(stream, int):
        return stream or None
    for name in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, name):
            return int(getattr(stream, name) or 0)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"a stream must be one of Numba, CuPy, PyTorch or cuda.core, not {stream!r}")
