"""A kernel after Numba has lowered it: its link, launch, cache and pickle."""
