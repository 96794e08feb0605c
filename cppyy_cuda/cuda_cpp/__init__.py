"""Supports CUDA C++: its built-in names in `cppyy.cppdef`, and `cudadef` for what Cling cannot parse.

`cuda_in_cling` prepares Cling for the first. For the second, start at `define`, which is `cudadef` itself:

- `library` holds all `cudadef` source and runs NVRTC on it, with the include path from `headers`.
- `oracle` asks NVRTC what Cling is asked about other code: what a name is, and what type a call has.
- `cuda_unit` compiles a kernel's calls into that source.
- `host_parts` sets aside the host code of a whole .cu file, with the help of `cu_files`, `directives` and
  `placeholder_declarations`.
"""
