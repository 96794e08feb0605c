"""What the two compilers would do differently, were nothing done about it, has the host's value or is refused."""

import contextlib
from pathlib import Path

import cppyy_cuda  # noqa: F401  # isort: skip
import cppyy
import numpy as np
import pytest
from expressions import agrees
from isolation import isolated
from support import Target, cpp, cuda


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


HIERARCHY = """
struct Base { virtual ~Base() {} virtual int id(int k = 1) const { return k; } int size() const { return 1; } int k = 1;
              virtual int same() const { return 1; } int own() const { return 7; } int operator()() const { return 1; } };
using Alias = Base;
struct Middle : Alias { int same() const override { return 2; } };
template <class T> struct Fine : Middle { int id(int k = 2) const override { return k; } int size() const { return 2; }
                                          T k = 5; int operator()() const { return 2; } };
inline int which(const Base&) { return 1; }
inline int which(const Middle&) { return 2; }
inline int only(const Base& base) { return base.size(); }
Fine<int> one;
Base& get() { return one; }
Base* at() { return &one; }
std::unique_ptr<Base> made() { return std::make_unique<Fine<int>>(); }
"""


def test_a_name_that_a_downcast_would_change_is_refused(target):
    ns = cpp(HIERARCHY)

    def body(out, base):
        out[0], out[1] = ns.get().same() + ns.at().own(), ns.only(ns.get()) + ns.made().same()
        out[2] = base.size() + ns.Base().k + ns.which(base)

    target.agrees(body, 3, lambda: [ns.Base()])
    for code in ("get().size()", "at().k", "get().id()", "get()()", "made().size()", "which(ns.get())"):
        exec(f"def hidden(out): out[0] = ns.{code}", scope := {"ns": ns, "__name__": __name__})
        target.refuses(scope["hidden"], "Base may be a")


@pytest.mark.parametrize(
    ("derived", "call"),
    [
        ("struct D : Base { virtual int f(double) const { return 2; } };", "get().f(1)"),
        (
            "template <class T> struct E : Base { virtual int f(T) const { return 2; } }; using D = E<double>;",
            "get().f(1)",
        ),
        ("struct Traits { using base = Base; }; struct D : Traits::base { int g() const { return 2; } };", "get().g()"),
        ("struct D : Base {}; using Other = D; int which(const Other&) { return 2; }", "which(ns.get())"),
    ],
)
def test_a_downcast_is_noticed_through_aliases_and_new_virtual_functions(derived, call):
    ns = cpp(f"""struct Base {{ virtual int f(int) const {{ return 1; }} int g() const {{ return 1; }} }};
        int which(const Base&) {{ return 1; }} {derived} Base& get() {{ static D d; return d; }}""")
    exec(f"def hidden(out): out[0] = ns.{call}", names := {"ns": ns, "__name__": __name__})
    Target("link").refuses(names["hidden"], " may be a ")


def test_classes_of_one_name_have_their_own_derived_classes(target):
    base = "struct Shape { virtual ~Shape() {} int sides() const { return 0; } };"
    ns = cpp(f"""namespace flat {{ {base} struct Circle : Shape {{}}; Shape& get() {{ static Circle c; return c; }} }}
        namespace solid {{ {base} struct Circle : Shape {{ int sides() const {{ return 1; }} }};
            Shape& get() {{ static Circle c; return c; }} }}
        namespace old {{ {base.replace("Shape", "Form")} Form& get(); }}
        namespace newer {{ struct Form : old::Form {{ int sides() const {{ return 2; }} }}; }}
        old::Form& old::get() {{ static newer::Form s; return s; }}""")

    def body(out):
        out[0] = ns.flat.get().sides() + 5

    target.agrees(body, 1)
    for scope in ("solid", "old"):
        exec(f"def hidden(out): out[0] = ns.{scope}.get().sides()", names := {"ns": ns, "__name__": __name__})
        target.refuses(names["hidden"], " may be a ")


@pytest.mark.gpu
def test_a_static_keeps_the_value_that_its_first_user_gave_it():
    ns = cpp("""double rate = 1; double scaled(double v) { static const double first = rate; return first * v; }
        double listed() { static const std::vector<double> all(3, rate); return all[2]; }""")

    def run(function):
        function[1, 1](out := np.zeros(1))
        return out[0]

    def body(out):
        out[0] = ns.scaled(3.0)

    @cuda.jit
    def with_pointers(out):
        out[0] = ns.listed()

    first = cuda.jit(body)
    assert run(first) == 3
    ns.rate = 5
    assert [run(cuda.jit(body)), run(first), ns.scaled(3.0)] == [3, 3, 3]
    with pytest.raises(TypeError, match=r"static .*all, from .*rate"):
        run(with_pointers)
    assert ns.listed() == run(with_pointers) == 5


def test_a_kept_lambda_never_has_an_outdated_capture(target):
    ns = cpp("""struct Keeper { std::function<long(long)> f; void keep(std::function<long(long)> g) { f = g; }
        long run() { return f(1); } }; long apply(std::function<long(long)> f) { return f(1); }""")

    def passed_again(out):
        keeper, out[0] = ns.Keeper(), 0
        for k in range(3):
            keeper.keep(lambda v: v * k)  # noqa: B023
            out[0] += keeper.run() + ns.apply(lambda v: v + k)  # noqa: B023

    def outdated(out):
        keeper, k = ns.Keeper(), 1
        keeper.keep(lambda v: v * k)
        k = 2
        out[0] = keeper.run()

    target.gives(passed_again, [9])
    target.refuses(outdated, "its own copy of k")


def test_a_plain_enum_has_the_hosts_underlying_type(device):
    ns = cpp("""enum Up { a, b }; typedef enum { c = -1, d } Down; enum class Scoped { e }; enum Fixed : short { f };
        template <class T> struct Holder { enum Inner { g = sizeof(T) }; };
        template <class E> int sign() { return std::underlying_type_t<E>(-1) < 0; }
        int signs() { return sign<Up>() + 2 * sign<Down>() + 4 * sign<Scoped>() + 8 * sign<Fixed>()
            + 16 * sign<const Holder<int>::Inner>() + 32 * std::is_same_v<std::underlying_type<Up>::type, unsigned>; }""")
    device.agrees(calling([ns.signs]), 1)


def test_text_that_print_would_cut_stops_the_kernel(target):
    ns = cpp("""#include <ostream>
        struct Long { int n; }; std::ostream& operator<<(std::ostream& s, Long v) { while (v.n--) s << 'x'; return s; }""")

    def body(out):
        print(ns.Long(1025))

    with pytest.raises(RuntimeError, match="at most 1,024 bytes"):
        target.run(body, 1)
