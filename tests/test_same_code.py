"""The device runs the code that the host ran, or refuses. Each program defines `t`, which plain cppyy runs too."""

import pytest
from isolation import Exec, isolated, program

X86 = "#include <immintrin.h>\n#define ON_HOST(v) _mm_cvtsd_f64(_mm_set1_pd(v))"
API = "double t(int);"


def returning(expression):
    return f"double t(int x) {{ return {expression}; }}"


THROWS = {
    "a throw in a skipped branch": program(
        "void halve(double& v) { double message = v / 2; v = message;\n#if 0\nthrow message;\n#endif\n}",
        "double t(int x) { double v = x; halve(v); return v; }",
    ),
    "a way out in a macro": program(
        "#define DONE_IF(c) do { if (c) return error; } while (0)",
        "double t(int x) { double error = x / 4.; DONE_IF(error < 1); throw error; }",
    ),
    "a throw in a macro, after its message": program(
        "#define NEED(c, m) do { if (!(c)) { std::ostringstream s; s << m; throw std::range_error(s.str()); } } while (0)",
        'double t(int x) { NEED(x > 0, "x is " << x); return x; }',
    ),
    "a case that falls into a throw": program(
        "double t(int x) { int n = 0; switch (x) { case 3: n = 7; if (n) break; case 4: n = 1; throw n; } return n; }"
    ),
    "a throw in a lambda that is not called": program(
        "double t(int x) { double v = x; v += 2; auto never = [&] { v = 0; throw v; }; return v; }"
    ),
    "a throw in an unevaluated operand": program(
        "double t(int x) { double v = x; v *= 2; (void)noexcept(throw v); return v; }"
    ),
    "a throw in a discarded branch": program(
        "template <class T> double f(T x) { x += 1; if constexpr (sizeof(T) == 1) throw x; return x; }",
        returning("f(x)"),
    ),
    "an overload of a function that only throws": program(
        "void fail(const char*) { throw 1; } void fail(int& n) { n += 5; }",
        "double t(int x) { x *= 2; fail(x); return x; }",
    ),
    "a local that hides a function that only throws": program(
        "void fail() { throw 1; }", "double t(int x) { auto fail = [&] { x += 5; }; x *= 2; fail(); return x; }"
    ),
    "a try around what cannot throw": program(
        "double f(int x) try { return x + 1; } catch (...) { return -1; }", returning("f(x)")
    ),
}

COUNTED = "struct A { int* ends; ~A() { ++*ends; } }; A make(int* ends) { return {ends}; }"


def building(statement):
    return f"double t(int x) {{ alignas(A) char room[sizeof(A)]; {statement}; return x; }}"


