"""Runs a method of a C++ object over a Dask array, in worker processes that have never seen the C++.

The ufunc is pickled with its object and its definitions. Each worker uses its GPU if it has one, and otherwise its CPU.
"""

import cppyy_cuda  # isort: skip
import cppyy
import dask.array
from dask.distributed import Client

SOURCE = """
#include <cmath>
struct Atmosphere {
    double scale_height = 8500, sea_level = 1.225;
    double density(double height) const { return sea_level * std::exp(-height / scale_height); }
};
"""


def main():
    cppyy.cppdef(SOURCE)
    air = cppyy.gbl.Atmosphere()
    air.scale_height = 8000
    heights = dask.array.linspace(0, 100_000, 1_000_001, chunks=250_000)
    column = cppyy_cuda.ufunc(air.density)(heights).sum() * 0.1  # Nothing has run yet.
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        print(f"A square metre of ground carries {column.compute():.0f} kg of air.")


if __name__ == "__main__":
    main()
