"""`to_device`: an instance comes in, and a handle to a deep copy of it in device memory goes out."""

import cppyy
from numba import cuda

from cppyy_cuda.api import public
from cppyy_cuda.jit import values
from cppyy_cuda.reflect import proxies


@public
def to_device(obj: object, *, writable: bool = False) -> values.DeviceCopy:
    """Copies a C++ instance, and all that it points to, to the device once. Later changes to `obj` do not reach it.

    Pass the result to kernels in place of the instance. With `writable`, all threads share the copy and may change its
    values, and the result's `copy_to_host()` writes them into `obj` and returns it.

    Raises `TypeError` if `obj` is no instance or cannot be copied, `ValueError` if it is a null pointer, and Numba's
    `CudaSupportError` if there is no GPU.
    """
    if not isinstance(obj, proxies.Instance):
        raise TypeError(f"to_device takes an instance of a C++ class, not {type(obj).__name__}")
    if not cppyy.addressof(obj):
        raise ValueError(f"to_device takes an instance, and this {type(obj).__name__} is a null pointer")
    if writable not in (True, False):
        raise TypeError(f"writable must be True or False, not {writable!r}")
    cuda.current_context()
    return values.DeviceCopy(obj, writable=writable)
