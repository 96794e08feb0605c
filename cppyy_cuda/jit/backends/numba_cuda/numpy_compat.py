"""Keeps numba-cuda 0.30.4 working with NumPy 2.5.

One of its modules, which is imported at the first compilation, reads `np.row_stack`, and NumPy 2.5 removed that. An
import hook lends NumPy the name while that one module runs.
"""

import numpy as np

from cppyy_cuda.jit.backends.patching import around_import, patched


def keep_numpy_2_5_working() -> None:
    """Installs the import hook, if NumPy lacks `row_stack`."""
    if not hasattr(np, "row_stack"):
        around_import("numba.cuda.np.arrayobj", lambda: patched(np, "row_stack", lambda arrays: np.vstack(arrays)))