ALLOCATIONS = {
    **{
        f"a temporary in an aggregate, in {form}": program(
            "struct B { int* n; B(int* n) : n(n) {} ~B() { *n = *n * 10 + 1; } }; template <class T> struct View {"
            " const T& b; const T* begin() const { return &b; } const T* end() const { return &b + 1; } };"
            "using V = View<B>; struct Outer { V v; };",
            f"double t(int x) {{ {{ {statement} x += 2; }} return x; }}",
        )
        for form, statement in {
            "a loop": "if (x) for (auto& b : View<B>{B(&x)}) x += 5; else x = 0;",
            "a reference": "const V& v = V{B(&x)};",
            "a structured binding": "auto&& [v] = Outer{{B(&x)}};",
        }.items()
    },
    "an array of a pack": program(
        "template <class... T> struct Sizes { static constexpr int all[] = {sizeof(T)...}; };",
        returning("Sizes<char, long>::all[1] + sizeof(Sizes<char, long>::all)"),
    ),
    "a friend from a using-declaration": program(
        "namespace n { namespace inner { struct Key { template <class T> int open(T lock) { return lock.code; } }; }"
        " using inner::Key; template <class T> class Lock { friend struct Key; T code = 7; }; }"
        "class Safe { friend struct ::n::Key; int code = 20; };",
        returning("n::Key().open(n::Lock<int>()) + n::Key().open(Safe()) + __is_same_as(int, int)"),
    ),
    "new of an over-aligned class, at run time": program(
        "struct alignas(256) A { char c; }; double t(int x) { A* a = new A; x += (long)a % 256; delete a; return x; }"
    ),
    "the C library, at run time": program(
        "struct P { int key, value; }; int by_key(const void* a, const void* b) { return *(int*)a - *(int*)b; }"
        "double t(int x) { P all[] = {{2, 1}, {1, 2}, {2, 3}, {9, 4}, {1, 5}, {x, 6}, {0, 7}}; double sum = 0;"
        " qsort(all, 7, sizeof(P), by_key); for (P p : all) sum = 10 * sum + p.value;"
        " for (int c = -1; c < 256; ++c) sum += c * (!!ispunct(c) + 2 * !!isgraph(c) + 4 * !!iscntrl(c) + 8 * !!isblank(c));"
        " int absent = 5; return sum + ((P*)bsearch(&x, all, 7, sizeof(P), by_key))->value"
        " + !bsearch(&absent, all, 7, sizeof(P), by_key) + j0(x) + yn(2, x); }"
    ),
    "a template that names itself in a static": program(
        "template <class T> int letter(const char* name, T at) { return name[at]; }"
        'template <class F> int run(F f) { static const char* function = "run<%1%>"; return letter(function, f()); }',
        returning("run([x] { return x; })"),
    ),
    "a loop over a braced list": program("double t(int x) { for (int i : {1, 2}) x += i; return x; }"),
    "new of a returned aggregate": program(COUNTED, building("::new (room) A(make(&x))")),
    "new auto of a returned aggregate": program(COUNTED, building("new (room) auto(make(&x))")),
    "new of a const aggregate in braces": program(COUNTED, building("new (room) const A(A{&x})")),
    "new of an aggregate in a template": program(
        COUNTED,
        "template <class T, class F> T* put(void* room, F f) { return new (room) T(f()); }",
        building("put<A>(room, [&] { return make(&x); })->~A(); x += *put<int>(room, [] { return 7.5; })"),
    ),
    "new of what is no aggregate": program(
        COUNTED,
        "class B { B(int n) : n(n) {} public: int n; static int of(void* p, int n) { return (new (p) B(n + 1))->n; } };",
        building("x = B::of(room, x) + (new (room) std::pair(std::pair<int, short>(x, 2)))->second"),
    ),
}

SELECTION = {
    "swap in a piece of its own": program(
        "struct P { int a; };",
        "void swap(P& p, P& q) { p.a += q.a; }",
        "double t(int x) { P p[2] = {{x}, {40}}; std::iter_swap(p, p + 1); return p[0].a; }",
    ),
    "an operator for an alias": program(
        "enum E { one = 1 }; using F = E;", "int operator+(F, F) { return 50; }", returning("one + one")
    ),
    "an operator template for anything": program(
        "struct P { operator int() const { return 1; } };",
        "template <class T> requires std::is_class_v<T> int operator-(T) { return 50; }",
        returning("-P()"),
    ),
    "an operator for standard types": program(
        "bool operator<(const std::array<int, 1>&, const std::array<int, 1>&) { return true; }",
        returning("std::array<int, 1>{x} < std::array<int, 1>{0}"),
    ),
    "a literal operator": program('double operator""_k(unsigned long long v) { return v * 1e3; }', returning("2_k")),
    "a specialisation in std": program(
        "struct P {};",
        "template <> struct std::numeric_limits<P> { static constexpr int digits = 50; };",
        returning("std::numeric_limits<P>::digits"),
    ),
    "a deduction guide": program(
        "template <class T> struct B { T v; };", "B(int) -> B<const double>;", returning("sizeof(B{3})")
    ),
    "a using-directive": program(
        "namespace a { int f(int) { return 50; } } int f(double) { return 1; }", "using namespace a;", returning("f(x)")
    ),
    "a default argument added later": program(
        "int f(int a, int b) { return a + b; } int f(double) { return 1; }",
        "int f(int a, int b = 50);",
        returning("f(x)"),
    ),
    "a class completed later": program(
        "struct P; template <class T> int f() { if constexpr (requires { sizeof(T); }) return 50; else return 1; }",
        "struct P {};",
        returning("f<P>()"),
    ),
    "a hidden friend": program(
        "struct A { operator int() const { return 1; } friend int operator*(A, int) { return 50; } };",
        returning("A() * x"),
    ),
    "begin and end beside the class": program(
        "struct R { int v[3] = {1, 2, 4}; };",
        "int* begin(R& r) { return r.v + 1; } int* end(R& r) { return r.v + 3; }",
        "double t(int) { R r; int s = 0; for (int v : r) s += v; return s; }",
    ),
    "a pragma that lasts": program("#pragma pack(1)", "struct P { char a; double b; };", returning("sizeof(P)")),
    "a standard function that competes": program(
        "template <class A, class B> int max(A, B) { return 50; }",
        returning("max(std::byte(1), std::byte(2)) == std::byte(2)"),
    ),
    "a rare standard name": program(
        "#include <valarray>", returning("std::valarray<int>::value_type(x) + std::is_final_v<int>")
    ),
    "a function of C that only a template tries": program(
        "int f(long) { return 1; } template <class T> auto f(T v) -> decltype(isxdigit(v)) { return 50; }",
        returning("f(x)"),
    ),
    "cppexec of a constant again": program(Exec("const int K = 1;"), Exec("const int K = 50;"), returning("K")),
    "cppexec of a function again": program(
        Exec("int f() { return 1; }"),
        "int old() { return f(); }",
        Exec("int f() { return 50; }"),
        returning("f() - old()"),
    ),
    "cppexec of statements": program(Exec("const int K = 4; int n = 0; for (; n < K; ++n) {}"), returning("K")),
}

