"""A write is kept, or refused, or asked for with `per_thread`."""

import numpy as np
import pytest
from numba import cuda
from support import Target, cpp

import cppyy_cuda

pytestmark = pytest.mark.gpu
GPU = Target("gpu")


def test_copy_to_host_merges_the_changes_of_both_sides():
    tally = cpp(
        "struct Tally { std::vector<int> v{0, 0}; double sum = 0, scale = 1; void add() { ++v[0]; sum += 0.1; } };"
    ).Tally()
    copy, add = cppyy_cuda.to_device(tally, writable=True), cuda.jit(lambda tally: tally.add())
    for launches in (1, 2):
        add[1, 1](copy)
        tally.v[1], tally.scale = 7 * launches, 3
        copy.copy_to_host()
        assert (list(tally.v), tally.sum, tally.scale) == ([launches, 7 * launches], 0.1 * launches, 3)
    add[1, 1](copy)
    tally.sum = 0
    with pytest.raises(RuntimeError, match=r"both changed.*Tally"):
        copy.copy_to_host()
    assert (tally.v[0], tally.sum) == (2, 0)


def test_a_subscript_reads_a_shared_map_and_stops_at_a_missing_key():
    ns = cpp("""#include <map>
    #include <unordered_map>
    std::map<int, double> mass{{11, 0.5}, {13, 105}};
    struct Table { std::unordered_map<int, double> charge{{11, -1}, {13, -2}, {14, 0}}; };
    double t(Table& table, int key) { std::map<int, double> own; own[key] += 1000; return table.charge[key] + mass[key] + own[key]; }""")

    @cuda.jit
    def kernel(out, table, key):
        out[0] = ns.t(table, key)

    out, table = np.zeros(1), ns.Table()
    for missing in (12, 14):
        with pytest.raises(RuntimeError, match="would insert"):
            kernel[1, 1](out, table, missing)
        kernel[1, 1](out, table, 13)
        assert out[0] == 1103


def test_writes_before_a_throw_are_kept():
    ns = cpp("""#include <sstream>
    struct Solver { std::vector<int> failures{0};
        void solve(double v, double* status) { if (v < 0) {
            std::ostringstream why; const int code = 7; if (status) status[0] = code + failures[0]++; why << v; why.precision(3);
            auto text = why.str(); text += 'x'; if (v < -5) status[1] = 3; status[1] += 2; throw std::domain_error(text); } status[0] = 1; } };""")

    @cuda.jit
    def kernel(v, status, solver):
        solver.solve(v[0], status)

    solver = ns.Solver()
    for _ in range(2):
        status = cuda.to_device(np.zeros(2))
        with pytest.raises(RuntimeError):
            kernel[1, 1](-np.ones(1), status, solver)
        assert list(status.copy_to_host()) == [7, 2]
