"""In a source file, a global `abs` or `sqrt` has the overloads that the host's compiler saw there, and no others."""

import pytest
from isolation import isolated, program

CMATH = "#include <cmath>\n"
# The size of a result tells which overload gave it.
SIZES = "sizeof(abs(2.5)) + 10 * sizeof(sqrt(1.f)) + 100 * sizeof(::fabs(1.f)) + 1000 * sizeof(pow(1.f, 2.f))"


def in_file(before, statements=f"return {SIZES};", **headers):
    files = {f"{name}.h": text for name, text in headers.items()}
    return program("double t(int);", files={"t.cpp": f"{before}\ndouble t(int x) {{ {statements} }}", **files})


PROGRAMS = {
    "cmath alone": in_file(CMATH),
    "math.h": in_file("#include <math.h>"),
    "stdlib.h": in_file(f"{CMATH}#include <stdlib.h>"),
    "stdlib.h through a header that only the host reads": in_file(
        f"{CMATH}#ifdef __SSE__\n#include <xmmintrin.h>\n#endif"
    ),
    "math.h after a use": in_file(
        f'{CMATH}#include "early.h"\n#include <math.h>',
        f"return 1e4 * early() + {SIZES};",
        early=f"inline int early() {{ return {SIZES}; }}",
    ),
    "a using-directive": in_file(f"{CMATH}using namespace std;"),
    "a using-directive in a namespace that is opened again": in_file(
        f"{CMATH}namespace n {{ using namespace std; }} namespace n {{ int f() {{ return {SIZES}; }} }}",
        f"return 1e4 * n::f() + {SIZES};",
    ),
    "a using-declaration in a block": in_file(CMATH, f"{{ using std::sqrt; x = {SIZES}; }} return 1e4 * x + {SIZES};"),
    "templates": in_file(
        f"{CMATH}struct D {{}}; short abs(D); short pow(float, D); char pow(double, D);"
        "template <class T> int f(T v) { return sizeof(abs(v)) + 10 * sizeof(pow(1.f, v)); }",
        "return f(D()) + 100 * f(1.f) + 1e4 * f(1.);",
    ),
    "a member of that name": in_file(
        f"{CMATH}struct S {{ double abs(double v) {{ return 7 * v; }} double f() {{ return abs(-2.5); }} }};",
        "return S().f();",
    ),
    "an object that converts": in_file(
        f"{CMATH}struct F {{ operator float() const {{ return -2.5; }} }};", "return abs(F()) + 10 * sizeof(sqrt(F()));"
    ),
    "a template for the file's own class": in_file(
        f"{CMATH}template <class T> struct V {{}}; template <class T> char abs(V<T>);",
        f"return 1e4 * sizeof(abs(V<int>())) + {SIZES};",
    ),
    "a value": in_file(CMATH, "struct { long b : 40; } s{x - (1L << 32)}; return abs(s.b);"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_global_math_function_has_the_hosts_overloads(device, name):
    assert isolated(PROGRAMS[name].refusal, device.name) == ""


@pytest.mark.parametrize("result", ["T", "std::enable_if_t<sizeof(T) == 8, T>"])
def test_a_call_that_nvrtc_would_take_from_the_files_own_template_is_refused(result):
    own = in_file(f"{CMATH}template <class T> {result} abs(T v) {{ return 7 * v; }}", "return abs(0.5 * x);")
    assert "the file's own template" in isolated(own.refusal, "gpu")
