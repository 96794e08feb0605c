"""What the tests share. They run in one Cling, so each piece of C++ gets a namespace of its own."""

import contextlib
import functools
import gc
import hashlib
import importlib
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import cppyy_cuda  # isort: skip
import cppyy
import messages
import numba
import numba.cuda.core.errors
import numpy as np
import pytest

from cppyy_cuda.link import build

# Numba makes millions of lasting objects, and with Python's own threshold the collector walks them over and over.
gc.set_threshold(100_000)

# With this variable, the tests that take `cuda` from here run their kernels under the second back end.
IS_MLIR = os.environ.get("CPPYY_CUDA_TEST_MLIR") == "1"
cuda = importlib.import_module("numba_cuda_mlir.cuda" if IS_MLIR else "numba.cuda")
types = importlib.import_module("numba_cuda_mlir.numba_cuda.types" if IS_MLIR else "numba.types")
_errors = importlib.import_module("numba_cuda_mlir.numba_cuda.core.errors" if IS_MLIR else "numba.cuda.core.errors")

DEBUG = pytest.param({"debug": True, "opt": False}, marks=pytest.mark.numba_cuda_only, id="debug")
ROOT = Path(__file__).parent.parent
CC = (9, 0)
# A ufunc is compiled by numba-cuda under either back end.
_TYPING_ERRORS = numba.core.errors.TypingError, numba.cuda.core.errors.TypingError, _errors.TypingError
ERRORS = (*_TYPING_ERRORS, cppyy_cuda.CompileError, TypeError)


def register_jitable(function):
    """Lets each compiler in use call a plain function."""
    if IS_MLIR:
        extending = importlib.import_module("numba_cuda_mlir.extending")
        extending.register_jitable(function, typing_registry=extending.typing_registry)
        extending.refresh_registries()
    return numba.extending.register_jitable(function)


@functools.cache
def cpp(source):
    name = "test_" + hashlib.sha1(source.encode()).hexdigest()[:10]
    lines = source.splitlines()
    includes = [line for line in lines if line.strip().startswith("#include")]
    rest = [line for line in lines if line not in includes]
    cppyy.cppdef("\n".join([*includes, f"namespace {name} {{", *rest, "}"]))
    return getattr(cppyy.gbl, name)


def link(body, *args, **options):
    if IS_MLIR and not hasattr(body, "py_func"):
        body = cuda.jit(body)
    return cppyy_cuda.compile(body, tuple(map(numba.typeof, (np.zeros(1), *args))), cc=CC, **options)


@contextlib.contextmanager
def recording_programs():
    """Gives a list that gets what each link finds out about its kernel."""
    programs, stock = [], build.build
    with mock.patch.object(build, "build", lambda *given: programs.append(stock(*given)) or programs[-1]):
        yield programs


def program_of(body, *args, **options):
    with recording_programs() as programs:
        link(body, *args, **options)
    return programs[-1]


@dataclass
class Target:
    name: str

    def run(self, body, size, *args, threads=1, **options):
        """What `body(out, *args)` leaves in `out`; None if the target only links."""
        out = np.full(size, np.nan)
        if self.name == "link":
            assert link(body, *args, **options).cubin[:4] == b"\x7fELF"
            return None
        if self.name == "cpu":
            numba.njit(body)(out, *args)
        else:
            cuda.jit(body, **options)[1, threads](out, *args)
        return out

    def gives(self, body, expected, *args, rtol=1e-12, **options):
        """A value takes a launch, so here the target that otherwise only links runs on the device."""
        assert len(expected), "there is no value to check"
        runner = Target("gpu") if self.name == "link" else self
        out = runner.run(body, len(expected), *args, **options)
        np.testing.assert_allclose(out, expected, rtol=rtol, equal_nan=False)

    def agrees(self, body, size, make_args=tuple, **options):
        """The oracle is the same Python under plain cppyy."""
        expected = np.full(size, np.nan)
        body(expected, *make_args())
        self.gives(body, expected, *make_args(), **options)

    def refuses(self, body, *words, args=(), **options):
        with pytest.raises(ERRORS) as caught:
            self.run(body, 1, *args, **options)
        messages.check(caught.value)
        for word in words:
            assert word in str(caught.value), caught.value
        return caught.value


def run_python(script, folder, *, env=None, check=True):
    """Run a script in a process of its own, for what changes the whole interpreter or ends the CUDA context."""
    path = Path(folder, "script.py")
    path.write_text(textwrap.dedent(script))
    search = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search, **(env or {})}
    done = subprocess.run(
        [sys.executable, path], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def skip_without_header(header):
    """Skips the test if the host's compiler cannot preprocess the header."""
    found = subprocess.run(["c++", "-xc++", "-E", "-"], input=f"#include <{header}>".encode(), capture_output=True)
    if found.returncode:
        pytest.skip(f"{header} is not installed")
