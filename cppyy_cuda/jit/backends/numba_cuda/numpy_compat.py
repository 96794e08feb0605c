"""Keeps numba-cuda 0.30.4 working with NumPy 2.5.

One of its modules, which is imported at the first compilation, reads `np.row_stack`, and NumPy 2.5 removed that. An
import hook lends NumPy the name while that one module runs.
"""

import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from typing import Any

import numpy as np

from cppyy_cuda.jit.backends.patching import patched


class _WithRowStack(importlib.abc.MetaPathFinder):
    """Finds that module as Python would, wraps its loader, and removes itself."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "numba.cuda.np.arrayobj":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        lend = patched(np, "row_stack", lambda arrays: np.vstack(arrays))
        spec.loader.exec_module = lend(spec.loader.exec_module)
        return spec


def keep_numpy_2_5_working() -> None:
    """Installs the import hook, if NumPy lacks `row_stack`."""
    if not hasattr(np, "row_stack"):
        sys.meta_path.insert(0, _WithRowStack())
