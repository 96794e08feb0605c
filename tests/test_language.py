"""The standard library, globals, and host-only code."""

import numpy as np
import pytest
from support import Target, cpp, cuda, link

import cppyy_cuda
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.reflect import cling

STANDARD = {
    "algorithm": "double a[] = {3, x, 1, 7}; std::sort(a, a + 4); std::reverse(a, a + 3); return a[0] + *std::lower_bound(a + 2, a + 4, 2);",
    "array": "std::array<double, 3> a{1, x, 3}, b = a; b.fill(x); return a.at(1) + b.back() + (a < b);",
    "complex": "std::complex<double> z(x, -1); return std::abs(std::pow(z, 2.5) / std::log(z)) + std::arg(std::conj(std::sin(z)));",
    "functional": "std::function<double(double)> f = [x](double y) { return x * y; }; return std::invoke(std::bind(std::plus<>(), f(2), std::placeholders::_1), 1);",
    "numeric": "int a[4]; std::iota(a, a + 4, int(x)); return std::inner_product(a, a + 4, a, 0) + std::gcd(a[0], 6) + std::reduce(a, a + 4);",
    "optional": "std::optional<double> o; double r = o.value_or(1); o = x; return r + o.value();",
    "random": "std::mt19937 g(x); std::minstd_rand m(7); return std::uniform_real_distribution<>(0, 1)(g) + std::normal_distribution<>(0, 1)(g) + std::uniform_int_distribution<>(1, 99)(m) + std::poisson_distribution<>(3)(g) + std::gamma_distribution<>(2, 1)(g);",
    "string": 'std::string s = "a long text, which does not fit in place"; s += char(x + 48); return s.find("text") + s.back();',
    "string_view": 'std::string_view s = "hello world"; return s.substr(x).find("wor") + s.compare(0, 2, "he");',
    "tuple": "auto t = std::make_tuple(1, x, 2.f); auto [a, b, c] = t; return std::apply([](auto... v) { return (v + ...); }, t) + b;",
    "variant": "std::variant<int, double> v = 1; v = x; return std::visit([](auto y) { return 2.0 * y; }, v) + v.index() + std::get<1>(v);",
    "vector": "std::vector<double> v(3, x); v.push_back(1); v.insert(v.begin(), 2); return v.size() + v[1];",
    "memory": "auto p = std::make_shared<double>(x); auto q = p; return *q + *std::make_unique<int>(2);",
}
if cling.standard() == "c++20":
    STANDARD |= {
        "bit": "unsigned u = x * 100; return std::popcount(u) + std::rotl(u, 3) + std::countl_zero(u) + std::bit_ceil(u) + (std::bit_cast<long>(x) >> 50);",
        "concepts": "auto f = []<std::floating_point T>(T v) { return 2 * v; }; return f(x);",
        "numbers": "return x * std::numbers::pi + std::numbers::sqrt2_v<float>;",
        "ranges": "double s = 0; for (int i : std::views::filter(std::views::iota(0, int(x) + 5), [](int i) { return i % 2; })) s += i; return s;",
        "span": "double a[] = {1, x, 3}; return std::span(a).subspan(1).front();",
        "cmath": "return std::lerp(x, 1.0, 0.25) + std::midpoint(x, 1.0);",
    }
    if headers.gcc_version() < 15:  # Cling itself cannot parse a pipe of later views.
        STANDARD["ranges"] = STANDARD["ranges"].replace(
            "return s;", "return s + *(std::views::iota(3) | std::views::drop(2)).begin();"
        )


@pytest.mark.parametrize("header", STANDARD)
def test_standard_library(device, header):
    ns = cpp(f"#include <{header}>\ndouble f(double x) {{ {STANDARD[header]} }}")

    def body(out, x):
        out[0] = ns.f(x)

    device.agrees(body, 1, lambda: (2.5,))


def test_the_device_has_the_hosts_standard(device):
    ns = cpp("template <class T> double f(T) { return __cplusplus + std::is_same_v<decltype(u8'a'), char>; }")

    def body(out):
        out[0] = ns.f(1)

    device.agrees(body, 1)


def test_empty_members_take_no_room_or_are_refused(device):
    ns = cpp("""class Owner { std::unique_ptr<double> value = std::make_unique<double>(3); public: double get() { return *value; } };
        struct Empty {}; double size() { struct S { [[no_unique_address]] Empty e; long x; }; return sizeof(S); }""")

    def owning(out, owner):
        out[0] = owner.get()

    def sizing(out):
        out[0] = ns.size()

    device.gives(owning, [3], ns.Owner())
    if cling.standard() == "c++17":
        device.refuses(sizing, "no_unique_address")
    else:
        device.gives(sizing, [8])


