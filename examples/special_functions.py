"""Evaluates a Bessel function a million times with GSL's C files, unmodified, beside the library as it was installed.

    python special_functions.py SOURCES INCLUDE_DIR LIBRARY...

SOURCES is GSL's source tree after ./configure, and the libraries are its builds for the host, CBLAS first.
"""

import cppyy_cuda  # isort: skip
import argparse
import ctypes

import cppyy
import numpy as np
from beside_host import compare
from cppyy import gbl
from numba import cuda

HOST_LOOP = """
void all_bessels(const double* x, double* y, int n) {
    for (int i = 0; i < n; ++i) y[i] = gsl_sf_bessel_Knu(2.5, x[i]);
}
"""


@cuda.jit
def bessels(x, y):
    i = cuda.grid(1)
    if i < len(x):
        y[i, 0] = gbl.gsl_sf_bessel_Knu(2.5, x[i])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources")
    parser.add_argument("include_dir")
    parser.add_argument("libraries", nargs="+")
    options = parser.parse_args()
    for library in options.libraries:
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)  # GSL leaves the choice of a CBLAS to whoever loads it.
    cppyy.add_include_path(options.include_dir)
    cppyy.include("gsl/gsl_sf_bessel.h")
    cppyy_cuda.add_sources(options.sources, include_dirs=[options.sources])
    cppyy.cppdef(HOST_LOOP)
    x = np.random.default_rng(0).uniform(0.1, 30, 1_000_000)
    compare(bessels, gbl.all_bessels, x, np.empty((len(x), 1)))


if __name__ == "__main__":
    main()
