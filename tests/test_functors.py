"""Python functions as C++ functors."""

import re

import numba
import pytest
from support import DEBUG, Target, cpp, cuda, link

SOURCE = """
    #include <algorithm>
    #include <functional>
    struct Vec { double x, y; };
    template <class F> auto simpson(F f, double a, double b) { return (f(a) + 4 * f((a + b) / 2) + f(b)) * (b - a) / 6; }
    template <class F> double twice(F f, int n) { return f(f(n)) + f(0.5f); }
    template <class F> double bisect(const F& f, double a, double b) {
        for (int i = 0; i < 60; ++i) (f((a + b) / 2) < 0 ? a : b) = (a + b) / 2;
        return a;
    }
    template <class Less> void sort(double* a, int n, Less less) { std::sort(a, a + n, less); }
    template <class F> double turned(F f) { return f(f(Vec{1, 2})).x; }
    template <class F> double visited(F f) { Vec v{1, 2}; double a[] = {5, 6}; f(v, a); return v.y; }
    double through_pointer(double (*f)(double), double x) { return f(x); }
    double through_function(const std::function<double(double)>& f, double x) { return f(x); }
    template <class F> struct Shifted { F f; double at(double x) const { return f(x + 1); } };
    template <class F> Shifted<F> shifted(F f) { return {f}; }
"""


def jit(target, *signature):
    return numba.njit(*signature) if target.name == "cpu" else cuda.jit(*signature, device=True)


def test_numbers(target):
    ns = cpp(SOURCE)
    square, halve = jit(target)(lambda x, k=2: x * x - k), jit(target)(lambda x: x / 2)
    descending = jit(target)(lambda a, b: a > b)

    def body(out):
        out[0], out[1], out[2] = ns.simpson(square, 0.0, 3.0), ns.bisect(square, 0.0, 2.0), ns.twice(halve, 6)
        out[3], out[4] = ns.through_pointer(square, 3.0), ns.through_function(square, 4.0)
        ns.sort(out, 5, descending)

    target.gives(body, [14, 7, 3, 1.75, 2**0.5])


def test_objects_and_pointers(target):
    ns = cpp(SOURCE)
    turn = jit(target)(lambda v: ns.Vec(-v.y, v.x))

    @jit(target)
    def change(v, values):
        v.y = values[1]

    def body(out):
        out[0], out[1] = ns.turned(turn), ns.visited(change)

    target.gives(body, [-1, 6])


@pytest.mark.parametrize("options", [{"lto": False}, DEBUG], ids=str)
def test_from_a_device_function_without_lto(device, options):
    ns, cube = cpp(SOURCE), numba.njit(lambda x: x**3)
    integral = jit(device)(lambda b: ns.simpson(cube, 0.0, b))

    def body(out):
        out[0] = integral(2.0)

    device.gives(body, [4], **options)


def test_a_functor_that_is_kept_needs_a_signature():
    ns, target = cpp(SOURCE), Target("cpu")
    declared, lazy = jit(target, "f8(f8)")(lambda x: x * x), jit(target)(lambda x: x * x)

    def body(out):
        out[0] = ns.shifted(declared).at(2.0)

    target.gives(body, [9])

    def unknown(out):
        out[0] = ns.shifted(lazy).at(2.0)

    Target("link").refuses(unknown, "signature")


def test_a_functor_is_inlined():
    ns, square = cpp(SOURCE), cuda.jit(device=True)(lambda x: x * x)

    def body(out):
        out[0] = ns.bisect(square, 0.0, out[0])

    assert not re.search(r"\bcall\b|\.local", link(body).ptx)


def test_a_function_that_cannot_take_the_arguments_is_refused(target):
    ns, two, pair = cpp(SOURCE), jit(target)(lambda a, b: a), jit(target)(lambda a: (a, a))
    target.refuses(lambda out: ns.simpson(two, 0.0, 1.0), "with 1 arguments")
    target.refuses(lambda out: ns.simpson(pair, 0.0, 1.0), "has no type")
