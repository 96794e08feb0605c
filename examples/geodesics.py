"""Works out a million shortest ways on the Earth's ellipsoid with GeographicLib's C++ files, unmodified.

    python geodesics.py SOURCES [INCLUDE_DIR]

SOURCES is the library's `src` folder, and INCLUDE_DIR has its installed headers. On Debian, `apt source geographiclib`
and `apt install libgeographiclib-dev` bring both.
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
void all_geodesics(const double* ends, double* metres, int n) {
    for (int i = 0; i < n; ++i, ends += 4)
        GeographicLib::Geodesic::WGS84().Inverse(ends[0], ends[1], ends[2], ends[3], metres[i]);
}
"""


@cuda.jit
def geodesics(ends, metres):
    i = cuda.grid(1)
    if i < len(ends):
        length = ctypes.c_double()
        gbl.GeographicLib.Geodesic.WGS84().Inverse(ends[i, 0], ends[i, 1], ends[i, 2], ends[i, 3], length)
        metres[i, 0] = length.value


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources")
    parser.add_argument("include_dir", nargs="?", default="/usr/include")
    options = parser.parse_args()
    cppyy.add_include_path(options.include_dir)
    cppyy.include("GeographicLib/Geodesic.hpp")
    cppyy_cuda.load_sources(options.sources)
    cppyy.cppdef(HOST_LOOP)
    ends = np.random.default_rng(0).uniform([-90, -180] * 2, [90, 180] * 2, (1_000_000, 4))
    compare(geodesics, gbl.all_geodesics, ends, np.empty((len(ends), 1)), tolerance=1e-10)


if __name__ == "__main__":
    main()
