"""The package has the layout that docs/internals.md describes."""

import ast
import collections
import graphlib
import re

import pytest
from support import ROOT, run_python

import cppyy_cuda

PACKAGE = ROOT / "cppyy_cuda"
IN_ORDER = re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs/internals.md").read_text())


TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}


def imported_by(folder, but=None):
    inside = [module for module in TREES if f"{module}.".startswith(f"cppyy_cuda.{folder}.")]
    return {name for module in inside if not (but and module.startswith(but)) for name in imports_in(TREES[module])}


def imports_in(tree):
    nodes = ast.walk(tree)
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


def test_the_second_back_end_is_imported_only_where_it_is_asked_for():
    own = "cppyy_cuda.jit.backends.numba_cuda_mlir"
    users = {module for module, tree in TREES.items() if any("numba_cuda_mlir" in name for name in imports_in(tree))}
    assert {module for module in users if not module.startswith(own)} == {
        "cppyy_cuda.numba_ext",
        "cppyy_cuda.api.compile",
    }


def test_the_import_leaves_the_rewriter_and_the_linker_for_later(tmp_path):
    script = "import sys, cppyy_cuda; print(*sys.modules); print(*(getattr(cppyy_cuda, name).__name__ for name in cppyy_cuda.__all__))"
    modules, names = (line.split() for line in run_python(script, tmp_path).stdout.splitlines())
    assert not {"cppyy_cuda.frontend.index.interpreter", "cppyy_cuda.link.program", "clang", "numba_cuda_mlir"} & set(
        modules
    )
    assert names == cppyy_cuda.__all__


@pytest.mark.parametrize(
    ("parent", "in_order"),
    {
        "jit": ["backends", "inference", "lowering", "storage", "kernel"],
        "frontend": ["outline", "preprocess", "c", "unseen", "index"],
    }.items(),
)
def test_a_subfolder_uses_only_those_before_it(parent, in_order):
    for at, folder in enumerate(in_order):
        later = tuple(f"cppyy_cuda.{parent}.{name}." for name in in_order[at + 1 :])
        names = imported_by(f"{parent}.{folder}", but="cppyy_cuda.jit.backends.numba_cuda_mlir")
        assert [name for name in names if name.startswith(later)] == [], folder


def test_no_modules_import_each_other_in_a_circle():
    def module_of(name):
        return name if name in TREES else name.rpartition(".")[0]

    graph = {module: set(map(module_of, imports_in(tree))) & TREES.keys() for module, tree in TREES.items()}
    del graph["cppyy_cuda"]  # It names the public functions for type checkers.
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_a_class_name_names_one_class():
    classes = (node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    counts = collections.Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_a_possessive_group_ends_in_a_branch_that_fails():
    texts = (node.value for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.Constant))
    unguarded = re.compile(r"(?<!\\)(?<!\|\(\?!\))\)[*+?]\+")
    assert unguarded.search("(?:ab)*+") and not unguarded.search("(?:ab|(?!))*+")
    assert [text for text in texts if isinstance(text, str) and unguarded.search(text)] == []
