"""Each variable with static storage has the host's value, wherever it is defined, or the kernel is refused."""

import ctypes
import re
import struct

import cppyy
import numpy as np
import pytest
from isolation import Python, isolated, program
from support import ERRORS, Target, cpp, cuda, link, program_of

from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal.image import Image

CONFIG = "struct Config { double k = 1; };"
SET = Python("gbl.set()")
API = "double t(int); void set();"


def library(source, *flags, name="a.cpp", **headers):
    declarations = f'extern "C" {{ {API} }}' if name.endswith(".c") else API
    files = {name: source, **{f"{header}.h": text for header, text in headers.items()}}
    return program(declarations, SET, files=files, flags=flags)


# In each, `set` stores 5 in a variable that `t` reads.
CHANGED = {
    "a singleton on the heap": program(CONFIG + "Config& c() { static auto* p = new Config; return *p; } void set() { c().k = 5; } double t(int x) { return c().k * x; }", SET),
    "a unique_ptr": program(CONFIG + "Config& c() { static auto p = std::make_unique<Config>(); return *p; } void set() { c().k = 5; } double t(int x) { return c().k * x; }", SET),
    "in a macro": program("#define ONE(C) static C& get() { static C one; return one; }\nstruct C { double k = 1; ONE(C) }; void set() { C::get().k = 5; } double t(int x) { return C::get().k * x; }", SET),
    "in a template": program("template <class T> T& k() { static T v = 1; return v; } void set() { k<double>() = 5; k<float>() = 7; } double t(int x) { return k<double>() * x + k<float>(); }", SET),
    "in a static template": program("namespace n { template <class T> static T& k(T*) { static T v = 1; return v; } } void set() { n::k((double*)0) = 5; } double t(int x) { return n::k((double*)0) * x; }", SET),
    "in an unnamed namespace": program("namespace { template <int N> struct K { static double& get() { static double v = N; return v; } }; } void set() { K<1>::get() = 5; } double t(int x) { return K<1>::get() * x + K<2>::get(); }", SET),
    "two of one name": program("double& k(bool b) { if (b) { static double v = 1; return v; } else { static double v = 2; return v; } } void set() { k(false) = 5; } double t(int x) { return k(x < 0) * x; }", SET),
    "two of one name in a template": program("template <class T> T& k(bool b) { if (b) { static T v = 1; return v; } else { static T v = 2; return v; } } void set() { k<double>(false) = 5; } double t(int x) { return k<double>(x < 0) * x; }", SET),
    "several in one declaration": program("double& k(int i) { static double a = 1, b[2] = {2, 3}; return i ? b[i - 1] : a; } void set() { k(2) = 5; } double t(int x) { return k(x - 1) * x; }", SET),
    "behind a const reference": program("const double& k() { static double v = 1; return v; } void set() { const_cast<double&>(k()) = 5; } double t(int x) { return k() * x; }", SET),
    "seen by a lambda": program("double k(bool set) { static double v = 1; return [](bool s) { return s ? v = 5 : v; }(set); } void set() { k(true); } double t(int x) { return k(false) * x; }", SET),
    "in a lambda": program("double& k() { return []() -> double& { static double v = 1; return v; }(); } void set() { k() = 5; } double t(int x) { return k() * x; }", SET),
    "a constant from a global": program("double rate = 5; double k() { static const double first = rate; return first; } void set() { k(); rate = 1; } double t(int x) { return k() * x; }", SET),
    "a constant from an argument": program("double k(double v) { static const double first = v; return first; } void set() { k(5); } double t(int x) { return k(1) * x; }", SET),
    "a constant that only the host can work out": program('double k() { static const double first = std::stod("5") + !std::getenv("PATH"); return first; } void set() { k(); } double t(int x) { return k() * x; }', SET),
    "a constant from a global, in a template": program("double rate = 5; template <class T> T k() { static const T first = rate; return first; } void set() { k<double>(); rate = 1; } double t(int x) { return k<double>() * x; }", SET),
    "a static reference": program("double a = 1, b = 5; bool which; double k() { static double& r = which ? b : a; return r; } void set() { which = true; k(); which = false; } double t(int x) { return k() * x; }", SET),
    "a global reference": program("double& k = *new double(1); void set() { k = 5; } double t(int x) { return k * x; }", SET),
    "a variable template": program("template <class T> T k = 1; template <> float k<float> = 2; void set() { k<double> = 5; k<float> = 3; } double t(int x) { return k<double> * x + k<float>; }", SET),
    "a member template": program("struct S { template <class T> static inline T k = 1; }; void set() { S::k<double> = 5; } double t(int x) { return S::k<double> * x; }", SET),
    "a mutable member of a base": program("struct B { mutable double k; }; struct C : B {}; constexpr int n = 1; const C c[n] = {{{1}}}; void set() { c[0].k = 5; } double t(int x) { return c[0].k * x; }", SET),
    "a mutable member, in a template": program("struct C { mutable double k = 1; }; template <class T> const T& one() { static const T c{}; return c; } void set() { one<C>().k = 5; } double t(int x) { return one<C>().k * x; }", SET),
    "hidden by another": program("namespace n { namespace { double k = 1; double& inner() { return k; } } double k = 2; } void set() { n::inner() = 5; } double t(int x) { return n::inner() * x + n::k; }", SET),
    "set in a branch of the host's": program("double k(bool set) { static double v = 1;\n#ifdef __x86_64__\nif (set) v = 5;\n#endif\nreturn v; } void set() { k(true); } double t(int x) { return k(false) * x; }", SET),
    "a file's static": library("static double w[4] = {1, 1, 1, 1}; void set() { for (double& v : w) v = 5; } double t(int x) { return w[x]; }", "-O2"),
    "in a file's header": library('#include "state.h"\nvoid set() { k = 5; } double t(int x) { return k * x; }', state="static double k = 1;"),
    "of a file's own class": library("namespace { struct Config { double k = 1; }; Config* c = new Config; } void set() { c->k = 5; } double t(int x) { return c->k * x; }"),
    "a file's vector": library("#include <vector>\nstatic std::vector<double> v{1}; void set() { v.push_back(5); } double t(int x) { return v.back() * x; }"),
    "a static local of C": library("static double* k(void) { static double v = 1; return &v; } void set(void) { *k() = 5; } double t(int x) { return *k() * x; }", name="a.c"),
    "a hidden global": library('__attribute__((visibility("hidden"))) double k = 1; void set() { k = 5; } double t(int x) { return k * x; }'),
    "set in a file's branch of the host's": library("static double k = 1; void set() {\n#ifdef __x86_64__\nk = 5;\n#endif\n} double t(int x) { return k * x; }"),
}  # fmt: skip
TABLE = "static double w[4] = {1, 2, 3, 4}; static double sum(const double* p, int n) { return n ? *p + sum(p + 1, n - 1) : 0; }"
UNCHANGED = {
    "never initialised on the host": "std::vector<double>& v() { static std::vector<double> all(4, 2.5); return all; } double t(int x) { return v()[x]; }",
    "a constant long double": "double t(int x) { static const long double v = std::sqrt(4.); return double(v) * x; }",
    "never compiled on the host": "inline double& k() { static double v = 5; return v; } template <class = void> double t(int x) { return k() * x; }",
}  # fmt: skip
REFUSED = {
    "a stripped static": (library("static double k = 1; void set() { k = 5; } double t(int x) { return k * x; }", "-s"), "k", "stripped"),
    "a stripped table": (library(TABLE + "void set() { w[1] = 5; } double t(int x) { return sum(w, x); }", "-s", "-O2"), "w"),
    "a stripped constant from a global": (library("double rate = 1; static const double first = rate; void set() { rate = 5; } double t(int x) { return first * x; }", "-s"), "first"),
    "a closure that changes": (program("auto count = [n = 0]() mutable { return ++n; }; void set() { count(); } double t(int x) { return count(); }", SET), "count"),
    "a structured binding": (program("struct P { double a, b; }; auto [first, second] = P{1, 2}; void set() { first = 5; } double t(int x) { return first * x; }", SET), "first"),
    "a write through a static's pointer": (program(CONFIG + "Config& c() { static auto* one = new Config; return *one; } double t(int x) { return c().k += x; }"), "one"),
    "a write to a template's static": (program("template <class T> T next() { static T calls; return ++calls; } double t(int x) { return next<int>(); }"), "calls"),
    "a template's caption that a callee moves": (program('template <class T> int next(const char*& at, T) { return *at++; } template <class F> int run(F f) { static const char* text = "abcdefgh"; return next(text, f); } double t(int x) { return run([] {}); }'), "next"),
    "a long double in a library": (library("static long double w[] = {1, 2, 3, 4}; void set() { w[3] = 5; } double t(int x) { return w[x]; }"), "w", "long"),
    "a long double in a static local": (program("long double& k() { static long double v = 1; return v; } void set() { k() = 5; } double t(int x) { return k() * x; }", SET), "v", "long"),
    "a long double in a file's own class": (library("struct S { long double a; double b; }; static S* s; void set() { s = new S{1, 5}; } double t(int x) { return s->b * x; }"), "S", "long"),
    "a write to a stripped static": (library(TABLE + "void set() {} double t(int x) { w[0] = x; return sum(w, x); }", "-s"), "w"),
}  # fmt: skip


