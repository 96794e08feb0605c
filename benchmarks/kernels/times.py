"""Kernel time of each contender over hand-written CUDA, in one process and on the same data. Needs nvcc."""

import re
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from cuda.core import Device, LaunchConfig, ObjectCode, launch
from numba import cuda
from spread import spread

from kernels import ours, pure_numba, wrapped
from kernels.workloads import BLOCK, WORKLOADS, nvcc

ROUNDS, LAUNCHES = 7, 10
RIVAL, OURS, NUMBA, WRAPPED, NUMBAST = (
    "Hand-written, ms",
    "cppyy_cuda",
    "Pure Numba",
    "`declare_device` wrappers",
    "Numbast",
)
CONTENDERS = OURS, NUMBA, WRAPPED, NUMBAST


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


def address(array):
    return array.__cuda_array_interface__["data"][0]


def as_numba_passes(array):
    return [0, 0, *map(np.int64, (array.size, array.dtype.itemsize, address(array), *array.shape, *array.strides))]


def alias(array, like):
    """The same device memory, with the dtype and shape of a host array."""
    return cuda.devicearray.DeviceNDArray(like.shape, like.strides, like.dtype, gpu_data=array.gpu_data)


def contenders(key, on_host, arrays, rivals, wrappers, numbast):
    workload = WORKLOADS[key]
    n, blocks = np.int32(workload.threads), workload.threads // BLOCK

    def compiled(kernel, arguments):
        configuration, stream = LaunchConfig(grid=blocks, block=BLOCK), Device().default_stream
        return lambda: launch(stream, configuration, kernel, n, *arguments)

    def jitted(function, views, **options):
        kernel, arguments = cuda.jit(function, **options)[blocks, BLOCK], list(map(alias, arrays, views))
        return lambda: kernel(n, *arguments)

    flat = [array.ravel() for array in on_host] if workload.struct else on_host
    runs = {
        RIVAL: compiled(rivals.get_kernel(workload.rival), [*map(address, arrays), *map(np.int64, workload.layout)]),
        OURS: jitted(ours.KERNELS[key], ours.with_structs(workload, on_host)),
        NUMBA: jitted(pure_numba.KERNELS[key], flat),
    }
    if key in wrapped.KERNELS:
        runs[WRAPPED] = jitted(wrapped.KERNELS[key], flat, link=[cuda.Fatbin(wrappers)])
    if numbast and (path := numbast / f"{key}.cubin").is_file():
        entry = re.search(rb"\.nv\.constant0\.(_ZN\w+)", code := path.read_bytes())[1].decode()
        arguments = [word for array in arrays for word in as_numba_passes(array)]
        runs[NUMBAST] = compiled(ObjectCode.from_cubin(code).get_kernel(entry), arguments)
    return runs


def disagreeing(runs, start, out):
    def result(run):
        out.copy_to_device(start)
        run()
        return out.copy_to_host().ravel()[:: max(1, out.size >> 20) | 1]

    expected = result(runs[RIVAL])
    tolerance = {"rtol": 1e-3, "atol": 1e-4 * np.abs(expected).max()}
    # Rounding may move a ray across an edge.
    return [name for name, run in runs.items() if np.isclose(result(run), expected, **tolerance).mean() < 0.999]


def row(key, *built):
    generator, workload = np.random.default_rng(0), WORKLOADS[key]
    on_host = workload.arrays(lambda *shape: generator.random(shape, np.float32), workload.threads)
    arrays = [cuda.to_device(array) for array in on_host]
    runs = contenders(key, on_host, arrays, *built)
    wrong = disagreeing(runs, on_host[0], arrays[0])
    rounds = [{name: milliseconds(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    cells = {name: spread([times[name] / times[RIVAL] for times in rounds]) for name in runs}
    cells |= dict.fromkeys(wrong, "wrong results")
    rival = f"{statistics.median(times[RIVAL] for times in rounds):.3f}"
    print("|", " | ".join([workload.name, rival, *(cells.get(name, "") for name in CONTENDERS)]), "|", flush=True)
    return not wrong


def report(keys, numbast):
    """Gives whether all results agree."""
    cuda.current_context()
    arch = Device().arch
    with ThreadPoolExecutor() as pool:
        rivals = pool.submit(nvcc, f"sm_{arch}", "-cubin")
        wrappers = pool.submit(nvcc, f"lto_{arch}", "-fatbin", "-rdc=true", "-DWRAPPERS")
    built = ObjectCode.from_cubin(rivals.result()), wrappers.result(), numbast
    print(f"{Device().name}\n\n| Workload | {' | '.join([RIVAL, *CONTENDERS])} |\n|---|---|---|---|---|---|")
    return all([row(key, *built) for key in keys])
