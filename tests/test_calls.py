"""Functions: overloads, templates, keywords, arrays and references."""

import ctypes

import cppyy
import numpy as np
import pytest
from support import cpp, cuda, run_python

INTEGERS = "signed char,unsigned char,short,unsigned short,int,unsigned,long,unsigned long,long long,unsigned long long"


def test_every_way_to_name_a_function(target):
    ns = cpp("double f(double x) { return x + 1; } template <class T, int N = 2> T g(T x) { return x * N; }")
    f, g, g5 = ns.f, ns.g, ns.g["double", 5]

    def body(out):
        out[0] = ns.f(1.0) + f(2.0)
        out[1] = g(1.5) + g5(1.0) + g["double", 3](1.0) + ns.g[np.float32, 4](0.25)
        out[2] = cppyy.gbl.std.max(2.0, 7.0) + cppyy.gbl.sqrt(4.0)

    target.gives(body, [5, 12, 9])


def test_every_integer_type_keeps_its_extremes(target):
    ns = cpp(
        "template <class T> T most() { return std::numeric_limits<T>::max(); } template <class T> T same(T x) { return x; }"
    )
    a, b, c, d, e, f, g, h, i, j = (ns.most[name] for name in INTEGERS.split(","))

    def body(out):
        out[0] = ns.same(a()) + ns.same(b()) + ns.same(c()) + ns.same(d())
        out[1] = ns.same(e()) + ns.same(f())
        out[2] = ns.same(g()) == i() and ns.same(h()) == j() and h() > 0
        out[3] = ns.same(np.int8(-3)) + ns.same(np.int16(-4)) + ns.same(-5)

    target.gives(body, [127 + 255 + 32767 + 65535, 2**31 - 1 + 2**32 - 1, 1, -12])


def test_a_long_double_is_passed_as_a_double(target):
    ns = cpp("long double half(long double x) { return std::sqrt(double(x)) / 2; }")

    def body(out):
        out[0] = ns.half(9.0)

    target.gives(body, [1.5])


def test_integers_choose_the_integer_overload_and_keep_their_width(target):
    ns = cpp(
        """
        long f(long a, int) { return a; } long f(long, double) { return -1; }
        int g(short) { return 1; } int g(double) { return 2; }
        int h(float) { return 4; } int h(double) { return 8; }
        int k(int, int, int) { return 1; } int k(double, double, double) { return 2; }
        """
    )

    def body(out):
        n = out.size
        out[0] = ns.f(n << 40, n)
        out[1] = ns.g(n)
        out[2] = ns.h(n)
        out[3] = ns.k(n, n, n)
        out[4] = cppyy.gbl.std.max(n, 3)

    target.gives(body, [5 << 40, 1, 8, 1, 5])


@pytest.mark.parametrize("parameter", ["int", "bool", "const long&"])
def test_a_float_is_not_narrowed(target, parameter):
    ns = cpp(f"template <class T> T power(T x, {parameter} n) {{ return x * n; }}")

    def body(out):
        out[0] = ns.power(2.0, 2.5)

    target.refuses(body, "narrowed")


def test_keywords(target):
    ns = cpp(
        """
        constexpr double unit = 10;
        double mix(double x, double gain = 2 * unit, double bias = 0.5) { return gain * x + bias; }
        int size(double radius) { return 1; } int size(int count) { return 2; }
        template <class T> T scaled(T x, int by = 2, int plus = 0) { return x * by + plus; }
        struct S { enum Mode { a, b }; int m; S(Mode mode = b, int add = 0) : m(mode + add) {} int get(int k = 1, int l = 2) { return m * k + l; } };
        struct P { int x = 7; double y; };  // cppyy gives x a zero
        """
    )

    def body(out):
        out[0] = ns.mix(1.0, bias=3.0)
        out[1] = ns.size(radius=2) * 10 + ns.size(count=2)
        out[2] = ns.scaled(1.5, plus=1)
        out[3] = ns.S(add=4).get(l=1)
        out[4] = ns.P(y=2).y + ns.P(y=2.0).x

    target.gives(body, [23, 12, 4, 6, 2])


def test_an_unknown_keyword_is_refused(target):
    ns = cpp("int f(int count) { return count; }")

    def body(out):
        out[0] = ns.f(number=1)

    target.refuses(body, "f(int count)", "number=int")


