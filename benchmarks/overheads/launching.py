"""What a launch costs on the host, and a first launch from the cache."""

import functools
import os
import tempfile
import time

from numba import cuda

from overheads import measuring
from overheads.measuring import cppdef, define, mend_numba_alone, ratios, seconds

apart = functools.partial(measuring.apart, __name__)
ROUNDS, BATCHES, LAUNCHES = 7, 30, 100


def batch(expression, value):
    """A function that gives the time for one launch of many, of a kernel that stores `expression` of `x`."""
    kernel, out = cuda.jit(define(f"def kernel(out, x): out[0] = {expression}"))[1, 1], cuda.device_array(1)

    def run():
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            kernel(out, value)
        cuda.synchronize()
        return (time.perf_counter() - start) / LAUNCHES

    return run


def best_in_turns(*batches):
    return tuple(map(min, zip(*([run() for run in batches] for _ in range(BATCHES)), strict=True)))


def instance_launches():
    batches = batch("x.a", cppdef("struct Line { double a, b; };").Line(1, 2)), batch("x", 1.0)
    return [best_in_turns(*batches) for _ in range(ROUNDS)]


def resident_launches():
    import cppyy_cuda

    vector = cppdef("#include <vector>").std.vector["double"]
    batches = [batch("x[5]", cppyy_cuda.to_device(vector(size))) for size in (12_500_000, 128)]
    return [best_in_turns(*batches) for _ in range(ROUNDS)]


@functools.cache
def plain_batch(with_us):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cppdef("int unused;") if with_us else mend_numba_alone()
    return batch("x", 1)


def plain_launches():
    """Two processes take turns on one core, so that both meet the same noise."""
    with measuring.process(__name__) as ours, measuring.process(__name__) as alone:
        return best_in_turns(lambda: ours("plain_batch(True)()"), lambda: alone("plain_batch(False)()"))


def cached_first_call(with_cpp, warmed):
    square = cppdef("double square(double x) { return x * x; }").square if with_cpp else mend_numba_alone()

    def kernel(out):
        out[0] = square(out[1])

    def twin(out):
        out[0] = out[1] * out[1]

    out = cuda.device_array(2)
    if warmed:
        cuda.jit(lambda out: None)[1, 1](out)
    return seconds(lambda: (cuda.jit(kernel if with_cpp else twin, cache=True)[1, 1](out), cuda.synchronize()))


def cached_first_calls(warmed):
    with tempfile.TemporaryDirectory() as cache:
        pairs = [[apart(f"cached_first_call({cpp}, {warmed})", cache) for cpp in (True, False)] for _ in range(4)]
    return pairs[1:]  # the first fills the caches


LAUNCHING = {
    "First call in a new process with `cache=True` warm, over pure Numba's": lambda: ratios(cached_first_calls(False)),
    "The same once another kernel has set up Numba's compiler": lambda: ratios(cached_first_calls(True)),
    "Launch with an instance, over one with a scalar": lambda: ratios(apart("instance_launches()")),
    "Launch with a `to_device` table of 100 MB, over 1 KB": lambda: ratios(apart("resident_launches()")),
    "Launch of a kernel with no C++, over the same without us": lambda: ratios([plain_launches() for _ in range(5)]),
}
