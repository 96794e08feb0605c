"""Elements of arrays in the simulator, as numbers that C++ can also take by reference.

For `f(a[i])`, cppyy binds a `T&` to the memory of whatever has a buffer of that type. So an element is an instance of a
subclass of `int` or of NumPy's float, whose buffer is the array's own memory.
"""

import ctypes
import functools

import numpy as np

from cppyy_cuda.reflect import types as cpp

_GET_BUFFER_SLOT, _MAY_BE_A_BASE = 1, 1 << 10  # These are `Py_bf_getbuffer` and `Py_TPFLAGS_BASETYPE`.
_GetBuffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)
_get_buffer_of = _GetBuffer(("PyObject_GetBuffer", ctypes.pythonapi))


class _Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("function", _GetBuffer))


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_int) for name in ("basicsize", "itemsize", "flags")),
        ("slots", ctypes.POINTER(_Slot)),
    )


def _get_buffer(number: object, view: int, flags: int) -> int:
    """Gives the element's place in its array, or a copy of its old value if the array has had another since."""
    place, as_read = vars(number)["place"], vars(number)["as_read"]
    return int(_get_buffer_of(place if place.tobytes() == as_read.tobytes() else as_read, view, flags))


# Before Python 3.12, only the C API can give a class a buffer.
_SPEC = _TypeSpec(
    b"cppyy_cuda.Referable", 0, 0, _MAY_BE_A_BASE, (_Slot * 2)(_Slot(_GET_BUFFER_SLOT, _GetBuffer(_get_buffer)))
)
_Referable = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(("PyType_FromSpec", ctypes.pythonapi))(
    ctypes.byref(_SPEC)
)


@functools.lru_cache(maxsize=16)
def _element_type(dtype: np.dtype[np.generic]) -> type:
    """cppyy takes only Python's own integers, and deduces a template's argument from `__cpp_name__`."""
    number = dtype.type if dtype.kind == "f" else int
    return type(dtype.name, (_Referable, number), {"__cpp_name__": cpp.BY_CODE[dtype.str[1:]].name})


def is_referable(item: object) -> bool:
    """Says whether this item of an array is a number of a type that `element` takes."""
    return isinstance(item, np.integer | np.float32 | np.float64)


def element(array: np.ndarray, index: object) -> object:
    """Returns the number `array[index]`, such that a write through a reference to it changes the array."""
    place = np.asarray(array)[(*(index if isinstance(index, tuple) else (index,)), ...)]
    number = _element_type(place.dtype)(place.item())
    number.place, number.as_read = place, place.copy()
    return number
