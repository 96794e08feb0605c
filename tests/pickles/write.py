"""Writes the pickles of a format version into the folder given, with that release of cppyy_cuda installed.

A kernel's pickle holds Python's bytecode, so each version of Python has its own.
"""

import os
import pickle
import sys
import tempfile
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
from numba import cuda

from cppyy_cuda.reflect import cling

FILES = {
    "include/stored.h": '#pragma once\n#include "detail.h"\nnamespace stored { int from_source(); }\n',
    "include/detail.h": "namespace stored { inline int from_header() { return 7; } }\n",
    "stored.cpp": '#include "stored.h"\nint stored::from_source() { return OFFSET; }\n',
}
MODEL = """namespace stored {
    double gain = 1;
    struct Model { std::string name; std::vector<double> values; double last() const { return gain * values.back(); } };
    double scaled(double x) { return gain * x; }
}"""
KERNEL = "def kernel(out): out[0], out[1], out[2] = stored.from_header(), stored.from_source(), stored.scaled(3.0)"

destination = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.mkdir("include")
    for name, text in FILES.items():
        Path(name).write_text(text)
    cppyy.add_include_path("include")
    cppyy.include("stored.h")
    cppyy.cppdef(MODEL)
    cppyy_cuda.add_sources("stored.cpp", defines={"OFFSET": 40}, include_dirs="include")
    stored = cppyy.gbl.stored
    stored.gain = 2
    exec(KERNEL)
    cling.added_include_dirs = lambda: [os.path.abspath("include")]  # The rest are the writer's own installation.
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    (destination / f"kernel-{python}.pickle").write_bytes(pickle.dumps(cuda.jit(globals()["kernel"])))
    (destination / "instance.pickle").write_bytes(pickle.dumps(stored.Model("three", [1.0, 3.0])))
