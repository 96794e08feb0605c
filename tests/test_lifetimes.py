"""Python's reference meaning: aliases, loops, helpers and destructors."""

import re

import numba
import numpy as np
import pytest
from support import Target, cpp, cuda, link, register_jitable

COUNTERS = {
    "value": "",
    "self-pointer": "int* p = &n; C(const C& o) : n(o.n) {}",
    "destructor": "~C() { n = -1000; }",
    "heap": "std::vector<int> v = {1, 2};",
}


@pytest.fixture(params=COUNTERS)
def ns(request):
    get = "*p" if request.param == "self-pointer" else "n"
    return cpp(
        f"""
        struct C {{
            int n; {COUNTERS[request.param]}
            C(int n) : n(n) {{}}
            int get() const {{ return {get}; }}
            void inc() {{ ++n; }}
            C next() const {{ return n + 1; }}
            C& self() {{ return *this; }}
            void add_twice(const C& o) {{ n += o.n; n += o.n; }}
        }};
        """
    )


def test_aliases_round_a_loop(target, ns):
    def body(out):
        first = previous = current = ns.C(0)
        for i in range(out.size):
            previous = current
            current.inc()
            if i % 2:
                current = current.next()
            previous.add_twice(current)
        out[0], out[1], out[2], out[3], out[4] = first.get(), previous.get(), current.get(), previous is current, 0

    target.agrees(body, 5)


def test_helpers_make_return_and_change_objects(target, ns):
    @register_jitable
    def pair(n, step=10):
        a = ns.C(n)
        return a, a, ns.C(n + step)

    @register_jitable
    def either(c, fresh):
        return c.next() if fresh else c

    def body(out):
        a, b, c = pair(1)
        d, _, _ = pair(step=1, n=5)
        a.inc()
        for i in range(4):
            e = either(d, i % 2)
            e.inc()
            c = either(c, i > 1)
        out[0], out[1], out[2], out[3] = b.get(), c.get(), d.get(), e.get()

    target.agrees(body, 4)


def test_tuples_none_and_bound_methods(target, ns):
    def body(out):
        best, kept = None, (ns.C(0), ns.C(0))
        for i in range(4):
            c = ns.C(i * 7 % 4)
            kept = (c, kept[0])
            if best is None or c.get() > best.get():
                best = c
        bump = kept[1].inc
        bump()
        out[0], out[1], out[2] = best.get(), kept[0].get(), kept[1].get()

    target.agrees(body, 3)


GUARD = """
struct Guard {
    double* log; int id;
    Guard(double* log, int id) : log(log), id(id) { log[0] += 1; }
    Guard(const Guard&) = delete;
    ~Guard() { log[1] += 1; log[2] = log[2] * 10 + id; }
    int check(bool ok) { if (!ok) throw std::runtime_error("no"); return id; }
};
"""


def test_destructors_run_once_and_never_early(target):
    ns = cpp(GUARD)

    @register_jitable
    def make(log, n):
        ns.Guard(log, 9)
        return ns.Guard(log, n)

    @register_jitable
    def work(log):
        kept = make(log, 1)
        for i in range(2, 5):
            guard = ns.Guard(log, i)
            if i == 3:
                kept = guard  # noqa: F841
        log[3] = log[1]

    def body(out):
        out[0] = out[1] = out[2] = 0
        work(out)
        out[2] //= 100  # the last two end together, in either order

    target.agrees(body, 4)


@pytest.mark.parametrize("names", [1, 3, 10])
def test_each_of_many_objects_in_a_loop_ends_when_python_ends_it(target, names):
    ns = cpp("struct Tally { double* log; int n; ~Tally() { *log = std::fmod(*log * 31 + n, 1000003); } };"
             "Tally tally(double* log, int n) { return {log, n}; }")  # fmt: skip
    lines = [f"    a{n % names} = ns.tally(out, 10 * turn + {n}); out[1] += out[0]" for n in range(10)]
    lines = ["def work(out):", "for turn in range(out.size):", *lines]
    scope = {"ns": ns, "__name__": __name__}
    exec("\n    ".join(lines), scope)
    work = register_jitable(scope["work"])

    def body(out):
        out[0] = out[1] = 0
        work(out)
        out[0] = 0  # The last ones end together, in any order.

    target.agrees(body, 2)