HOST_ONLY = {
    "file": ('double bad() { double x; std::ifstream("f") >> x; return x; }', "ifstream"),
    "thread": ("double bad() { std::thread([] {}).join(); return 1; }", "thread"),
    "intrinsic": (
        "#include <immintrin.h>\n__m128d two() { return _mm_set1_pd(2); }\ndouble bad() { return _mm_cvtsd_f64(two()); }",
        "_mm_",
    ),
    "assembly": (
        'double bad() { unsigned lo, hi; __asm__ volatile("rdtsc" : "=a"(lo), "=d"(hi)); return lo; }',
        "rdtsc",
    ),
    "typeid": ("#include <typeinfo>\ndouble bad() { return *typeid(int).name(); }", "typeid"),
    "rand": ("double bad() { return rand(); }", "rand"),
    "dynamic_cast": (
        "struct B { virtual ~B() {} }; struct D : B {};\ndouble bad() { B b; return !dynamic_cast<D*>(&b); }",
        "dynamic_cast",
    ),
    "errno": ("double bad() { errno = 0; return errno; }", "errno"),
    "array of variable length": ("int n();\ndouble bad() { int k = n(); double a[k]; return a[0] = 1; }", "a[k]"),
}


@pytest.mark.parametrize("kind", HOST_ONLY)
def test_host_only_code_matters_only_if_it_is_reached(kind):
    source, word = HOST_ONLY[kind]
    ns = cpp(f"{source}\ndouble middle() {{ return bad() + 1; }}\ndouble good(double bad) {{ return bad; }}")

    def harmless(out):
        out[0] = ns.good(1.0)

    def reaching(out):
        out[0] = ns.middle()

    assert link(harmless).cubin
    error = Target("link").refuses(reaching, word, "middle", "out[0] = ns.middle()")
    assert isinstance(error, cppyy_cuda.CompileError)
    assert len(str(error).splitlines()) < 25
    assert error.log


def test_constant_tables_and_statics(target):
    ns = cpp(
        """
        static const double table[] = {1, 2, 4};
        static float loose[2][2] = {{1, 2}, {3, 4}}, other = 5;
        const double tau = 8 * std::atan(1.0);
        const char* const names[] = {"ab", "cd"};
        namespace { int hidden = 6; }
        struct T { static const int primes[3]; static inline double k = 7; T(double v) : v(std::sqrt(v)) {} double v; };
        const int T::primes[3] = {2, 3, 5};
        template <class U> struct W { static U w; };
        template <class U> U W<U>::w = 8;
        const T built(4);
        const std::vector<double> owning{9, 10};
        struct { int a = 11; } unnamed;
        template <class U> U root() { static const U r = std::sqrt(U(144)); return r; }
        double look(int i) {
            static const int local[] = {10, 20, 30};
            static double mutable_local[] = {0.5, 1.5, 2.5};
            static const T once(9), twice(16);
            const double* p = mutable_local;
            return table[i] + loose[1][i] + other + tau + names[i][0] + hidden + T::primes[i] + T::k + W<int>::w + built.v
                + owning[i] + unnamed.a + local[i] + p[i] + once.v + twice.v + root<double>();
        }
        """
    )

    def body(out):
        out[0] = ns.look(out.size)

    target.agrees(body, 1)


@pytest.mark.gpu
def test_a_kernel_sees_globals_as_of_each_launch():
    ns = cpp(
        """
        double gain = 1; std::vector<double> offsets{0};
        class Secret { static inline int level = 0; public: static int get() { return level; } static void raise() { ++level; } };
        double& bias() { static double b = 0; return b; }
        void set_bias(double b) { bias() = b; }
        double f(double x) { return gain * x + offsets.back() + Secret::get() + bias(); }
        """
    )

    @cuda.jit
    def kernel(out):
        out[0] = ns.f(2.0) + ns.gain

    out = np.zeros(1)
    for step in range(3):
        ns.gain = step + 1.0
        ns.offsets.push_back(10.0 * step)
        ns.Secret.__dict__["raise"]()
        ns.set_bias(100.0 * step)
        kernel[1, 1](out)
        assert out[0] == ns.f(2.0) + ns.gain


