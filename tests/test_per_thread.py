"""`per_thread` gives each thread its own copy of a variable, and `stack` room to recurse."""

import cppyy_cuda  # isort: skip
import cppyy
import numpy as np
import pytest
from isolation import Python, isolated, program
from support import DEBUG, ERRORS, cuda, program_of, recording_programs

APART = "__attribute__((noinline))"
IN_C = {
    "scratch.c": "static double work[2] = {0, 5}; void start(double v) { work[1] = v; }\n"
    f"{APART} static void fill(int x) {{ work[0] = x; }} double t(int x) {{ fill(x); return work[0] + work[1]; }}"
}
# In each, t(x) is x + 7 for a thread that starts from the host's value, whatever other threads do.
CASES = {
    "a global": (["total"], program("int total; double t(int x) { return total += x; }", Python("gbl.total = 7"))),
    "through calls and pointers": (
        ["ns::cells"],
        program(
            f"namespace ns {{ short cells[5] = {{0, 1, 2}}; }} {APART} short* cell(int i) {{ return ns::cells + i; }}"
            f"{APART} void add(short* p, int x) {{ *p += x; }} double t(int x) {{ add(cell(x % 2 + 3), x + 5);"
            "return ns::cells[2] + ns::cells[3] + ns::cells[4]; }"
        ),
    ),
    "a function that the host points to": (
        ["total"],
        program(
            "int total = 3; int add(int x) { return total += x; } int (*adding)(int) = add;"
            "double t(int x) { total += 4; adding(x); return total; }"
        ),
    ),
    "a virtual function of the host's object": (
        ["total"],
        program(
            "int total = 3; struct A { virtual void add(int) = 0; }; struct B : A { void add(int x) { total += x; } };"
            "A* adder = new B; double t(int x) { total += 4; adder->add(x); return total; }"
        ),
    ),
    "a function's table": (
        ["table"],
        program(
            "inline int table(int n, int x) { static int t[4]; static bool ready; if (!ready) { for (int& e : t) e = x;"
            "ready = true; } return t[n]; } double t(int x) { table(0, x); return table(x % 4, 0) + 7; }"
        ),
    ),
    "a static object that the device builds": (
        ["of"],
        program(
            "struct Sum { double v; Sum(double v) : v(v) {} }; template <class T> T& of() { static T one(std::sqrt(49.));"
            "return one; } double t(int x) { return of<Sum>().v += x; }"
        ),
    ),
    "a file's statics": (
        ["scratch.c"],
        program('extern "C" { double t(int); void start(double); }', Python("gbl.start(7)"), files=IN_C),
    ),
}
REFUSED = {
    "atomic": "int v; __device__ double t(int x) { return atomicAdd(&v, x); }",
    "pointer that is set before": "int v[2]; int* const p[] = {v, v + 1}; double t(int x) { v[1] = x; return *p[x % 2]; }",
    "limit is": "double v[9000]; double t(int x) { return ++v[x]; }",
    "writes to other": "int v, other; double t(int x) { return ++v + ++other; }",
}


def each_thread(out):
    out[cuda.grid(1)] = cppyy.gbl.t(cuda.grid(1))


def outcome(names, cpp, options):
    cpp.define()
    cppyy_cuda.configure(per_thread=names)
    try:
        kernel, out = cuda.jit(each_thread, **options), np.zeros(512)
        with recording_programs() as programs:
            for _ in range(2):
                kernel[4, 128](out)
                np.testing.assert_array_equal(out, np.arange(512) + 7)
        return len(programs[-1].variables.per_thread)
    except ERRORS as error:
        return str(error)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.gpu
def test_each_thread_has_its_own_copy(name):
    assert isolated(outcome, *CASES[name], {}) in (1, 2)


@pytest.mark.parametrize("name", ["through calls and pointers", "a file's statics"])
@pytest.mark.gpu
def test_each_thread_has_its_own_copy_without_lto(name):
    assert isolated(outcome, *CASES[name], {"lto": False}) == 1


@pytest.mark.gpu
def test_a_variable_of_c_may_be_spelt_as_a_word_of_ptx():
    names = "f1 r1 rd1 ld u32 from to end word more".split()
    total = " + ".join(f"({name} += 1)" for name in names)
    source = f"volatile float {' = 1, '.join(names)} = 1; double t(int x) {{ return {total} + x - 13; }}"
    in_c = program('extern "C" double t(int);', files={"names.c": source})
    assert isolated(outcome, ["names.c"], in_c, {}) == len(names)


