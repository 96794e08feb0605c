"""Arithmetic in `long double` at run time is refused unless the user accepts a double's precision."""

from unittest import mock

import cppyy
import pytest
from support import cpp
from test_rounding import configured

import cppyy_cuda
from cppyy_cuda.link import inlining
from cppyy_cuda.rewrite import quad_precision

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


def test_the_constants_of_math_h_have_all_their_digits(device):
    names = "E LOG2E LOG10E LN2 LN10 PI PI_2 PI_4 1_PI 2_PI 2_SQRTPI SQRT2 SQRT1_2".split()
    rests = "".join(f"out[{number}] = double(M_{name}l - M_{name});" for number, name in enumerate(names))
    ns = cpp(f"#include <cmath>\nvoid rests(double* out) {{ {rests} }}")

    def body(out):
        ns.rests(out)

    device.agrees(body, len(names), rtol=0)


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


# Each defines `f`, and has the type only in bodies of functions or in what is specialised for it.
HIDDEN = {
    "always inlined": "__attribute__((always_inline)) inline double g(double x) { return x * 0.1L; } double f(double x) { return g(x); }",
    "static, called once": "static double g(double x) { return x * 0.1L; } double f(double x) { return g(x); }",
    "a lambda": "double f(double x) { return [](auto y) -> double { return y * 0.1L; }(x); }",
    "a constructor": "struct S { double v; S(double x) { v = x * 0.1L; } }; double f(double x) { return S(x).v; }",
    "an initialiser": "struct S { double v; S(double x) : v(x * 0.1L) {} }; double f(double x) { return S(x).v; }",
    "a destructor": "struct S { double& v; ~S() { v *= 0.1L; } }; double f(double x) { { S s{x}; } return x; }",
    "a pointer": "double g(double x) { return x * 0.1L; } double (*volatile p)(double); double f(double x) { double (*volatile q)(double) = g; return q(x); }",
    "a deduced result": "auto g(double x) { return (long double)x; } double f(double x) { decltype(g(x)) y = x; return y * y; }",
    "a lambda from a constant": "constexpr double (*g())(double) { return [](double x) -> double { return x * 0.1L; }; } "
                                "double f(double x) { constexpr auto p = g(); return p(x); }",
    "a specialisation": "template <class T> struct S; template <> struct S<long double> { static double g(double x) { return x * 0.1L; } }; "
                        "double f(double x) { return S<decltype(1.L)>::g(x); }",
    "a member of a specialisation": "template <class T> struct S; template <> struct S<double> { using type = long double; }; "
                                    "double f(double x) { return S<double>::type(x) * x; }",
    "a field": "struct Inner { long double v; }; struct Outer : Inner {}; double f(double x) { Outer o; o.v = x; return o.v * x; }",
    "a default argument": "template <class T = long double> double g(double x) { return T(x) * x; } double f(double x) { return g(x); }",
    "a specialised constructor": "template <class T> struct S { double v; S(double); }; template <> S<int>::S(double x) : v(x * 0.1L) {} "
                                 "double f(double x) { return S<int>(x).v; }",
    "an infinity": "#include <cmath>\ndouble f(double x) { auto least = HUGE_VALL; least = x; return least * least; }",
    "words apart": "double f(double x) { long constexpr double t = 1e-17; return (x + t) - x; }",
    "a conversion in an algorithm": "#include <numeric>\nstruct W { double v; operator long double() const { return v; } }; "
                                    "double f(double x) { W a[] = {{x}}; return std::inner_product(a, a + 1, a, -1.0); }",
    "a choice": "#include <type_traits>\ntemplate <class T> using W = std::conditional_t<std::is_same_v<T, long double>, T, long double>; "
                "double f(double x) { return W<int>(x) * x; }",
}  # fmt: skip


@pytest.mark.parametrize("name", HIDDEN)
def test_arithmetic_is_found_wherever_it_is(device, name):
    device.refuses(calling(cpp(HIDDEN[name]).f), SETTING, args=(3.0,))


def test_what_is_plainly_never_called_takes_no_second_compile(device):
    ns = cpp("""#include <type_traits>
        struct Unnamed { long double value; };
        template <class T, bool = std::is_same<T, long double>::value> struct Traits { static T half(T x) { return x / 2; } };
        template <> struct Traits<long double> { static long double half(long double x) { return x * 0.5L; } };
        template <class T> T half(T x, int) { return x * 0.5L; }
        template <class T> T half(T value) { return Traits<T>::half(value); }
        template <> long double half(long double x) { return x / 2; }""")
    with mock.patch.object(quad_precision, "substituted", wraps=quad_precision.substituted) as substituted:
        device.gives(calling(ns.half), [1.5], 3.0)
    assert not substituted.called


def test_an_instantiation_counts_once_another_file_has_the_type(device, tmp_path):
    (tmp_path / "square.cpp").write_text(
        "template <class T> T squared(T x) { return x * x; }\n"
        "template double squared(double);\ntemplate long double squared(long double);\n"
    )
    cppyy_cuda.load_sources(tmp_path)
    cppyy.cppdef("""template <class T> T squared(T); double squared_narrowly(double x) { return squared(x); }
        double squared_widely(double x) { return squared<long double>(x); }""")
    device.gives(calling(cppyy.gbl.squared_narrowly), [9], 3.0)
    device.refuses(calling(cppyy.gbl.squared_widely), "long double", args=(3.0,))
