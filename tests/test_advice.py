"""One refusal lists all that is in the way, and the call of `configure` that ends it works at the second try."""

import cppyy_cuda  # isort: skip
import cppyy
import messages
import numpy as np
import pytest
from isolation import isolated, program
from support import cuda

pytestmark = pytest.mark.gpu
API = 'extern "C" double t(int);'
LOG = '#include <fstream>\nvoid note(int x) { std::ofstream("log") << x; }'
LAZY = """#include <stdio.h>
    struct map { int ready; double scale; char text[16]; };
    static void parse(struct map* m) { for (int i = 0; m->text[i]; ++i) sscanf(m->text + i, "%lf", &m->scale); }
    static int prepare(struct map* m) { parse(m); m->ready = 1; return 0; }
    double t(int x) { struct map m = {x > 0, 2}; if (x < -9) m.text[0] = '1'; if (!m.ready && prepare(&m)) return 0; return x * m.scale; }"""
# Each has the words of its refusal, and the arguments of the call that ends it.
CASES = {
    "a memoised function that may jump on an error": (
        program(
            API,
            files={
                "a.c": """#include <setjmp.h>
            struct shape { int has_area; double area; jmp_buf back; };
            static void give_up(struct shape* s) { longjmp(s->back, 1); }
            static double area(struct shape* s, int x) { if (x < 0) give_up(s); return x * x; }
            double t(int x) {
                struct shape s = {x > 9};
                if (setjmp(s.back)) return -1;
                if (!s.has_area) s.area = area(&s, x), s.has_area = 1;
                return s.area;
            }"""
            },
        ),
        ["longjmp"],
        "stop=['give_up']",
    ),
    "two statics": (
        program("double a, b; double t(int x) { a = x; b = x + 1; return a * b; }"),
        ["In all, 2 things"],
        "per_thread=['a', 'b']",
    ),
    "every cause at once": (
        program(f"""{LOG} int calls; long double wide(long double x) {{ return x * x; }}
            double half(int x) {{ if (x < -9) throw 1; return x / 2.0; }}
            double t(int x) {{ if (x < 0) note(x); calls = x; try {{ return wide(half(calls)); }} catch (...) {{ return 0; }} }}"""),
        ["std::ofstream", "calls", "catch at", "long double", "In all, 4 things", "test_advice.py:"],
        """stop=['note'], per_thread=['calls'], defines=['CPPYY_CUDA_THROW_STOPS'], long_double="double\"""",
    ),
    "the highest function of a rare branch": (
        program(
            f"{LOG} void report(int x) {{ note(x); note(-x); }} double t(int x) {{ if (x < 0) report(x); return x; }}"
        ),
        ["in note"],
        "stop=['report']",
    ),
    "a name that a needed overload has too": (
        program(
            f"{LOG} double note(double x) {{ return x; }} double t(int x) {{ if (x < 0) note(x); return note(1. * x); }}"
        ),
        [],
        'host_code="stop"',
    ),
    "set-up on first use": (program(API, files={"map.c": LAZY}), ["sscanf", "set-up of prepare"], "stop=['prepare']"),
    "a file with several names": (
        program(
            API,
            files={
                "cache.c": "static int key = -1; static double value; double slow(int);\n"
                "double t(int x) { if (x != key) key = x, value = slow(x); return value; }",
                "slow.c": "static double key; double slow(int x) { key += x; return key > 0 ? 2 * x : 0; }",
            },
        ),
        ["cache.c:2", "slow.c:1"],
        "per_thread=['cache.c', 'slow.c']",
    ),
    "statics of one name in a file and in two of its functions": (
        program(
            API,
            files={
                "count.c": "static int n; int one(int x) { static int n = 1; return n += x; }\n"
                "int two(int x) { static int n = 2; return n *= x; }\n"
                "double t(int x) { n += x; return n + 10 * one(x) + 100 * two(x); }"
            },
        ),
        ["count.c:1", "count.c:2", "count.c:3"],
        "per_thread=['count.c']",
    ),
}


def calling_t(out, x):
    if cuda.grid(1) < out.size:
        out[0] = cppyy.gbl.t(x)


def attempt(x=3):
    """Gives the kernel's result, or the message of its refusal or its stop."""
    try:
        cuda.jit(calling_t)[1, 2](out := np.zeros(1), x)
    except (cppyy_cuda.CompileError, RuntimeError) as error:
        messages.check(error)
        return str(error)
    return out[0]


def following_the_advice(source, settings):
    source.define()
    cppyy_cuda.configure(**settings)
    refusal = attempt()
    exec(refusal.splitlines()[-1])
    return refusal, attempt(), cppyy.gbl.t(3)


@pytest.mark.parametrize("name", CASES)
def test_the_advice_of_the_first_refusal_works(name):
    source, words, arguments = CASES[name]
    refusal, result, expected = isolated(following_the_advice, source, {})
    assert [word for word in words if word not in refusal] == [], refusal
    assert refusal.splitlines()[-1] == f"cppyy_cuda.configure({arguments})"
    assert result == expected


def test_the_call_keeps_what_is_set_and_the_list_leaves_it_out():
    refusal, result, expected = isolated(following_the_advice, CASES["two statics"][0], {"per_thread": ["b"]})
    assert refusal.endswith("configure(per_thread=['b', 'a'])") and "In all" not in refusal
    assert result == expected


def outcomes(source, settings, *arguments):
    cppyy.cppdef(source)
    cppyy_cuda.configure(**settings)
    return [attempt(x) for x in arguments]


def test_a_variable_that_threads_add_to_atomically_is_not_offered_for_per_thread():
    source = "int count; double t(int x) { return __atomic_fetch_add(&count, x, __ATOMIC_RELAXED); }"
    (refusal,) = isolated(outcomes, source, {}, 3)
    assert "__device__" in refusal and "per_thread" not in refusal


def test_stop_cuts_out_functions_of_every_kind():
    source = """int calls; int absent(int) __attribute__((weak));
        namespace n { template <class T> T generic(T x) { return x + ++calls; } }
        constexpr int constant(int x) { return 2 * x; } static_assert(constant(1) == 2);
        auto deduced(int x) { return std::pair(x, x); }
        struct Built { int x; Built(int x) : x(x) {} };
        double t(int x) {
            return x == 1 ? n::generic(x) : x == 2 ? constant(x) : x == 3 ? deduced(x).first : x == 4 ? Built(x).x : x == 5 ? absent(x) : x; }"""
    names = ["n::generic", "constant", "deduced", "Built::Built", "absent"]
    *stops, value = isolated(outcomes, source, {"stop": names}, 1, 2, 3, 4, 5, 6)
    assert [stop.partition(": ")[2].partition(" was called")[0] for stop in stops] == names
    assert value == 6


def test_a_misspelt_stop_is_refused():
    (refusal,) = isolated(
        outcomes, "double root(double x) { return x; } double t(int x) { return x; }", {"stop": ["rooot"]}, 1
    )
    assert "configure(stop=...) names 'rooot'" in refusal and "Did you mean 'root'" in refusal


@pytest.mark.parametrize("settings", [{}, {"host_code": "stop"}, {"stop": ["note"]}])
def test_a_stop_that_every_thread_would_reach_is_neither_made_nor_offered(settings):
    (refusal,) = isolated(outcomes, f"{LOG} double t(int x) {{ note(x); return x; }}", settings, 3)
    assert "in note" in refusal and "cppyy_cuda.configure(" not in refusal
    assert ("Every thread gets there" in refusal) == bool(settings)
