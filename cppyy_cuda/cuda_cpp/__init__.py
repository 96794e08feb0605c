"""CUDA C++ that Cling cannot parse: a unit of its own, about which NVRTC answers the questions."""
