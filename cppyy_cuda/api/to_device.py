"""`to_device` and `pointer`, by which a host object and device memory come together."""

from typing import Any

import numpy as np
from numba import cuda

from cppyy_cuda.jit import values
from cppyy_cuda.reflect import cling, dtypes, probe
from cppyy_cuda.reflect.types import BY_CODE


def to_device(obj: Any, *, writable: bool = False) -> values.DeviceCopy:
    """Copies a C++ instance, and all that it points to, to the device once. Later changes to `obj` do not reach it.

    With `writable`, all threads share the copy and may change its values, which `copy_to_host` brings back.
    """
    if not isinstance(obj, cling.Instance):
        raise TypeError(f"to_device takes an instance of a C++ class, not {type(obj).__name__}")
    cuda.current_context()
    return values.DeviceCopy(obj, writable=writable)


def pointer(array: Any) -> Any:
    """Gives the typed address of a device array, for a constructor or a field on the host.

    The host must not read through it, and the array must outlive the kernels that do.
    """
    if not hasattr(array, "__cuda_array_interface__"):
        raise TypeError(f"pointer takes a device array, as from CuPy, PyTorch or Numba, not {type(array).__name__}")
    on_device = cuda.as_cuda_array(array)
    if not on_device.is_c_contiguous() and not on_device.is_f_contiguous():
        raise TypeError("pointer takes an array without gaps, as C++ would read other elements of this one")
    address = array.__cuda_array_interface__["data"][0]
    return probe.pointer_to(_element_name(getattr(array, "dtype", None), on_device.dtype), address)


def _element_name(own: object, described: np.dtype[Any]) -> str:
    """The interface between array libraries drops the titles that name a C++ class."""
    dtype = own if isinstance(own, np.dtype) else described
    for title in dtype.fields or ():
        if cls := dtypes.class_titled(title):
            return cls.spelling
    if dtype.str[1:] not in BY_CODE or not dtype.isnative:
        raise TypeError(f"C++ has no type for the elements of an array of {dtype}")
    return BY_CODE[dtype.str[1:]].name
