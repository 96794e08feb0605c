"""What importing, compiling and launching cost. Each measurement runs in a new process, with an empty cache."""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def define(source, **scope):
    exec(source, scope := {"__name__": __name__, **scope})
    return scope["kernel"]


def first_call(kernel):
    """With no GPU, the compile and link."""
    import numba
    from numba import cuda

    import cppyy_cuda

    if not cuda.is_available():
        return seconds(lambda: cppyy_cuda.compile(kernel, (numba.float64[::1],), cc=(9, 0)))
    out = cuda.device_array(8)
    return seconds(lambda: (cuda.jit(kernel)[1, 1](out), cuda.synchronize()))


def cpp_kernel(source, *lines):
    import cppyy_cuda  # noqa: F401  # isort: skip
    import cppyy

    cppyy.cppdef(source)
    return define("def kernel(out):\n    " + "\n    ".join(lines), gbl=cppyy.gbl)


def small_kernel(n):
    return cpp_kernel(f"double small{n}(double x) {{ return x * x + {n}; }}", f"out[0] = gbl.small{n}(out[1])")


def numba_twin(n):
    from numba import cuda

    helper = cuda.jit(device=True)(lambda x: x * x + n)
    return define("def kernel(out): out[0] = helper(out[1])", helper=helper)


def small_first_call():
    pairs = [(first_call(small_kernel(n)), first_call(numba_twin(n))) for n in range(12)][2:]
    return tuple(map(statistics.median, zip(*pairs, strict=True)))


def crowded(source):
    import cppyy_cuda  # noqa: F401  # isort: skip
    import cppyy

    before = statistics.median([first_call(small_kernel(n)) for n in range(7)][2:])
    for piece in source:
        cppyy.cppdef(piece)
    return statistics.median([first_call(small_kernel(n)) for n in range(7, 13)][1:]), before


def many_calls():
    def with_calls(count, name):
        source = "".join(f"double {name}{n}(double x) {{ return x * {n} + 1; }}\n" for n in range(count))
        return first_call(cpp_kernel(source, *(f"out[0] = gbl.{name}{n}(out[0])" for n in range(count))))

    with_calls(2, "warm")
    few = statistics.median(with_calls(20, f"few{k}_") for k in range(3))
    return with_calls(200, "many"), few


def memory_growth(make):
    def megabytes():
        gc.collect()
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    first_call(make(0))
    before = megabytes()
    for n in range(1, 501):
        first_call(make(n))
    return megabytes() - before


def curand_calls():
    import cppyy

    import cppyy_cuda

    names = "uniform normal uniform_double normal_double".split()
    calls = ["gbl.curand(s)", *(f"gbl.curand_{name}(s)" for name in names), "gbl.curand_log_normal(s, 0.0, 1.0)"]
    calls += ["gbl.curand_poisson(s, 3.0)", "gbl.curand_normal2(s).x", "gbl.curand_uniform4(s).w"]
    body = f"s = gbl.curandStatePhilox4_32_10_t(); gbl.curand_init(1, 2, 3, s); out[0] = {' + '.join(calls)}"
    reading = seconds(lambda: cppyy_cuda.cudadef("#include <curand_kernel.h>"))
    return reading + first_call(define(f"def kernel(out): {body}", gbl=cppyy.gbl))


def launches(*jobs):
    """The best time for a launch of each `(kernel, *arguments)`, taken in turns."""
    from numba import cuda

    def batch(kernel, *arguments):
        configured = kernel[1, 1]
        return seconds(lambda: [configured(*arguments) for _ in range(300)] and cuda.synchronize()) / 300

    return tuple(map(min, zip(*([batch(*job) for job in jobs] for _ in range(30)), strict=True)))


def instance_launch():
    import cppyy_cuda  # noqa: F401  # isort: skip
    import cppyy
    from numba import cuda

    cppyy.cppdef("struct Line { double a, b; };")
    with_instance, with_scalar = (define(f"def kernel(out, x): out[0] = x{member}") for member in (".a", ""))
    out = cuda.device_array(1)
    return launches((cuda.jit(with_instance), out, cppyy.gbl.Line(1, 2)), (cuda.jit(with_scalar), out, 1.0))


def resident_launch():
    import cppyy_cuda  # isort: skip
    import cppyy
    from numba import cuda

    kernel, out = cuda.jit(define("def kernel(out, table): out[0] = table[5]")), cuda.device_array(1)
    return launches(
        *((kernel, out, cppyy_cuda.to_device(cppyy.gbl.std.vector["double"](n))) for n in (12_500_000, 128))
    )


