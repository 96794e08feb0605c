"""All that depends on the internals of one Numba."""
