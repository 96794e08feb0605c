"""Runs NVRTC, and holds the headers that let it compile the host's C++.

compiler.py runs it, diagnostics.py parses and classifies its messages, and symbols.py demangles the names in its
output. headers.py makes the include path of device code, with the replacement headers of headers/ in it: cxx/ for parts
of libstdc++, libc/ for the C library, c/ for files written in C, and cppyy_cuda/ for what generated code calls.
"""
