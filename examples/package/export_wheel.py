"""Builds a wheel of this library's device functions, whose users need numba-cuda alone.

python export_wheel.py FOLDER
"""

import cppyy_cuda  # isort: skip
import subprocess
import sys
import tempfile
from pathlib import Path

import cppyy
from numba import float64, int32, int64

PROJECT = """
[build-system]
requires = ["setuptools>=77"]
build-backend = "setuptools.build_meta"

[project]
name = "smoothing-device"
version = "1.0"
dependencies = ["numba-cuda"]

[tool.setuptools.package-data]
"*" = ["*.json", "*.ltoir", "*.ptx"]
"""

cppyy.include(str(Path(__file__).parent / "src/smoothing/window.h"))


def mean(values, radius, at):
    return cppyy.gbl.smoothing.Window(radius).mean(values, values.size, at)


with tempfile.TemporaryDirectory() as project:
    cppyy_cuda.export(Path(project, "smoothing_device"), {"mean": (mean, (float64[::1], int32, int64))})
    Path(project, "pyproject.toml").write_text(PROJECT)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", sys.argv[1], project], check=True)
