"""`pointer`: an array with the CUDA array interface comes in, and its address goes out as a typed pointer of cppyy."""

from cppyy_cuda.api import public
from cppyy_cuda.arrays import libraries
from cppyy_cuda.arrays.views import HOST, DType
from cppyy_cuda.reflect import dtypes, probe
from cppyy_cuda.reflect.types import BY_CODE


def _element_name(dtype: DType) -> str:
    """Returns the C++ type of the elements."""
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

    Raises `TypeError` if it is no device array, is not C-contiguous, or has elements for which C++ has no type, and
    `ValueError` for a lazy view, such as PyTorch's `conj()`.
    """
    library = libraries.of(array)
    if library is libraries.NUMPY or (view := library.view(array)).device == HOST:
        raise TypeError(f"pointer takes a device array, as from CuPy, PyTorch or Numba, not {type(array).__name__}")
    if 0 not in view.shape and not view.ends_contiguously(len(view.shape)):
        raise TypeError("pointer takes a C-contiguous array, as C++ would read other elements of this one")
    return probe.pointer_to(_element_name(view.dtype), view.address)
