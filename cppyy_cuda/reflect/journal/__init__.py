"""The C++ that cppyy has accepted."""
