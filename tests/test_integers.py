"""Integers from C++ are Python's, and one that does not fit where it goes takes another overload or stops."""

import ctypes
import math
import re

import arithmetic
import numba
import numpy as np
import pytest
from cppyy import gbl
from support import cpp, cuda, link

LIBRARY = """#include <cstdint>
#include <vector>
#include <array>
uint64_t mix(uint64_t v) { v *= 0x9e3779b97f4a7c15ull; return v ^ v >> 31; }
constexpr uint64_t SEED = 0xcbf29ce484222325;
enum Level { LOW = 1, HIGH };
struct Hit { unsigned time; unsigned short adc; bool on; int charge; };
struct Track { std::vector<unsigned> hits; Track(int n) : hits(n, n) {} size_t count() const { return hits.size(); } };
struct Row : std::vector<double> { Row() : std::vector<double>(2, 1.5) {} };
struct Matrix : std::vector<double> { Matrix() : std::vector<double>(1) {} double operator[](size_t i) const { return i; } };
struct Table { unsigned row[3] = {1, 5, 2}; uint8_t grid[2][2] = {{1, 2}, {3, 4}}; double weights[2] = {}; };
int kind(int) { return 1; } int kind(unsigned) { return 2; } int kind(unsigned short) { return 3; }
int kind(long long) { return 4; } int kind(unsigned long) { return 5; } int kind(bool) { return 6; }
double scale(int) { return 1; } double scale(double v) { return v; }
double sign(unsigned long) { return 1; } double sign(double v) { return v; }
double three(int) { return 1; } double three(unsigned long) { return 2; } double three(double) { return 3; }
double real(double v) { return v; }
long long longest() { return 1; }
int flag(bool x) { return x; }
int narrow(int x) { return x; }
int level(Level l) { return l; }
int pair(int a, int b) { return a; } int pair(double a, double b) { return 0; }
template <class T> double through(T v) { return v; }
template <class F> double apply(F f, unsigned a, unsigned b) { return f(a, b); }
"""


@pytest.fixture
def ns():
    return cpp(LIBRARY)


def jit(target, function):
    return cuda.jit(function, device=True) if target.name == "gpu" else numba.njit(function)


@pytest.mark.gpu
@pytest.mark.parametrize(("language", "seed"), [("python", 0), ("python", 1), ("c++", 0), ("c++", 1)])
def test_random_arithmetic_has_cppyys_bits(language, seed):
    assert not arithmetic.differences(language, seed, 100)


def test_random_arithmetic_on_the_cpu():
    assert not arithmetic.differences("python", 2, 100, "cpu")


def test_sizes_and_hashes_in_loops_and_built_ins(target, ns):
    def body(out, a, b, x):
        for i in range(a.count()):
            for j in range(b.count() - 1, -1, -1):
                out[0] = (0 if i + j == 4 and not i else out[0]) + (i - j) ** 3
        h = 0
        for i in range(5):
            h = ns.mix((h * 31 + i + x) & 0xFFFFFFFFFFFFFFFF) if i % 2 == 0 else h ^ ns.SEED
        out[1], out[2], out[3] = h % 1009, h >> 40, ns.SEED % 1000
        out[4] = sum(a.hits) - sum(b.hits) + min(a.hits) - max(b.hits)
        out[5] = math.sqrt(ns.mix(x) + 1) + math.log(h) + math.ldexp(1.0, a.count() - b.count())
        out[6] = (ns.mix(x) * 1000 >> 64) + (ns.mix(x) + ns.mix(x)) % 7
        out[7] = out[a.count() - b.count() + 9] + len(out[: b.count() - a.count()])
        out[8] = (a.count() - b.count() in (-3, 4)) + 2 * (ns.mix(x) in (1, ns.mix(x) - 1))
        first, second = (a.count(), 0) if x else (-1, ns.mix(x))
        out[9] = first - 7 + second
        out[10] = ns.LOW - ns.HIGH + isinstance(x, int) + math.floor(ns.mix(x)) % 10
        out[11] = min((a.count(), b.count(), 9)) - 3 + (1, a.count() - 4)[x % 2]
        out[11] += ((0.5, a.count() - 3) < (0.5, 0)) + 2 * ((ns.mix(x), 1) == (ns.mix(x) + 1, 1))
        for size in (a.count(), x, len(b.hits)):
            out[11] += size - 4

    target.agrees(body, 12, lambda: (ns.Track(2), ns.Track(5), 3))


