"""The three ways in which we get into another library: a patch for a while, a wrapped method, and a wrapped import."""

import contextlib
import functools
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from typing import Any

Stock = Callable[..., Any]  # This is the library's own function, which one of ours takes the place of.


@contextlib.contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    """Sets `owner.name` to `value`. Afterwards it restores the old value, or deletes the name if `owner` had none.

    unittest.mock does the same, but is slow to import.
    """
    before = {name: vars(owner)[name]} if name in vars(owner) else {}
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before[name]) if before else delattr(owner, name)


def wrap_method(owner: type, name: str, wrapper: Callable[..., object]) -> None:
    """Replaces a method for good by `wrapper(stock, self, *arguments)`, where `stock` is the method as it was."""
    stock = getattr(owner, name)
    setattr(owner, name, functools.wraps(stock)(lambda *args, **kws: wrapper(stock, *args, **kws)))


class _WrappedImport(importlib.abc.MetaPathFinder):
    """Finds one module as Python would, and wraps its loader."""

    def __init__(self, name: str, around: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self.name, self.around = name, around

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self.name:
            return None
        with patched(self, "name", ""):
            spec: Any = importlib.util.find_spec(name)
        if spec:
            spec.loader.exec_module = functools.partial(self._run, spec.loader.exec_module)
        return spec

    def _run(self, run: Stock, module: object) -> None:
        with self.around():
            run(module)


def around_import(name: str, around: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
    """Has the code of a module run inside `with around()`, if it is ever imported."""
    sys.meta_path.insert(0, _WrappedImport(name, around))
