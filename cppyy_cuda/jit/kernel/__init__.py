"""What happens to a kernel after Numba has lowered it.

link.py             turns the needs that its code library carries into device code: start here
launch.py           passes instances and globals at each launch
direct.py           launches with parameters that are numbers already, for `ufunc` and `kernel`
global_heads.py     the launch bounds and the cluster of a `__global__` function
cache.py            `cache=True`
pickling.py         a pickled kernel carries its C++
standalone.py       complete PTX or LTO-IR, for code that others link and launch
ltoir_modules.py    the small modules that link.py and standalone.py add to a link
raw_arrays.py       uses memory at plain addresses, for `ufunc` and `export`
"""
