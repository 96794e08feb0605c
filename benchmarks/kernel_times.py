"""Kernel time of each contender over hand-written CUDA, in one process and on the same data. Needs nvcc."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernels
import numpy as np
from cuda.core import Device, LaunchConfig, ObjectCode, launch
from numba import cuda

BLOCK, ROUNDS, LAUNCHES = 256, 7, 10
CONTENDERS = ("ours", "numba", "wrapped")


def nvcc(arch, *options):
    folders = [*os.environ.get("CPLUS_INCLUDE_PATH", "").split(":"), "/usr/include"]
    stb = next(path for folder in folders if (path := Path(folder, "stb/stb_perlin.h")).is_file()).read_text()
    stb = re.sub(r"(?m)^((?:extern|static) )?(?=(?:float|int|unsigned char) stb_)", r"\1__device__ ", stb)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "perlin.cuh").write_text(f"#define STB_PERLIN_IMPLEMENTATION\n{stb}")
        flags = ["-std=c++17", "-O3", "-w", "--expt-relaxed-constexpr", f"-arch={arch}", f"-I{folder}", *options]
        subprocess.run(["nvcc", *flags, "-o", f"{folder}/out", kernels.HERE / "hand_written.cu"], check=True)
        return Path(folder, "out").read_bytes()


def milliseconds(run):
    """The launches queue up behind the first, which hides Python's share."""
    start, end = cuda.event(), cuda.event()
    run()
    run()
    start.record()
    for _ in range(LAUNCHES):
        run()
    end.record()
    end.synchronize()
    return cuda.event_elapsed_time(start, end) / LAUNCHES


def contenders(workload, arrays, rivals, wrappers):
    n, blocks = np.int32(workload.threads), workload.threads // BLOCK
    pointers = [array.__cuda_array_interface__["data"][0] for array in arrays]
    rival, configuration, stream = (
        rivals.get_kernel(workload.rival),
        LaunchConfig(grid=blocks, block=BLOCK),
        Device().default_stream,
    )
    runs = {"cuda": lambda: launch(stream, configuration, rival, n, *pointers)}
    for name in (name for name in CONTENDERS if getattr(workload, name)):
        kernel = cuda.jit(getattr(workload, name), link=[cuda.Fatbin(wrappers)] * (name == "wrapped"))[blocks, BLOCK]
        given = [array.view("f4") if name != "ours" and array.dtype.fields else array for array in arrays]
        runs[name] = lambda kernel=kernel, given=given: kernel(n, *given)
    return runs


def measure(workload, rivals, wrappers):
    generator = np.random.default_rng(0)
    on_host = workload.arrays(lambda *shape: generator.random(shape, np.float32), workload.threads)
    arrays = [cuda.to_device(array) for array in on_host]
    runs, expected = contenders(workload, arrays, rivals, wrappers), None
    for name, run in runs.items():
        arrays[0].copy_to_device(on_host[0])
        run()
        result = arrays[0].copy_to_host().ravel()
        result = (result.view("f4") if result.dtype.fields else result)[:: max(1, result.size >> 20) | 1]
        expected = result if expected is None else expected
        # Rounding may move a ray across an edge.
        assert np.isclose(result, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max()).mean() > 0.999, name
    rounds = [{name: milliseconds(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    cells = [f"{statistics.median(times['cuda'] for times in rounds):.3f}"]
    for name in CONTENDERS:
        ratios = sorted(times[name] / times["cuda"] for times in rounds if name in times)
        cells.append(f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})" if ratios else "")
    return cells


def main():
    cuda.current_context()
    arch = Device().arch
    with ThreadPoolExecutor() as pool:
        built = (
            pool.submit(nvcc, f"sm_{arch}", "-cubin"),
            pool.submit(nvcc, f"lto_{arch}", "-fatbin", "-rdc=true", "-DWRAPPERS"),
        )
    rivals, wrappers = ObjectCode.from_cubin(built[0].result()), built[1].result()
    print(f"{Device().name}\n\n| Workload | Hand-written, ms | cppyy_cuda | Pure Numba | `declare_device` wrappers |")
    print("|---|---|---|---|---|")
    for workload in (w for w in kernels.WORKLOADS if all(word in w.name for word in sys.argv[1:])):
        print("|", " | ".join([workload.name, *measure(workload, rivals, wrappers)]), "|", flush=True)


if __name__ == "__main__":
    main()
