"""CUDA's names in Cling and in `cppyy.gbl`.

`intrinsics.py` and `runtime_api.py` give Cling placeholder declarations of CUDA's built-ins and of its runtime, so that
a `cppdef` may use them. `cudadef_names.py` makes the names that only NVRTC knows attributes of `cppyy.gbl`.
"""
