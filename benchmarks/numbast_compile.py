"""The time from a small function's source to a kernel's LTO-IR, with Numbast. It runs in Numbast's own environment:

pip install numbast "numba-cuda[cu13]" "cuda-toolkit[nvcc,crt,curand]==13.2.*", and Clang 20's clang++ on the PATH
"""

import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from ast_canopy import parse_declarations_from_source
from numba import cuda, float64
from numbast import MemoryShimWriter, bind_cxx_functions


def small_kernel(header, n):
    header.write_text(f"__device__ double small{n}(double x) {{ return x * x + {n}; }}")
    start = time.perf_counter()
    functions = parse_declarations_from_source(str(header), [str(header)], "sm_90").functions
    (small,) = bind_cxx_functions(MemoryShimWriter(f'#include "{header}"'), functions)

    def kernel(out):
        out[0] = small(out[1])

    cuda.compile_all(kernel, (float64[::1],), device=False, abi="numba", cc=(9, 0), output="ltoir")
    return time.perf_counter() - start


if __name__ == "__main__":
    device = SimpleNamespace(compute_capability=(9, 0))
    with tempfile.TemporaryDirectory() as folder, mock.patch("numba.cuda.compiler.get_current_device", lambda: device):
        times = [small_kernel(Path(folder, f"small{n}.cuh"), n) for n in range(6)]
    print(f"{1e3 * statistics.median(times[1:]):.0f} ms")
