"""Records the C++ given to cppyy, and asks Cling about types, calls and layouts."""
