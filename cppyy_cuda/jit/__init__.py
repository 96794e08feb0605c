"""All that touches Numba. Only this package and numba_ext.py import it."""
