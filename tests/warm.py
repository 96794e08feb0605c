"""Importing this does the set-up that Numba does for its first kernel, so that each fork need not. It starts no CUDA."""

import cppyy_cuda  # noqa: F401  # isort: skip
from numba.cuda.descriptor import cuda_target

cuda_target.typing_context.refresh()
cuda_target.target_context.refresh()
