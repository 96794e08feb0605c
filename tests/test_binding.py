"""A name in a library means on the device the definition that the host's linkers gave it, or the kernel is refused."""

import json
import os
import subprocess
import time
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import pytest
import random_libraries
from isolation import isolated
from support import ERRORS, Target

STRONG, WEAK = (
    "double pick(double v) { return 2 * v; }",
    "__attribute__((weak)) double pick(double v) { return %d * v; }",
)
CALLER = "double pick(double);\ndouble @(int x) { return pick(x); }"
TEMPLATE = "template <class T> T& kept() { static T v = 1; return v; }\n"
COPYING = "template <class T> __attribute__((noinline)) T made_pick(int) { return T(); }\n"
VIRTUAL = """struct pick { virtual double at() const; };\ndouble pick::at() const { return %d; }
static __attribute__((noinline)) double call_pick(const pick* p) { return p->at(); }
"""
PUBLIC = 'extern "C" __attribute__((visibility("default")))'
OPENMP = "double @(int x) {\n  double s = 0, t = 1;\n#pragma omp parallel for reduction(+ : s) %s\n  for (int i = 0; i < x; ++i) { %s s += i; }\n  return s + t; }"
# Each has its files, gcc's arguments, a cppdef, and the words of its refusal. `@` is its entry, which takes an int.
CASES = {
    "unbuilt": ({"a.c": CALLER, "cubic.c": STRONG.replace("2", "v"), "linear.c": STRONG}, "a.c linear.c", "", ()),
    "unbuilt_and_stripped": ({"a.c": CALLER, "cubic.c": STRONG.replace("2", "v"), "linear.c": STRONG}, "-s a.c linear.c", "", ("cubic.c:1", "linear.c:1", "exclude")),
    "first_weak": ({"a.c": CALLER, "b.c": WEAK % 3, "c.c": WEAK % 5}, "a.c c.c b.c", "", ()),
    "hidden_weak": ({"a.c": f"{WEAK % 3}\n{PUBLIC[10:]} double @(int x) {{ return pick(x); }}", "b.c": STRONG}, "-s -fvisibility=hidden a.c b.c", "", ()),
    "weak_that_throws": ({"a.cpp": '__attribute__((weak)) void pick(double* v) { throw 1; }\nextern "C" double @(int x) { double v = x; pick(&v); return v; }', "b.cpp": "void pick(double* v) { *v *= 2; }"}, "a.cpp b.cpp -lstdc++", "", ()),
    "common": ({"a.c": "int pick; int other_pick(void);\ndouble @(int x) { return pick + other_pick(); }", "b.c": "int pick;\n__attribute__((constructor)) static void start(void) { pick = 4; }\nint other_pick(void) { return pick; }"}, "-fcommon a.c b.c", "", ()),
    "own_erfc_in_cpp": ({"a.cpp": '#include <cmath>\nextern "C" double @(int x) { return std::erfc(x) + erfc(0.5 * x) + (std::erfc(0.1f * x) > 0.69); }', "b.c": '__attribute__((visibility("hidden"))) double erfc(double v) { return 10 * v; }'}, "-s a.cpp b.c -lm", "", ()),
    "own_sqrt": ({"a.c": "#include <math.h>\ndouble @(int x) { return sqrt(x); }", "b.c": "double sqrt(double v) { return v; }"}, "-O2 -Wl,-Bsymbolic a.c b.c", "", ("sqrt", "b.c", "-fno-builtin")),
    "own_strlen": ({"a.c": '#include <string.h>\ndouble @(int x) { char s[] = "abcdef"; s[x] = 0; return strlen(s); }', "b.c": "#include <stddef.h>\nsize_t strlen(const char* s) { return 40; }"}, "-fno-builtin -Wl,-Bsymbolic a.c b.c", "", ()),
    "statics_named_as_in_libm": ({"a.c": "static double y1 = 2; static int round(double v) { return v + 0.25; }\nvoid pick(void) { y1++; }\ndouble @(int x) { return y1 * round(x + 0.6); }"}, "a.c", "", ()),
    "method_beside_a_cppdef": ({"a.cpp": 'namespace pick { struct A { A(); double at(int) const; static double k; double m; }; }\nextern "C" double @(int x) { return pick::A().at(x); }', "b.cpp": "namespace pick { struct A { A(); double at(int) const; static double k; double m; };\nA::A() : m(2) {}\ndouble A::k = 3;\ndouble A::at(int x) const { return k * m * x; } }"}, "a.cpp b.cpp", "namespace pick { struct A { A(); double at(int) const; static double k; double m; }; A::A() : m(20) {} double A::k = 30; double A::at(int x) const { return k + m + x; } }\ndouble own_@() { return pick::A().at(1); }", ()),
    "hidden_template_static": ({"a.cpp": f"{TEMPLATE}static int started = kept<double>() = 5;\n{PUBLIC} double @(int x) {{ return x * kept<double>(); }}"}, "-fvisibility=hidden a.cpp", f"{TEMPLATE}double own_@() {{ return kept<double>(); }}", ()),
    "inline_under_other_macros": ({"h.h": "inline double pick(double v) { return K * v; }", "a.cpp": '#define K 2\n#include "h.h"\ndouble other_pick(int);\nextern "C" double @(int x) { return pick(x) + other_pick(x); }', "b.cpp": '#define K 30\n#include "h.h"\ndouble other_pick(int x) { return pick(x); }'}, "-O2 a.cpp b.cpp", "", ()),
    "inline_under_another_suffix": ({"h.h": "inline double pick(int v) { return K - v; }", "a.cpp": '#define K 1\n#include "h.h"\ndouble other_pick(int);\nextern "C" double @(int x) { return pick(x) + other_pick(x); }', "b.cpp": '#define K 1u\n#include "h.h"\ndouble other_pick(int x) { return pick(x); }'}, "-O2 a.cpp b.cpp", "", ()),
    "inline_under_another_name": ({"h.h": "inline double pick(int v) { return K[v]; }", "a.cpp": '#define K "first.h"\n#include "h.h"\ndouble other_pick(int);\nextern "C" double @(int x) { return pick(x) + other_pick(x); }', "b.cpp": '#define K "other.h"\n#include "h.h"\ndouble other_pick(int x) { return pick(x); }'}, "-O2 a.cpp b.cpp", "", ()),
    "merged_inline": ({"a.cpp": f'inline {STRONG}\ndouble other_pick(int);\nextern "C" double @(int x) {{ return pick(x) + other_pick(x); }}', "b.cpp": "inline double pick(double v) { return v; }\ndouble other_pick(int x) { return pick(x); }"}, "a.cpp b.cpp", "", ("a.cpp:1", "b.cpp:1")),
    "static_beside_one_optimised_away": ({"a.c": "static double pick = 1;\n__attribute__((constructor)) static void start(void) { pick = 4; }\ndouble @(int x) { return pick * x; }"}, "-flto -O2 a.c", "", ()),
    "class_beside_a_cppdef": ({"a.cpp": f"struct pick {{ double a = 1, b = 2; }};\n{COPYING}{PUBLIC} double @(int x) {{ return made_pick<pick>(x).b; }}"}, "-fvisibility=hidden a.cpp", f"struct pick {{ double c = 30, a = 10, b = 20; }};\n{COPYING}double own_@() {{ return made_pick<pick>(1).b; }}", ()),
    "class_that_a_cppdef_retypes": ({"a.cpp": 'struct pick { double k = 2; double at() const; };\ndouble pick::at() const { return k; }\nextern "C" double @(int x) { return pick().at(); }'}, "a.cpp", "struct pick { double value; double at() const; };\ndouble own_@() { return pick{7}.at(); }", ()),
    "vtable_beside_a_cppdef": ({"a.cpp": f"{VIRTUAL % 2}{PUBLIC} double @(int x) {{ pick p; return x * call_pick(&p); }}"}, "-fvisibility=hidden a.cpp", f"{VIRTUAL % 30}double own_@() {{ pick p; return call_pick(&p); }}", ()),
    "libm_beside_a_cppdef": ({"a.c": "#include <math.h>\ndouble @(int x) { return j1(0.0 * x) + 1; }"}, "a.c -lm", 'extern "C" double j1(double v) noexcept { return 5; }\ndouble own_@() { return j1(1.0); }', ()),
    "pointer_to_a_namesake": ({"a.c": f'__attribute__((visibility("hidden"))) {STRONG}\ndouble (*hook_pick)(double) = pick;\ndouble @(int x) {{ return hook_pick(x); }}'}, "a.c", 'extern "C" double pick(double v) { return 30 * v; }\ndouble own_@() { return pick(1); }', ()),
    "hidden_extern_in_a_block": ({"a.c": f"{PUBLIC[10:]} double @(int x) {{ double pick(double); return pick(x); }}", "b.c": STRONG}, "-fvisibility=hidden a.c b.c", 'extern "C" double pick(double v) { return 30 * v; }\ndouble own_@() { return pick(1); }', ()),
    "two_in_one_declaration": ({"a.cpp": 'namespace pick { double a = 1, b = 2; }\nextern "C" double @(int x) { return pick::a + x * pick::b; }'}, "a.cpp", "namespace pick { double a = 30; }\ndouble own_@() { return pick::a; }", ()),
    "punning": ({"a.c": "__attribute__((noinline)) long pick(long* a, double* b) { *a = 5; *b = 0; return *a; }\ndouble @(int x) { long v; return x + pick(&v, (double*)&v); }"}, "-O2 -fno-strict-aliasing a.c", "", ()),
    "using_beside_a_label": ({"h.h": "struct A { double pick(int) { return 1; } };\ntemplate <class T> struct B : A { using A::pick; double pick(T v) { return K * v; } };", "a.cpp": '#define K 2\n#include "h.h"\ndouble other_pick(int);\nextern "C" double @(int x) { return B<double>().pick(1. * x) + other_pick(x); }', "b.cpp": '#define K 30\n#include "h.h"\ndouble other_pick(int x) { return B<double>().pick(1. * x); }'}, "-O2 a.cpp b.cpp", "", ()),
    "inline_by_its_friend": ({"h.h": "struct pick { double v; inline friend double operator*(pick, double); };\ndouble operator*(pick a, double b) { return a.v * b; }", "a.cpp": '#include "h.h"\ndouble other_pick(int);\nextern "C" double @(int x) { return pick{2} * x + other_pick(x); }', "b.cpp": '#include "h.h"\ndouble other_pick(int x) { return pick{30} * x; }'}, "-O2 a.cpp b.cpp", "", ()),
    "members_of_specialisations": ({"h.h": "template <class T, int N> struct S;\n" + "".join(f"template <class T> struct S<T, {n}> {{ double pick() {{ return {n}; }} }};\n" for n in range(8)), "a.cpp": '#include "h.h"\ndouble other_pick(int);\nextern "C" double @(int x) { return S<int, 2>().pick() + other_pick(x); }', "b.cpp": '#include "h.h"\ndouble other_pick(int x) { return S<int, 5>().pick() * x; }'}, "-s a.cpp b.cpp", "", ()),
    "fortified": ({"a.c": '#include <stdio.h>\n#include <string.h>\ndouble @(int x) { char a[8] = "abcdefg", b[8]; memcpy(b, a, x); if (x > 9) fprintf(stderr, "%d", x); return b[1]; }'}, "-O2 -D_FORTIFY_SOURCE=2 a.c", "", ()),
    "openmp_loop": ({"a.c": OPENMP % ("", "")}, "-fopenmp a.c", "", ()),
    "openmp_private": ({"a.c": OPENMP % ("private(t)", "t = 9;")}, "-fopenmp a.c", "", ("a.c:3", "OpenMP")),
}  # fmt: skip


