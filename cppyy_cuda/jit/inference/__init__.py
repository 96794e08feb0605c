"""What each operation on C++ values means, and so its Numba type."""