def call_t(out, x):
    out[0] = cppyy.gbl.t(x)


def _values_that_travel(case):
    """Gives the doubles in all that a launch would send for the kernel's variables."""
    case.define()
    mirrors = program_of(call_t, 3).variables.mirrors.values()
    data = b"".join(
        ctypes.string_at(start, end - start)
        for start, end in Image([m.root for m in mirrors], pointer_maps).blocks().tolist()
    )
    return struct.unpack_from(f"{len(data) // 8}d", data) + struct.unpack_from(
        f"{len(data) // 8 - 1}d", data + bytes(8), 4
    )


@pytest.mark.parametrize("name", CHANGED)
def test_the_hosts_value_is_what_travels(name):
    assert 5 in isolated(_values_that_travel, CHANGED[name])


def _refusal_before_any_call(case, target):
    """The host calls `t` only after the device has."""
    case.define()
    try:
        found = Target(target).run(call_t, 1, 3)
    except ERRORS as error:
        return str(error)
    assert found is None or found[0] == cppyy.gbl.t(3)
    return ""


@pytest.mark.gpu
@pytest.mark.parametrize("name", CHANGED)
def test_a_kernel_has_the_hosts_value(name):
    assert isolated(CHANGED[name].refusal, "gpu") == ""


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_static_that_the_host_has_not_used(device, name):
    assert isolated(_refusal_before_any_call, program(UNCHANGED[name]), device.name) == ""


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_or_would_be_lost_is_refused(name):
    case, *words = REFUSED[name]
    message = isolated(_refusal_before_any_call, case, "link")
    assert message and all(
        word in message.replace("(", " ").replace(",", " ").replace(".", " ").split() for word in words
    ), message
    assert "cppyy_cuda_" not in message


