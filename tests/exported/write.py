"""Exports two packages into the folder given, with a release of cppyy_cuda installed: one of LTO-IR, and one of PTX.

A package links with no toolkit older than its own, so use the oldest of its major version.
"""

import sys
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import numba
from cppyy import gbl

cppyy.cppdef("""#include <fstream>
namespace old {
    double gain = 2;
    struct Body { double mass; float place[3]; };
    template <class T> T square(T x) { return x * x; }
    double amplify(double x) { return gain * x; }
    double weight(const Body& body) { return body.mass * body.place[2]; }
    double root(double x) { if (x < 0) { std::ofstream("log") << x; abort(); } return std::sqrt(x); }
}""")
gbl.old.gain = 3


def first_weight(bodies):
    return gbl.old.weight(bodies[0])


F4, F8, destination = numba.float32, numba.float64, Path(sys.argv[1])
functions = {
    "amplify": (gbl.old.amplify, (F8,)),
    "square": (gbl.old.square, [(F4,), (F8,)]),
    "first_weight": (first_weight, (numba.from_dtype(cppyy_cuda.dtype(gbl.old.Body))[::1],)),
}
cppyy_cuda.export(destination / "old_inlined", functions, cc=(7, 5))
cppyy_cuda.export(destination / "old_called", {"root": (gbl.old.root, (F8,))}, cc=(7, 5))
