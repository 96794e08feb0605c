"""Ufuncs of pandas, xarray and Dask. `make test-frameworks` runs these."""

import cppyy_cuda  # isort: skip
import numpy as np
import pytest
from support import cpp

pandas, xarray, dask_array, distributed = map(pytest.importorskip, ("pandas", "xarray", "dask.array", "distributed"))
SOURCE = """#include <array>
#include <stdexcept>
double add(double x, double y) { return x + 10 * y; }
void split(double x, int& whole, double& rest) { whole = x; rest = x - whole; }
double above_one(double x) { if (x <= 1) throw std::domain_error("too small"); return x; }
std::array<double, 2> ends(const double* row, int n) { return {row[0], row[n - 1]}; }
struct Gain { double by = 2; double of(double x, double more = 0) const { return by * x + more; } };
"""


@pytest.fixture(scope="session")
def ns():
    return cpp(SOURCE)


def test_pandas_aligns_and_labels(ns):
    add, first, second = (
        cppyy_cuda.ufunc(ns.add),
        pandas.Series([1.0, 2], ["a", "b"]),
        pandas.Series([3.0, 4], ["b", "a"]),
    )
    assert add(first, second).equals(first + 10 * second) and add(y=first, x=second).sort_index().equals(
        10 * first + second
    )
    frame = pandas.DataFrame({"p": first, "q": second + 0.5})
    assert add(frame, 1.0).equals(frame + 10)
    whole, rest = cppyy_cuda.ufunc(ns.split)(frame)
    assert whole.equals(frame.astype("i4")) and rest.equals(frame % 1)
    assert add(pandas.Series([1, None], dtype="Float64"), 1.0).isna().tolist() == [False, True]


def test_xarray_aligns_labels_and_stays_lazy(ns):
    add, grid = cppyy_cuda.ufunc(ns.add), xarray.DataArray(np.arange(4.0).reshape(2, 2), dims=("x", "y"))
    assert add(grid, grid.T).identical(grid + 10 * grid.T)
    lazy = cppyy_cuda.ufunc(ns.Gain().of)(grid.chunk(1).to_dataset(name="v"), more=1.0)
    assert lazy.v.chunks and lazy.v.values.tolist() == [[1, 3], [5, 7]]


def test_dask_runs_nothing_until_it_is_asked(ns):
    x = dask_array.arange(6.0, chunks=2) + 1.5
    assert cppyy_cuda.ufunc(ns.above_one)(x).sum().compute() == 24
    whole, rest = cppyy_cuda.ufunc(ns.split)(x)
    assert whole.dtype == "i4" and whole.compute().tolist() == [1, 2, 3, 4, 5, 6] and set(rest.compute()) == {0.5}
    ends = cppyy_cuda.ufunc(ns.ends, signature="(n)->(2)")(x.reshape(2, 3), 3)
    assert ends.shape == (2, 2) and ends.compute().tolist() == [[1.5, 3.5], [4.5, 6.5]]


def test_a_dask_array_runs_in_worker_processes(ns):
    gain, x = ns.Gain(), dask_array.arange(8.0, chunks=2)
    gain.by = 3
    total = cppyy_cuda.ufunc(gain.of, target="cpu")(x, 1.0) + cppyy_cuda.ufunc(lambda x: ns.add(x, x), target="cpu")(x)
    with distributed.Client(n_workers=2, threads_per_worker=2, processes=True, dashboard_address=None):
        assert total.sum().compute() == 14 * 28 + 8
