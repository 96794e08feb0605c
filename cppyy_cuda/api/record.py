"""`record`: an instance comes in, and a copy of its bytes goes out as a NumPy scalar of its class's dtype."""

import ctypes
import reprlib

import cppyy
import numpy as np

from cppyy_cuda.api import public
from cppyy_cuda.api.dtype import dtype
from cppyy_cuda.reflect import proxies


@public
def record(instance: object) -> np.void:
    """Returns a copy of a C++ object as an element for an array of its `dtype`, as in `array[i] = record(instance)`.

    Raises `TypeError` if `instance` is no C++ object or its class has no dtype, and `ValueError` for a null pointer.
    """
    if not isinstance(instance, proxies.Instance):
        raise TypeError(f"record takes an instance of a C++ class, not {reprlib.repr(instance)}")
    element = dtype(type(instance))
    if not (address := cppyy.addressof(instance)):
        raise ValueError(f"this {type(instance).__name__} is a null pointer")
    copy: np.void = np.frombuffer(bytearray(ctypes.string_at(address, element.itemsize)), element)[0]
    return copy