def test_no_match_lists_candidates_and_types(target):
    ns = cpp("int f(int a, int b) { return a; } int f(const char* s) { return 0; }")

    def body(out):
        out[0] = ns.f(out)

    target.refuses(body, "1. int", "2. int", "takes (double*)", "test_calls.py")


def test_star_arguments_tuples_strings_and_callbacks(target):
    ns = cpp(
        """
        struct V { float x, y; };
        double add(double a, double b) { return a + b; }
        double norm(V v) { return v.x + v.y; }
        int length(const char* s) { return strlen(s); }
        double twice(double x) { return 2 * x; }
        double apply(double (*f)(double), double x) { return f(x); }
        """
    )

    def body(out):
        pair = (1.0, 2.0)
        out[0] = ns.add(*pair)
        out[1] = ns.norm(pair)
        out[2] = ns.length('a "b"\n')
        out[3] = ns.apply(ns.twice, 4.0)

    target.gives(body, [3, 3, 6, 8])


def test_constants(target):
    ns = cpp("constexpr int n = 3; const double tau = 8 * std::atan(1.0); enum { four = 4 }; const int t[] = {5, 6};")

    def body(out):
        out[0] = ns.n + ns.four
        out[1] = ns.tau
        out[2] = ns.t[1]

    target.gives(body, [7, 2 * np.pi, 6])


def test_arrays_in_every_form(target):
    ns = cpp(
        """
        double rows(const double m[][3]) { return m[1][2]; }
        double whole(const double (&v)[3]) { return v[2]; }
        double span(std::span<const double> s) { return s.size() + s.back(); }
        template <class T> T deduced(std::span<T> s) { return s[0]; }
        long long wide(const long long* p) { return p[1]; }
        int untyped(const void* p) { return p != nullptr; }
        double* next(double* p) { return p + 1; }
        """
    )

    def body(out, m, n):
        out[0] = ns.rows(m) + ns.whole(m[0])
        out[1] = ns.span(m[1]) + ns.deduced(m[1, 1:])
        out[2] = ns.wide(n) + ns.untyped(n) + ns.untyped(cppyy.nullptr)
        p = ns.next(m[0])
        p[0] = 9.0
        out[3] = ns.next(p)[0] + m[0, 1]

    target.gives(body, [7, 12, 2, 11], np.arange(6.0).reshape(2, 3), np.arange(2))


def test_a_wrong_row_length_raises():
    from support import Target

    ns = cpp("double rows(const double m[][3]) { return m[1][2]; }")

    def body(out, m):
        out[0] = ns.rows(m)

    with pytest.raises(RuntimeError, match="rows are not as long"):
        Target("cpu").run(body, 1, np.zeros((3, 2)))


@pytest.mark.parametrize(
    ("array", "word"),
    [(np.zeros(4)[::2], "contiguous"), (np.zeros((2, 2)).T, "contiguous"), (np.zeros(2, np.float32), "float*")],
)
def test_other_arrays_are_refused(target, array, word):
    ns = cpp("double first(const double* p) { return *p; }")

    def body(out, a):
        out[0] = ns.first(a)

    if target.name == "gpu" and not array.flags.forc:
        array = cuda.to_device(np.zeros(4))[::2]
    target.refuses(body, word, args=(array,))


def test_a_constant_array_is_not_writable(target):
    ns = cpp("void clear(double* p) { *p = 0; }")
    table = np.ones(2)

    def body(out):
        ns.clear(table)

    target.refuses(body, "const double*")


def test_references_bind_to_elements_and_ctypes(target):
    ns = cpp(
        """
        template <class T> void bump(T& x, T by) { x += by; }
        void both(int& i, long long& j, double* d) { i = 1, j = 2, *d = 3; }
        void scale(double* p, const double& k) { p[0] *= k; p[1] *= k; }
        """
    )

    def body(out, m):
        out[0] = 1
        ns.bump(out[0], 2.0)
        ns.bump(m[1, -1], m[0, 1])
        out[1] = m[1, 1]
        i, j, d = ctypes.c_int(), ctypes.c_longlong(5), ctypes.c_double(0.5)
        d.value += j.value
        out[2] = d.value
        ns.both(i, j, d)
        out[3] = i.value + j.value + d.value
        ns.scale(m[1], m[1, 0])  # k is a copy, as in Python
        out[4] = m[1, 1]

    target.gives(body, [3, 4, 5.5, 6, 8], np.arange(4.0).reshape(2, 2))


