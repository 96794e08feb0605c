"""Replaces an attribute for the length of a `with` block. unittest.mock does the same, but is slow to import."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    """Sets `owner.name` to `value`. Afterwards it restores the old value, or deletes the name if `owner` had none."""
    before = {name: vars(owner)[name]} if name in vars(owner) else {}
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before[name]) if before else delattr(owner, name)