def test_labels_pass_through_helpers_and_callbacks(target, ns):
    less = jit(target, lambda a, b: a - b)

    def body(out, a, b):
        out[0] = less(a.time, b.time) + less(a.adc, b.adc) * 0.5
        out[1] = ns.apply(less, 1, 3)
        shift = a.time - b.time
        out[2] = ns.apply(lambda p, q: p - q + shift, 1, 3)
        out[3] = ~a.on + abs(a.charge)

    target.gives(body, [-3, -2, -4, 2**31 - 2], ns.Hit(10, 3, True, -(2**31)), ns.Hit(12, 5, False, 0))


def test_the_items_of_a_c_array_are_pythons_integers(target, ns):
    first = (cuda.jit("u4(u4[:])", device=True) if target.name == "gpu" else numba.njit("u4(u4[:])"))(lambda a: a[0])

    def body(out, words):
        table = ns.Table()
        out[0], out[1] = table.row[0] - table.row[1], table.grid[0][1] - table.grid[1, 1]
        out[2] = table.row[1:][1] - table.row[1] + first(table.row) + table.row.size
        out[3] = 0
        for i, item in enumerate(table.row):
            out[3] += item - table.row[1] + i
        either = table.row if words[0] else words
        out[4] = either[1]

    target.gives(body, [-4, -2, 1, -4, 5], np.ones(2, np.uint32))


