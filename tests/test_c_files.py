"""A C file means on the device what a C compiler makes of it. Each defines `t`, which gcc builds for the host."""

import pytest
from isolation import isolated, program


def in_c(*texts):
    files = {f"file{number}.c": text for number, text in enumerate(texts)}
    return program('extern "C" double t(int);', files=files, flags=("-std=gnu17", "-fpermissive"))


def body(statements, before=""):
    return in_c(f"{before}\ndouble t(int x) {{ {statements} }}")


FOLDING = {
    "the sizes of expressions": body(
        "char a[40], c; return sizeof(0, a) + 100 * sizeof(x ? a : a) + sizeof(x ? c : c) + sizeof a;"
    ),
    "a wide bit-field": body(
        "struct { unsigned long b : 40; } s = {0xffffffffff}; return s.b + 1L + (s.b == 5) + (s.b >> 3);"
    ),
    "old-style definitions": in_c(
        "double area(); double t(x) int x; { return area(x + .1f, 300, &x); }",
        "static twice(n) { return 2 * n; }\ndouble area(w, h, p)\nregister int *p; char h;\nfloat w; { return w * twice(h) + *p; }",
    ),
    "calls without a prototype": in_c(
        "static double half(v) double v; { return v / 2; }\n"
        "double t(int x) { double (*f)() = half; return later(x, 2.5f) + f(1. * x) + (*f)(8.); }\n"
        "int later(int a, double b) { return a + (b > 2); }"
    ),
    "pointers without casts": body(
        'void* v = &x; int* p = v; unsigned* u = p; const int c = 4; int* q = &c; char* s = "ab"; int* none = NULL;'
        "return *u + *q + s[1] + (none == 0) + *(char*)(v + 1) + *(x ? p : v ? q : NULL);",
        "#include <stddef.h>",
    ),
    "enums": body(
        "Side s = N; int n = 0; for (; s < END; s++) n += s; s = 200; s |= 1; s -= E; enum { A = -1, B } u = x;"
        "return n + s + (N - 1 < 0) + 2 * (s - 300 < 0) + u-- + sizeof(B);",
        "typedef enum { N, E, S, END } Side;",
    ),
    "keywords of C++ as names": body(
        "bool new = true, class = 5; struct { int this, operator; } try = {x, 2}; return delete(new + class) + try.this;",
        "typedef int bool; enum { false, true }; static int delete(int template) { return template * 3; }",
    ),
    "keywords of C": body(
        'register _Bool b = x; auto int* restrict p = &x; _Static_assert(1, ""); static_assert(1, ""); bool c = .5;'
        "alignas(16) char r = 1; return b + c + *p + r + alignof(long) + sizeof(true);",
        "#include <assert.h>\n#include <stdalign.h>\n#include <stdbool.h>\n_Noreturn void stop(void);",
    ),
    "designators": body(
        'struct P p = {.z = x, .a[1].y = 2, 7, .u.f = 1.5, .name = "ab"}; int v[] = {[4] = 1, 2, [1] = x, 5, [1] = 9};'
        "int r[4] = {[1 ... 2] = 6}; struct Q q = {.y = 1.9};"
        "return p.z + 10 * p.a[1].y + 100 * p.a[2].x + p.u.f + p.name[1] + sizeof v + v[1] * v[2] + v[5] + r[2] + q.y;",
        "struct Q { int x, y; }; struct P { struct Q a[3]; union { int i; float f; } u; char name[4]; double z; };",
    ),
    "designators in tables": body(
        "return table[x].f(2) + table[x].in + table[1].k;",
        "static double neg(double v) { return -v; }\n"
        "static const struct { double (*f)(double); int : 3; int k; struct { int out, in; }; } table[] = "
        "{[3] = {.in = 4, .f = neg}, [1].k = 8};",
    ),
    "narrowing between braces": body(
        "char c[] = {0xff, x}; float f[] = {x, .1}; unsigned u[] = {-1}; return c[0] + f[1] + u[0];"
    ),
    "compound literals": body(
        "int* p = (int[]){x, 2}; struct V* v = &(struct V){.y = x}; p[1] += 5; v->x = 4;"
        "return p[0] + p[1] + sum((struct V){1, 2}) + sum(*v) + sizeof (int[]){1, 2, 3};",
        "struct V { double x, y; }; static double sum(struct V v) { return v.x + 2 * v.y; }",
    ),
    "no overloads": body(
        "float big = 1e20f * x; return abs(0x100000001 * x) + (fabs(big) * fabs(big) < INFINITY) + isinf(-HUGE_VAL * x)"
        " + 10 * sizeof('a') + 100 * sizeof(x < 1) + 1000 * sizeof(sqrt(big)) + isnormal(1e-40f);",
        "#include <math.h>\n#include <stdlib.h>",
    ),
    "no macros of C++": body(
        "return V;", "#ifdef __cplusplus\n#define V 1\n#else\n#define V (__STDC_VERSION__ / 100)\n#endif"
    ),
    "types inside structs": body(
        "struct Inner i = {x}; node n = 0; enum Kind k = TWO; return i.v + k + RED + sizeof(struct Outer) + !n;",
        "typedef struct { enum Kind { ONE, TWO } k; } A; struct Outer { struct Inner { int v; } in; enum { RED = 7 } c; };"
        "typedef struct node { int v; }* node;",
    ),
    "constants and inline functions of another file": in_c(
        "extern const int K, Z; int next(int); double t(int x) { return K + Z + next(x); }",
        "const int K; const int K = 5; const int Z; inline int next(int n) { return n + 1; } extern int next(int);",
    ),
    "a table that is declared before it is defined": body(
        "return first() + table[1];",
        "static const int table[2]; static int first(void) { return table[0]; } static const int table[2] = {4, 5};",
    ),
    "a jump past a declaration": body("if (x) goto end; int y = 2; x += y; end: return x;"),
}
RUNNING = {
    "complex numbers": body(
        "double complex z = x + 4 * I; float _Complex w = 2; z *= w; z = 1 - z / (1 + I); z += 1; double re = z;"
        "return re + 10 * cimag(conj(z)) + (z == z) + !z + creal(CMPLX(2, 3) * -z) + (float)z;",
        "#include <complex.h>",
    ),
    "small arrays of variable length": body(
        "int k = 2, a[x], *p = a, m[x][k]; a[2] = 4; m[2][1] = 5; int (*row)[k] = m; k = 9;"
        "return p[2] + sizeof a + sizeof m + sizeof m[0] + row[2][1] + last(x, 2, m) + first(x, a + 2);",
        "static int last(int n, int k, int m[n][k]) { return m[n - 1][k - 1]; }\n"
        "static int first(int n, const int a[static restrict n]) { return *a; }",
    ),
    "a large array of variable length": body(
        "double a[x * 100]; for (int i = 0; i < 300; ++i) a[i] = i; return a[x * 99];"
    ),
    "malloc": body("double* p = calloc(x, sizeof *p); p[1] = 2; x += p[1]; free(p); return x;", "#include <stdlib.h>"),
    "complex functions": body("return cabs(cexp(I * x)) + cargf(csqrtf(-x));", "#include <complex.h>"),
    "a literal outside functions": body("return p[1] * x;", "static const int* const p = (const int[]){1, 7};"),
    "variable arguments": body(
        "return sum(2, 1.5f, 1. * x);",
        "#include <stdarg.h>\nstatic double sum(int n, ...) { va_list a; va_start(a, n); double s = 0;"
        "while (n--) s += va_arg(a, double); va_end(a); return s; }",
    ),
}
REFUSED = {
    "width of the bit-field": body("struct { unsigned long b : 40; } s = {0xffffffffff}; return s.b + 1;"),
    "empty struct": body("return sizeof(struct E);", "struct E {};"),
    "already initialised": body(
        "struct Q q = {1, 2}; struct { struct Q q; } p = {.q = q, .q.x = 5}; return p.q.y;", "struct Q { int x, y; };"
    ),
    "tgmath": body("return sizeof(sqrt(1.f));", "#include <tgmath.h>"),
    "t cannot be compiled": body("int a[x]; a[0] = 1; return **&a;"),
}


@pytest.mark.parametrize("name", FOLDING | RUNNING)
def test_a_c_file_means_what_it_does_to_gcc(device, name):
    assert isolated((FOLDING | RUNNING)[name].refusal, device.name, name in FOLDING) == ""


@pytest.mark.parametrize("words", REFUSED)
def test_c_that_has_no_translation_is_refused(words):
    assert words in isolated(REFUSED[words].refusal, "link")
