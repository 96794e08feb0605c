"""The public functions that take the place of those that need a device, under `NUMBA_ENABLE_CUDASIM=1`.

The simulator runs a kernel as plain Python, so its device memory is the host's, and it has no compiler.
"""

from typing import NoReturn

from cppyy_cuda.api import public
from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit import simulator
from cppyy_cuda.reflect import proxies


@public
def to_device(obj: object, *, writable: bool = False) -> object:
    """Returns a copy of an instance on the host, or with `writable` a handle by which threads change the instance."""
    if not isinstance(obj, proxies.Instance):
        raise TypeError(f"to_device takes an instance of a C++ class, not {type(obj).__name__}")
    return simulator.to_device(obj, writable=writable)


@public
def per_thread(obj: object) -> object:
    """Returns a handle by which each simulated thread uses its own copy of an instance, from its copy constructor."""
    if not isinstance(obj, proxies.Instance):
        raise TypeError(f"per_thread takes an instance of a C++ class, not {type(obj).__name__}")
    return simulator.OwnCopies(obj)


@public
def pointer(array: object) -> object:
    """Returns the NumPy array behind a simulated device array, which cppyy takes as a pointer."""
    return simulator.pointer(array)


@public
def compile(*arguments: object, **options: object) -> NoReturn:
    """Raises `CompileError`, as do `export`, `kernel` and `ufunc`."""
    raise CompileError("nothing is compiled under NUMBA_ENABLE_CUDASIM=1")


export = kernel = ufunc = compile
