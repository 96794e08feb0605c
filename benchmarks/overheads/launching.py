"""What a launch costs on the host, and a first launch from the cache."""

import functools
import os
import tempfile
import time

from compiler import cuda

from overheads import measuring
from overheads.measuring import cppdef, define, durations, mend_numba_alone, ratios, seconds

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


def one_launch(expression, value):
    """Gives the best time for a launch and the wait for it, in each round."""
    kernel, out = cuda.jit(define(f"def kernel(out, x): out[0] = {expression}"))[1, 1], cuda.device_array(1)

    def run():
        start = time.perf_counter()
        kernel(out, value)
        cuda.synchronize()
        return time.perf_counter() - start

    return [min(run() for _ in range(10)) for _ in range(ROUNDS)]


def ragged_launches(count):
    gbl = cppdef(f"struct Ragged{count} {{ std::vector<std::vector<double>> rows{{{count}, {{1, 2, 3}}}}; }};")
    return one_launch("x.rows[7][1]", getattr(gbl, f"Ragged{count}")())


def polymorphic_launches(pointer):
    gbl = cppdef(f"""struct Part {{ virtual double at() const = 0; virtual ~Part() {{}} }};
        template <int N> struct Kind : Part {{ double k = N; double at() const override {{ return N * k; }} }};
        struct Whole {{
            std::vector<std::{pointer}<Part>> parts;
            Whole() {{ while (parts.size() < 100) parts.emplace_back(new Kind<1>), parts.emplace_back(new Kind<2>); }}
            double at(int i) const {{ return parts[i]->at(); }}
        }};""")
    return one_launch("x.at(7)", gbl.Whole())


def raw_launches():
    gbl = cppdef("struct Curve { double* y = new double[100]{}; double at(int i) const { return y[i]; } };")
    return one_launch("x.at(7)", gbl.Curve())


def table_kernels(size):
    """Times 2**26 threads that each read an element of a table, from an instance and from an array."""
    import numpy as np

    lut = cppdef(f"struct Lut{size} {{ double t[{size}] = {{}}; double at(int i) const {{ return t[i]; }} }};")
    out, lut, array = cuda.device_array(1 << 26), getattr(lut, f"Lut{size}")(), cuda.to_device(np.zeros(size))

    def timer(expression, value):
        source = f"def kernel(out, x): i = cuda.grid(1); out[i] = {expression.format(f'i & {size - 1}')}"
        kernel = cuda.jit(define(source, cuda=cuda))[1 << 18, 256]

        def run():
            start = time.perf_counter()
            for _ in range(10):
                kernel(out, value)
            cuda.synchronize()
            return (time.perf_counter() - start) / 10

        return run

    timers = timer("x.at({})", lut), timer("x[{}]", array)
    return [best_in_turns(*timers) for _ in range(3)]


@functools.cache
def plain_batch(with_us):
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cppdef("int unused;") if with_us else mend_numba_alone()
    return batch("x", 1)


def plain_launches():
    """Two processes take turns on one core, so that both meet the same noise."""
    with measuring.process(__name__) as ours, measuring.process(__name__) as alone:
        return best_in_turns(lambda: ours("plain_batch(True)()"), lambda: alone("plain_batch(False)()"))


def cached_first_call(with_cpp):
    square = cppdef("double square(double x) { return x * x; }").square if with_cpp else mend_numba_alone()

    def kernel(out):
        out[0] = square(out[1])

    def twin(out):
        out[0] = out[1] * out[1]

    out = cuda.device_array(2)
    cuda.jit(lambda out: None)[1, 1](out)  # Loading from Numba's own cache would set up its compiler, and ours not.
    return seconds(lambda: (cuda.jit(kernel if with_cpp else twin, cache=True)[1, 1](out), cuda.synchronize()))


def cached_first_calls():
    with tempfile.TemporaryDirectory() as cache:
        pairs = [[apart(f"cached_first_call({cpp})", cache) for cpp in (True, False)] for _ in range(4)]
    return pairs[1:]  # the first fills the caches


LAUNCHING = {
    "First call with `cache=True` warm, over pure Numba's once its compiler is set up": lambda: ratios(
        cached_first_calls()
    ),
    "Launch with an instance, over one with a scalar": lambda: ratios(apart("instance_launches()")),
    "Launch with a `to_device` table of 100 MB, over 1 KB": lambda: ratios(apart("resident_launches()")),
    "Launch of a kernel with no C++, over the same without us": lambda: ratios([plain_launches() for _ in range(5)]),
}
OBJECTS = {
    **{
        f"A kernel that reads a table of {size:,} doubles in an instance, over one in an array": (
            lambda size=size: ratios(apart(f"table_kernels({size})"))
        )
        for size in (16, 128, 2048)
    },
    "Launch with 100,000 inner vectors, over 10,000": lambda: ratios(
        apart("list(zip(ragged_launches(100_000), ragged_launches(10_000)))")
    ),
    "Launch with 100 polymorphic members in `unique_ptr`s": lambda: durations(
        apart("polymorphic_launches('unique_ptr')")
    ),
    "The same in `shared_ptr`s": lambda: durations(apart("polymorphic_launches('shared_ptr')")),
    "Launch with a raw pointer to host memory": lambda: durations(apart("raw_launches()")),
}
