"""Makes Numba compile Python that uses C++: it types each use, lowers it to a call of a shim, and places each object.

In comes a function's IR, inside Numba's own pipeline. Out goes LLVM IR that calls shims, and a code library that
carries what those need of the link. The same code serves `cuda.jit` and `njit`. The `njit` form of a function is called
its CPU twin, and its shims are compiled by Cling.

Start with passes.py, which lists our steps in order, and types.py. Each folder uses only those above it:

    backends/     all that depends on the private names of one Numba, and the types of its objects
    inference/    what each operation on C++ values means, and so its Numba type
    lowering/     typed operations to calls of shims; counted loops; inlining
    storage/      where each C++ object lives, and when it is destroyed
    kernel/       a lowered kernel's link, launch, cache and pickle

The folders share body.py (a function's IR), types.py and values.py (Numba's view of C++ things), refusals.py (errors),
references.py (what a function names) and need_markers.py. Under Numba's simulator, simulator.py replaces it all.
"""
