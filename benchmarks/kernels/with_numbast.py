"""Builds Numbast's kernels as cubins, for `run.py --numbast FOLDER`, and prints its time for a small kernel.

It needs no GPU, and runs in Numbast's own environment, with Clang 20's clang++ on the PATH:

    pip install numbast "numba-cuda[cu13]" "cuda-toolkit[nvcc,crt,curand]==13.2.*"
    cd benchmarks && python -m kernels.with_numbast FOLDER
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numba
import numpy as np
from ast_canopy import parse_declarations_from_source
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda, float32, int32
from numba.cuda.cudadrv import nvrtc
from numbast import MemoryShimWriter, bind_cxx_function_templates, bind_cxx_functions

from kernels import shapes
from kernels.workloads import BLOCK, CPP, WORKLOADS, perlin_for_devices


def bind(header, name, arch):
    """The function, and the writer of its shims."""
    found = parse_declarations_from_source(str(header), [str(header)], f"sm_{arch}", bypass_parse_error=True)
    shims = MemoryShimWriter(f'#include "{header}"\nnamespace work {{}}\nusing namespace work;')  # its shims drop it
    if plain := [function for function in found.functions if function.name == name]:
        return bind_cxx_functions(shims, plain[:1])[0], shims
    templates = [template for template in found.function_templates if template.function.name == name]
    return bind_cxx_function_templates(function_templates=templates, shim_writer=shims)[0], shims


def cubin(kernel, shims, signature, arch):
    cc = divmod(arch, 10)
    own, _ = cuda.compile_all(kernel, signature, device=False, abi="numba", cc=cc, output="ltoir")
    parts = [ObjectCode.from_ltoir(bytes(part)) for part in own]
    parts += [nvrtc.compile(source.data, "shims.cu", cc, ltoir=True)[0] for source in shims.links()]
    return bytes(
        Linker(*parts, options=LinkerOptions(arch=f"sm_{arch}", link_time_optimization=True)).link("cubin").code
    )


def small_kernel(folder, n, arch):
    header = Path(folder, f"small{n}.cuh")
    header.write_text(f"__device__ double small{n}(double x) {{ return x * x + {n}; }}")
    start = time.perf_counter()
    small, shims = bind(header, f"small{n}", arch)

    def kernel(out):
        out[0] = small(out[1])

    cubin(kernel, shims, (numba.float64[::1],), arch)
    return time.perf_counter() - start


def kernels(folder, arch):
    """The workloads whose C++ takes and gives only numbers."""
    for key, header, name in (
        ("saxpy", CPP / "workloads.h", "axpy"),
        ("grid_stride", CPP / "workloads.h", "axpy"),
        ("options", CPP / "workloads.h", "black_scholes"),
        ("reduction", CPP / "device_libraries.cuh", "block_sum"),
    ):
        function, shims = bind(header, name, arch)
        yield key, getattr(shapes, key)(function), shims
    noise, shims = bind(perlin_for_devices(folder), "stb_perlin_noise3", arch)
    no = int32(0)
    yield "perlin", shapes.perlin(cuda.jit(device=True)(lambda x, y: noise(x, y, float32(0.5), no, no, no))), shims


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arch", type=int, default=90)
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    device = SimpleNamespace(compute_capability=divmod(given.arch, 10))
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("numba.cuda.compiler.get_current_device", lambda: device),
        mock.patch("numba.cuda.dispatcher.get_current_device", lambda: device),
    ):
        times = [small_kernel(scratch, n, given.arch) for n in range(6)]
        print(f"A small kernel, from source to cubin: {1e3 * statistics.median(times[1:]):.0f} ms")
        for key, kernel, shims in kernels(scratch, given.arch):
            arrays = WORKLOADS[key].arrays(lambda *shape: np.zeros(shape, "f4"), BLOCK)
            signature = int32, *map(numba.typeof, arrays)
            (given.folder / f"{key}.cubin").write_bytes(cubin(kernel, shims, signature, given.arch))


if __name__ == "__main__":
    main()