def build(name, files, arguments):
    """Builds and loads a library whose names are its own, and gives the compilation database of all its files."""
    root = Path(name).resolve()
    root.mkdir()
    for file, text in files.items():
        (root / file).write_text(text.replace("@", name).replace("pick", f"pick_{name}"))
    subprocess.run(f"gcc -w -shared -fPIC {arguments} -o lib{name}.so", shell=True, cwd=root, check=True)
    cppyy.load_library(f"{root}/lib{name}.so")
    line = ["gcc", *(word for word in arguments.split() if word.startswith("-"))]
    entries = [{"directory": str(root), "file": file, "arguments": [*line, "-c", file]} for file in files]
    (root / "all.json").write_text(json.dumps(entries))
    return root / "all.json"


def refusal(name, own=""):
    """Gives the message of the refusal, or nothing if the device agrees with the host."""
    own = own.replace("@", name).replace("pick", f"pick_{name}") or f"double own_{name}() {{ return 0; }}"
    cppyy.cppdef(f'extern "C" double {name}(int);\n{own}')
    entry, other = getattr(cppyy.gbl, name), getattr(cppyy.gbl, f"own_{name}")

    def body(out, x):
        out[0], out[1] = entry(x), other()

    try:
        Target("gpu").agrees(body, 2, lambda: (3,))
    except (*ERRORS, AssertionError) as error:
        return f"{type(error).__name__}: {error}"
    return ""


