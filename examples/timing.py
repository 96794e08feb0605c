"""Times kernels, and builds the hand-written CUDA kernels that the examples compare themselves with."""

import statistics

from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
from numba import cuda


def milliseconds(run, repeats=21):
    """The median time on the GPU. The launches queue up behind each other, so Python's share is hidden."""
    events = [cuda.event() for _ in range(repeats + 1)]
    for _ in range(5):
        run()
    for event in events:
        run()
        event.record()
    events[-1].synchronize()
    return statistics.median(map(cuda.event_elapsed_time, events, events[1:]))


def hand_written(source, grid, block, *options):
    """A function that launches `kernel` of this CUDA C++. Device arrays pass as pointers."""
    cuda.current_context()
    device = Device()
    settings = ProgramOptions(
        arch=f"sm_{device.arch}", std="c++20", device_as_default_execution_space=True, include_path=options
    )
    kernel = Program(source, "c++", settings).compile("cubin").get_kernel("kernel")
    configuration = LaunchConfig(grid=grid, block=block)

    def run(*arguments):
        plain = [a.__cuda_array_interface__["data"][0] if cuda.is_cuda_array(a) else a for a in arguments]
        launch(device.default_stream, configuration, kernel, *plain)

    return run
