"""Writes pickles with all that the format can hold into the folder given, with a release of cppyy_cuda installed.

A pickled function holds Python's bytecode, so each version of Python has its own file. Pickles hold the path of this
script too, so run a copy of it from a temporary folder.
"""

import contextlib
import os
import pickle
import sys
import tempfile
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import numba
import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from numba import cuda
from traitlets.config import Config

from cppyy_cuda.reflect import cling

FILES = {
    "include/kept.h": '#pragma once\n#include "shape.h"\nnamespace kept { int from_source(); }\nextern "C" int kept_from_c();\n',
    "include/shape.h": """namespace kept {
        inline int from_header() { return 7; }
        struct Shape { virtual ~Shape() {} virtual double area() const = 0; };
        struct Square : Shape { double s; Square(double s) : s(s) {} double area() const { return s * s; } };
    }""",
    "kept.cpp": '#include "kept.h"\nint kept::from_source() { return OFFSET + SETTING; }\n',
    "plain.c": "int kept_from_c(void) { int class = 5; return class; }\n",
}
CPP = """namespace kept {
    double gain = 1; std::vector<double> table{1};
    enum class Mode { a, b };
    template <class T> T twice(T x) { return x + x; }
    double scaled(double x) { return gain * x + table.back(); }
    bool is_null(const int* p) { return !p; }
    struct Point { double x; double get() const { return x; } };
    struct Model {
        std::string name = "short", title = "too long to be kept inside the string"; const char* note = "ab";
        std::vector<std::vector<int>> rows{{1}, {2, 3}};
        std::shared_ptr<Shape> a = std::make_shared<Square>(3), b = a;
        std::unique_ptr<Shape> c = std::make_unique<Square>(1);
        double sum(Mode m) const { return gain * (a->area() + c->area() + rows[1][1] + name.size() + (a == b) + int(m)); }
    };
}"""
PYTHON = """
from cppyy_cuda import dtype
gbl, kept, null = cppyy.gbl, cppyy.gbl.kept, cppyy.nullptr
twice, mode, plus_30, origin = kept.twice["double"], kept.Mode.b, gbl.kept_cuda.plus[30], kept.Point(0.25)

@numba.njit
def helper(x):
    return twice(x)

@cuda.jit(device=True)
def on_device(x):
    return plus_30(x)

@cuda.jit
def kernel(out):
    out[0], out[1], out[2], out[3] = kept.from_header(), kept.from_source(), gbl.kept_from_c(), on_device(4)
    out[4], out[5], out[6] = gbl.uses_edited(), helper(1.5) + int(mode), kept.is_null(null)
    local = cuda.local.array(1, dtype(kept.Point))
    local[0].x = 8
    out[7] = local[0].get()

def with_state(out, model, points):
    out[0], out[1], out[2] = helper(model.sum(mode)), kept.scaled(3.0), points[0].get() + origin.get()

def fixed(model, mode, x):
    return model.sum(mode) + kept.twice(x)
"""

destination = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    os.mkdir("include")
    for name, text in FILES.items():
        Path(name).write_text(text)
    cppyy.add_include_path("include")
    cling.added_include_dirs = lambda: [os.path.abspath("include")]  # The rest are the writer's own installation.
    cppyy.include("kept.h")
    cppyy.cppdef(CPP)
    cppyy.load_library("libm.so.6")
    cppyy_cuda.add_sources(["kept.cpp", "plain.c"], defines={"OFFSET": 40}, include_dirs="include")
    cppyy_cuda.cudadef("namespace kept_cuda { template <int N> __device__ long plus(long x) { return x + N; } }")
    settings = {"on_throw": "raise", "host_code": "stop", "per_thread": ["kept::gain"], "stack": 4096}
    cppyy_cuda.configure(defines={"SETTING": 2}, nvrtc_options=["-DOPTION=1"], **settings)
    shell = InteractiveShell.instance(ipython_dir=folder, config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
    shell.run_line_magic("load_ext", "cppyy_cuda")
    for cell in (
        "int edited() { return 1; }",
        "int uses_edited() { return 10 * edited(); }",
        "int edited() { return 2; }",
    ):
        shell.run_cell(f"%%cpp\n{cell}", store_history=True).raise_error()
    cppyy.gbl.kept.gain = 2
    cppyy.gbl.kept.table.push_back(50)
    exec(PYTHON, made := {"__name__": "__main__", "cppyy": cppyy, "cuda": cuda, "numba": numba})
    model, points = made["kept"].Model(), np.ones(1, cppyy_cuda.dtype(made["kept"].Point))
    functions = {
        "kernel": made["kernel"],
        "kernel with state": cuda.jit(made["with_state"]),
        "twin": numba.njit(made["with_state"]),
        "fixed": numba.njit((numba.typeof(model), numba.typeof(made["mode"]), numba.float64))(made["fixed"]),
    }
    objects = {"model": model, "points": points, "scaled": made["kept"].scaled, "plus_30": made["plus_30"]}
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    (destination / f"functions-{python}.pickle").write_bytes(pickle.dumps(functions))
    (destination / "objects.pickle").write_bytes(pickle.dumps(objects))
