"""Compares threads that each have a copy of an `H` with new objects on the host."""

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
from support import ERRORS, cuda


def threads_and_host(cpp, options, heap=None):
    """Gives the values of t(0) to t(3) in threads that each have an `H`, or an error, and those of new objects."""
    cpp.define()
    cppyy_cuda.configure(heap=heap)

    @cuda.jit(**options)
    def each_thread(out, own):
        out[cuda.grid(1)] = own.t(cuda.grid(1))

    expected, own = [cppyy.gbl.H().t(x) for x in range(4)], cppyy_cuda.per_thread(cppyy.gbl.H())
    try:
        for _ in range(2):
            each_thread[1, 4](out := np.zeros(4), own)
    except (*ERRORS, RuntimeError) as error:
        return str(error), expected
    assert own.instance.t(0) == expected[0]
    return out.tolist(), expected
