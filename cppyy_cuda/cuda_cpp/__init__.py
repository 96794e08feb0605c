"""CUDA C++: its built-in names in `cppdef`, and `cudadef` for what Cling cannot parse, about which NVRTC is asked."""
