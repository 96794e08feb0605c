"""The host's parts of a .cu file in `cudadef`: harmless where no kernel reaches them, and never replaced by others."""

import pickle
import random
from pathlib import Path

import cppyy_cuda  # isort: skip
import messages
import numba
import numpy as np
import pytest
from cppyy import gbl
from isolation import isolated
from support import CC, Target, cuda

from cppyy_cuda.cuda_cpp import placeholder_declarations
from cppyy_cuda.cxx import declarations, lexer

HEADERS = "#include <iostream>\n#include <string>\n#include <vector>\n#include <errno.h>\n#include <sys/types.h>\n"
KERNEL = "__global__ void fill(double* x) { *x = five(); }\nvoid launch(double* x) { fill<<<1, 1>>>(x); }\n"
HARMLESS = r"""
#include <assert.h>
#include <chrono>
#include <cuda_profiler_api.h>
#include <stdexcept>
extern "C" {
#include <stdlib.h>
#include <unistd.h>
}
#ifdef _WIN32
#include <windows.h>
#endif
#ifndef M_PI
#define M_PI 3
#endif
#define HD __host__ __device__
using std::vector; using std::endl; using Clock = std::chrono::steady_clock; typedef vector<double> Numbers;
static std::vector<double> data(4); const std::string name = "a"; thread_local int calls; int seed = rand();
auto show = [](int x) { std::cout << x; };
struct Timer { cudaEvent_t start; Timer() { cudaEventCreate(&start); } };
struct Options { std::string file = "a"; int n = 4; };
typedef struct { FILE* file; } Log;
class Failure : public std::runtime_error { public: Failure(const std::string&); const char* what() const noexcept override; };
Failure::Failure(const std::string& text) : std::runtime_error(text) {}
template <class T> struct Buffer { std::vector<T> items; void send(); static int count; };
template <class T> void Buffer<T>::send() { cudaFree(0); }
template <class T> int Buffer<T>::count = 0;
struct App { int& n; double* x; App(); };
App::App() : n(seed) { cudaMalloc(&x, 8); }
struct __align__(16) Pair {
    double a;
    HD Pair(double a) : a(a) {}
    Pair(const std::string&);
    HD double doubled() const { return 2 * a; }
    void print() const { std::cout << a; }
    std::string text() const; std::string text(int) const;
    friend std::ostream& operator<<(std::ostream& out, const Pair& pair) { return out << pair.a; }
};
struct Shape { double sides[4]; virtual void print() { std::cout << "{"; } };
extern "C" { void save(FILE* file); void save(FILE* file) {} }
extern int elsewhere(int);
__host__ int on_the_host() { return elsewhere(1); }
[[noreturn]] static void die() { exit(1); }
int parse(int x) try { throw x; } catch (...) { die(); }
auto made(int n) -> Numbers { return Numbers(n); }
#ifdef WIDE
void start(long device) {
#else
void start(int device) {
#endif
#define BY 2
    cudaSetDevice(device);
}
double half_of(const std::vector<double>& values) { return values[0] / 2; }
HD double half_of(double vector) { return vector / BY; }
double unmarked(double data, uint name) { return data * name; }
__device__ double five() { return half_of(float(sizeof(Shape))) / 4 * uint8_t(257) * (M_PI > 3.1) * Pair(0.5).doubled(); }
"""
MAIN = "int main(int, char** words) { Options options; Timer timer; launch(data.data()); }"


def with_harmless_parts(target):
    cppyy_cuda.cudadef(HEADERS + HARMLESS + KERNEL + MAIN)

    def body(out):
        out[0], out[1], out[2] = gbl.five(), gbl.unmarked(2.0, 3), gbl.Pair(4.0).doubled()

    def saving(out):
        gbl.save(0)

    def dying(out):
        gbl.parse(1)

    Target(target).gives(body, [5, 6, 8])
    assert "save is host code of a .cu file: identifier 'FILE'" in str(Target(target).refuses(saving))
    assert "parse is host code" in str(Target(target).refuses(dying))
    fill, x = cppyy_cuda.kernel(gbl.fill), np.zeros(1)
    fill[1, 1](x)
    cuda.jit(body, lto=False)[1, 1](out := np.zeros(3))
    assert [*x, *out] == [5, 5, 6, 8]


