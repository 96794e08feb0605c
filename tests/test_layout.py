"""The package has the layout that docs/internals.md describes."""

import ast
import re

from support import ROOT, run_python

import cppyy_cuda

PACKAGE = ROOT / "cppyy_cuda"
IN_ORDER = re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs/internals.md").read_text().partition("In `jit/`")[0])


def imported_by(folder):
    nodes = (node for path in (PACKAGE / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    return {
        f"{node.module}.{name.name}" if isinstance(node, ast.ImportFrom) else name.name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in node.names
    }


def test_every_folder_is_described():
    assert sorted(IN_ORDER) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


def test_a_folder_uses_only_those_before_it():
    for at, folder in enumerate(IN_ORDER):
        later = tuple(f"cppyy_cuda.{name}" for name in IN_ORDER[at + 1 :])
        assert [name for name in imported_by(folder) if name.startswith(later)] == [], folder


def test_nothing_before_jit_imports_numba():
    for folder in IN_ORDER[: IN_ORDER.index("jit")]:
        assert [name for name in imported_by(folder) if name.startswith(("numba", "llvmlite"))] == [], folder


def test_the_import_leaves_the_rewriter_and_the_linker_for_later(tmp_path):
    script = "import sys, cppyy_cuda; print(*sys.modules); print(*(getattr(cppyy_cuda, name).__name__ for name in cppyy_cuda.__all__))"
    modules, names = (line.split() for line in run_python(script, tmp_path).stdout.splitlines())
    assert not {"cppyy_cuda.frontend.index.interpreter", "cppyy_cuda.link.program", "clang"} & set(modules)
    assert names == cppyy_cuda.__all__


def test_the_compilers_folders_form_no_circle():
    for at, folder in enumerate(in_order := ["inference", "lowering", "storage"]):
        later = tuple(f"cppyy_cuda.jit.{name}" for name in in_order[at + 1 :])
        assert [name for name in imported_by(f"jit/{folder}") if name.startswith(later)] == [], folder