def test_an_aggregate_that_a_function_returns_is_destroyed_once(target):
    ns = cpp("struct Counted { double* ends; ~Counted() { *ends += 1; } }; Counted made(double* p) { return {p}; }")

    def body(out):
        out[0] = 0
        first = ns.made(out)
        out[1] = out[0]
        first = ns.made(out)  # noqa: F841
        out[2] = out[0]

    target.gives(body, [2, 0, 1])


def test_destructors_run_when_an_exception_passes():
    ns = cpp(GUARD)

    @numba.njit
    def body(log):
        ns.Guard(log, 1).check(False)

    log = np.zeros(3)
    with pytest.raises(RuntimeError, match="no"):
        body(log)
    assert log[:2].tolist() == [1, 1]


def test_a_view_keeps_seeing_its_object(target):
    ns = cpp("struct V { int n; }; struct View { V* v; View(V& v) : v(&v) {} int get() { return v->n; } };")

    def body(out):
        v = ns.V(0)
        view = ns.View(v)
        for i in range(3):
            old, old_view = v, view
            v = ns.V(i + 1)
            view = ns.View(v)
            old.n += 10
            out[i] = old_view.get() + view.get()

    target.agrees(body, 3)


def test_a_reference_to_a_member_outlives_the_next_object(target):
    ns = cpp("struct In { int n; }; struct Out { In a; int t[2]; }; Out make(int n) { return {{n}, {n, n}}; }")

    def body(out):
        first = ns.make(0)
        member, items = first.a, first.t
        for i in range(1, 4):
            made = ns.make(i)
            out[i - 1] = member.n * 10 + items[1]
            member, items = made.a, made.t

    target.gives(body, [0, 11, 22])


def test_returning_from_device_functions_stays_in_registers():
    ns = cpp("struct V { float x, y, z; V operator+(V o) const { return {x + o.x, y + o.y, z + o.z}; } };")

    @cuda.jit(device=True)
    def step(a, b):
        return b, a + b

    def body(out):
        a, b = ns.V(0.0, 0.0, 0.0), ns.V(1.0, 1.0, 1.0)
        for _ in range(out.size):
            a, b = step(a, b)
        out[0] = a.x

    assert ".local" not in link(body).ptx


def test_what_cannot_be_kept_alive_is_refused():
    ns = cpp("struct C { int t[2]; };")

    @register_jitable
    def view():
        return ns.C().t

    def in_list(out):
        out[0] = len([ns.C()])

    def of_local(out):
        out[0] = view()[0]

    def in_generator(out):
        yield ns.C().t[0]

    @numba.njit
    def recursive(n):
        return ns.C() if n == 0 else recursive(n - 1)

    Target("cpu").refuses(in_list, "list")
    Target("cpu").refuses(in_generator, "generator")
    Target("cpu").refuses(lambda out: recursive(1).t[0], "recursive")
    Target("cpu").refuses(of_local, "view into")


def test_an_aggregate_is_built_in_place(target):
    ns = cpp(
        "struct Once { double* deaths; Once* self = this; ~Once() { *deaths += self == this ? 1 : 100; } }; struct Plain { double* deaths; ~Plain() { ++*deaths; } }; Once made(double* d) { return {d}; }"
    )

    @register_jitable
    def use(out):
        ns.made(out)
        ns.Plain(out)

    def body(out):
        out[0] = 0
        use(out)

    target.gives(body, [2])
    assert re.search("0d4000000000000000|4611686018427387904", link(body).ptx)  # the compiler has counted to 2


def shift_register(count):
    """Gives a kernel in which `count` variables hold objects from one line of a loop when that line runs again."""
    ns = cpp("struct Tap { double value; Tap(double value) : value(value) {} ~Tap() { value = -1; } };")
    names = [f"tap{number}" for number in range(count)]
    lines = [f"{' = '.join(names)} = ns.Tap(0.0)", "for i in range(150):"]
    lines += [f"    tap{number} = tap{number - 1}" for number in range(count - 1, 0, -1)]
    lines += ["    tap0 = ns.Tap(i)", *(f"out[{number}] = {name}.value" for number, name in enumerate(names))]
    scope = {"ns": ns, "__name__": __name__}
    exec("\n    ".join(["def body(out):", *lines]), scope)
    return scope["body"]


def test_each_variable_keeps_its_own_earlier_object(target):
    target.gives(shift_register(4), [149, 148, 147, 146])


def test_63_variables_may_hold_the_objects_of_one_place_and_64_may_not():
    Target("cpu").gives(shift_register(63), list(range(149, 86, -1)))
    Target("link").refuses(shift_register(64), "more than 63 variables")