MACROS = {
    "short names": program(
        "\n".join(f"#define {name} 2" for name in "N T U I B R a b p n re im size value type file line result".split()),
        returning("std::fmax(N, T) + std::abs(std::complex<double>(0, x).imag()) * std::min(U, I)"),
    ),
    "min and max": program(
        "#define min(a, b) 50\n#define max(a, b) 60", "#include <algorithm>", returning("std::clamp(x, 0, min(1, 2))")
    ),
    "a pasted name": program(
        "#define HAS_A 1", "#define HAS(n) HAS_##n\n#if HAS(A)\nint k() { return 50; }\n#endif", returning("k()")
    ),
    "each piece has the macros of its time": program(
        "#define K 1", "int a() { return K; }", "#undef K\n#define K 50", returning("a() + K")
    ),
    "a pushed macro": program(
        '#define K 50\n#pragma push_macro("K")',
        "#undef K\n#define K 1",
        '_Pragma("pop_macro(\\"K\\")")',
        returning("K"),
    ),
    "a header that is read twice": program(
        '#define NAME a\n#include "x.h"',
        '#undef NAME\n#define NAME b\n#include "x.h"',
        returning("a() + 2 * b()"),
        files={"x.h": "inline int NAME() { return sizeof(__func__) + __func__[0]; }"},
    ),
    "a header that is read once": program(
        '#include "é/x.h"',
        '#undef K\n#define K 50\n#include "é/../é/x.h"',
        returning("K"),
        files={"é/x.h": "#pragma once\n#undef K\n#define K 1"},
    ),
    "standard macros with no include": program(
        "#if defined(INT_MAX) && defined(EOF) && defined(M_PI) && __BYTE_ORDER == __LITTLE_ENDIAN && __cpp_lib_span\n"
        f"{returning('UINT8_MAX + EDOM + RAND_MAX')}\n#endif"
    ),
    "feature tests": program(
        "int k() { return 0\n#if __cpp_exceptions\n+ 1\n#endif\n#if __cpp_rtti\n+ 2\n#endif\n#ifdef __linux__\n+ 4\n#endif\n"
        "#if __has_include(<unistd.h>)\n+ 8\n#endif\n#ifdef NDEBUG\n+ 16\n#endif\n; }",
        returning("k() + __cplusplus"),
    ),
    "a source file has none of Cling's": program(
        f"#define K 1\n{API}",
        files={
            "a.cpp": "#if !defined K && !defined NDEBUG && !defined INT_MAX && !defined __CLING__\n"
            f"{returning(50)}\n#else\n{returning(1)}\n#endif"
        },
    ),
}

