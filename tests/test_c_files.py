"""A C file means on the device what a C compiler makes of it. Each defines `t`, which gcc builds for the host."""

import pytest
from isolation import isolated, program


def in_c(*texts):
    files = {f"file{number}.c": text for number, text in enumerate(texts)}
    return program('extern "C" double t(int);', files=files, flags=("-std=gnu17", "-fpermissive"))


def body(statements, before=""):
    return in_c(f"{before}\ndouble t(int x) {{ {statements} }}")


PROGRAMS = {
    "the sizes of expressions": body(
        "char a[40], c; return sizeof(0, a) + 100 * sizeof(x ? a : a) + sizeof(x ? c : c) + sizeof a;"
    ),
    "tables of integers": body(
        "return fits[1][x - 2] + wraps[x - 2] * 1000 + octal[x - 2] + sizeof fits + big[x - 2];",
        "short fits[][2] = {{1, -2}, {3, -32768},}; unsigned char wraps[] = {-1, 300}; char octal[] = {1, 010};"
        "unsigned big[] = {0, -5};",
    ),
    "a wide bit-field": body(
        "struct { unsigned long b : 40; } s = {0xffffffffff}; return s.b + 1L + (s.b == 5) + (s.b >> 3);"
    ),
    "an old-style definition after a prototype": in_c(
        """typedef enum { A, B } kind; int f(kind k, short s, float x); int f(k, s, x) kind k; short s; float x; { return k + s * x; }
        double t(int x) { return f(B, x, 2.5f); }"""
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
    "tags that would hide other names": body(
        "struct __attribute__((packed)) X { char a; int b; }; struct T { char a; }; enum f { A }; enum n { B };"
        'return sizeof(X) + 100 * sizeof(T) + 1e4 * sizeof(struct X) + f(x) + ((n) - x) + sizeof "struct X";',
        "int X[7]; typedef struct T { double d[3]; } T; static int f(int a) { return a * 9; } static const int n = 40;",
    ),
    "members that would hide other names": body(
        "struct P p = {{1}, {x}}; return p.color.r + p.back.r + sizeof p;",
        "typedef struct { int r; } color; typedef char N[9]; struct P { color color, back; int N; char b[sizeof(N)]; };",
    ),
    "one tag for two types": in_c(
        "enum __attribute__((packed)) E { A }; double u(int); double t(int x) { enum E e = 255; e += x; return e + u(x); }",
        "enum E { B = -1 }; double u(int x) { enum E e = 255; e += x; return e; }",
    ),
    "the types of expressions": body(
        "char a = 1; typeof('a') c = 300; typeof(x ? a : a) d = 300; typeof(a) e = 300; __auto_type b = x > 1; b += 5;"
        "return b + c + d + e + (typeof(x < 1))7.5 + 1000 * __alignof__('a');"
    ),
    "constant expressions": body(
        "switch (x) { case 2 + (A - 1 < 0): x = 10; } switch (x) { case 6 + sizeof('a'): x = 20; } return x + R;",
        "enum { A, R = 1 + sizeof('a') };",
    ),
    "narrow bit-fields": body(
        "struct { enum E e : 2; unsigned u : 3; } s = {D, 1}; return (s.e - 4 < 0) + 2 * (s.u++ - 5 < 0) + 4 * (s.u - 5 < 0);",
        "enum E { A, B, C, D };",
    ),
    "generic selections": body(
        "int y = _Generic(x++, int: 1, default: x++); _Generic(x, int: y, default: x) += 7;"
        "return x + y + 10 * K('a') + 100 * K(K(x) * 1.f) + 1000 * __builtin_choose_expr(SAME(x, int), 4, (void)0);",
        "#define K(v) _Generic((v), int: 1, float: 2, default: 3)\n#define SAME(v, T) __builtin_types_compatible_p(typeof(v), T)",
    ),
    "counting with void* and _Bool": body(
        "char c[] = {1, 2, 3, 4, 5}; void* p = c; p += x; void* r = p++; --p; p -= 1; _Bool b = 0, d = 0; b++; b++; d--;"
        "return *(char*)p + 10 * (r - p) + 100 * (b + d);"
    ),
    "strings with no terminator": body(
        r'char a[3] = "a\0b", b[2] = {"\377\n"}; struct { char m[2], k; } s = {"xy", 1}; return a[2] + b[0] + b[1] + s.m[1] + s.k;'
    ),
    "the name of a function": body(
        "return new() + sizeof __PRETTY_FUNCTION__;", "static int new(void) { return sizeof __func__; }"
    ),
    "statements": body(
        "int s = 0; for (int i = 0; i < x; i++) { int i = 5; s += i; } switch (x) { case 1 ... 5: s *= 2; } return s;"
    ),
    "the size of a type of variable length": body("return sizeof(double[x++][2]) + 100 * sizeof(int* [2]);"),
    "flexible array members": body(
        "double room[9]; struct F* f = (struct F*)room; const struct F* g = f; f->n = 1; f->v[0][1] = x; *(f->v)[1] = 4;"
        "return g->v[0][1] + room[3] + 10 * sizeof *f + 1000 * offsetof(struct F, v) + 1e4 * sizeof(Z) + 1e5 * sizeof f->v[0]"
        " + 1e7 * offsetof(struct F, v[x]);",
        "#include <stddef.h>\nstruct F { char n; double v[][2]; }; typedef struct { short n; int z[0]; } Z;",
    ),
    "designators into anonymous members": body(
        "S s = {.kind = 1, .w = 2, .h = x}, d = {.r = 4}, e = {.b = 5, 6, .last = 7}; union U u = {.p = x, .q = 8};"
        "return s.w * s.h + d.r + 10 * e.b + 100 * e.c + e.last + 1e3 * u.p + 1e4 * u.q + table[x - 2].c + sizeof s;",
        "typedef struct { int kind; union { struct { double w, h; }; double r; struct { int a, b, c; }; }; int last; } S;"
        "union U { char first; struct { int p; union { int z; struct { short q; }; }; }; };"
        "static const S table[] = {{.a = 1}, {.a = 2, .c = 30000}};",
    ),
    "habits that C++ rejects": body(
        "const int unset; static const int zero; char c[8]; int low = c + x; x ? 1 : (void)0; return zero + ((int)(c + 5) - low)"
        ' + 10 * (x++ ?: 7) + 100 * (0 ?: x) + *((char*)0 ?: "a");'
    ),
    "an extent of a parameter that has an effect": body(
        "return next(x, 0);", "static int next(int n, int a[n++]) { return n; }"
    ),
    "a jump past a declaration": body("if (x) goto end; int y = 2; x += y; end: return x;"),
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
    "arrays of two structs with one tag": in_c(
        "struct V { char a; }; double u(int); double t(int x) { struct V v[x]; v[2].a = 4; return sizeof v + v[2].a + u(x); }",
        "struct V { double a, b; }; double u(int x) { struct V v[x]; v[2] = (struct V){2, 5}; return 100 * sizeof v + v[2].b; }",
    ),
    "type-generic math": body(
        "double complex z = x + 4 * I; return pow(x, 2) + fabs(z) + creal(sqrt(z)) + fmax(x, 2.5f) + ldexp(1.f, x)"
        " + 100 * sizeof(pow(1.f, 2)) + 1000 * sizeof(sqrt(fabs(floor(exp(1.f)))));",
        "#include <tgmath.h>",
    ),
    "its own declarations of the C library": in_c(
        "extern double sqrt(), fabs(double), mine(); extern void abort(void), exit(int); extern char* malloc();"
        "int strlen(), printf(char*, ...); typedef struct { int a; } div_t; static int div = 2; int random(void);"
        'double t(x) { char* p = malloc(x + 1); if (x < 0) { printf("bad"); exit(1); } if (x > 9) abort();'
        'strcpy(p, "ab"); { int memcmp(); x += memcmp(p, "ab", 2); }'
        "return sqrt(3. * x) + fabs(-1.) + 10 * (strlen(p) - 5 < 0) + 100 * abs(-div) + mine() + !!isdigit('1'); }",
        "#include <stdlib.h>\nextern void abort(void); extern void* calloc(size_t, size_t);"
        "double mine() { int* p = calloc(1, 4); if (*p) abort(); return 1e3 + *p; }",
    ),
    "malloc": body("double* p = calloc(x, sizeof *p); p[1] = 2; x += p[1]; free(p); return x;", "#include <stdlib.h>"),
    "complex functions": body("return cabs(cexp(I * x)) + cargf(csqrtf(-x));", "#include <complex.h>"),
    "a literal outside functions": body("return p[1] * x;", "static const int* const p = (const int[]){1, 7};"),
    "a complex variable": body(
        "return creal(z * x) + cimag(table[x - 2]);",
        "#include <complex.h>\ndouble complex z = 1 + 2 * I; static float complex table[2] = {I, 5 * I};"
        "void edit(void) { table[0] = 0; }",
    ),
    "a static with the name of its tag": body(
        "return config.scale * x + sizeof(struct config);",
        "struct config { double scale; int n; }; static struct config config = {2.5}; void edit(void) { config.n++; }",
    ),
    "an argument of a prefetch": body("int a[2] = {1, 7}, *p = a; __builtin_prefetch(p++, 0, 3); return *p * x;"),
    "packed bit-fields": body(
        "union { struct A a; struct B b; unsigned long all; } u = {.all = 0x123456789abcdef * x};"
        "return u.a.y + 1e-3 * u.b.y + sizeof u.a + sizeof u.b;",
        "struct __attribute__((packed)) A { char x : 5; int y : 30; };\n"
        "#pragma pack(push, 1)\nstruct B { char x; int y : 24, z : 24; };\n#pragma pack(pop)\n"
        "struct Later { char x : 5; int y : 30; } later;",
    ),
    "variable arguments": body(
        "return sum(2, 1.5f, 1. * x);",
        "#include <stdarg.h>\nstatic double sum(int n, ...) { va_list a; va_start(a, n); double s = 0;"
        "while (n--) s += va_arg(a, double); va_end(a); return s; }",
    ),
}
REFUSED = {
    "width of the bit-field": body("struct { unsigned long b : 40; } s = {0xffffffffff}; return s.b + 1;"),
    "misplace the bit-field y under `#pragma pack`": body(
        "union { struct A a; long all; } u = {.all = x << 20}; return u.a.y;",
        "#pragma pack(push, outer, 1)\n#pragma pack(push, 4)\n#pragma pack(pop)\n"
        "struct A { char x : 5; int y : 30; };\n#pragma pack(pop, outer)",
    ),
    "misplace a bit-field of no width": body(
        "struct { char a; int : 0; char b; } __attribute__((packed)) s; return sizeof s;"
    ),
    "misplace the bit-field b, which is `aligned`": body(
        "return sizeof(A);", "typedef struct { char b : 1 __attribute__((aligned(2))); } A;"
    ),
    "`aligned` is less than its type's": body(
        "return sizeof(struct A);", "struct A { long a __attribute__((aligned(4))); char b; };"
    ),
    "operand of its asm twice": body('int a[2] = {1, 7}, *p = a; __asm__("" : "+r"(*p++)); return p - a;'),
    "empty struct": body("return sizeof(struct E);", "struct E {};"),
    "already initialised": body(
        "struct Q q = {1, 2}; struct { struct Q q; } p = {.q = q, .q.x = 5}; return p.q.y;", "struct Q { int x, y; };"
    ),
    "cast to a union": body("return ((union U)2.5).d;", "union U { int i; double d; };"),
    "hide the local name N": body(
        "typedef char N[9]; struct S { int N; char b[sizeof(N)]; }; return sizeof(struct S);"
    ),
    "takes its type from an array": body("int m[x][x]; typeof(m[0]) r; r[0] = 1; return r[0];"),
    "cannot be compiled": body("struct { unsigned b : 3; } s = {1}; return _Generic(s.b, unsigned: 1, default: 2);"),
    "t cannot be compiled": body("int a[x]; a[0] = 1; return **&a;"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_c_file_means_what_it_does_to_gcc(device, name):
    assert isolated(PROGRAMS[name].refusal, device.name) == ""


@pytest.mark.parametrize("words", REFUSED)
def test_c_that_has_no_translation_is_refused(words):
    assert words in isolated(REFUSED[words].refusal, "link")
