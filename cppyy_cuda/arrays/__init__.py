"""The arrays of NumPy, CuPy, PyTorch, Numba and other libraries, as addresses, strides and streams.

`views.py` has the record that stands for any array, and the arithmetic of strides. `libraries.py` makes those records,
and makes new arrays of each library. `outlining.py` sums up all the arguments of a launch. `ufunc` and `kernel` use
the three.
"""