HARMLESS = {
    "a kernel": program("__global__ void all(int* p) { p[threadIdx.x] = 1; }", returning("x")),
    "arrays of no length": program("struct A { int n; char z[0]; }; struct B { int n; char f[]; };", returning("x")),
    "a member of no length": program("struct A { int n; char z[0]; };", returning("sizeof(A)")),
    "initialisers under an if": program(
        "struct A { int a; A()\n#if 1\n: a(rand())\n#else\n: a(0)\n#endif\n{} };", returning("sizeof(A)")
    ),
    "extensions of the host's compilers": program(
        X86,
        """typedef int v4 __attribute__((vector_size(16))); v4 add(v4 a) { return a + a; }
        _Complex double z(_Complex double a) { return a * a; } __float128 q(__float128 a) { return a; }
        int jump() { void* p = &&end; goto *p; end: return ({ 1; }); } thread_local int mine = rand();
        int ranges(int a) { switch (a) { case 1 ... 5: return 1; } return a ?: 2; }
        int vla(int n) { int a[n]; return sizeof a; } auto deduced() { return ON_HOST(1); }
        asm(".globl cppyy_cuda_test_label"); int named() asm("other_name"); __m128d wide = _mm_set1_pd(1);
        struct Y { Y() { ON_HOST(1); } virtual ~Y() { ON_HOST(2); } virtual int f() { return typeid(*this).name()[0]; } };
        enum Sizes { one = sizeof(_mm_set1_pd(1)), two }; double t(int x) { return x; }""",
    ),
    "an instantiation": program(
        X86,
        "template <class T> double g(T v) { if constexpr (std::is_same_v<T, long>) return ON_HOST(v); return v; } template double g(long);\n"
        "double t(int x) { return g(1. * x); }",
    ),
    "headers of the system": program(
        "".join(
            f"#include <{name}>\n"
            for name in """sys/socket.h sys/stat.h sys/mman.h sys/time.h netinet/in.h pthread.h
        dlfcn.h signal.h setjmp.h fcntl.h unistd.h poll.h linux/types.h complex.h valarray execution coroutine regex
        filesystem thread future fstream ext/rope""".split()
        )
        + returning("x + O_RDWR + sizeof(timeval)")
    ),
    "a constant of a header, computed at run time": program(
        '#include "api.h"',
        files={
            "api.h": f"#include <cmath>\nconst double k = 1;\nnamespace n {{ const double k = std::sqrt(16.); }}\n{API}",
            "a.cpp": f'#include "api.h"\n{returning("n::k * x + k")}',
        },
    ),
}

SILENT_DIFFERENCES = {
    "wide literals": program(returning("""L"é"[0] + u"€"[0] + U'😀' + sizeof(u"😀" "é") + "\\e"[0] + "é"[1]""")),
    "attributes in brackets": program(
        "struct [[gnu::packed]] A { char a; int b; }; struct B { [[gnu::aligned(32)]] char a; };",
        returning("sizeof(A) + sizeof(B)"),
    ),
    "attributes after a closing brace": program(
        """typedef struct { char a; struct { int b; }; } __attribute__((unused)) __attribute__((packed)) A;
        template <class T> struct B : std::false_type { char a; T b; } __attribute__((packed, aligned(2)));
        enum class E { one } __attribute__((unused)); enum F { two } __attribute__((packed));
        struct C { char c; }; struct C make() { return {}; } __attribute__((aligned(64))) const char c = 1;""",
        returning("sizeof(A) + 10 * sizeof(B<int>) + 100 * sizeof(F) + 1000 * sizeof(C)"),
    ),
    "a trigraph": program('#pragma clang diagnostic ignored "-Wtrigraphs"', returning('sizeof("??=")')),
    "the largest alignment": program("struct A { char a; } __attribute__((aligned));", returning("sizeof(A)")),
    "a base after a less aligned one": program(
        "struct A { int a = 1; }; struct B { long b = 2; char c = 3; }; struct D : A, B { char d = 4; };",
        "double t(int) { D d; return (char*)(B*)&d - (char*)&d + d.b * 100 + d.d * 1000 + sizeof d * 10000; }",
    ),
    "such a base in an aggregate": program(
        "struct A { int a; }; struct B { long b = 2; char c = 3; }; struct D : A, B { char d; };",
        "double t(int) { D d{{1}, {5, 6}, 7}; return (char*)(B*)&d - (char*)&d + d.b * 100 + d.d * 1000; }",
    ),
    "such a base in a local class": program(
        "struct A { short a = 1; A() {} }; struct B { long b = 2; char c = 3; };",
        "double t(int) { struct D : A, B { D() : A(), B() {} } d; return (char*)(B*)&d - (char*)&d + d.b * 100; }",
    ),
    "such a base in a template": program(
        "struct A { int a = 1; }; struct B { long b = 2; char c = 3; }; template <class X, class Y> struct D : X, Y {};",
        "template <class T> int at() { T d; return (char*)(B*)&d - (char*)&d; }",
        returning("at<D<A, B>>()"),
    ),
    "such a base in a tuple": program(
        "struct B { long b = 2; char c = 3; };",
        "double t(int) { std::tuple<B, int> d; return (char*)&std::get<0>(d) - (char*)&d + 100 * std::get<0>(d).b; }",
    ),
    "such a base that is virtual": program(
        "struct B { alignas(16) long b = 2; char c = 3; }; struct D : virtual B { int a[3] = {}; };",
        "double t(int) { D d; return (char*)&d.b - (char*)&d + d.b * 100; }",
    ),
}

