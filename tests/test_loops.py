"""`for ... in range(...)` in functions that use C++, against stock Numba and Python."""

import random

import numba
import numpy as np
import pytest
from numba import cuda
from support import cpp, link

LOOPS = """
def body(out, cases):
    for n in range(len(cases)):
        start, stop, step = cases[n, 0], cases[n, 1], cases[n, 2]
        i, j, turns, total = start, stop, 0, 0
        for i in range(start, stop, step):
            turns += 1
            if turns > 20:
                break
            if i % 3 == 0:
                continue
            total += same(i) % 1009
        else:
            total += 100000
        for j in range(start, stop):
            total += j % 7
            if total % 5 == 0 or j % 16 == 0:
                break
        for k in range(turns):
            for m in range(k, 2, -2):
                total += m
        out[4 * n], out[4 * n + 1], out[4 * n + 2], out[4 * n + 3] = turns, total, i % 10007, j % 10007
"""


def body_calling(same):
    scope = {"same": same, "__name__": __name__}
    exec(LOOPS, scope)
    return scope["body"]


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_a_loop_means_what_it_did(target, dtype):
    rng, limits = random.Random(1), np.iinfo(dtype)

    def near(*places):
        return min(max(rng.choice(places) + rng.randint(-25, 25), limits.min), limits.max)

    ends = [(near(place), near(place)) for place in (0, limits.min, limits.max) for _ in range(300)]
    far = [(near(0, limits.min, limits.max), near(0, limits.min, limits.max)) for _ in range(300)]
    cases = np.array([(*pair, rng.choice([1, -1, near(0), near(0, limits.max)]) or 1) for pair in ends + far], dtype)
    cases[(cases[:, 1] - cases[:, 0] == limits.min) & (cases[:, 2] == -1), 2] = -2  # Numba's own division would trap
    stock, python = np.zeros(4 * len(cases)), np.zeros(4 * len(ends))
    numba.njit(body_calling(numba.njit(lambda x: x)))(stock, cases)
    body_calling(int)(python, cases[: len(ends)].astype(object))
    assert (stock[: python.size] == python).all()
    target.gives(body_calling(cpp("long same(long x) { return x; }").same), stock, cases)


@pytest.mark.parametrize("jit", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_step_of_zero_raises(jit):
    body = body_calling(cpp("long same(long x) { return x; }").same)
    with pytest.raises(ValueError, match="must not be zero"):
        (numba.njit(body) if jit == "cpu" else cuda.jit(body, debug=True, opt=False)[1, 1])(
            np.zeros(4), np.array([[0, 1, 0]])
        )


def test_an_index_from_a_range_is_not_tested_for_its_sign():
    same = cpp("double same(double x) { return x; }").same

    def body(out):
        total = 0.0
        for i in range(out.size):
            total += same(out[i])
        out[0] = total

    def by_thread(out):
        out[cuda.grid(1)] = same(out[cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x])

    assert link(body).ptx.count("selp") <= 1  # for the count of turns
    assert not any(word in link(by_thread).ptx for word in ("selp", "shr.s64"))


def summing_through(innermost):
    helper = cuda.jit(device=True)(lambda x: innermost(x))

    def body(out, n):
        for i in range(n):
            out[cuda.grid(1)] += helper(out[i])

    return body


def test_cpp_behind_a_helper_counts_and_a_helper_alone_does_not():
    same = cpp("double same(double x) { return x; }").same

    def tests_of_sign(innermost):
        ptx = link(summing_through(cuda.jit(device=True)(innermost)), 8).ptx
        return ptx.count("selp") + ptx.count("shr.s64")

    assert tests_of_sign(lambda x: same(x)) <= 1 < tests_of_sign(lambda x: x)
