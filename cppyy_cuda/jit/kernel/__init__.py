"""What happens to a kernel after Numba has lowered it.

link.py             turns the needs that its code library carries into device code: start here
launch.py           passes instances and globals at each launch
cache.py            `cache=True`
pickling.py         a pickled kernel carries its C++
standalone.py       complete PTX or LTO-IR, for code that others link and launch
ltoir_modules.py    the small modules that link.py and standalone.py add to a link
raw_arrays.py       makes arrays from plain numbers, for `ufunc` and `export`
"""
