"""`pointer`: an array with the CUDA array interface comes in, and its address goes out as a typed pointer of cppyy."""

import numpy as np
from numba import cuda

from cppyy_cuda.api import public
from cppyy_cuda.reflect import dtypes, probe
from cppyy_cuda.reflect.types import BY_CODE


def _element_name(own: object, described: np.dtype[np.generic]) -> str:
    """Returns the C++ type of the elements.

    The array's `own` dtype counts where it has one, as the interface drops the titles that name a C++ class.
    """
    dtype = own if isinstance(own, np.dtype) else described
    for title in dtype.fields or ():
        if cls := dtypes.class_titled(title):
            return cls.spelling
    if dtype.str[1:] not in BY_CODE or not dtype.isnative:
        raise TypeError(f"C++ has no type for the elements of an array of {dtype}")
    return BY_CODE[dtype.str[1:]].name


@public
def pointer(array: object) -> object:
    """Returns the typed address of a device array, for a constructor or a field on the host.

    `array` is from CuPy, PyTorch, Numba or another library with the CUDA array interface. The host must not read
    through the result, and the array must outlive the kernels that do.

    Raises `TypeError` if it is no device array, has gaps, or has elements for which C++ has no type.
    """
    if not hasattr(array, "__cuda_array_interface__"):
        raise TypeError(f"pointer takes a device array, as from CuPy, PyTorch or Numba, not {type(array).__name__}")
    on_device = cuda.as_cuda_array(array)
    if not on_device.is_c_contiguous() and not on_device.is_f_contiguous():
        raise TypeError("pointer takes an array without gaps, as C++ would read other elements of this one")
    address = array.__cuda_array_interface__["data"][0]
    return probe.pointer_to(_element_name(getattr(array, "dtype", None), on_device.dtype), address)