def failures():
    failed = {}
    for name, (files, arguments, own, words) in CASES.items():
        cppyy_cuda.add_sources(build(name, files, arguments))
        message = refusal(name, own)
        if bool(message) != bool(words) or not all(word in message for word in words):
            failed[name] = message
    return failed


@pytest.mark.gpu
def test_each_name_means_the_hosts_definition():
    assert isolated(failures) == {}


def _edit_after_the_build():
    files = {"a.c": '#include "k.h"\ndouble @(int x) { return K * x; }', "k.h": "#define K 2"}
    later = (time.time() + 60,) * 2
    os.utime((database := build("edited", files, "-g a.c")).with_name("a.c"), later)
    with pytest.raises(cppyy_cuda.CompileError, match=r"a\.c is newer than .*libedited\.so"):
        cppyy_cuda.add_sources(database)
    os.utime((database := build("header", files, "-g a.c")).with_name("k.h"), later)
    cppyy_cuda.add_sources(database)
    assert "k.h is newer than" in refusal("header")
    os.utime((database := build("copied", files, "-g -fdebug-prefix-map=/=/elsewhere/ a.c")).with_name("a.c"), later)
    cppyy_cuda.add_sources(database)
    assert refusal("copied") == ""


@pytest.mark.gpu
def test_a_file_that_is_newer_than_the_library_built_from_it():
    isolated(_edit_after_the_build)


@pytest.mark.gpu
def test_seeded_libraries_with_clashing_names():
    outcomes = isolated(random_libraries.outcomes, range(8))
    assert [outcome for outcome in outcomes if outcome.startswith("seed")] == []
    assert outcomes.count("agrees") >= 5
