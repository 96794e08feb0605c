"""C++ whose global names NVRTC has too. Each case has a process of its own, as it fills the global namespace."""

import subprocess

import pytest
from support import run_python

CHECK = """
import cppyy_cuda, cppyy, numpy as np
from cppyy import gbl
from support import Target

def check(body, value):
    body(host := np.zeros(1))
    assert host[0] == value, host
    Target({target!r}).gives(body, [value])
"""
CASES = {
    "templates_and_conversions": """
cppyy.cppdef('''
    #undef rsqrt
    template <class T> T rsqrt(T x) { return x + 1; }
    template <class T> int any(T x) { return 10 * x; }
    float rcbrt(float x) { return 100 * x; }
    int max(int a, int b) { return a > b ? a : b; }
    const double norm3d = 1000, the_max_value = 0.25;
    #define JOIN(a, b, c) a##b##c
    #define VALUE(name) JOIN(the_, name, _value)
    double all_of_them(double x) {
        return rsqrt(x) + any(true) + rcbrt(x) + max((1L << 32) + 1, 0L) + norm3d + VALUE(max);
    }
    double unused(double x) { return std::hypot(x, x, x) + std::max(x, std::numeric_limits<double>::max()); }''')

def body(out):
    out[0] = gbl.all_of_them(2.0) + gbl.rsqrt(0.5)

check(body, 3 + 10 + 200 + 1 + 1000 + 0.25 + 1.5)
""",
    "using_namespaces": """
cppyy.cppdef('''
    namespace mine { template <class T> T sinpi(T x) { return 10 * x; } }
    using namespace mine;
    double first(double x) {
        using namespace std;
        return (max(x * NAN, x) != x) + 2 * (min(NAN, 1.f) != 1) + sinpi(x);
    }''')

def body(out):
    out[0] = gbl.first(3.0)

check(body, 33)
""",
    "overloads_of_cudas_own": """
cppyy.cppdef("__device__ int larger(long a, long b) { return max(a, b); }")
cppyy.cppdef('''
    struct Pair { int a, b; };
    Pair max(Pair x, Pair y) { return {max(x.a, y.a), max(x.b, y.b)}; }
    enum { umin = 1 };
    #ifndef umin
    #define umin 100
    #endif
    int of_the_macro() { return umin; }''')

def body(out):
    out[0] = gbl.max(gbl.Pair(1, 20), gbl.Pair(3, 4)).b + gbl.larger(1, 2) + gbl.of_the_macro()

check(body, 122)
""",
    "a_library_with_sources": """
cppyy.include("own.h")
cppyy.load_library("./libown.so")
cppyy_cuda.add_sources(["one.cpp", "two.cpp"])

def body(out):
    out[0] = gbl.erfinv(2.0) + gbl.Box(3.0).norm() + gbl.normcdf(1.0)

check(body, 20 + 4 + 100)
""",
}
LIBRARY = {
    "box.h": "struct Box { double side; double norm() const; };",
    "own.h": '#include "box.h"\nextern "C" double erfinv(double);\nfloat normcdf(float);\ndouble norm(Box);',
    "one.cpp": '#include "own.h"\ndouble erfinv(double x) { return 10 * x; }\nfloat normcdf(float x) { return 100 * x; }',
    "two.cpp": '#include "box.h"\ndouble Box::norm() const { return side + 1; }',
}


@pytest.mark.parametrize("case", CASES)
def test_a_global_name_means_the_users_own(device, case, tmp_path):
    if "add_sources" in CASES[case]:
        for name, text in LIBRARY.items():
            (tmp_path / name).write_text(text)
        subprocess.run(["c++", "-shared", "-fPIC", "-olibown.so", "one.cpp", "two.cpp"], cwd=tmp_path, check=True)
    run_python(CHECK.format(target=device.name) + CASES[case], tmp_path)


def test_a_changed_name_is_mirrored_and_reported_as_written(device, tmp_path):
    script = f"""
        from support import Target
        from cppyy import cppdef, gbl
        cppdef("double norm = 1; double rsqrt(double); double scaled(double x) {{ return x * norm; }}")
        gbl.norm = 3

        def body(out):
            out[0] = gbl.scaled(2.0)

        def undefined(out):
            out[0] = gbl.rsqrt(2.0)

        Target({device.name!r}).gives(body, [6])
        assert "_own_" not in str(Target({device.name!r}).refuses(undefined, "rsqrt(double) is declared"))
        """
    run_python(script, tmp_path)


def test_a_linked_file_defines_a_name_as_written_or_is_refused(device, tmp_path):
    (tmp_path / "own.cu").write_text(
        "__device__ double norm(double* x) { return 41; }\n__device__ double rsqrt(double x) { return x; }"
    )
    script = f"""
        from support import Target
        from cppyy import cppdef, gbl
        cppdef("double norm(double* x); double rsqrt(double); template <class T> T sinpi(T x) {{ return x; }}")

        def body(out):
            out[0] = gbl.norm(out) + gbl.sinpi(1.0)

        def taken_by_a_built_in(out):
            out[0] = gbl.rsqrt(4.0)

        Target({device.name!r}).gives(body, [42], link=["own.cu"])
        Target({device.name!r}).refuses(taken_by_a_built_in, "CUDA's own rsqrt", link=["own.cu"])
        """
    run_python(script, tmp_path)