def test_a_reference_is_never_bound_to_a_copy(target):
    ns = cpp("void bump(double& x) { x += 1; }")

    def body(out):
        x = out[0]
        ns.bump(x)

    target.refuses(body, "bump", "array")


def test_a_literal_is_never_cut_short(target):
    ns = cpp("int brief(short x) { return x; } int narrow(int x) { return x; }")
    target.refuses(lambda out: ns.brief(70000), "too large", "short")
    target.refuses(lambda out: ns.narrow(5000000000), "too large", "int")


def test_a_counter_starts_as_a_literal(target):
    ns = cpp("template <class T> struct Held { T v; }; template <class T> Held<T> hold(T v) { return {v}; }")

    def body(out):
        n = 0
        while n < 3:
            out[0] = ns.hold(n).v
            n += 1

    target.gives(body, [2])


def test_complex_numbers(target):
    ns = cpp(
        """
        std::complex<double> f(std::complex<double> z) { return std::sqrt(z) / (z + 1.0) * std::exp(z) + std::abs(z); }
        std::complex<float> g(const std::complex<float>* z) { return z[0] * z[1]; }
        """
    )
    expected = ns.f(1 - 2j)

    def body(out, z):
        w = ns.f(1 - 2j)
        out[0], out[1], out[2] = w.real, w.imag, ns.g(z).imag

    target.gives(body, [expected.real, expected.imag, 2], np.array([1j, 2], np.complex64))


def test_math_has_the_types_and_values_of_the_host(target):
    ns = cpp(
        """
        int sizes() { return sizeof(std::pow(2.f, 2)) * 100 + sizeof(sqrt(1.f)) * 10 + sizeof(std::sqrt(2)); }
        double plain(double x) { return abs(-x) + std::lerp(1., 3., x) + M_PI + std::fpclassify(x) + std::fmax(1, x); }
        double others(double x) {
            int e; double whole;
            return std::hypot(x, 1, 2) + std::frexp(x, &e) + std::modf(x, &whole) + std::lround(x) + std::cyl_bessel_j(1.0, x) + pow(x, 3) + std::isnan(NAN);
        }
        """
    )

    def plain(out):
        out[0], out[1] = ns.sizes(), ns.plain(2.5)

    def others(out):
        out[0] = ns.others(2.5)

    target.agrees(plain, 2)
    target.agrees(others, 1)


def test_a_long_run_of_calls(target):
    scope = {"ns": cpp("struct N { long n; N next() const { return {n + 1}; } };"), "__name__": __name__}
    exec("def body(out):\n    first = n = ns.N(0)\n" + "    n = n.next()\n" * 120 + "    out[0] = n.n - first.n", scope)
    target.gives(scope["body"], [120])


@pytest.mark.parametrize(("option", "reason"), [("-w", "EXTRA_CLING_ARGS"), ("-Wno-everything", "narrowed")])
def test_a_float_is_not_narrowed_where_clings_warnings_are_off(option, reason, tmp_path):
    script = """
        import cppyy_cuda, cppyy, numba
        cppyy.cppdef("int whole(int x) { return x; }")
        print(numba.njit(lambda: cppyy.gbl.whole(2.5))())
    """
    assert reason in run_python(script, tmp_path, env={"EXTRA_CLING_ARGS": option}, check=False).stderr


def test_a_class_that_is_only_declared_is_a_handle_until_it_is_completed(target):
    ns = cpp(
        f"struct Later; Later* none() {{ return nullptr; }} bool is_null(Later* p) {{ return !p; }} // {target.name}"
    )

    def before(out):
        out[0] = ns.is_null(ns.none()) + (1 if ns.none() else 2)

    def after(out):
        a, b = ns.make(3), ns.make(4)
        out[0], out[1] = ns.some().x[1], a.x[7] * 10 + b.x[7]

    target.gives(before, [3])
    cppyy.cppdef(f"""namespace {ns.__name__} {{
        struct Later {{ long x[8]; }};
        const Later* some() {{ static const Later one{{{{0, 7}}}}; return &one; }}
        Later make(long n) {{ return {{{{n, n, n, n, n, n, n, n}}}}; }}
    }}""")
    target.gives(after, [7, 34])
