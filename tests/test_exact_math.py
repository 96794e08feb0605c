"""Each math function over the arguments whose results the type holds exactly, and constant infinities and NaNs.

Every power of two, power of ten and factorial is tried. Whole roots and Pythagorean triples are too many, so
`CPPYY_CUDA_SWEEP=20000` says how many of each kind to take.
"""

import itertools
import math
import os
import random
from fractions import Fraction

import cppyy
import numpy as np
import pytest
from support import cpp, cuda

import cppyy_cuda

COUNT = int(os.environ.get("CPPYY_CUDA_SWEEP", 300))
INF = math.inf
# These have an exact result only at a few points, each of which is an argument and its result.
POINTS = {
    **{name: [(0, 0)] for name in "sin tan asin atan sinh asinh atanh log1p".split()},
    **{name: [(0, 1)] for name in ("cos", "cosh")},
    **{name: [(1, 0)] for name in ("acos", "acosh", "log")},
    **{name: [(0, 0), (INF, 1), (-INF, -1)] for name in ("tanh", "erf")},
    "exp": [(0, 1), (-INF, 0)],
    "expm1": [(0, 0), (-INF, -1)],
    "erfc": [(0, 1), (INF, 0), (-INF, 2)],
    "lgamma": [(1, 0), (2, 0)],
}
UNARY = [*POINTS, *"sqrt cbrt log2 log10 exp2 exp10 tgamma logb".split()]
BINARY = "pow hypot atan2 fmod remainder".split()
FUNCTIONS = UNARY + BINARY