def plain_launch():
    """One kernel is compiled before we are imported, and all are launched again after that."""
    from numba import cuda

    out, source = cuda.device_array(1), "def kernel(out, x): out[0] = x"
    (before,) = launches((cuda.jit(define(source)), out, 1.0))
    import cppyy_cuda  # noqa: F401

    return launches((cuda.jit(define(source)), out, 1.0))[0], before


def cached_first_call(with_cpp):
    from numba import cuda

    if with_cpp:
        import cppyy_cuda  # noqa: F401  # isort: skip
        import cppyy

        cppyy.cppdef("double square(double x) { return x * x; }")
    square = cppyy.gbl.square if with_cpp else None

    def kernel(out):
        out[0] = square(out[1])

    def twin(out):
        out[0] = out[1] * out[1]

    out = cuda.device_array(2)
    return seconds(lambda: (cuda.jit(kernel if with_cpp else twin, cache=True)[1, 1](out), cuda.synchronize()))


def apart(*expressions):
    """The value of each expression in a new process. They share caches that start empty."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"CPPYY_CUDA_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
        outputs = (subprocess.check_output([sys.executable, __file__, e], env=environment) for e in expressions)
        return [eval(output.splitlines()[-1]) for output in outputs]


def ratio(pair):
    return f"{pair[0] / pair[1]:.2f} ({1e3 * pair[0]:.4g} ms over {1e3 * pair[1]:.4g} ms)"


def between(ours, theirs, repeats):
    """The best of each, taken in turns, after a first run of each that fills the caches."""
    times = apart(*[ours, theirs] * (repeats + 1))[2:]
    return ratio([min(times[::2]), min(times[1::2])])


def cold(source, line):
    return f"{apart(f'first_call(cpp_kernel({source!r}, {line!r}))')[0]:.1f} s"


EIGEN = "#include <eigen3/Eigen/Dense>\n"
SOLVE = (
    "double solve(double x) { Eigen::Matrix3d m; m << 2, x, 0, x, 3, 1, 0, 1, 4; return m.inverse().col(1).norm(); }"
)
THOUSAND = "[f'double other{n}(double x) {{ return x + {n}; }}' for n in range(1000)]"
COMPILING = {
    "First call of a small kernel, over its pure Numba twin": lambda: ratio(*apart("small_first_call()")),
    "`import cppyy_cuda`, over importing cppyy and numba.cuda": lambda: between(
        "seconds(lambda: exec('import cppyy_cuda'))", "seconds(lambda: exec('import cppyy, numba.cuda'))", 5
    ),
    "200 distinct calls in a kernel, over 20": lambda: ratio(*apart("many_calls()")),
    "A small kernel beside 1,000 other definitions, over alone": lambda: ratio(*apart(f"crowded({THOUSAND})")),
    "A small kernel beside Eigen, over alone": lambda: ratio(*apart(f"crowded([{EIGEN!r}])")),
    "A kernel with GLM, cold": lambda: cold(
        "#include <glm/glm.hpp>",
        "out[0] = gbl.glm.length(gbl.glm.cross(gbl.glm.dvec3(out[1]), gbl.glm.dvec3(1.0, 2.0, 3.0)))",
    ),
    "A kernel with Eigen, cold": lambda: cold(EIGEN + SOLVE, "out[0] = gbl.solve(out[1])"),
    "A kernel with ten cuRAND calls, cold, with its `cudadef`": lambda: f"{apart('curand_calls()')[0]:.1f} s",
}
MEMORY = {
    "Growth after 500 kernels; pure Numba's": lambda: "; ".join(
        f"{apart(f'memory_growth({make})')[0]:.0f} MB" for make in ("small_kernel", "numba_twin")
    ),
}
LAUNCHING = {
    "First call in a new process with `cache=True` warm, over pure Numba's": lambda: between(
        "cached_first_call(True)", "cached_first_call(False)", 2
    ),
    "Launch with an instance, over one with a scalar": lambda: ratio(*apart("instance_launch()")),
    "Launch with a `to_device` table of 100 MB, over 1 KB": lambda: ratio(*apart("resident_launch()")),
    "Launch of a kernel with no C++, over the same without us": lambda: ratio(*apart("plain_launch()")),
}


def report(measures):
    print("| Measure | Result |\n|---|---|")
    for name, measure in measures.items():
        print(f"| {name} | {measure()} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if "launch" in sys.argv[1] or "cached" in sys.argv[1]:
        import numpy

        numpy.row_stack = lambda arrays: numpy.vstack(arrays)  # without us, numba-cuda 0.30.4 needs it
    print(repr(eval(sys.argv[1])))
