"""The hooks in numba-cuda that come after lowering, and the other uses of its private names.

linking.py lets us add code to a kernel's link, kernels.py wraps the compilation and the launch of a kernel, and
caching.py takes over `cache=True`. offline.py compiles with no GPU. device_builtins.py has the few functions and types
that only device code has, and numpy_compat.py keeps numba-cuda working with NumPy 2.5.
"""
