"""`kernel`, `ufunc` and exported functions, each beside the same C++ in a kernel that nvcc has compiled."""

import functools
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from overheads import measuring
from overheads.measuring import define, ratios, seconds

apart = functools.partial(measuring.apart, __name__)
COUNT, BLOCK = 1 << 26, 256
SOURCE = """
__host__ __device__ inline double wave(double x) { return exp(-x * x) * cos(3 * x) + sqrt(x); }
extern "C" __global__ void __launch_bounds__(256) waves(const double* x, double* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = wave(x[i]);
}
"""
CALLING = "def kernel(x, y):\n    i = cuda.grid(1)\n    if i < x.size:\n        y[i] = wave(x[i])"


def milliseconds(run):
    """The launches queue up behind each other, so Python's share is hidden."""
    from numba import cuda

    events = [cuda.event() for _ in range(11)]
    for event in (*events[:3], *events):
        run()
        event.record()
    events[-1].synchronize()
    return statistics.median(map(cuda.event_elapsed_time, events, events[1:]))


def exported_to(folder):
    import cppyy_cuda  # isort: skip
    import numba

    cppyy_cuda.export(Path(folder, "waves"), {"wave": (measuring.cppdef(SOURCE).wave, (numba.float64,))})


def beside_nvcc(interface):
    import cppyy_cuda  # isort: skip
    import cupy
    import numpy as np
    from numba import cuda

    x, expected, y = cupy.random.random(COUNT), cupy.zeros(COUNT), cupy.zeros(COUNT)
    on_device, grid = [cuda.as_cuda_array(array, sync=False) for array in (x, y)], COUNT // BLOCK
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "waves.cu").write_text(SOURCE)
        subprocess.run(["nvcc", "-O3", "-fmad=false", "-cubin", "-arch=native", "waves.cu"], cwd=folder, check=True)
        by_nvcc = cupy.RawModule(path=f"{folder}/waves.cubin").get_function("waves")
        if interface == "kernel":
            run = functools.partial(cppyy_cuda.kernel(measuring.cppdef(SOURCE).waves)[grid, BLOCK], *on_device, COUNT)
        elif interface == "ufunc":
            run = functools.partial(cppyy_cuda.ufunc(measuring.cppdef(SOURCE).wave), x, out=y)
        else:
            exported_to(folder)
            sys.path.insert(0, folder)
            kernel = cuda.jit(define(CALLING, cuda=cuda, wave=__import__("waves").wave))
            run = functools.partial(kernel[grid, BLOCK], *on_device)
        rival = functools.partial(by_nvcc, (grid,), (BLOCK,), (x, expected, np.int32(COUNT)))
        pairs = [(milliseconds(run) / 1e3, milliseconds(rival) / 1e3) for _ in range(7)]
    assert cupy.allclose(y, expected, rtol=1e-12)
    return pairs


def first_call(folder):
    """Without a folder, the function is written in Python."""
    import math

    from numba import cuda

    measuring.mend_numba_alone()
    sys.path.insert(0, folder)
    in_python = cuda.jit(device=True)(lambda x: math.exp(-x * x) * math.cos(3 * x) + math.sqrt(x))
    wave, x = __import__("waves").wave if folder else in_python, cuda.device_array(8)
    return seconds(lambda: (cuda.jit(define(CALLING, cuda=cuda, wave=wave))[1, 8](x, x), cuda.synchronize()))


def first_calls():
    with tempfile.TemporaryDirectory() as folder:
        apart(f"exported_to({folder!r})")
        return [(apart(f"first_call({folder!r})"), apart("first_call('')")) for _ in range(3)]


INTERFACES = {
    "`kernel(f)`, over the same kernel from nvcc": lambda: ratios(apart("beside_nvcc('kernel')")),
    "`ufunc(f)`, over that kernel": lambda: ratios(apart("beside_nvcc('ufunc')")),
    "A kernel that calls an exported function, over that kernel": lambda: ratios(apart("beside_nvcc('export')")),
    "Its first call in a new process, over a pure Numba kernel's": lambda: ratios(first_calls()),
}