def test_host_parts_of_every_kind_are_harmless(device):
    isolated(with_harmless_parts, device.name)


GENERIC = "template <class T> __device__ double f(T) { return 1; }\n"
TRAITS = "template <class T> struct Traits { static constexpr int n = 1; };\n"
# Each has what device code asks for, and words of the error. Leaving out the host's part would give another value.
REACHED = {
    "overload": (GENERIC + "double f(double) { exit(1); }", "f(1.0)", "f is host code"),
    "specialisation": (GENERIC + "template <> double f<double>(double) { exit(1); }", "f(1.0)", "f is host code"),
    "result": (GENERIC + "off_t f(double) { return 5; }", "f(1.0)", "f is host code"),
    "default": (GENERIC + 'double f(double, std::string = "") { return 5; }', "f(1.0)", "f is host code"),
    "constexpr": (GENERIC + "constexpr double f(off_t) { return 5; }", "f(1L)", "off_t"),
    "traits": (TRAITS + "template <class T> struct Traits<T*> : std::string { enum { n = 5 }; };", "Traits<int*>::n", "Traits was set aside"),
    "traits of an alias": (TRAITS + "template <> struct Traits<off_t> { enum { n = 5 }; };", "Traits<long>::n", "off_t"),
    "variable template": ("template <class T> constexpr int n = 1; template <> constexpr int n<int> = EIO;", "n<int>", "EIO"),
    "inner constant": ("constexpr int n = 1; namespace a { constexpr int n = EIO;\nconstexpr int m = n; }", "a::m", "m was set aside"),
    "inner alias": ("using real = char; namespace a { using real = off_t;\nconstexpr int m = sizeof(real); }", "a::m", "m was set aside"),
    "inner enumerator": ("constexpr int n = 1; namespace a { enum { n = EIO }; constexpr int m = n; }", "a::m", "EIO"),
    "declared by a macro": ("#define D(n) constexpr int n = EIO\nint n = 1; namespace a { D(n); int m() { return n; } }", "a::m()", "EIO"),
    "inherited constant": ("struct B { enum { n = 1 }; }; struct D : B { static constexpr int n = EIO; };", "D::n", "n was set aside"),
    "field": ("struct P { double x; std::string s; };", "sizeof(P)", "P was set aside"),
    "pointer to a function": ("struct P { double x; void (*call)(FILE*); };", "sizeof(P)", "P was set aside"),
    "field after a method": ("struct P { double x; FILE* get(), *file; };", "sizeof(P)", "P was set aside"),
    "field of a macro": ("#define F double y;\nstruct P { double x; F std::string text(); };", "sizeof(P)", "P was set aside"),
    "virtual": ("struct P { double x; virtual void show(std::ostream&); };", "sizeof(P)", "P was set aside"),
    "union": ("struct P { double x; union { FILE* file; char c; }; };", "sizeof(P)", "P was set aside"),
    "destructor": ("struct P { double x; ~P() { exit(1); } };", "P{5}.x", "P is host code"),
    "asked by a template": (
        """struct P { std::string name(); };
        template <class T> __device__ auto f(T p, int) -> decltype(p.name().size()) { return 5; }
        template <class T> __device__ int f(T, long) { return 1; }""",
        "f(P(), 0)",
        "result of a host function",
    ),
    "condition": ("#define HAS EIO\n#if 0\n#elif HAS\n#define N 5\n#else\n#define N 1\n#endif", "N", "needs EIO"),
    "second function": ("double f() { return 1; }\ndouble f() { return 5; }", "f()", "already been defined"),
    "second constant": ("constexpr int n = 1;\nconstexpr int n = 5;", "n", '"n"'),
    "second class": ("struct P { char c; };\nstruct P { char c[5]; std::string s; };", "sizeof(P)", "P"),
    "misspelt": ("", "fife", '"fife" is undefined'),
    "container": ("", "std::vector<int>(5).size()", "libcu++ alone"),
}  # fmt: skip


def messages_for_what_is_reached():
    told = {}
    for name, (source, expression, _) in REACHED.items():
        with pytest.raises(cppyy_cuda.CompileError) as refused:
            cppyy_cuda.cudadef(f"{HEADERS}{source}\n__device__ double five() {{ return {expression}; }}\n{KERNEL}")
        messages.check(refused.value)
        told[name] = str(refused.value)
    return told


