"""What the two compilers would do differently, were nothing done about it, has the host's value or is refused."""

import contextlib
from pathlib import Path

import cppyy_cuda  # noqa: F401  # isort: skip
import cppyy
from expressions import agrees
from isolation import isolated
from support import cpp


def counting():
    Path("once.h").write_text("#pragma once\nconst int in_header = __COUNTER__;")
    cppyy.cppdef('#include "once.h"\n#define NEXT __COUNTER__\n#define HERE __LINE__')
    for wrong in ("int a = NEXT + NEXT + nothing;", '#include "missing.h"\nint b = __COUNTER__;'):
        with contextlib.suppress(SyntaxError):
            cppyy.cppdef(wrong)
    cppyy.cppdef("""
        int first() { return NEXT; }
        int line() { return __LINE__ + 10 * HERE; }""")
    agrees("gbl.first() + 100 * gbl.line()")
    cppyy.cppdef('#include "once.h"\nint second() { return NEXT; }')
    agrees("gbl.second()")


def test_counter_and_line_are_clings(device):
    isolated(counting)


AGGREGATES = """
struct C { int* ended; ~C() { ++*ended; } };
struct A { const C& member; int get() const { return 0; } };
struct Outer { A a; };
struct Referring { const A& a; };
template <class T> struct View { const T& item; };
struct Plain { double values[9]; };
struct Guard { int& count; ~Guard() { ++count; } };
int use(A) { return 0; }
"""
KEPT = """auto a = A{$}; | const auto a = View<C>{$}; | A a = A{$}; | const A& a{$}; | A&& a = {$}; | Outer o{{$}};
| A one{$}; const A& a{one}; e += &a != &one; | auto g = Guard{e}; | int n = use(A{$}) + A{$}.get();
| C c{&e}; Outer o{A{c}}; auto a = e ? A{c} : o.a; | if (auto a = A{$}; e) return 5;
| auto l = [&] { return A{$}.get(); }; l(); | auto& v = View<Plain>{Plain{{1, 2}}}.item; Plain p{{3, 4}}; e = v.values[p.values[e] < 4];"""
ENDED_EARLY = """Outer o{A{$}}; | Referring r{{$}}; | auto [m] = A{$}; | const C& c = A{$}.member; | A a(A{.member = $});
| const A& a = e ? A{$} : A{$}; | auto l = [a = A{$}] {};"""


def with_each(statements):
    bodies = [text.replace("$", "C{&e}") for text in statements.split("|")]
    functions = (
        f"int f{n}() {{ int e = 0, seen; {{ {text} seen = e; }} return 10 * seen + e; }}"
        for n, text in enumerate(bodies)
    )
    ns = cpp(AGGREGATES + "\n".join(functions))
    return [getattr(ns, f"f{n}") for n in range(len(bodies))]


def calling(functions):
    scope = {"__name__": __name__, **{f"f{n}": function for n, function in enumerate(functions)}}
    exec("def body(out): " + "; ".join(f"out[{n}] = f{n}()" for n in range(len(functions))), scope)
    return scope["body"]


def test_a_temporary_lives_as_long_as_the_aggregate_that_refers_to_it(device):
    """These are GCC's values. Cling departs from C++ in the first three."""
    device.gives(calling(with_each(KEPT)), [1, 1, 1, 1, 1, 1, 1, 1, 22, 1, 11, 11, 22])


def test_a_temporary_that_would_end_early_is_refused(device):
    for function in with_each(ENDED_EARLY):
        device.refuses(calling([function]), "while an aggregate refers to it")
