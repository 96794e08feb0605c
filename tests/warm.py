"""Importing this does the imports and the set-up of a first kernel, so that each fork need not. It starts no CUDA."""

import cppyy_cuda  # isort: skip
from numba.cuda.descriptor import cuda_target

import cppyy_cuda.api.compile
import cppyy_cuda.cuda_cpp.cuda_in_cling
import cppyy_cuda.link.build  # noqa: F401

cuda_target.typing_context.refresh()
cuda_target.target_context.refresh()
