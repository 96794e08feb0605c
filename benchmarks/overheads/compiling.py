"""What importing and compiling cost, in time and memory. Each measurement starts with an empty cache."""

import functools
import gc
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from overheads import measuring
from overheads.measuring import cppdef, define, durations, ratios, seconds

apart = functools.partial(measuring.apart, __name__)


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
    return define("def kernel(out):\n    " + "\n    ".join(lines), gbl=cppdef(source))


def small_kernel(n):
    return cpp_kernel(f"double small{n}(double x) {{ return x * x + {n}; }}", f"out[0] = gbl.small{n}(out[1])")


def numba_twin(n):
    from numba import cuda

    helper = cuda.jit(device=True)(lambda x: x * x + n)
    return define("def kernel(out): out[0] = helper(out[1])", helper=helper)


def small_first_calls():
    return [(first_call(small_kernel(n)), first_call(numba_twin(n))) for n in range(13)][2:]


def crowded(pieces):
    alone = statistics.median([first_call(small_kernel(n)) for n in range(7)][2:])
    for piece in pieces:
        cppdef(piece)
    return [(first_call(small_kernel(n)), alone) for n in range(7, 13)][1:]


def many_calls():
    def with_calls(count, name):
        source = "".join(f"double {name}{n}(double x) {{ return x * {n} + 1; }}\n" for n in range(count))
        return first_call(cpp_kernel(source, *(f"out[0] = gbl.{name}{n}(out[0])" for n in range(count))))

    with_calls(2, "warm")
    return [(with_calls(200, f"many{k}_"), with_calls(20, f"few{k}_")) for k in range(5)]


def many_objects(statement):
    def with_objects(count, name):
        source = f"struct {name} {{ double* sum; double x; ~{name}() {{ *sum += x; }} }};"
        source += f"{name} make_{name}(double* sum, double x) {{ return {{sum, x}}; }}"
        lines = ["    " + statement.format(n=n, new=f"gbl.make_{name}(out, out[1] + {n})") for n in range(count)]
        return first_call(cpp_kernel(source, "for turn in range(int(out[3])):", *lines))

    with_objects(2, "Warm")
    return [(with_objects(200, f"Many{k}"), with_objects(20, f"Few{k}")) for k in range(3)]


def memory_growth(make):
    def megabytes():
        gc.collect()
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    first_call(make(0))
    gc.freeze()  # which keeps the collection before each call quick
    before = megabytes()
    for n in range(1, 501):
        first_call(make(n))
    return megabytes() - before


def memory():
    with ThreadPoolExecutor() as pool:
        ours, numbas = pool.map(apart, ("memory_growth(small_kernel)", "memory_growth(numba_twin)"))
    return "", f"{ours:.0f} MB; pure Numba {numbas:.0f} MB"


def curand_calls():
    import cppyy_cuda  # isort: skip
    import cppyy

    names = "uniform normal uniform_double normal_double".split()
    calls = ["gbl.curand(s)", *(f"gbl.curand_{name}(s)" for name in names), "gbl.curand_log_normal(s, 0.0, 1.0)"]
    calls += ["gbl.curand_poisson(s, 3.0)", "gbl.curand_normal2(s).x", "gbl.curand_uniform4(s).w"]
    body = f"s = gbl.curandStatePhilox4_32_10_t(); gbl.curand_init(1, 2, 3, s); out[0] = {' + '.join(calls)}"
    reading = seconds(lambda: cppyy_cuda.cudadef("#include <curand_kernel.h>"))
    return reading + first_call(define(f"def kernel(out): {body}", gbl=cppyy.gbl))


