"""GNU's extensions and variable arguments mean on the device what they do on the host, in C, in C++ and in headers."""

import ctypes

import pytest
from clang.cindex import CursorKind
from isolation import Python, isolated, program
from support import Target, cpp

from cppyy_cuda import CompileError, workers
from cppyy_cuda.frontend.c import translation
from cppyy_cuda.rewrite import functions

DECLARED = 'extern "C" double t(int);'

VARIADIC = """#include <stdarg.h>
struct P { char c; double d; }; struct Q { char a[3]; }; union U { short s; float f; };
struct Saved { int tag; va_list rest; };
static double next(va_list ap) { return va_arg(ap, double); }
static int next_int(va_list* ap) { return va_arg(*ap, int); }
static int twice(int n) { return 2 * n; }
static double mixed(int n, ...) {
    va_list ap; struct Saved saved; va_start(ap, n); va_copy(saved.rest, ap);
    double sum = next(ap); sum += 2 * next(ap); sum += 3 * next_int(&ap);
    struct P p = va_arg(ap, struct P); sum += p.c + p.d; sum += va_arg(ap, struct Q).a[2];
    sum += va_arg(ap, union U).s; sum += (double)(va_arg(ap, __int128) >> 70); sum += va_arg(ap, int (*)(int))(n);
    *va_arg(ap, int*) = 4;
    sum += 1e3 * next(saved.rest); va_end(saved.rest); va_end(ap);
    return sum + sizeof saved;
}
double t(int x) {
    struct P p = {5, .25}; struct Q q = {{1, 2, 30}}; union U u = {400}; int written = 0;
    double sum = mixed(x, 1.5f, 20., x, p, q, u, (__int128)x << 80, twice, &written);
    return sum + 1e5 * written;
}"""

ENDING = """extern "C" void abort() noexcept; extern "C" { int unused(), *other(); void exit(int) noexcept; }
double t(int x) { if (x < 0) abort(); if (x > 9) exit(1); return x; }"""

USED_AGAIN = """#include <stdarg.h>
#include <stdio.h>
static int in_order(int first, ...) {
    va_list ap; int got[10], right = 0; va_start(ap, first);
    for (int i = 0; i < 10; ++i) got[i] = va_arg(ap, int);
    va_end(ap);
    for (int i = 0; i < 10; ++i) { if (got[i] == i) ++right; else printf("%s %d %d\\n", "wrong:", i, got[i]); }
    return right;
}
double t(int x) { return in_order(x, 0, 1, 2, x, 4, 5, 6, 7, 8, 9); }"""

STATEMENT_EXPRESSIONS = """#define MAX(a, b) __extension__({ __typeof__(a) p = (a); __typeof__(b) q = (b); p > q ? p : q; })
#define CHECK(n) ({ if ((n) > 5) return -total; if ((n) == 2) continue; })
struct V { int a, b; };
double t(int x) {
    int calls = 0; double total = MAX(++calls, ({ int m = x; for (;;) if (++m > 6) break; m; })) + 10 * calls;
    total += ({ struct V v = {x, 2}; switch (x) { case 3: v.b = 100; break; } v; }).b;
    total += ({ int n = 0; again: if (++n < x) goto again; done: 1000 * n; });
    ({ if (x) total += .5; });
    total += ({ ({ sizeof __func__; }); }) / 64.;
    switch (x) { case 3: ({ total += .125; break; }); total = 0; }
    for (int i = 0; i < 9; ++i) { if (i) CHECK(i); else total += .25; total += 1e4; }
    return total;
}"""

FLEXIBLE = """#include <stddef.h>
struct Text { struct Text* next; char text[]; };
typedef struct { char n; double rows[][2]; } Grid;
struct Old { short n; int z[0]; };
struct Shared { int n, w[]; };
"""
USING_FLEXIBLE = """double t(int x) {
    double room[9] = {0}; Grid* g = (Grid*)room; const Grid* seen = g; g->rows[1][1] = x; (*g).rows[0][0] = 7;
    long words[3] = {0}; struct Text* text = (struct Text*)words; text->text[x] = 2; struct Old old = {1};
    ((struct Shared*)words)->w[1] += 5;
    return seen->rows[1][1] + 10 * room[1] + words[1] / 1e3 + sizeof(Grid) + 100 * sizeof old + old.n
        + 1e4 * offsetof(Grid, rows) + 1e5 * offsetof(Grid, rows[2]) + sizeof g->rows[0] + ((char*)&g->rows - (char*)g);
}"""