@pytest.mark.parametrize("flags", [("-s",), ("-s", "-O2"), ("-O2",), ("-O2", "-flto")])
def test_an_initialiser_stands_in_where_nothing_has_changed(device, flags):
    source = f"""#include <cmath>\n#include <vector>\n{TABLE}
        static const std::vector<double> roots{{std::sqrt(4.0), 3}}; static std::vector<double> squares{{1, 4}}; static int calls;
        void set() {{ ++calls; }} double t(int x) {{ return sum(w, x) + roots[x - 3] + squares[x - 2]; }}"""
    assert isolated(library(source, *flags).refusal, device.name) == ""


def test_the_initialisers_of_a_stripped_library_may_use_each_other(device):
    source = """#include <cmath>
        static const double second = 1e9, hertz = 1 / second; static const double s = second * 2;
        static const double alias = s; static const double unused = 3 / alias; static const double cut = abs(-2.5 * s / second / 2);
        void set() {} double t(int x) { static const double local = alias * hertz; return x * local + cut; }"""
    assert isolated(library(source, "-s", "-O2").refusal, device.name) == ""


def _launch_around_a_change(case):
    case.define()
    kernel, out = cuda.jit(call_t), np.zeros(1)
    kernel[1, 1](out, 3)
    assert out[0] == 6
    cppyy.gbl.change()
    with pytest.raises(TypeError, match=r"static w of a\.cpp"):
        kernel[1, 1](out, 3)


