"""Runs a kernel with one thread for each row, and the same C++ in a loop on one core of the host."""

import time

import numba
import numpy as np
from numba import cuda
from timing import milliseconds

import cppyy_cuda


def compare(kernel, on_host, given, *results, tolerance=1e-12):
    start = time.perf_counter()
    cppyy_cuda.compile(kernel, tuple(map(numba.typeof, (given, *results))))
    print(f"{kernel.__name__}: compiled in {time.perf_counter() - start:.1f} s")
    if not cuda.is_available():
        return print("  No GPU, so it was not run.")
    on_host(given, *results, 1)  # cppyy compiles the loop at its first call
    start = time.perf_counter()
    on_host(given, *results, len(given))
    host_ms = 1e3 * (time.perf_counter() - start)
    arrays = [cuda.to_device(given), *map(cuda.device_array_like, results)]
    gpu_ms = milliseconds(lambda: kernel[-(-len(given) // 128), 128](*arrays), repeats=5)
    error = max(
        (np.linalg.norm(ours.copy_to_host() - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)).max()
        for ours, theirs in zip(arrays[1:], results, strict=True)
    )
    assert error <= tolerance, error
    print(
        f"  {len(given)} calls agree to {error:.1e}, and take {gpu_ms:.3f} ms: "
        f"{host_ms / gpu_ms:.0f} times as fast as one core"
    )
