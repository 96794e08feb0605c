"""Kernel time of each contender over hand-written CUDA, in one process and on the same data. Needs nvcc."""

import re
import statistics
from concurrent.futures import ThreadPoolExecutor

import compiler
import numpy as np
from cuda.core import Device, LaunchConfig, ObjectCode, launch
from numba import cuda
from spread import spread

import cppyy_cuda
from kernels import ours, pure_numba, wrapped
from kernels.workloads import BLOCK, WORKLOADS, nvcc

ROUNDS, LAUNCHES = 7, 10
MOST = 1.05  # This is the target for both of our columns.
UNFUSED_RIVAL, OURS = "`nvcc -fmad=false`, ms", "cppyy_cuda"
RIVAL, OURS_FUSED = "`nvcc`, ms", "cppyy_cuda, `fma=True`"
NUMBA, WRAPPED, NUMBAST = "Pure Numba", "`declare_device` wrappers", "Numbast"
COLUMNS = UNFUSED_RIVAL, OURS, RIVAL, OURS_FUSED, NUMBA, WRAPPED, NUMBAST
# Each contender is compared with the hand-written kernel that rounds as it does.
RIVAL_OF = {OURS: UNFUSED_RIVAL} | dict.fromkeys((OURS_FUSED, NUMBA, WRAPPED, NUMBAST), RIVAL)
HEADER = f"| Workload | {' | '.join(COLUMNS)} |\n|---{'|---' * len(COLUMNS)}|"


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
    described = {"shape": like.shape, "strides": like.strides, "typestr": like.dtype.str, "version": 3}
    memory = compiler.cuda.from_cuda_array_interface(described | {"data": (address(array), False)}, array).gpu_data
    return compiler.cuda.devicearray.DeviceNDArray(like.shape, like.strides, like.dtype, gpu_data=memory)


def contenders(key, on_host, arrays, unfused_rivals, rivals, wrappers, numbast):
    workload = WORKLOADS[key]
    n, blocks = np.int32(workload.threads), workload.threads // BLOCK

    def compiled(kernel, arguments):
        configuration, stream = LaunchConfig(grid=blocks, block=BLOCK), Device().default_stream
        return lambda: launch(stream, configuration, kernel, n, *arguments)

    def jitted(function, views, **options):
        kernel, arguments = compiler.cuda.jit(function, **options)[blocks, BLOCK], list(map(alias, arrays, views))
        return lambda: kernel(n, *arguments)

    def by_nvcc(cubin):
        kernel = ObjectCode.from_cubin(cubin).get_kernel(workload.rival)
        return compiled(kernel, [*map(address, arrays), *map(np.int64, workload.layout)])

    def by_us(fma):
        cppyy_cuda.configure(fma=fma)
        run = jitted(ours.KERNELS[key], ours.with_structs(workload, on_host))
        run()  # The first launch links it, under that setting.
        return run

    flat = [array.ravel() for array in on_host] if workload.struct else on_host
    runs = {
        UNFUSED_RIVAL: by_nvcc(unfused_rivals),
        OURS: by_us(fma=False),
        RIVAL: by_nvcc(rivals),
        OURS_FUSED: by_us(fma=True),
    }
    if compiler.IS_MLIR:  # The other contenders are numba-cuda's.
        return runs
    runs[NUMBA] = jitted(pure_numba.KERNELS[key], flat)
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

    def agree(got, expected):
        # Rounding may move a ray across an edge.
        return np.isclose(got, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max()).mean() >= 0.999

    results = {name: result(run) for name, run in runs.items()}
    return [name for name in runs.keys() & RIVAL_OF if not agree(results[name], results[RIVAL_OF[name]])]


def prepared(key, *built):
    """Compiles a workload's contenders. Gives a function that launches each, and those whose results are wrong."""
    generator, workload = np.random.default_rng(0), WORKLOADS[key]
    on_host = workload.arrays(lambda *shape: generator.random(shape, np.float32), workload.threads)
    arrays = [cuda.to_device(array) for array in on_host]
    runs = contenders(key, on_host, arrays, *built)
    return runs, disagreeing(runs, on_host[0], arrays[0])


def row(key, runs, wrong):
    """Times the contenders and prints their row. Gives whether all are right, and ours meet the target."""
    rounds = [{name: milliseconds(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    ratios = {name: [times[name] / times[RIVAL_OF[name]] for times in rounds] for name in runs.keys() & RIVAL_OF}
    cells = {name: f"{statistics.median(times[name] for times in rounds):.3f}" for name in (UNFUSED_RIVAL, RIVAL)}
    cells |= {name: spread(each) for name, each in ratios.items()} | dict.fromkeys(wrong, "wrong results")
    print("|", " | ".join([WORKLOADS[key].name, *(cells.get(name, "") for name in COLUMNS)]), "|", flush=True)
    return not wrong and all(statistics.median(ratios[name]) <= MOST for name in (OURS, OURS_FUSED))


def hand_written(arch):
    """Gives the hand-written kernels' cubin without fusing and with it, and the wrappers' LTO-IR."""
    builds = [
        (f"sm_{arch}", "-cubin", "-fmad=false"),
        (f"sm_{arch}", "-cubin"),
        (f"lto_{arch}", "-fatbin", "-rdc=true", "-DWRAPPERS"),
    ]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda options: nvcc(*options), builds))


def report(keys, numbast):
    """Prints the table. Gives whether all results agree, and ours meet the target."""
    cuda.current_context()
    built = hand_written(Device().arch)
    print(f"{Device().name}\n\n{HEADER}")
    return all([row(key, *prepared(key, *built, numbast)) for key in keys])