RULES = "struct rule { int n; double w[]; }; struct name { short n; char c; char text[]; };"
TABLES = """struct rule simpson = {3, {1, 4, 1}}; static const struct rule fixed = {2, {.5, .25}};
static struct name word = {2, 'a', "bcdefgh"}; const struct rule shared = {1, {900}};
static const double a = 5, b = 6; struct list { int n; const double* at[]; } all = {2, {&a, &b}};
double other(int); void edit(void) { simpson.w[2] = 50; word.text[6] = 1; }
double t(int x) {
    double sum = other(x); for (int i = 0; i < x; ++i) sum += simpson.w[i];
    return sum + fixed.w[x - 2] + 1e4 * word.text[2 * x] + 1e5 * *all.at[x - 2];
}"""
OTHER = "extern const struct rule shared; double other(int x) { return shared.w[x - 3]; }"


def in_file(name, text):
    return program(DECLARED, files={name: text if name.endswith(".c") else f"{DECLARED}\n{text}"})


AGREEING = {
    **{f"variable arguments in {name}": in_file(name, VARIADIC) for name in ("a.c", "a.cpp")},
    "variable arguments in a cppdef": program(  # Cling itself misreads an __int128.
        VARIADIC.replace("__int128)x << 80", "long)x").replace("__int128) >> 70", "long)")
    ),
    "a struct through a pointer to a variadic function of another file": program(
        DECLARED,
        files={
            "a.c": "struct P { char c; double d; }; double take(int, ...);"
            "double t(int x) { double (*volatile f)(int, ...) = take; return f(x, x, (struct P){1, .5}); }",
            "b.cpp": '#include <cstdarg>\nstruct P { char c; double d; }; extern "C" double take(int n, ...) {'
            "std::va_list a; va_start(a, n); n += va_arg(a, int); P p = va_arg(a, P); va_end(a); return n + p.c + p.d; }",
        },
    ),
    "variable arguments that are used again in a rare branch": in_file("a.c", USED_AGAIN),
    "a file of C++ that declares abort": in_file("a.cpp", ENDING),
    "the same beside the header": in_file("a.cpp", f"#include <cstdlib>\n{ENDING}"),
    "a cppdef that declares abort": program(ENDING),
    "statement expressions in C": in_file("a.c", STATEMENT_EXPRESSIONS),
    "statement expressions in a cppdef": program(
        STATEMENT_EXPRESSIONS.replace("double t(", "template <class> double u(")
        + "int b(V v) { return v.b; } double t(int x) { return u<int>(x) + b({1, [&] { return x; }()}); }"
    ),
    "flexible arrays in a C++ file": in_file("a.cpp", FLEXIBLE + USING_FLEXIBLE),
    "flexible arrays in a header": program('#include "f.h"', USING_FLEXIBLE, files={"f.h": FLEXIBLE}),
    "tables that initialise a flexible array": program(
        f'{RULES} extern "C" {{ double t(int); void edit(); extern rule simpson; }}',
        Python("gbl.edit()"),
        files={"a.c": RULES + TABLES, "b.c": RULES + OTHER},
    ),
}
REFUSED = {
    "a jump leaves a statement expression": program("double t(int x) { return 1 + ({ if (x) return 7; 2; }); }"),
    "simpson": program(
        "struct rule { int n; double w[]; }; extern rule simpson;",
        Python("import os; os.system('gcc -shared -fPIC -xc table.txt -o table.so'); cppyy.load_library('./table.so')"),
        "double t(int x) { return simpson.w[x - 1]; }",
        files={"table.txt": RULES + "struct rule simpson = {3, {1, 4, 1}};"},
    ),
    "designator into an anonymous struct": program(
        "union U { int all; struct { short low, high; }; }; double t(int x) { U u = {.low = 1, .high = 2}; return u.all; }"
    ),
    "may ask about the flexible array member": program(
        "struct W { int n; double d[]; }; template <class T> auto has(T* p, int) -> decltype(p->d[0], 1) { return 1; }"
        "template <class T> int has(T*, long) { return 2; } double t(int x) { return has((W*)0, x); }"
    ),
    "move it to file scope": in_file(
        "a.c", RULES + "double t(int x) { static struct rule r = {1, {1, 2, 3, 4}}; return r.w[x]; }"
    ),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", AGREEING)
def test_an_extension_means_what_it_does_on_the_host(name):
    assert isolated(AGREEING[name].refusal, "gpu") == ""


@pytest.mark.parametrize("words", REFUSED)
def test_an_extension_that_has_no_translation_is_refused(words):
    assert words in isolated(REFUSED[words].refusal, "link")


def test_printf_takes_integers_of_another_size_than_its_format_says(device, capfd):
    own = cpp('void show(int n) { printf("%d %d%% %ld %c\\n", sizeof n, n, n, 65L); }')

    def body(out):
        own.show(3)

    device.run(body, 1)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "4 3% 3 A\n"


def test_a_fault_in_a_rule_for_c_refuses_only_its_function(monkeypatch):
    monkeypatch.setitem(translation._RULES, CursorKind.FOR_STMT, (lambda node, text: [][1],))
    translated = translation.translate("", "int loops(void) { for (;;); }\nint plain(void) { return 1; }")
    loops, plain = translated.splitlines()
    assert "static_assert(false" in loops and "IndexError" in loops and "static_assert" not in plain


def test_a_fault_in_a_worker_is_a_compile_error_with_the_traceback_in_its_log():
    with pytest.raises(CompileError, match="libclang gave up, because cppyy-cuda has a bug") as caught:
        workers.run("libclang", int, "no number")
    assert "ValueError" in caught.value.log


def test_a_fault_in_the_rewrite_is_a_compile_error_that_names_the_users_file(monkeypatch):
    own = cpp("double rewritten_with_a_fault(double x) { return x; }")
    monkeypatch.setattr(functions, "qualify", lambda function: {}[function.name])

    def body(out):
        out[0] = own.rewritten_with_a_fault(out[0])

    assert "KeyError" in Target("link").refuses(body, "support.py", "has a bug").log


OBJECTS = """#include <cstdlib>
struct Token {
    int kind; union { struct { int count, index; } call; struct { double* at; double scale; } value; };
    struct { const double* weight; } named;
};
const double WEIGHT = 7;
struct Code {
    std::vector<Token> tokens{2};
    Code() { tokens[1].kind = 2; tokens[1].call = {3, 4}; tokens[1].named.weight = &WEIGHT; }
    double run() const { return tokens[1].kind + 10 * *tokens[1].named.weight; }
};
struct Rule { const double* scale; int n; double w[]; };
Rule* new_rule(int n) {
    Rule* rule = (Rule*)malloc(sizeof(Rule) + n * sizeof(double));
    rule->scale = &WEIGHT;
    for (rule->n = 0; rule->n < n; ++rule->n) rule->w[rule->n] = rule->n + .5;
    return rule;
}
double total(const Rule* rule) { double s = 0; for (int i = 0; i < rule->n; ++i) s += rule->w[i]; return s * *rule->scale; }
struct Law { virtual ~Law() {} virtual double at() const = 0; };
struct Linear : Law { ~Linear() final {} double at() const final { return 5; } };
struct Holder { const Law* law = new Linear; Rule* rule = new_rule(9); double at() const { return law->at() + total(rule); } };
struct Names { int n; const char* at[]; };
Names* new_names() { Names* names = (Names*)malloc(64); names->at[3] = "abc"; return names; }
int letter(const Names* names) { return names->at[3][1]; }
struct Wide { struct { int a; } first; struct { long double b; } second; };
"""


def test_objects_with_unnamed_structs_flexible_arrays_and_final_destructors(device):
    own = cpp(OBJECTS)

    def body(out, code, rule, holder):
        out[0], out[1], out[2] = code.run(), own.total(rule) + rule.w[rule.n - 1], holder.at()

    device.gives(body, [2 + 10 * 7, 800 * 7 + 39.5, 5 + 40.5 * 7], own.Code(), own.new_rule(40), own.Holder())


def test_pointers_in_a_flexible_array_and_a_long_double_in_an_unnamed_struct_are_refused(device):
    own = cpp(OBJECTS)

    def letter(out, names):
        out[0] = own.letter(names)

    def first(out, wide):
        out[0] = wide.first.a

    device.refuses(letter, "Names", args=(own.new_names(),))
    device.refuses(first, "long double", args=(own.Wide(),))


def test_the_short_names_of_cudas_halves(device):
    own = cpp(
        "__device__ float rounded(float x) { nv_bfloat16 b = __float2bfloat16(x); nv_half h = __float2half(x);"
        " return __bfloat162float(b) + __half2float(h); }"
    )

    def body(out):
        out[0] = own.rounded(257.0)

    device.gives(body, [256 + 257])