@pytest.mark.gpu
def test_the_proof_for_a_stripped_library_must_hold_at_each_launch():
    source = TABLE + "void change() { w[0] = 5; } double t(int x) { return sum(w, x); }"
    isolated(_launch_around_a_change, program("double t(int); void change();", files={"a.cpp": source}, flags=("-s",)))


@pytest.mark.gpu
@pytest.mark.parametrize(("setter", "is_refused"), [("", False), ("void set(int x) { last = x; }", True)])
def test_only_one_functions_own_cache_starts_afresh_in_a_stripped_library(setter, is_refused):
    source = f"static int last = -1; static double y; {setter} double t(int x) {{ if (x != last) last = x, y = x * x; return y; }}"
    own = Python("cppyy_cuda.configure(per_thread=['a.c'])")
    message = isolated(program('extern "C" double t(int);', own, files={"a.c": source}, flags=("-s",)).refusal, "gpu")
    assert "uses last" in message if is_refused else message == ""


@pytest.mark.gpu
def test_the_host_takes_over_a_static_that_the_device_initialised():
    ns = cpp("std::vector<double>& table() { static std::vector<double> all(3, 2.5); return all; }")

    @cuda.jit
    def kernel(out):
        out[cuda.grid(1)] = ns.table()[2]

    kernel[8, 64](out := np.zeros(512))
    assert set(out) == {2.5}
    ns.table()[2] = 7
    kernel[8, 64](out)
    assert set(out) == {7}


@pytest.mark.gpu
def test_device_variables_that_hold_pointers():
    ns = cpp("""__device__ int cells[2] = {4, 5}; __device__ int* at = cells; __constant__ const char* word = "abc";
        __device__ double negated(double x) { return -x; } __device__ double (*table[1])(double) = {negated};
        __device__ double step() { *at += 10; return table[0](*at++) + word[1]; }""")

    def body(out):
        out[0] = ns.step()

    Target("gpu").gives(body, [98 - 14])
    Target("gpu").gives(body, [98 - 15])
    assert list(ns.cells) == [14, 15]


def test_a_static_that_no_device_code_writes_is_not_taken_for_zeros(device):
    """The optimiser does that only where a call is left after inlining."""
    ns = cpp("""
        __attribute__((noinline)) double apart(int i) { return std::sqrt(i + 3.0); }
        double& kept() { static double k = 1; return k; }
        void set() { kept() = 5; }
        double look(int i) { return kept() + apart(i); }
    """)
    ns.set()

    def body(out):
        out[0] = ns.look(out.size)

    assert [mirror.name for mirror in program_of(body).variables.mirrors.values()] == ["k"]
    device.gives(body, [7])


def test_a_static_aggregate_is_built_in_its_place(device):
    ns = cpp("""
        struct Owner { double* p; ~Owner() { *p = -1; delete p; } };
        Owner make() { return {new double(4)}; }
        double look() { static const Owner owner = make(); return *owner.p; }
    """)

    def body(out):
        out[0] = ns.look()

    assert not re.search(r"0dBFF0{13}|-4616189618054758400", link(body).ptx)  # No destructor stores its -1.
    device.gives(body, [4])


@pytest.mark.gpu
@pytest.mark.parametrize("scope", ["namespace", "namespace named"])
def test_each_instantiation_of_a_librarys_template_has_the_hosts_static_member(scope):
    source = f"""{scope} {{ template <class T> struct Hooks {{ static double (*scale)(double); static int count; }};
        double same(double x) {{ return x; }} double twice(double x) {{ return 2 * x; }}
        template <class T> double (*Hooks<T>::scale)(double) = same;
        template <class T> int Hooks<T>::count = 1;
        extern "C" void change() {{ Hooks<int>::scale = twice, Hooks<int>::count = 10, Hooks<char>::count = 200; }}
        extern "C" double t(int x) {{
            return Hooks<int>::scale(x) + Hooks<char>::scale(1000) + Hooks<int>::count + Hooks<char>::count; }} }}"""
    changed = program('extern "C" { double t(int); void change(); }', Python("gbl.change()"), files={"a.cpp": source})
    assert isolated(changed.refusal, "gpu") == ""