def test_nothing_takes_the_place_of_a_host_part():
    told = isolated(messages_for_what_is_reached)
    assert {name: told[name] for name, (_, _, words) in REACHED.items() if words not in told[name]} == {}


def calling_an_override():
    cppyy_cuda.cudadef(f"""{HEADERS}
        struct Base {{ __device__ virtual double f() {{ return 1; }} }};
        struct Derived : Base {{ double f() {{ std::cout << 5; return 5; }} }};
        __device__ double through(Base& base) {{ return base.f(); }}
        __device__ double five() {{ Derived derived; return through(derived); }}""")

    def body(out):
        out[0] = gbl.five()

    return str(Target("link").refuses(body))


def test_an_override_that_is_the_hosts_does_not_give_way_to_the_bases():
    assert "runs only on the host" in isolated(calling_an_override)


def two_files(target):
    Path("common.h").write_text(
        "#pragma once\n#include <iostream>\nconstexpr int N = 4;\ninline void say() { std::cout << N; }"
    )
    # Each header includes the one before it twice.
    for level in range(1, 31):
        below = f"level{level - 1}.h" if level > 1 else "common.h"
        Path(f"level{level}.h").write_text(f'#pragma once\n#include "{below}"\n#include "{below}"\n')
    for name, value in (("first", "N"), ("second", "N + 1")):
        source = f'#include "level30.h"\n__device__ int {name}() {{ return {value}; }}\nint main() {{ say(); }}'
        Path(f"{name}.cu").write_text(source)
    for name in ("first", "second", "first"):
        cppyy_cuda.cudadef(f'#include "{name}.cu"')

    def body(out):
        out[0], out[1] = gbl.first(), gbl.second()

    Target(target).gives(body, [4, 5])
    Path("third.cu").write_text('#include "common.h"\n#include <vector>\n\n__device__ int third() { return M; }')
    with pytest.raises(cppyy_cuda.CompileError, match=r"third.cu:4\n\s+__device__ int third"):
        cppyy_cuda.cudadef('#include "third.cu"')
    Path("kernel.pickle").write_bytes(pickle.dumps(cuda.jit(body)))
    return Path("kernel.pickle").read_bytes()


def loading(pickled):
    return bool(cppyy_cuda.compile(pickle.loads(pickled), (numba.float64[::1],), cc=CC).cubin)


def test_two_files_share_a_header_and_travel_in_a_pickle(device):
    assert isolated(loading, isolated(two_files, device.name))


def test_mangled_text_is_split_without_a_crash_and_loses_no_word():
    words = [
        token.text
        for token in lexer.code(HARMLESS, 0, len(HARMLESS))
        if token.text not in ("namespace", "extern", "public")
    ]
    for seed in range(3000):
        chance = random.Random(seed)
        some = words[(start := chance.randrange(len(words))) : start + 25]
        some[chance.randrange(len(some))] = chance.choice(words)
        tokens = lexer.code(text := " ".join(some), 0, len(text))
        found = declarations.split(tokens)
        assert {token for token in tokens if token.text not in ";}"} <= {
            token for each in found for token in each.tokens
        }
        for member in (member for each in found for member in each.and_members()):
            for placeholder in placeholder_declarations.of(member, "", set()):
                assert all(member.tokens[0].start <= edit.start <= member.tokens[-1].end for edit in placeholder.edits)


def test_a_mistake_in_text_with_no_host_parts_is_an_error_at_once():
    with pytest.raises(cppyy_cuda.CompileError, match='"fife" is undefined'):
        cppyy_cuda.cudadef("double misspelt() { return fife; }\n__device__ int fine() { return 1; }")


def with_a_long_chain():
    chain = "".join(f"void f{n + 1}() {{ f{n}(); }}\n" for n in range(50))
    with pytest.raises(cppyy_cuda.CompileError, match="limit of 40 compiler passes"):
        cppyy_cuda.cudadef(f"void f0() {{ exit(1); }}\n{chain}__global__ void nothing() {{}}")


def test_the_passes_have_a_limit():
    isolated(with_a_long_chain)
