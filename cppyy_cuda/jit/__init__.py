"""Numba types, typing, lowering, the late link and launches. Only this package imports Numba."""
