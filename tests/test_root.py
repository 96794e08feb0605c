"""Under ROOT. `make test-hosts` runs these, and conftest.py leaves them out elsewhere."""

import re

import pytest
from support import ROOT as REPOSITORY
from support import run_python

START = """
import ROOT, cppyy_cuda
from pathlib import Path
from expressions import agrees, links, refused
Declare, ProcessLine = ROOT.gInterpreter.Declare, ROOT.gInterpreter.ProcessLine
"""
SCRIPTS = {
    "its own headers need no include": """
agrees("ROOT.TMath.Pi() + ROOT.TMath.Abs(-1.0) + ROOT.TMath.Max(2, 3)")
agrees("(ROOT.Math.PxPyPzEVector(3.0, 0.0, 0.0, 5.0) + ROOT.Math.PxPyPzEVector(0.0, 4.0, 0.0, 8.0)).M()")
agrees("ROOT.Math.XYZVector(1.0, 2.0, 3.0).Cross(ROOT.Math.XYZVector(0.0, 1.0, 0.0)).X()")
agrees("ROOT.Math.PxPyPzEVector(3.0, 4.0, 0.0, 9.0).Vect().R()")
links("ROOT.Math.VectorUtil.DeltaR(ROOT.Math.PtEtaPhiMVector(3.0, out[0], 0.1, 0.1), ROOT.Math.PtEtaPhiMVector(4.0, 1.0, 2.5, 0.1))")
Declare("Double_t typed(Int_t x) { return kTRUE * TMath::Sq(x) + kRed; }")
agrees("ROOT.typed(3)")
Declare("double opened() { using namespace ROOT::Math; XYVector v(3, 4); SVector<double, 2> s(1, 2); return v.R() + Dot(s, s); }")
agrees("ROOT.opened()")
Declare("namespace rm = ROOT::Math; double aliased() { return rm::LorentzVector<rm::PxPyPzM4D<float>>(0, 3, 0, 4).E(); }")
agrees("ROOT.aliased()")
Declare("#if ROOT_VERSION_CODE >= ROOT_VERSION(6, 0, 0)\\nint recent() { return 1; }\\n#else\\nint recent() { return 0; }\\n#endif")
agrees("ROOT.recent()")
Declare('#include "Math/Point3D.h"\\ndouble included() { return ROOT::Math::XYZPoint(2, 3, 6).R(); }')
agrees("ROOT.included()")
Declare("int size(...) { return 50; } double bare() { array<int, 3> a{}; return max(1., abs(-2.5)) + size(a) + get<1>(a); }")
agrees("ROOT.bare()")
""",
    "each way in counts": """
ProcessLine("double by_line() { return 1; }")
ROOT.gROOT.ProcessLine("double by_root() { return 2; }")
ROOT.gROOT.ProcessLineSync("const int kSync = 3;")
for name in "abcd":
    Path(f"{name}.C").write_text(f"double {name}() {{ return {ord(name)} + TMath::Sq(2.); }}")
ROOT.gROOT.ProcessLine(".L a.C")
ROOT.gROOT.LoadMacro("b.C")
ROOT.gROOT.Macro("c.C")
ProcessLine(".x d.C")
ProcessLine(".x d.C")
ProcessLine("double in_parts() {")
ProcessLine("return 4; }")
ProcessLine("this is no C++")
agrees("ROOT.by_line() + ROOT.by_root() + ROOT.kSync + ROOT.in_parts()")
agrees("ROOT.a() + ROOT.b() + ROOT.c() + ROOT.d()")
ProcessLine("const double K = 1;")
ROOT.gROOT.ProcessLine("const double K = 2;")
Declare("double k() { return K; }")
agrees("ROOT.k()")
""",
    "input from C++ is refused where it matters": """
Declare('void tell(const char* text) { gInterpreter->Declare(text); } void run(const char* text) { gROOT->ProcessLine(text); }')
Declare("int pick(double) { return 1; } template <class T> int kind() { return 1; } struct P { int v; };")
Declare("namespace mine { int inner(double) { return 1; } }")
Declare("int alone() { return 2; }")
Declare("#define LEVEL 1")
ProcessLine("int again() { return 1; }")
ROOT.tell("int pick(int) { return 50; }")
ROOT.tell("namespace mine { int inner(int) { return 50; } }")
ROOT.tell("template <> int kind<int>() { return 50; }")
ROOT.tell("#undef LEVEL\\n#define LEVEL 50")
ROOT.run("int again() { return 50; }")
Path("unnamed.C").write_text("{\\nconst int from_unnamed = 50;\\n}")
ROOT.gROOT.Macro("unnamed.C")
Declare("int level() { return LEVEL; }")
for call in ("pick(1)", "mine.inner(1)", "kind['int']()", "again()"):
    refused(f"ROOT.{call}", "gInterpreter.Declare instead")
agrees("ROOT.level() + ROOT.alone() + ROOT.TMath.Sq(2.0)")
Declare("int level_above() {\\nint level = LEVEL;\\nreturn level + 1;\\n}")
agrees("ROOT.level_above()")
""",
    "its own use of Cling does no harm": """
Declare("double x(double v) { return v + 1; }")
assert ROOT.RDataFrame(3).Define("v", "x(1.)").Filter("v > 0").Sum("v").GetValue() == 6
assert ROOT.RDataFrame(3).Define("v", "1.").AsNumpy()["v"].sum() == 3
assert ROOT.TF1("f1", "x * x + [0]", 0, 1).Eval(2) == 4
ROOT.TH1F("h", "h", 4, 0, 1).Fill(0.5)
agrees("ROOT.x(2.0) + ROOT.Math.XYZVector(2.0, 3.0, 6.0).R()")
""",
    "a file that is loaded again after a kernel is refused": """
Path("m.C").write_text("double m() { return 3; }")
ROOT.gROOT.ProcessLine(".L m.C")
agrees("ROOT.m()")
Path("m.C").write_text("double m() { return 4; }")
ROOT.gROOT.ProcessLine(".L m.C")
refused("ROOT.m()", "Restart Python")
""",
    "a compiled macro is known by its dictionary": """
Path("built.C").write_text("double built(double x) { return 3 * x; }")
ROOT.gROOT.ProcessLine(".L built.C+")
agrees("ROOT.built(2.0)")
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_under_root(name, tmp_path):
    run_python(START + SCRIPTS[name], tmp_path)


def test_files_from_before_the_import_work_and_strings_are_refused(tmp_path):
    (tmp_path / "m.C").write_text("double m() { return TMath::Sq(3.); }")
    (tmp_path / "h.h").write_text("inline int h() { return 2; }")
    before = """
import ROOT
ROOT.gROOT.ProcessLine(".L m.C")
ROOT.gInterpreter.Declare('#include "h.h"')
ROOT.gInterpreter.Declare("int early() { return 1; } int pick(int) { return 1; }")
"""
    after = """
Declare("int pick(double) { return 2; }")
agrees("ROOT.m() + ROOT.h()")
refused("ROOT.early()", "before cppyy_cuda was imported")
refused("ROOT.pick(1)", "before cppyy_cuda was imported")
"""
    run_python(before + START + after, tmp_path)


def test_a_header_that_root_has_taken_for_another_is_refused(tmp_path):
    for name, value in (("a", 1), ("b", 2)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "n.h").write_text(f"#undef N\n#define N {value}\n")
    script = """
import os
for folder in ("a", "../b"):
    os.chdir(folder)
    Declare('#include "n.h"')
Declare("int number() { return N; }")
assert ROOT.number() == 1
refused("ROOT.number()", "another n.h")
"""
    run_python(START + script, tmp_path)


def test_the_manuals_snippet(tmp_path):
    (snippet,) = re.findall(r"```py\n(.*?)```", (REPOSITORY / "docs/hosts.md").read_text(), re.DOTALL)
    run_python(f"import ROOT\n{snippet}", tmp_path)


def test_the_example_of_invariant_masses(tmp_path):
    script = (
        f"import runpy\nrunpy.run_path({str(REPOSITORY / 'examples' / 'invariant_masses.py')!r}, run_name='__main__')"
    )
    assert "agree" in run_python(script, tmp_path).stdout
