"""Cells, in an IPython of their own."""

import textwrap

import pytest
from support import ROOT, Target, run_python

pytest.importorskip("IPython")
SHELL = '''
import warnings, numba, numpy as np, pytest
from numba import cuda
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(user_ns=globals())
shell.run_line_magic("load_ext", "cppyy_cuda")
import cppyy, cppyy_cuda
from cppyy import gbl
from support import Target, link
shell.showtraceback = lambda *a, **k: None

def cell(text, identity=None, magic="cpp"):
    shell.run_cell(f"%%{magic}\\n{text}", store_history=True, cell_id=identity).raise_error()

def value(expression):
    """The same from the host and from a new kernel."""
    scope = dict(globals())
    exec(f"def body(out): out[0] = {expression}", scope)
    expected = eval(expression)
    for name in ("cpu", TARGET):
        Target(name).gives(scope["body"], [expected])
    return expected
'''


def in_shell(script, folder, target):
    assert (
        "done" in run_python(f"TARGET = {target.name!r}{SHELL}{textwrap.dedent(script)}\nprint('done')", folder).stdout
    )


def test_editing_functions_and_classes(device, tmp_path):
    script = """
        cell("namespace m { struct Vec { double x; double dot(Vec o) const { return x * o.x; } }; double gain = 1; }")
        cell("#define K 2\\nnamespace m { template <class T> double dot(T v) { return K * gain * v.dot(v); } }")
        cell("double outer(double x) { return m::dot(m::Vec{x}) + K; }")
        assert value("gbl.outer(3.0)") == 20
        gbl.m.gain, kept, outer = 2, gbl.m.Vec(3), gbl.outer

        cell("#define K 3\\nnamespace m { template <class T> double dot(T v) { return K * gain * v.dot(v) + 1; } }")
        assert value("gbl.outer(3.0)") == value("outer(3.0)") == 58  # what the cell uses keeps its state
        assert value("gbl.m.dot(kept)") == 55
        cppyy.cppdef("double later() { return outer(3); }")
        assert value("gbl.later()") == 58

        cell("namespace m { struct Vec { double x, y = 1; double dot(Vec o) const { return x * o.x + y; } }; double gain = 1; }")
        assert value("gbl.outer(3.0) + gbl.m.Vec().y") == 35
        gbl.m.gain = 0
        assert value("gbl.outer(3.0)") == 4

        def old(out, v):
            out[0] = v.x

        Target(TARGET).refuses(old, "m::Vec", "replaced", args=(kept,))
        """
    in_shell(script, tmp_path, device)


def test_helpers_follow_an_edit_and_compiled_kernels_do_not(device, tmp_path):
    script = """
        cell("int f() { return 1111; }")
        helper = cuda.jit(device=True)(lambda: gbl.f())
        twin = numba.njit(lambda: gbl.f())

        def body(out):
            out[0] = helper() + gbl.f()

        assert "1111" in link(body).source and twin() == 1111
        if TARGET == "gpu":
            (earlier := cuda.jit(body))[1, 1](out := np.zeros(1))
        cell("int f() { return 2222; }")
        assert "1111" not in link(body).source and twin() == 2222
        Target(TARGET).gives(body, [4444])
        if TARGET == "gpu":
            earlier[1, 1](out)
            assert out[0] == 2222
        """
    in_shell(script, tmp_path, device)


def test_errors_operators_overloads_and_removal(tmp_path):
    script = """
        from cppyy_cuda.reflect.session import session
        cell("struct P { int a; };", "p")
        cell("P operator+(P x, P y) { return {x.a + y.a}; } double sqrt(P p) { return sqrt(double(p.a)); }", "ops")
        cell("int g(int) { return 1; } int h() { return 5; }", "g")
        cell("int g(P) { return 2; }", "more")
        count = len(session.chunks)
        cell("struct P { int a; };", "p")
        assert len(session.chunks) == count

        with pytest.raises(cppyy_cuda.CompileError, match=r"Cell In\\[\\d\\]:3:.*nothing"):
            cell("int g(int) { return 7; } int fresh() { return 1; }\\nint h() { return nothing; }", "g")
        assert value("gbl.g(0) + gbl.h()") == 6 and not hasattr(gbl, "fresh")

        cell("P operator+(P x, P y) { return {x.a * y.a}; } double sqrt(P p) { return -sqrt(double(p.a)); }", "ops")
        cell("double both() { return sqrt(P{2} + P{8}); }", "both")
        assert value("gbl.both() + gbl.g(gbl.P(1))") == -2

        cell("int g(int) { return 7; }", "g")
        assert value("gbl.g(0) + gbl.g(gbl.P(1))") == 9
        with pytest.raises(NameError):
            gbl.h()

        with pytest.warns(UserWarning, match="no longer compiles"):
            cell("struct P { int b; };", "p")
        assert value("gbl.P(4).b") == 4

        cell("void print() {\\n std::ofstream(\\"f\\"); }")
        Target("link").refuses(lambda out: gbl.print(), "Cell In[", "]:3")
        """
    in_shell(script, tmp_path, Target("gpu"))


