"""`for ... in range(...)` in functions that use C++, against stock Numba and Python."""

import os
import random

import numba
import numpy as np
import pytest
from support import Target, cpp, cuda, link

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


def body_calling(same, source=LOOPS):
    scope = {"same": same, "cuda": cuda, "np": np, "__name__": __name__}
    exec(source, scope)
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


NEST = """
        total = 0
        for i in range({}):
            for j in range({}):
                total += 1 + 3 * (i < 0) + 9 * (j < 0) + table[max(-8, min(j, 7))]
                if total > 3000:
                    break
            total += same(50)
            if total > 3000:
                break
        out[n * {nests} + {number}] = total
"""


def random_nests(rng, nests):
    """Bounds of which something is known, so that a wrong claim about an index's sign would change a total."""

    def tame(names, depth=2):
        if not depth or rng.random() < 0.4:
            return rng.choice([*names, str(rng.randint(-3, 9)), "0"])
        if rng.random() < 0.7:
            return f"({tame(names, depth - 1)} {rng.choice('+-*')} {tame(names, depth - 1)})"
        return f"({tame(names, depth - 1)} {rng.choice(['//', '%', '>>', '&'])} {rng.choice(['2', '3', 'len(table)'])})"

    def arguments(names, wild):
        start, stop = (rng.choice([tame(names), tame(names), *wild]) for _ in range(2))
        step = rng.choice(["1", "2", "-1", "-3", "len(table)", f"{tame(names)} | 1", str(2**62), str(-(2**62))])
        return rng.choice(
            [stop, f"{start}, {stop}", *[f"{start}, {stop}, {step}" if not wild or "|" not in step else stop] * 2]
        )

    names = ["small", "(byte + 0)", "table.size", "table.shape[0]"]
    wild = ["large", str(2**63 - 2), str(-(2**63) + 3)]
    head = "def body(out, table, smalls, bytes_, larges):\n    for n in range(len(larges)):\n"
    head += "        small, byte, large = smalls[n], bytes_[n], larges[n]"
    return head + "".join(
        NEST.format(
            arguments(names, []), arguments([*names, "(i % 64)", "(i >> 58)"], wild), nests=nests, number=number
        )
        for number in range(nests)
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("CPPYY_CUDA_PROGRAMS", 2))))
@pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_nested_loops_with_known_bounds_mean_what_they_did(where, seed):
    rng, nests, cases = random.Random(seed), 12, 60
    source = random_nests(rng, nests)
    larges = [rng.choice([0, 2**63 - 40, -(2**63) + 40]) + rng.randint(-20, 19) * 2 + 1 for _ in range(cases)]
    smalls, bytes_ = (np.array([rng.randint(low, 12) for _ in range(cases)], t) for low, t in ((-12, "i4"), (0, "u1")))
    arguments, stock = (np.arange(8) * 27, smalls, bytes_, np.array(larges, "i8")), np.zeros(nests * cases)
    numba.njit(body_calling(numba.njit(lambda x: x), source))(stock, *arguments)
    Target(where).gives(body_calling(cpp("long same(long x) { return x; }").same, source), stock, *arguments)


@pytest.mark.gpu
def test_a_grid_stride_loop_visits_each_element_once():
    same = cpp("long same(long x) { return x; }").same

    def body(out, n):
        for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
            out[i] = same(i)
        for i in range(cuda.threadIdx.x - 7, n, cuda.blockDim.x):
            cuda.atomic.add(out, 0, i)

    Target("gpu").gives(body, [sum(range(-7, 30)), *range(1, 100)], 30, threads=32)


def test_a_downward_range_whose_length_overflows_is_empty(target):
    same = cpp("long same(long x) { return x; }").same

    def body(out, start, stop):
        out[0] = 0
        for i in range(start, stop, -1):
            out[0] = same(i)
            break

    target.gives(body, [0], -2, 2**63 - 2)


@pytest.mark.parametrize("jit", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.numba_cuda_only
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


@pytest.mark.parametrize(
    "bounds",
    [
        "cuda.grid(1) + 1, n",
        "len(out) - 1, -1, -1",
        "cuda.grid(1), out.size, cuda.gridsize(1)",
        "cuda.blockIdx.x * 256 + cuda.threadIdx.x, out.shape[0], cuda.blockDim.x",
        "cuda.grid(2)[1] % 32, n, 32",
    ],
)
def test_a_range_that_cannot_be_negative_needs_no_test_and_no_division(bounds):
    def ptx(index):
        source = f"def body(out, n):\n    for i in range({bounds}):\n        out[{index}] = same(i)"
        return link(body_calling(cpp("long same(long x) { return x; }").same, source), 8).ptx

    assert len(ptx("i").splitlines()) == len(ptx("np.uint64(i)").splitlines())
    assert "div." not in ptx("i")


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
