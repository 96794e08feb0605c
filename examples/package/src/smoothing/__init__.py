"""A moving average, on the GPU where there is one."""

import cppyy_cuda  # noqa: F401  # isort: skip
from pathlib import Path

import cppyy
import numba
import numpy as np
from numba import cuda

cppyy.include(str(Path(__file__).with_name("window.h")))
Window = cppyy.gbl.smoothing.Window


@cuda.jit(cache=True)
def kernel(window, values, out):
    i = cuda.grid(1)
    if i < values.size:
        out[i] = window.mean(values, values.size, i)


@numba.njit
def _on_cpu(window, values, out):
    for i in range(values.size):
        out[i] = window.mean(values, values.size, i)


def smooth(values, radius):
    values = np.ascontiguousarray(values, np.float64)
    out = np.empty_like(values)
    (kernel.forall(values.size) if cuda.is_available() else _on_cpu)(Window(radius), values, out)
    return out
