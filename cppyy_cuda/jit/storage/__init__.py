"""Where each C++ object of a function lives."""
