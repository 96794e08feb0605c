"""`ufunc`: a C++ or Python function of elements, applied to whole arrays on the GPU or on the host.

Start with `function.py`, which `api/ufunc_calls.py` extends for users. One call goes through these steps:

1. `operands.py` tells arrays from other arguments, and `core_dimensions.py` splits their shapes by the signature.
2. `callees.py` resolves the call of one element, and gives an `ElementCall`. `results.py` describes what that gives,
   and `resolution.py` keeps each one for later calls.
3. `application.py` makes the outputs, and `staging.py` copies each array that the loop cannot use as it is.
4. `device_loops.py` or `host_loops.py` compiles and runs the loop, whose parameters and body come from `loops.py`.
   `places.py` has the memory of each.

`shortcuts.py` remembers the outcome of those steps for the next call with arrays of the same kind and shape.
`overrides.py` hands a call to pandas, xarray or Dask. `derivatives.py` makes the functions behind `grad=`, with
`differences.py` and `on_the_stack.py`. `exporting.py` wraps a function for `export`.
"""
