"""Turns one resolved call into a shim: an `extern "C"` function with Numba's calling convention that evaluates it.

Start with `shim.py`, which gives the signature and the source for both the device and the host. `host.py` has Cling
compile a shim for `@njit`. `layout_check.py` generates the assertions that the device lays classes out as the host
does.
"""