def some(values, generator):
    """Gives `COUNT` members of a sequence: the first ones, and the rest at random."""
    rest = values[COUNT // 2 :]
    return [*values[: COUNT // 2], *generator.sample(rest, min(COUNT // 2, len(rest)))]


def exact_cases(dtype):
    """Yields a function's name, two arguments and the result. Those that the type cannot hold are dropped later."""
    limits, generator, two = np.finfo(dtype), random.Random(1), Fraction(2)
    bits, exponents = limits.nmant + 1, range(limits.minexp - limits.nmant, limits.maxexp)
    yield from ((name, x, 0, result) for name, points in POINTS.items() for x, result in points)
    yield from (("atan2", 0, x, 0) for x in (1, 3, INF))
    yield from (("tgamma", n, 0, math.factorial(n - 1)) for n in range(1, 25))
    for n in range(24):
        yield from (("log10", 10**n, 0, n), ("exp10", n, 0, 10**n))
    for n in exponents:
        yield from (("log2", two**n, 0, n), ("logb", two**n, 0, n), ("exp2", n, 0, two**n), ("pow", 2, n, two**n))
        root = generator.choice([k for k in exponents if k and abs(n) % k == 0 and abs(k) < 9] + [n or 1])
        yield from (("pow", two**root, Fraction(n, root), two**n), ("pow", -0.5, -n, (-two) ** n))
        yield "pow", two**-64, Fraction(-n, 64), two**n

    def scale(degree):
        return two ** generator.choice([0, generator.choice(exponents) // degree])

    for degree in range(1, 34):
        for whole in some(range(2, int(2 ** (bits / degree)) + 1), generator)[: COUNT // (degree // 4 + 1)]:
            root = whole * scale(degree)
            power = root**degree
            yield from (("pow", root, degree, power), ("pow", -root, degree, (-1) ** degree * power))
            yield from (("pow", root**k, Fraction(degree, k), power) for k in (2, 4, 16))
            yield "pow", power, Fraction(1, degree), root
            if degree in (2, 3):
                yield ("sqrt", power, 0, root) if degree == 2 else ("cbrt", power, 0, root)
            if degree == 3:
                yield "cbrt", -power, 0, -root
    for m in some(range(2, int(2 ** (bits / 2))), generator):
        n, factor = generator.randrange(1, m), scale(1) * generator.choice([1, 3, 7])
        yield "hypot", (m * m - n * n) * factor, -2 * m * n * factor, (m * m + n * n) * factor
        yield from (("hypot", 3 * m, 4 * m, 5 * m), ("hypot", 0, m * factor, m * factor))
        yield from (("fmod", m * m, n, m * m % n), ("remainder", m, n, math.remainder(m, n)))
    yield "hypot", float(limits.max), 0, float(limits.max)


def table_of(dtype):
    """Gives a row for each case that the type holds: the number of the function, its arguments and the result."""

    def is_held(value):
        return value in (INF, -INF) or abs(value) <= largest and float(dtype(float(value))) == value

    largest = int(np.finfo(dtype).max)
    cases = (case for case in exact_cases(dtype) if all(map(is_held, case[1:])))
    return np.array([(FUNCTIONS.index(name), *map(float, values)) for name, *values in cases], dtype)


def function_of(way, ctype, folder):
    """Gives a C++ or a C function that evaluates one row of a table."""
    prefix, suffix = "std::" * (way == "std"), "f" * (ctype == "float")
    names = (f"{prefix}{name}" if prefix and name != "exp10" else name + suffix for name in FUNCTIONS)
    cases = [f"case {n}: return {name}({'r[1]' if n < len(UNARY) else 'r[1], r[2]'});" for n, name in enumerate(names)]
    head, body = (
        f"{ctype} swept_{ctype}(const {ctype}* r)",
        f"{{ switch ((int)r[0]) {{ {' '.join(cases)} }} return 0; }}",
    )
    if way == "std":
        return getattr(cpp(f"#include <cmath>\n{head} {body}"), f"swept_{ctype}")
    (folder / "swept.c").write_text(f"#define _GNU_SOURCE\n#include <math.h>\n{head} {body}\n")
    cppyy_cuda.load_sources(folder / "swept.c")
    cppyy.cppdef(f'extern "C" {head};')
    return getattr(cppyy.gbl, f"swept_{ctype}")


def evaluated(function, table):
    @cuda.jit
    def kernel(out, table):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = function(table[i])

    kernel[len(table) // 128 + 1, 128](out := np.zeros(len(table), table.dtype), table)
    return out


def failures(table, results, is_right):
    wrong = itertools.groupby(sorted(np.flatnonzero(~is_right), key=lambda i: table[i, 0]), lambda i: int(table[i, 0]))
    rows = {FUNCTIONS[number]: list(group) for number, group in wrong}
    return {name: (len(at), table[at[0], 1:].tolist(), float(results[at[0]])) for name, at in rows.items()}


@pytest.mark.gpu
@pytest.mark.parametrize(("ctype", "dtype"), [("double", np.float64), ("float", np.float32)])
@pytest.mark.parametrize("way", ["std", "c"])
def test_exact_results_are_exact_and_the_others_close(way, ctype, dtype, tmp_path):
    function, table = function_of(way, ctype, tmp_path), table_of(dtype)
    assert set(table[:, 0]) == set(range(len(FUNCTIONS)))
    results = evaluated(function, table)
    print(f"{len(table)} exact cases")
    assert not failures(table, results, results == table[:, 3])

    # The neighbours of the exact cases take the same quick tests, and must come out of them right.
    table = table[:: max(len(table) // 20_000, 1) | 1].copy()
    with np.errstate(over="ignore"):
        table[:, 1] = np.nextafter(table[:, 1], dtype(INF))
    table[::3, 1] *= dtype(0.75)
    table[:, 3] = [function(row) for row in table]
    results, limits = evaluated(function, table), np.finfo(dtype)
    tolerances = {"rtol": 16 * float(limits.eps), "atol": 4 * float(limits.smallest_subnormal), "equal_nan": True}
    assert not failures(table, results, np.isclose(results, table[:, 3], **tolerances))


def test_a_library_keeps_its_own_definition_of_a_math_function(device, tmp_path):
    (tmp_path / "own.c").write_text(
        "static double cbrt(double x) { return x + 1; } double exp10(double x) { return 7 * x; }\n"
        "double with_own_math(double x) { return cbrt(x) + exp10(x); }\n"
    )
    cppyy_cuda.add_sources(tmp_path / "own.c")
    cppyy.cppdef('extern "C" double with_own_math(double);')
    gbl = cppyy.gbl

    def body(out, x):
        out[0] = gbl.with_own_math(x)

    device.gives(body, [65], 8.0)


def test_constant_infinities_and_nans_fold_as_on_the_host(device):
    made = ["zero / zero", "big - big", "big * zero", "big / big", "1 / zero", "-1 / zero + 1", "std::sqrt(zero - 1)"]
    tests = [
        "n != n",
        "n == n",
        "n <= n",
        "(n) >= (n)",
        "is_nan(n)",
        "std::isnan(n)",
        "std::isunordered(n, n)",
        "n > 1",
    ]
    tests += ["n - n != n - n", "Box{n}.v != Box{n}.v || p->v == p->v", "std::isinf(std::abs(Z(1, 1) / Z(zero, zero)))"]
    checks = (f"{{ T n = {value}; Box b{{n}}, *p = &b; *out++ = {test}; }}" for value in made for test in tests)
    ns = cpp(f"""
        #include <complex>
        template <class T> bool is_nan(T x) {{ return x != x; }}
        struct Flags {{ int bits : 3; int* none; bool operator==(const Flags&) const {{ return true; }} }};
        template <class T> void check(double* out) {{
            using Z = std::complex<T>;
            struct Box {{ T v; }};
            T zero = 0, big = 1.0 / 0.0;
            Flags f{{}};
            *out++ = (f == f) + (f.bits == f.bits) + (f.none == f.none);
            {" ".join(checks)}
        }}
        void both(double* out, int size) {{ check<double>(out); check<float>(out + size); }}""")
    size = len(made) * len(tests) + 1

    def body(out):
        ns.both(out, size)

    device.agrees(body, 2 * size)
