"""`dtype`: a C++ class comes in, and the NumPy dtype with its layout goes out. `reflect/dtypes.py` makes it."""

import numpy as np

from cppyy_cuda.api import public
from cppyy_cuda.reflect import dtypes, entities


@public
def dtype(cls: object) -> np.dtype[np.void]:
    """Returns the structured NumPy dtype of a C++ class, from cppyy or from `cudadef`.

    In compiled code the elements of an array of this dtype are objects of that class, with its methods. Bit-fields and
    the rest of a union appear as bytes. A kernel may call this too, as in `cuda.shared.array(32, dtype(cls))`.

    Raises `TypeError` if `cls` is no C++ class, or if NumPy could not hold its objects: for example, if it has virtual
    functions, a destructor or a reference member.
    """
    return dtypes.of_class(entities.class_of(cls))
