"""A write is kept, or refused, or asked for with `per_thread`."""

import cppyy
import numpy as np
import pytest
from isolation import isolated
from support import Target, cpp, cuda, recording_programs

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
        with pytest.raises(RuntimeError, match=r"operator\[\]: map\[key\] would insert"):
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


SOLVER = """#include <list>
#include <map>
struct Solver;
struct Hinge { mutable double angle = 0, cosine = 1; const Solver* owner; double turn(double q) const; };
struct Solver {
    std::vector<double> table = std::vector<double>(1 << 17, 1.0), work{1, 2};
    std::vector<Hinge> hinges{{0, 1, this}, {0, 1, this}};
    std::map<int, double> seen{{1, 10}};
    std::list<int> log{4};
    std::string name = "short", path = std::string(20, 'p');
    double *scratch = new double[4]{}, *cursor = scratch + 1, *grown = (double*)calloc(2, 8), gain = 1;
    Solver() { work.reserve(6); path.reserve(40); }
    double run(int n) {
        gain += n; *cursor += n; seen[n % 3] += n; log.push_front(n);
        grown = (double*)realloc(grown, 8 * (n + 2)); grown[n + 1] = n;
        for (int i = 0; i < n; ++i) { work.push_back(table[i] + i); name += 'a'; path += 'b'; }
        double s = hinges[n % 2].turn(n) + scratch[1] + grown[0] + grown[n + 1] + log.back() + log.size() + name.size() + name.back() + path.back();
        for (double w : work) s += w;
        for (auto& [key, value] : seen) s += key * value;
        return s; } };
double Hinge::turn(double q) const { if (q != angle) angle = q, cosine = 1 - q * owner->gain; return cosine; }
"""


def test_each_thread_changes_and_resizes_its_own_copy_of_all_that_it_writes():
    ns = cpp(SOLVER)
    solver, other = ns.Solver(), ns.Solver()
    captured = cppyy_cuda.per_thread(other)

    def twice(one, n):
        return one.run(n) + one.run(n // 2)

    @cuda.jit
    def kernel(out, solver):
        n = cuda.grid(1)
        out[n] = solver.run(n % 32) + solver.run(n % 32 // 2) + 1e6 * captured.run(n % 5)

    expected = [twice(ns.Solver(), n % 32) + 1e6 * ns.Solver().run(n % 5) for n in range(1024)]
    for _ in range(2):  # A gigabyte of heap would be needed if each thread had the table too.
        kernel[8, 128](out := np.zeros(1024), cppyy_cuda.per_thread(solver))
        assert list(out) == expected
    assert (solver.gain, len(solver.work), other.scratch[1], len(other.seen)) == (1, 2, 0, 1)


SMALL = """struct Plain { double sum = 1, cells[8] = {}; double add(int i) { cells[i % 8] += i; return sum += cells[3]; } };
struct Work { double* w = new double[8]{5}; double run(double x) { for (int i = 1; i < 8; ++i) w[i] = w[i - 1] + x; return w[int(x)]; } };
struct Tail { long n; double w[1]; }; Tail* tail() { auto* t = (Tail*)calloc(9, 8); t->n = 8; return t; }
double fill(Tail* t, int i) { double* w = t->w; w[i] += i; return w[i] + w[t->n - 1]; }
struct Counter { std::atomic<int> n{3}; int next() { return ++n; } };
double both(Work& a, Work& b) { return a.run(1) + b.w[1]; }"""


def test_small_objects_are_copied_on_the_stack_and_a_ufunc_takes_a_method():
    ns = cpp(SMALL)
    plain, work, tail, counter = map(cppyy_cuda.per_thread, (ns.Plain(), ns.Work(), ns.tail(), ns.Counter()))

    def body(out, plain, work, tail):
        i = cuda.grid(1)
        out[i] = plain.add(i) + 10 * work.run(i) + 1000 * ns.fill(tail, i)

    def count(out, counter):
        out[cuda.grid(1)] = counter.next()

    expected = [ns.Plain().add(i) + 10 * ns.Work().run(i) + 1000 * ns.fill(ns.tail(), i) for i in range(8)]
    with recording_programs() as programs:
        GPU.gives(body, expected, plain, work, tail, threads=8)
    assert not programs[-1].uses_heap
    GPU.gives(count, [4, 4], counter, threads=2)
    assert list(cppyy_cuda.ufunc(work.run)(np.arange(4.0))) == [5, 6, 9, 14]


def test_what_a_thread_changes_may_be_reached_in_one_way_only():
    ns = cpp(SMALL)
    work, other = ns.Work(), ns.Work()

    def body(out, a, b):
        out[0] = ns.both(a, b)

    kernel, out = cuda.jit(body), np.zeros(1)
    kernel[1, 1](out, cppyy_cuda.per_thread(work), other)
    assert out[0] == 6
    other.w = work.w
    for second in (work, other):
        with pytest.raises(TypeError, match=r"per_thread.*also be reached"):
            kernel[1, 1](out, cppyy_cuda.per_thread(work), second)


def test_a_change_to_an_ordinary_instance_is_refused_with_its_line():
    ns = cpp(SMALL)
    plain, work = ns.Plain(), ns.Work()

    def by_a_method(out, plain):
        out[0] = plain.add(3)

    def by_python(out, plain):
        plain.sum = out[0]

    def behind_a_captured_object(out):
        out[0] = work.run(out[0])

    remedies = "per_thread(obj)", "writable=True"
    GPU.refuses(by_a_method, "Plain", "plain.add(3)", "cells[i % 8] += i", *remedies, args=(plain,))
    GPU.refuses(by_python, "Plain", "plain.sum = out[0]", *remedies, args=(plain,))
    GPU.refuses(behind_a_captured_object, "Work::w", "w[i] = w[i - 1] + x", *remedies)


def test_a_write_that_cannot_be_shown_is_seen_after_the_launch():
    ns = cpp("""struct Sum { double v = 0; };
        double add(Sum& s, int i) { double own[2] = {}; double* volatile all[3] = {own, own + 1, &s.v}; return *all[i] += 1; }""")

    @cuda.jit
    def kernel(out, s, i):
        out[0] = ns.add(s, i)

    kernel[1, 1](out := np.zeros(1), ns.Sum(), 1)
    assert out[0] == 1
    with pytest.raises(RuntimeError, match=r"wrote to.*Sum.*per_thread"):
        kernel[1, 1](out, ns.Sum(), 2)


def containers_as_statics():
    cppyy.cppdef("""#include <map>
        std::map<int, int> counts{{1, 5}}; std::vector<int> stack{1, 2};
        int t(int n) { for (int i = 0; i < n; ++i) stack.push_back(++counts[i % 2]); return stack.back() + 100 * counts.rbegin()->second; }""")
    cppyy_cuda.configure(per_thread=["counts", "stack"])

    def body(out):
        out[cuda.grid(1)] = cppyy.gbl.t(cuda.grid(1))

    GPU.gives(body, [502, 501, 606, 602, 707], threads=5)


def test_a_per_thread_variable_may_be_a_container():
    isolated(containers_as_statics)
