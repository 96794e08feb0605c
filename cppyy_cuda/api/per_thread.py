"""`per_thread`: an instance comes in, and goes out marked as one that each thread has a copy of."""

import cppyy

from cppyy_cuda.api import public
from cppyy_cuda.marshal.per_thread import PerThread
from cppyy_cuda.reflect import proxies


@public
def per_thread(obj: object) -> PerThread:
    """Gives each thread its own copy of a C++ instance and of all that it points to, starting from the host's values.

    Pass the result to a kernel in place of the instance, name it in one, or give one of its methods to `ufunc`. A
    thread may change and resize its copy, and the changes are dropped. Only what the kernel may write is copied.

    Raises `TypeError` if `obj` is no instance, and `ValueError` if it is a null pointer.
    """
    if isinstance(obj, PerThread):
        return obj
    if not isinstance(obj, proxies.Instance):
        raise TypeError(f"per_thread takes an instance of a C++ class, not {type(obj).__name__}")
    if not cppyy.addressof(obj):
        raise ValueError(f"per_thread takes an instance, and this {type(obj).__name__} is a null pointer")
    return PerThread(obj)