def test_an_edit_follows_what_names_refer_to(tmp_path):
    (tmp_path / "lib.h").write_text("""#pragma once
        struct Far { double scale = 3; };
        namespace lib { template <class T> double weight(const T&) { return 1; }
                        template <class T> double total(const T& p) { return 10 * weight(p); } }""")
    script = """
        cell('#include "lib.h"\\nstruct Base { double scale = 2; };\\n#define TWICE (2 * scale)', "base")
        cell("double scale = 100;", "scale")
        cell("struct Near : Base { double at() const { return scale + TWICE; } }; struct Deep : Far { double at() { return scale; } };"
             "namespace n { double scale = 5; double own() { return scale + ::scale; } }"
             "template <class T> double dependent(T t) { return t.scale + scale; }", "members")
        cell("double expanded() { return TWICE; } double hidden(double scale) { return [=] { return scale; }(); }", "macro")
        cell("double scale = 200;", "scale")
        assert [gbl.Near().at(), gbl.Deep().at(), gbl.n.own(), gbl.expanded(), gbl.hidden(7)] == [6, 3, 205, 400, 7]
        cppyy.cppdef("struct Late : Base { double at() { return scale + ::scale; } }; double late() { return TWICE; }")
        assert value("gbl.dependent(gbl.Base()) + gbl.Late().at() + gbl.late()") == 804

        cell("struct Pt { double m; };", "type")
        cell("template <class T> struct Tol { static constexpr int v = 1; }; template <class T> int kind() { return 1; }", "t")
        for k in (2, 3):
            cell(f"double weight(const Pt& p) {{ return {k} * p.m; }}", "hook")
            cell(f"template <> struct Tol<float> {{ static constexpr int v = {k}; }};", "class")
            cell(f"template <> int kind<float>() {{ return {k}; }}", "function")
            cell("double go() { return lib::total(Pt{1}) + 100 * Tol<float>::v + 1000 * kind<float>(); }", "go")
            assert gbl.go() + gbl.weight(gbl.Pt(1)) == 1111 * k
        assert value("gbl.go()") == 3330

        cell("namespace a { struct A {}; int tag(A) { return 1; } }", "a")
        cell("namespace b { struct B {}; int tag(B) { return 20; } }", "b")
        cell("template <class T> int tagged(T t) { return tag(t); } int tags() { return tagged(a::A()) + tagged(b::B()); }", "c")
        cell("int helper() { return 2; }", "later")
        cell("namespace a { struct A {}; int tag(A) { return helper(); } }", "a")
        assert gbl.tags() == 22

        cell("namespace g { template <class T> double weight(const T*) { return 1; } }", "generic")
        with pytest.raises(cppyy_cuda.CompileError, match="redefinition of 'weight'"):
            cell("namespace g { template <class T> double weight(const T*) { return 2; } }", "generic")
        with pytest.raises(cppyy_cuda.CompileError, match="scale has been edited, and this may mean"):
            cell("struct Mixed : Base { double at() { return TWICE; } }; double outer() { return TWICE; }", "mixed")
        """
    in_shell(script, tmp_path, Target("gpu"))


def test_cuda_cells(device, tmp_path):
    script = """
        cell("struct S { int a = 1; };\\n__device__ int f() { return S().a; }", magic="cuda")
        cell("__device__ int g() { return 10 * f(); }", magic="cuda")
        S, helper = gbl.S, cuda.jit(device=True)(lambda: gbl.S().a)

        def body(out):
            out[0] = gbl.g() + S().a + helper()

        Target(TARGET).gives(body, [12])
        with pytest.raises(cppyy_cuda.CompileError, match=r"Cell In\\[\\d\\]:2"):
            cell("__device__ int f() { return nothing; }", magic="cuda")
        Target(TARGET).gives(body, [12])
        cell("struct S { double pad = 0, a = 2; };\\n__device__ int f() { return S().a; }", magic="cuda")
        Target(TARGET).gives(body, [24])
        assert "pad" in link(body).source
        """
    in_shell(script, tmp_path, device)


def test_the_tour_runs_in_jupyter(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    assert "36.]), 36.0)" in shown[0]["text/plain"]
    assert "18.]), 18.0)" in shown[1]["text/plain"]
    assert all(word in shown[2]["text/html"] for word in ("registers", "0 bytes of local memory", "__device__"))


def test_every_kind_of_declaration_can_be_edited(tmp_path):
    script = '''
        SOURCE = """#include <vector>
        enum Colour { red, green = K };
        enum class Mode { a = K };
        using real = double;
        static const double table[] = {1, K};
        template <class T> struct Box { T v; Box(T v); T get() const; };
        template <class T> Box<T>::Box(T v) : v(v) {}
        template <class T> T Box<T>::get() const { return v * K; }
        struct Base { virtual ~Base() {} virtual real f() const = 0; };
        struct Derived : Base { std::vector<real> c{1}; Derived(); real f() const override { return c[0] * table[1]; } };
        Derived::Derived() { c[0] = K; }
        template <> struct std::hash<Derived> { size_t operator()(const Derived&) const { return K; } };
        extern "C" int fetch(int x) { return x + green; }
        """
        for k in (2, 3, 2):
            cell(SOURCE.replace("K", str(k)))
            assert value("gbl.Mode.a + gbl.Box['int'](1).get() + gbl.Derived().f() + gbl.fetch(0)") == 3 * k + k * k
        '''
    in_shell(script, tmp_path, Target("gpu"))


def test_cells_in_the_simulator(tmp_path):
    script = """
        import numpy as np
        from IPython.core.interactiveshell import InteractiveShell
        from numba import cuda
        shell = InteractiveShell.instance()
        shell.run_line_magic("load_ext", "cppyy_cuda")
        from cppyy import gbl

        def body(out):
            out[0] = gbl.f()

        for k in (1, 2):
            shell.run_cell_magic("cpp", "", f"int f() {{ return {k}; }}")
            cuda.jit(body)[1, 1](out := np.zeros(1))
            print("got", out[0])
        """
    printed = run_python(script, tmp_path, env={"NUMBA_ENABLE_CUDASIM": "1"}).stdout.splitlines()
    assert [line for line in printed if line.startswith("got")] == ["got 1.0", "got 2.0"]