def one_virtual_call(count):
    """Times a call of one of the 20 virtual functions of a library with this many classes, in a source file."""
    import cppyy_cuda

    head = "struct Base { " + "".join(f"virtual double m{j}(double) const = 0; " for j in range(20)) + "};\n"
    lines = [head]
    for i in range(count):
        lines.append(f"struct C{i} : Base {{ {''.join(f'double m{j}(double) const override; ' for j in range(20))}}};")
        lines += [f"double C{i}::m{j}(double x) const {{ return x * {i} + {j}.5; }}" for j in range(20)]
    cases = "".join(f"case {i}: return new C{i};\n" for i in range(count))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lib.cpp").write_text(
            "\n".join([*lines, f"Base* make(int i) {{ switch (i) {{ {cases} }} return 0; }}"])
        )
        cppyy_cuda.load_sources(folder)
        return first_call(cpp_kernel(f"{head} Base* make(int);", "out[0] = gbl.make(int(out[1]) & 7).m2(out[2])"))


def imports():
    statements = "import cppyy_cuda", "import cppyy, numba.cuda"
    return [[apart(f"seconds(lambda: exec({statement!r}))") for statement in statements] for _ in range(6)][1:]


def cold(expression):
    return durations([apart(expression) for _ in range(3)])


GLM = "#include <glm/glm.hpp>"
CROSS = "out[0] = gbl.glm.length(gbl.glm.cross(gbl.glm.dvec3(out[1]), gbl.glm.dvec3(1.0, 2.0, 3.0)))"
EIGEN = "#include <eigen3/Eigen/Dense>\n"
SOLVE = (
    "double solve(double x) { Eigen::Matrix3d m; m << 2, x, 0, x, 3, 1, 0, 1, 4; return m.inverse().col(1).norm(); }"
)
DRAWS = """#include <random>
double draws(unsigned seed) {
    std::mt19937 engine(seed);
    return std::normal_distribution<>()(engine) + std::gamma_distribution<>(2.5)(engine)
        + std::poisson_distribution<>(30)(engine) + std::binomial_distribution<>(100, 0.3)(engine)
        + std::student_t_distribution<>(4)(engine) + std::exponential_distribution<>()(engine);
}"""
AS_TEMPORARY = "out[2] += {new}.x"
IN_ONE_VARIABLE = "a = {new}; out[2] += a.x"
IN_ITS_VARIABLE = "a{n} = {new}; out[2] += a{n}.x"
THOUSAND = "[f'double other{n}(double x) {{ return x + {n}; }}' for n in range(1000)]"

COMPILING = {
    "First call of a small kernel, over its pure Numba twin": lambda: ratios(apart("small_first_calls()")),
    "`import cppyy_cuda`, over importing cppyy and numba.cuda": lambda: ratios(imports()),
    "200 distinct calls in a kernel, over 20": lambda: ratios(apart("many_calls()")),
    "200 temporaries with destructors in a loop, over 20": lambda: ratios(apart("many_objects(AS_TEMPORARY)")),
    "The same, each in turn in one variable": lambda: ratios(apart("many_objects(IN_ONE_VARIABLE)")),
    "The same, each in a variable of its own": lambda: ratios(apart("many_objects(IN_ITS_VARIABLE)")),
    "A small kernel beside 1,000 other definitions, over alone": lambda: ratios(apart(f"crowded({THOUSAND})")),
    "A small kernel beside Eigen, over alone": lambda: ratios(apart(f"crowded([{EIGEN!r}])")),
}
LIBRARIES = {
    "A kernel with GLM": lambda: cold("first_call(cpp_kernel(GLM, CROSS))"),
    "A kernel with Eigen": lambda: cold("first_call(cpp_kernel(EIGEN + SOLVE, 'out[0] = gbl.solve(out[1])'))"),
    "A kernel with ten cuRAND calls, with its `cudadef`": lambda: cold("curand_calls()"),
    "Six distributions of `<random>`": lambda: cold("first_call(cpp_kernel(DRAWS, 'out[0] = gbl.draws(int(out[1]))'))"),
    "One virtual call in a library of 100 classes with 20 virtual functions each": lambda: cold(
        "one_virtual_call(100)"
    ),
    "The same with 1,000 classes": lambda: cold("one_virtual_call(1000)"),
}
MEMORY = {"Growth after 500 kernels": memory}