def allocating_in_a_virtual_function():
    cppyy.cppdef("""struct A { virtual int last(int) = 0; };
        struct B : A { int last(int n) { int* p = (int*)realloc(0, 4 * n); p[n - 1] = n; return *(volatile int*)&p[n - 1]; } };
        A* held = new B; double t(int x) { return held->last(x + 7); }""")
    with recording_programs() as programs:
        cuda.jit(each_thread)[1, 2](out := np.zeros(2))
    return out.tolist(), programs[-1].uses_heap


@pytest.mark.gpu
def test_a_virtual_function_of_the_hosts_object_allocates_from_the_pool():
    assert isolated(allocating_in_a_virtual_function) == ([7, 8], True)


@pytest.mark.parametrize("words", REFUSED)
def test_what_copies_would_get_wrong_is_refused(words):
    assert words in isolated(outcome, ["v"], program(REFUSED[words]), {})


def test_the_refusal_of_a_write_names_the_remedy_and_its_danger():
    message = isolated(outcome, [], CASES["a global"][1], {})
    assert "per_thread=['total']" in message and "same value" in message and "__device__" not in message


@pytest.mark.gpu
def test_a_pointer_from_the_host_to_such_a_variable_is_refused():
    source = "int v[2]; int* p = v; double t(int x) { v[0] = x; return *p + 7; }"
    assert "pointer that is set before" in isolated(outcome, ["v"], program(source), {})


def refusals_of_names(*settings):
    """The kernel reaches none of the names."""
    files = {
        "lib.c": '#include "own.h"\n#define NAMED(x) x##_cache\nstatic int NAMED(fib);\n'
        "int f(void) { static int memo; return ++memo + ++fib_cache + ++in_header; }",
        "own.h": "static int in_header; /* a comment */",
    }
    source = (
        "namespace ns { int scratch; int table() { static int rows; return ++rows; } } double t(int x) { return x; }"
    )
    program(source, files=files).define()
    refusals = []
    for names in settings:
        cppyy_cuda.configure(per_thread=names)
        try:
            program_of(each_thread)
            refusals.append("")
        except cppyy_cuda.CompileError as error:
            refusals.append(str(error))
    return refusals


def test_a_name_that_the_session_does_not_know_is_refused():
    known = ["scratch", "::ns::scratch", "table", "table::rows", "lib.c", "own.h", "f::memo", "in_header", "fib_cache"]
    unknown = ["scrach", "other::scratch", "ns::rows", "lbi.c", "comment"]
    accepted, *refusals = isolated(refusals_of_names, known, *([*known, name] for name in unknown))
    assert accepted == ""
    for name, refusal in zip(unknown, refusals, strict=True):
        assert f"names {name!r}, but this session has no variable, function or file" in refusal
    assert "Did you mean 'scratch'?" in refusals[0] and "Did you mean 'lib.c'?" in refusals[3]


DEEP = """double down(int n) { volatile double room[8] = {}; room[n % 8] = 1; return n ? down(n - 1) + room[n % 8] : 0; }"""


def going_down(out, depth):
    out[0] = cppyy.gbl.down(depth)


def recursing(depth, stack, options):
    cppyy.cppdef(DEEP)
    cppyy_cuda.configure(stack=stack)
    try:
        cuda.jit(going_down, **options)[1, 64](out := np.zeros(1), depth)
    except RuntimeError as error:
        return str(error)
    return out[0]


@pytest.mark.gpu
@pytest.mark.parametrize(("depth", "stack"), [(100, 0), (300, 48_000)])
def test_recursion_has_room(depth, stack):
    assert isolated(recursing, depth, stack, {}) == depth


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, DEBUG])
def test_an_overflow_is_reported(options):
    assert isolated(recursing, 100, 0, options) == 100
    assert "stack overflowed" in isolated(recursing, 100_000, 0, options)


@pytest.mark.gpu
@pytest.mark.parametrize("inlining", ["always_inline", "noinline"])
def test_a_large_frame_above_a_recursion_takes_none_of_its_room(inlining):
    wide = program(f"""int down(const volatile char* all, int n) {{ return n ? 2 * down(all, n - 1) + down(all, 0) : *all; }}
        __attribute__(({inlining})) inline int with_room(int n) {{ volatile char all[45000]; all[n] = 1; return down(all + n, n); }}
        double t(int x) {{ return with_room(x); }}""")
    assert isolated(wide.refusal, "gpu") == ""


def recursive_functions(options):
    cppyy.cppdef(DEEP)
    found = program_of(going_down, 3, **options).stack
    return [cppyy_cuda.nvrtc.symbols.short(name) for name in found.recursive], found.is_checked


@pytest.mark.parametrize("options", [{}, DEBUG])
def test_the_link_finds_and_checks_what_recurses(options):
    assert isolated(recursive_functions, options) == (["down"], True)
