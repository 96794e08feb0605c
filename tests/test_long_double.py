"""Arithmetic in `long double` at run time is refused unless the user accepts a double's precision."""

import cppyy
import pytest
from support import cpp
from test_rounding import configured

import cppyy_cuda
from cppyy_cuda.link import inlining

SETTING = 'configure(long_double="double")'
COMPUTING = {
    "variable": "long double s = x; s += 1; return s - x;",
    "literal": "return x * 0.1L;",
    "comparison": "return x < 0.1L;",
    "alias": "Wide s = x; return s * s;",
    "template": "return square<double long>(x);",
    "function": "return logl(x);",
    "magnitude": "return fabsl(x) * x;",
    "overload": "return std::exp(Wide(x));",
    "range": "Wide big = 1e400L; return std::isinf(big);",
    "algorithm": "double v[] = {x, x}; return std::accumulate(v, v + 2, 0.0L);",
    "complex": "return std::norm(std::complex<long double>(x, x));",
    "integer": "return long(Wide(long(x) << 60 | 1)) & 1;",
    "increment": "Wide s = x; return ++s;",
    "virtual": "Halver h; Base* volatile b = &h; return b->apply(x);",
    "duration": "using namespace std::chrono_literals; return (1.1s * x).count();",
}
SOURCE = """
#include <cfloat>
#include <chrono>
#include <complex>
#include <numeric>
typedef long double Wide;
template <class T> T square(T x) { return x * x; }
struct Base { virtual double apply(double) = 0; };
struct Halver : Base { double apply(double x) override { return x / 2.1L; } };
""" + "\n".join(f"double by_{name}(double x) {{ {code} }}" for name, code in COMPUTING.items())


def calling(function):
    def body(out, x):
        out[0] = function(x)

    return body


@pytest.mark.parametrize("name", COMPUTING)
def test_arithmetic_is_refused(device, name):
    device.refuses(calling(getattr(cpp(SOURCE), f"by_{name}")), SETTING, args=(3.0,))


def test_a_magnitude_alone_is_exact(device):
    ns = cpp(
        "#include <cmath>\ndouble both(double x) { double a = fabsl(x), b = std::fabs((long double)x); return a + b; }"
    )
    device.gives(calling(ns.both), [5], -2.5)


def test_the_setting_gives_a_doubles_precision_and_limits(device):
    ns = cpp(f"{SOURCE}\ndouble epsilon(double x) {{ return x * LDBL_EPSILON * std::numeric_limits<Wide>::digits; }}")
    with configured(long_double="double"):
        device.gives(calling(ns.by_template), [9], 3.0)
        device.gives(calling(ns.epsilon), [2.0**-52 * 53], 1.0)
    error = device.refuses(calling(ns.by_template), SETTING, args=(3.0,))
    assert "return x * x;" in str(error)


def test_constants_and_the_standard_library_need_no_setting(device):
    ns = cpp("""
        #include <cfloat>
        #include <random>
        constexpr long double PI = 3.14159265358979323846264338327950288L;
        const long double THIRD = 1.0L / 3;
        static const long double TABLE[] = {0.1L, 0.2L, 0.3L, 0.4L};
        template <class T> T pi() { return T(PI); }
        constexpr double operator""_km(long double v) { return v * 1000; }
        template <class T> T square(T x) { return x * x; }
        double unused(double x) { return square<long double>(x); }
        template <class Engine, class T> T canonical(int seed) {
            Engine engine(seed);
            T first = std::generate_canonical<T, std::numeric_limits<T>::digits>(engine);
            return first + std::generate_canonical<T, 40>(engine);
        }
        void all(double* out, int x) {
            const long double tenth = 1.1L;
            long double held = out[0] = x / 7.0;
            out[1] = double(2 * PI) * x + double(pi<long double>()) + square(pi<double>());
            out[2] = double(held) + double(TABLE[x]) + double(THIRD * 2) + 1.1_km;
            out[3] = double(1.0L + 1e-17L - 1.0L) + double(LDBL_EPSILON) * std::numeric_limits<long double>::digits;
            out[4] = std::fma(x, 2, 0.5f) + (double(tenth * 3) == 3.3);
            out[5] = canonical<std::minstd_rand, double>(x);
            out[6] = canonical<std::mt19937_64, double>(x);
            out[7] = canonical<std::ranlux24_base, float>(x);
            out[8] = canonical<std::ranlux48_base, double>(x);
            out[9] = canonical<std::knuth_b, double>(x);
        }""")

    def body(out, x):
        ns.all(out, x)

    device.agrees(body, 10, lambda: (3,), rtol=3e-16)  # The host may fuse in the standard library's templates.


def test_only_what_the_kernel_reaches_in_a_source_file_counts(device, tmp_path):
    (tmp_path / "wide.c").write_text(
        "double wide_mean(double x) { long double s = x; return (s + 1) / 2; }\n"
        "double narrow_mean(double x) { return (x + 1) / 2; }\n"
    )
    (tmp_path / "via.c").write_text("double wide_mean(double); double via_file(double x) { return wide_mean(x); }\n")
    cppyy_cuda.add_sources(tmp_path)
    cppyy.cppdef('extern "C" { double narrow_mean(double); double via_file(double); }')
    device.gives(calling(cppyy.gbl.narrow_mean), [2], 3.0)
    device.refuses(calling(cppyy.gbl.via_file), SETTING, "via.c:1", "wide.c:1", args=(3.0,))


def test_a_check_that_begins_before_the_link_has_the_same_outcome(device, monkeypatch):
    monkeypatch.setattr(inlining, "LEAST_BYTES", 0)
    ns = cpp("""double early_wide(double x) { long double s = x; return (s + 1) / 2; }
        double early_narrow(double x) { long double s = x; return (double(s) + 1) / 2; }""")
    device.gives(calling(ns.early_narrow), [2], 3.0)
    device.refuses(calling(ns.early_wide), SETTING, args=(3.0,))


def test_a_member_that_is_spelt_as_a_suffix_is_no_literal(device):
    ns = cpp("""struct Colour { double h, s, l; };
        double light(double x) { Colour all[] = {{1, 2, x}}; return all[0].h + (all[0]).s + all[0].l; }""")

    def body(out):
        out[0] = ns.light(out.size)

    device.gives(body, [4])