WRITES = {
    "direct": "double scratch; double f(double x) { scratch = x; return scratch * scratch; }",
    "through a pointer": "static double scratch[4]; void fill(double* p, int n) { while (n--) p[n] = n; } double f(double x) { fill(scratch, x); return 0; }",
    "static local": "double f(double x) { static double scratch[2]; scratch[0] = x; return scratch[0]; }",
    "counter": "double f(double x) { static int scratch = 0; return ++scratch; }",
    "static member": "struct S { static int scratch; }; int S::scratch; double f(double x) { return S::scratch += x; }",
    "method": "double f(double x) { static std::minstd_rand scratch(1); return scratch(); }",
    "recursion": "double scratch[9]; double g(double* p, int n) { return n < 2 ? *p = 1 : g(p + 1, n - 1) + g(p, n - 2); } double f(double x) { return g(scratch, x); }",
}


@pytest.mark.parametrize("options", [{}, {"lto": False}], ids=["lto", "no-lto"])
@pytest.mark.parametrize("kind", WRITES)
def test_writing_a_global_is_refused(kind, options):
    ns = cpp(WRITES[kind])

    def body(out):
        out[0] = ns.f(out[0])

    Target("link").refuses(body, "writes to", "scratch", **options)


def test_writing_a_global_from_python_is_refused(device):
    ns = cpp("double level; struct P { int n; } p;")

    def scalar(out):
        ns.level = 1.0

    def member(out):
        ns.p.n = 1

    device.refuses(scalar, "level")
    device.refuses(member, "::p")


def test_a_device_variable_may_be_written(device):
    ns = cpp("__device__ int calls = 0; int count() { return ++calls; }")

    def body(out):
        out[0] = ns.count() + ns.count()

    device.gives(body, [3])


def test_fatal_paths_that_are_not_taken(target):
    ns = cpp(
        r"""
        #define REQUIRE(c) do { if (!(c)) \
            throw std::logic_error(std::string("failed: ") + #c); } while (0)
        [[noreturn]] void complain(const std::string& why) { throw std::runtime_error(why); }
        const double& at(const double* p, int i) throw() { return i >= 0 ? p[i] : throw "negative"; }
        double f(double x) {
            assert(x < 9);
            REQUIRE(x != 8);
            if (x == 7) { std::ostringstream text; text << "bad " << x; throw std::domain_error(text.str()); }
            if (x == 6) complain("bad " + std::to_string(x));
            if (x == 5) { fprintf(stderr, "bad %g\n", x); std::abort(); }
            if (x == 4) { std::cerr << "bad " << std::setprecision(3) << x << std::endl; exit(1); }
        #ifndef NDEBUG
            int only_when_debugging = 1;
        #endif
            try { return at(&x, 0) + 1; } catch (const std::exception& e) { std::cerr << e.what(); throw; }
        }
        double g(double x) {
        #ifndef NDEBUG
            double before = x;
        #endif
            assert(before == x);
            return x;
        }
        """
    )

    def body(out):
        out[0] = ns.g(ns.f(out.size + 0.5))

    target.gives(body, [2.5])


def test_a_catch_that_could_change_the_result_is_refused(device):
    ns = cpp(
        """
        double root(double x) { if (x < 0) throw std::domain_error("negative"); return std::sqrt(x); }
        double safe(double x) {
            try { return root(x); }
            catch (...) { return 0; }
        }
        double idle(double x) {
            try { return x + 1; }
            catch (...) { return 0; }
        }
        """
    )

    def caught(out):
        out[0] = ns.safe(out[0])

    def harmless(out):
        out[0] = ns.idle(1.0)

    device.refuses(caught, "catch")
    device.gives(harmless, [2])


def test_a_static_shared_array_hides_neither_a_global_nor_a_write(device):
    ns = cpp(
        """
        double gain = 2, scratch;
        __device__ double staged(double x) {
            __shared__ double room[32];
            room[threadIdx.x] = x;
            __syncthreads();
            return room[(threadIdx.x + 1) % blockDim.x];
        }
        double reading(double x) { return staged(x) * gain; }
        double writing(double x) { return scratch = staged(x); }
        """
    )

    def reading(out):
        out[0] = ns.reading(out.size + 2.0)

    def writing(out):
        out[0] = ns.writing(out[0])

    device.gives(reading, [6])
    device.refuses(writing, "writes to", "scratch")
