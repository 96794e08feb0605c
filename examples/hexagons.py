"""Finds the hexagonal cell of a million places with H3's C files, unmodified.

    python hexagons.py [FOLDER]

FOLDER (by default build/h3) gets the source package of h3.
"""

import cppyy_cuda  # isort: skip
import argparse
import re
from pathlib import Path

import cppyy
import numpy as np
import source_packages
from beside_host import compare
from cppyy import gbl
from numba import cuda

RESOLUTION = 9
HOST_LOOP = f"""
void all_cells(const double* places, uint64_t* cells, int n) {{
    for (int i = 0; i < n; ++i) latLngToCell((const LatLng*)places + i, {RESOLUTION}, cells + i);
}}
"""


def configured_library(folder):
    """Gives H3's folder, with the one header that its own build would make."""
    source_packages.unpack("h3", "4.5.1", folder)
    library = next(folder.glob("h3-*/src/h3lib/src/h3lib"))
    (library / "include/h3api.h").write_text(re.sub(r"@\w+@", "0", (library / "include/h3api.h.in").read_text()))
    return library


@cuda.jit
def hexagons(places, cells):
    i = cuda.grid(1)
    if i < len(places):
        place = gbl.LatLng()
        place.lat, place.lng = places[i, 0], places[i, 1]
        gbl.latLngToCell(place, RESOLUTION, cells[i])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/h3"))
    library = configured_library(parser.parse_args().folder.resolve())
    cppyy.include(str(library / "include/h3api.h"))
    cppyy_cuda.load_sources(library / "lib", include_dirs=[library / "include"])
    cppyy.cppdef(HOST_LOOP)
    places = np.random.default_rng(0).uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (1_000_000, 2))
    compare(hexagons, gbl.all_cells, places, np.empty((len(places), 1), np.uint64), tolerance=0)


if __name__ == "__main__":
    main()