def test_a_hash_that_starts_from_a_literal(target, ns):
    def body(out, track):
        h = 0xCBF29CE484222325
        for item in track.hits:
            h = ((h ^ item) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
        either = 2**64 - 1 if h & 1 else -1 if h & 2 else ns.longest()
        out[0], out[1], out[2] = h % 1000, h >> 40, either % 1000
        out[3] = ns.longest() + 2**60 > float(ns.longest() + 2**60)

    target.agrees(body, 4, lambda: (ns.Track(3),))


def test_numpys_uint64_still_wraps(target, ns):
    def body(out, words):
        out[0] = (ns.mix(3) * words[0]) >> np.uint64(32)
        out[1] = ns.mix((words[0] ^ 5) & 0xFFFFFFFFFFFFFFFF) >> 32
        out[2] = ctypes.c_uint(ns.narrow(-1)).value
        out[3] = ns.mix(np.uint64(ns.mix(3) * 1000)) >> 32

    word = 0xF000000000000123
    expected = [
        ns.mix(3) * word % 2**64 >> 32,
        ns.mix(word ^ 5) >> 32,
        2**32 - 1,
        ns.mix(ns.mix(3) * 1000 % 2**64) >> 32,
    ]
    target.gives(body, expected, np.array([word], np.uint64))


def test_results_come_back_to_python(ns, capsys):
    def body(x):
        print(ns.mix(x) + 1, (ns.mix(x), 1 - ns.mix(x)))
        return ns.mix(x) * -3, [ns.mix(x), -1], ns.Hit(1, 2, True, 3).on

    assert numba.njit(body)(3) == body(3)
    compiled, interpreted = capsys.readouterr().out.splitlines()
    assert compiled == interpreted


@pytest.mark.numba_cuda_only
def test_a_function_for_c_returns_a_plain_integer(ns):
    ptx, result = cuda.compile_ptx(lambda x: ns.mix(x) - 1, (numba.uint64,), device=True, abi="c", cc=(9, 0))
    assert result == numba.int64 and re.search(r"\.func\s+\(\.param \.b64 ", ptx)


def test_a_result_chooses_its_own_overload(target, ns):
    def body(out, hit, track):
        out[0], out[1], out[2] = ns.kind(hit.charge), ns.kind(hit.time), ns.kind(hit.adc)
        out[3], out[4], out[5] = ns.kind(ns.longest()), ns.kind(track.count()), ns.kind(hit.on)
        out[6] = ns.kind(ns.mix(1) ^ ns.mix(2))

    target.gives(body, [1, 2, 3, 4, 5, 6, 5], ns.Hit(), ns.Track(1))


def test_an_integer_that_does_not_fit_takes_cppyys_overload(target, ns):
    def body(out, small, large):
        out[0], out[1], out[2] = ns.scale(small), ns.scale(large), ns.scale(-large)
        out[3], out[4], out[5] = ns.sign(small), ns.sign(-small), ns.sign(-2)
        out[6], out[7], out[8] = ns.three(small), ns.three(large), ns.three(-large)
        top = ns.mix(small) + 1
        out[9], out[10], out[11] = ns.real(top), ns.through(top), ns.mix(top) >> 20

    assert ns.mix(3) > 2**63
    # cppyy is no oracle for a second call, as it first tries the overload that last took arguments of those types.
    top = ns.mix(3) + 1
    target.gives(body, [1, 3e9, -3e9, 1, -3, -2, 1, 2, 3, float(top), float(top), ns.mix(top) >> 20], 3, 3_000_000_000)


def test_what_python_would_raise_for_stops(target, ns):
    def body(out, case, n, track, row):
        hit, table, fixed = ns.Hit(), ns.Table(), gbl.std.array["int", 2]()
        if case == 0:
            out[0] = ns.narrow(n)
        elif case == 1:
            out[0] = ns.mix(n) > 0
        elif case == 2:
            hit.adc = n
        elif case == 3:
            out[0] = ns.Hit(n, 0, False, 0).time
        elif case == 4:
            out[0] = ns.pair(1, n) + ns.pair(n, n)
        elif case == 5:
            out[0] = ns.level(n)
        elif case == 6:
            out[0] = track.hits[n]
        elif case == 7:
            out[0] = row[track.count() - n]
        elif case == 8:
            out[0] = fixed[n]
        elif case == 9:
            out[0] = track.count() % n
        elif case == 10:
            out[0] = track.count() >> n
        elif case == 11:
            out[0] = track.count() ** n
        elif case == 12:
            out[0] = len(range(ns.mix(n), 0))
        elif case == 13:
            out[0] = table.weights[n]
        elif case == 14:
            table.grid[1, n] = 1
        elif case == 15:
            table.grid[0][1] = n
        elif case == 16:
            out[0] = ns.flag(n)
        elif case == 17:
            out[0] = ns.apply(lambda a, b: ns.mix(a) + b, n, 1)
        else:
            out[0] = ns.Matrix()[n]

    compiled = cuda.jit(body)[1, 1] if target.name == "gpu" else numba.njit(body)
    large, index = (ValueError, "too large or too small"), (IndexError, "index out of range")
    cases = [
        (0, -(2**31), 2**31, large),
        (1, 0, -1, large),
        (2, 65535, 65536, large),
        (3, 2**32 - 1, -1, large),
        (4, 1, 2**31, large),
        (5, 2, 2**32 + 1, (RuntimeError, "for its enum")),
        (6, 1, 2, index),
        (6, -2, -3, index),
        (7, 1, 0, index),
        (8, -2, -3, index),
        (9, -1, 0, (ZeroDivisionError, "by zero")),
        (10, 200, -1, (ValueError, "negative shift")),
        (11, 0, -1, (ValueError, "negative power")),
        (12, 0, 3, (OverflowError, "int64")),
        (13, 1, 2, index),
        (14, -2, -3, index),
        (15, 255, 256, large),
        (16, 1, 2, large),
        (17, 0, 3, large if target.name == "gpu" else (RuntimeError, "has raised")),
    ]
    objects = ns.Track(2), ns.Row()
    for case, good, bad, (error, words) in cases:
        compiled(np.zeros(1), case, good, *objects)
        place = r"test_integers\.py:\d+: .*" if target.name == "gpu" and case != 5 else ""
        with pytest.raises(RuntimeError if target.name == "gpu" else error, match=place + words):
            compiled(np.zeros(1), case, bad, *objects)
    compiled(out := np.zeros(1), 99, 7, *objects)
    assert out[0] == 7  # A class with a `[]` of its own has indices of its own.


def test_a_check_that_cannot_fail_is_not_made(ns):
    def body(out, track, n):
        total = ns.narrow(cuda.threadIdx.x) + ns.narrow(n % 100) + ns.narrow(n & 0xFF) + ns.mix(cuda.grid(1)) % 7
        for i in range(10):
            total += ns.narrow(3 * i - 5)
        for i in range(len(track.hits)):
            total += track.hits[i]
        table = ns.Table()
        for i in range(3):
            table.row[i] = i
        out[0] = total + table.row[n & 1]

    assert not re.search(r"assertfail|trap", link(body, ns.Track(2), 1).ptx)
