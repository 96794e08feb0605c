"""The work of a compile grows with the source that can run, and the link has limits."""

import os
import signal
import threading

import cppyy_cuda  # isort: skip
import cppyy
import pytest
from isolation import isolated, program
from support import cpp, link, program_of

from cppyy_cuda import workers
from cppyy_cuda.libraries import definition_scanner
from cppyy_cuda.link import inlining
from cppyy_cuda.nvrtc import linker


def call_tree(depth):
    """Each level calls the one below twice, so inlining would make 2 ** depth copies of the sine."""
    levels = (f"inline double f{n + 1}(double x) {{ return f{n}(x + {n}) - f{n}(x * 0.5) / 2; }}" for n in range(depth))
    return cpp("\n".join(["#include <cmath>", "inline double f0(double x) { return std::sin(x); }", *levels]))


def test_the_ptx_grows_with_the_source_and_not_with_its_call_tree(device, monkeypatch):
    monkeypatch.setattr(inlining, "LEAST_BYTES", 0)
    function = call_tree(12).f12

    def body(out, x):
        out[0] = function(x)

    assert "".join(program_of(body, 1.0).ptx).count(";") < 5000
    device.agrees(body, 1, lambda: (1.0,), rtol=1e-9)


def test_the_standard_library_and_the_math_library_are_kept_out_of_line_too(device, monkeypatch):
    monkeypatch.setattr(inlining, "LEAST_BYTES", 0)
    terms = " + ".join(f"std::pow(z, {n}.5).real() + std::cos(x * {n})" for n in range(40))
    ns = cpp(f"#include <complex>\ndouble many(double x) {{ std::complex<double> z(x, 0.25); return {terms}; }}")

    def body(out, x):
        out[0] = ns.many(x)

    assert "".join(program_of(body, 0.5).ptx).count(";") < 8000
    device.agrees(body, 1, lambda: (0.5,), rtol=1e-9)


def test_a_call_tree_that_folds_away_is_compiled_once_if_its_text_is_long(monkeypatch):
    monkeypatch.setattr(inlining, "LEAST_BYTES", 0)
    monkeypatch.setattr(inlining, "BYTES_FOR_AN_INSTRUCTION", 0)
    levels = (
        f"inline long f{n + 1}(long x) {{ return x > 0 ? f{n}(x - 1) : f{n}(x) + f{n}(x + 3); }}" for n in range(11)
    )
    function = cpp(
        "\n".join(["inline long f0(long x) { return x * x; }", *levels, "long f(long x) { return f11(20) + x; }"])
    ).f

    def body(out, x):
        out[0] = function(x)

    assert "noinline" not in program_of(body, 1).source
    monkeypatch.setattr(inlining, "BYTES_FOR_AN_INSTRUCTION", 1 << 20)
    assert "noinline" in program_of(body, True).source


def many_virtuals():
    head = "struct Base { " + "".join(f"virtual double m{j}(double) const = 0; " for j in range(6)) + "};\n"
    body = "".join(
        f"struct C{i} : Base {{ {''.join(f'double m{j}(double) const override; ' for j in range(6))}}};\n"
        + "".join(
            f"double C{i}::m{j}(double x) const {{ return x + {i}.{'125' if j == 2 else '7071'}; }}\n" for j in range(6)
        )
        for i in range(5)
    )
    cases = "".join(f"case {i}: return new C{i};" for i in range(5))
    files = {
        "lib.cpp": f"{head}{body} Base* make(int i) {{ switch (i) {{ {cases} }} return 0; }} double other(Base* b) {{ return b->m1(1); }}"
    }
    source = program(f"{head} Base* make(int); double t(int x) {{ return make(x)->m2(x); }}", files=files)
    assert source.refusal("gpu") == ""

    def kernel(out, x):
        out[0] = cppyy.gbl.t(x)

    linked = program_of(kernel, 3)
    return linked.source.count(".125"), linked.source.count(".7071"), "".join(linked.ptx).count("2m1Ed")


@pytest.mark.gpu
def test_a_virtual_function_whose_slot_is_never_called_is_not_compiled():
    assert isolated(many_virtuals) == (5, 0, 0)


def defined_by_a_header():
    files = {
        "lib.h": "#define JOIN(a, b) a##b\n#ifdef IMPLEMENT\ndouble JOIN(tw, ice)(int x) { return 2 * x; }\n#endif\n",
        "one.c": '#define IMPLEMENT\n#include "lib.h"\n',
        "two.c": "double twice(int); double t(int x) { return twice(x); }",
    }
    return program('extern "C" double t(int);', files=files).refusal("gpu")


@pytest.mark.gpu
def test_a_definition_is_found_though_no_file_spells_its_name():
    assert isolated(defined_by_a_header) == ""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("int f(int);\nint g(int x) { return f(x); }", {("g", "")}),
        ("void __launch_bounds__(64) k(int*) {}", {("__launch_bounds__", ""), ("k", "")}),
        ("double old(a, b) double a; int b; { return a; }", {("old", ""), ("a", ""), ("b", "")}),
        (
            "namespace a::b { X::X() {} int X::n = 1; void f() { g(); } } extern int e;",
            {("X", "X"), ("n", "X"), ("f", "b")},
        ),
        ('extern "C" { const int table[] = {1, 2}; void (*hook)(int); }', {("table", ""), ("hook", "")}),
        (
            "#define F(x) \\\n  void no() {\n/* } */ V<int> A<T>::operator()(int) { return '}'; }",
            {("operator_2829", "A")},
        ),
    ],
)
def test_the_scanner_lists_definitions_and_no_uses(text, expected):
    sure = {(each.name, each.scope) for each in definition_scanner.scan(text) if not each.is_doubtful}
    assert sure == expected


def linking_a_call_tree(trouble):
    """The tools before the linker have done their work, and the trouble begins with its first job."""
    function, stock = call_tree(14).f14, linker.link

    def troubled(*arguments, **options):
        linker.link = stock
        if trouble == "interrupt":
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore the signal.
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            return stock(*arguments, **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workers, "MOST_SECONDS", 0.1)
            return stock(*arguments, **options)

    def body(out, x):
        out[0] = function(x)

    linker.link, inlining.LEAST_BYTES = troubled, inlining.LEAST_BYTES if trouble == "limit" else 1 << 40
    with pytest.raises((KeyboardInterrupt, cppyy_cuda.CompileError)) as caught:
        link(body, 1.0)
    assert link(lambda out: None).cubin
    return caught.type.__name__, str(caught.value)


def test_a_link_past_its_limit_names_the_largest_functions():
    _, message = isolated(linking_a_call_tree, "limit")
    assert message.startswith("The linker was stopped at its limit of 0.1 seconds. The largest function is")
    assert "in test_" in message and "f14" in message.splitlines()[0] and "f13" in message


def test_a_link_obeys_ctrl_c():
    assert isolated(linking_a_call_tree, "interrupt")[0] == "KeyboardInterrupt"
