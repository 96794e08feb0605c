"""The `cuda` with which our kernels are compiled: numba-cuda's, or numba-cuda-mlir's with the variable below."""

import importlib
import os

IS_MLIR = os.environ.get("CPPYY_CUDA_BENCHMARK_MLIR") == "1"
cuda = importlib.import_module("numba_cuda_mlir.cuda" if IS_MLIR else "numba.cuda")
