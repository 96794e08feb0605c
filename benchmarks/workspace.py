"""Times a solver's workspace of 64 bytes through `per_thread(obj)`, over the same solver with a local array.

    python workspace.py [--threads N]

Each thread evaluates a Bezier curve of eight points by de Casteljau's algorithm, once and then sixteen times. The
number of points is known only at run time, as it is to a library. The workspace is a member array, memory from `new`,
or a vector. The target is 1.5. The grid is large, so that a launch's work on the host hides behind the last kernel.
"""

import argparse

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
from allocating import BLOCK, on_device
from cppyy import gbl
from numba import cuda

SOLVERS = """
inline double bezier(double* work, int n, double t) {
    for (int i = 0; i < n; ++i) work[i] = i * i;
    for (int last = n - 1; last > 0; --last)
        for (int i = 0; i < last; ++i) work[i] += t * (work[i + 1] - work[i]);
    return work[0];
}
struct Local { int n = 8; double at(double t) const { double work[8]; return bezier(work, n, t); } };
struct Member { int n = 8; double work[8] = {}; double at(double t) { return bezier(work, n, t); } };
struct Pointer { int n = 8; double* work = new double[8]{}; double at(double t) { return bezier(work, n, t); } };
struct Vector {
    std::vector<double> work = std::vector<double>(8);
    double at(double t) { return bezier(work.data(), work.size(), t); }
};"""


@cuda.jit
def evaluate(out, solver, calls):
    i, total = cuda.grid(1), 0.0
    for call in range(calls):
        total += solver.at((i + call) / out.size)
    out[i] = total


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1 << 28, help=f"a multiple of {BLOCK}")
    count = parser.parse_args().threads
    cppyy.cppdef(SOLVERS)
    for calls, repeats in (1, 10), (16, 1):
        expected, local = on_device(evaluate, count, gbl.Local(), calls, repeats=repeats)
        print(f"{calls} calls in each of {count} threads, with a local array: {local * 1e3:.3f} ms", flush=True)
        for name in ("Member", "Pointer", "Vector"):
            solver = cppyy_cuda.per_thread(getattr(gbl, name)())
            results, seconds = on_device(evaluate, count, solver, calls, repeats=repeats)
            np.testing.assert_array_equal(results, expected)
            print(f"  {name}: {seconds * 1e3:.3f} ms, {seconds / local:.2f} times that", flush=True)


if __name__ == "__main__":
    main()