AGREEING = ALLOCATIONS | THROWS | SELECTION | MACROS | HARMLESS | SILENT_DIFFERENCES

# Each has the word that its refusal names.
REFUSED = {
    "an override": (
        "area",
        program(
            X86,
            "struct B { virtual double area() { return 1; } }; struct D : B { double area() { return ON_HOST(2); } };",
            returning("((B&&)D()).area()"),
        ),
    ),
    "a method that hides another": (
        "area",
        program(
            "struct B { double area() { return 1; } }; struct D : B { double area(__float128 = 0) { return 2; } };",
            returning("D().area()"),
        ),
    ),
    "a destructor from a macro": (
        "~G",
        program(
            X86,
            "#define LAST(s) ~G() { s; }\nstruct G { double& r; LAST(r = ON_HOST(2)) };",
            "double t(int) { double r = 1; G{r}; return r; }",
        ),
    ),
    "a copy constructor": (
        "G",
        program(
            X86,
            "struct G { double v = 1; G() {} G(const G&) : v(ON_HOST(2)) {} };",
            "double t(int) { G a, b = a; return b.v; }",
        ),
    ),
    "an overload whose type needs the host": (
        "pick",
        program(
            X86,
            "int pick(long) { return 1; } template <class T> auto pick(T v) -> decltype(ON_HOST(v)) { return 2; }",
            returning("pick(x)"),
        ),
    ),
    "a deduced type that needs the host": (
        "A",
        program(
            X86,
            "struct A { auto get() { return _mm_set1_pd(1); } };",
            "template <class T> int has() { return requires(T a) { a.get(); }; }",
            returning("has<A>()"),
        ),
    ),
    "a specialisation": (
        "f",
        program(
            X86,
            "template <class T> double f() { return 1; }",
            "template <> double f<int>() { return ON_HOST(2); }",
            returning("f<int>()"),
        ),
    ),
    "a swap that the standard library finds": (
        "swap",
        program(
            "struct P { int a; }; void swap(P& p, P&, __float128 = 0) { p.a = 50; }",
            "double t(int x) { P p[2] = {{x}, {4}}; std::iter_swap(p, p + 1); return p[0].a; }",
        ),
    ),
    "a catch in a macro": (
        "catch",
        program(
            "#define OR(v) catch (...) { return v; }\nint f(int x) { if (x) throw x; return 0; }",
            "double t(int x) { try { return f(x); } OR(9) }",
        ),
    ),
    "a vector type": (
        "vector_size",
        program("using v = int __attribute__((vector_size(16)));", returning("sizeof(v)")),
    ),
    "a mode": ("mode", program("typedef float f8 __attribute__((mode(DF)));", returning("sizeof(f8)"))),
    "a cleanup": (
        "cleanup",
        program(
            "void set(int** p) { **p = 50; }",
            "double t(int x) { { [[gnu::cleanup(set)]] int* p = &x; } return x; }",
        ),
    ),
    "an enumerator after one that needs the host": (
        "b",
        program(X86, "enum E { a = sizeof(_mm_set1_pd(1)), b };", returning("b")),
    ),
}


@pytest.mark.parametrize("name", AGREEING)
def test_the_device_agrees_with_the_host(device, name):
    assert isolated(AGREEING[name].refusal, device.name) == ""


@pytest.mark.parametrize("name", REFUSED)
def test_nothing_takes_the_place_of_what_the_device_cannot_have(device, name):
    word, refused = REFUSED[name]
    assert word in isolated(refused.refusal, device.name)
