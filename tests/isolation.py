"""Runs C++ that changes the whole interpreter, such as a macro, in a fork of a process that has only imported us."""

import multiprocessing
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cppyy_cuda  # isort: skip
import cppyy
import messages
import numpy as np
from support import ERRORS, Target

# The server of the forks finds its modules through the environment alone.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)]))
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["cppyy_cuda", "pytest", "warm"])


def _in_new_folder(variables, function, arguments):
    os.environ.update(variables)
    with tempfile.TemporaryDirectory(prefix="josé ") as folder:
        os.chdir(folder)
        return function(*arguments)


def isolated(function, *arguments):
    """Gives what a module's function returns there, in an empty working folder with an awkward name."""
    with ProcessPoolExecutor(1, _CONTEXT) as pool:
        return pool.submit(_in_new_folder, dict(os.environ), function, arguments).result()


class Exec(str):
    """A piece for `cppexec`."""


class Python(str):
    """A piece that the host runs."""


@dataclass
class Program:
    """C++ that defines `double t(int)`. Each piece is a `cppdef`, and the source files become a library."""

    pieces: tuple
    files: dict = field(default_factory=dict)
    flags: tuple = ()

    def define(self):
        for name, text in self.files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        if sources := [name for name in self.files if name.endswith((".c", ".cpp"))]:
            subprocess.run(
                ["gcc", "-w", "-shared", "-fPIC", *self.flags, "-o", "lib.so", *sources, "-lstdc++", "-lm"], check=True
            )
            cppyy.load_library("./lib.so")
            cppyy_cuda.add_sources(sources)
        names = {"cppyy": cppyy, "gbl": cppyy.gbl, "cppyy_cuda": cppyy_cuda}
        for piece in self.pieces:
            if isinstance(piece, Python):
                exec(piece, names)
            elif isinstance(piece, Exec):
                cppyy.cppexec(piece)
            else:
                cppyy.cppdef(piece)

    def refusal(self, target):
        """Gives the message of the refusal, or nothing if the device's `t(3)` is the host's. Raises if it is not."""
        self.define()

        def body(out, x):
            out[0] = cppyy.gbl.t(x)

        expected = np.array([cppyy.gbl.t(3)])
        try:
            Target(target).gives(body, expected, 3)
        except ERRORS as error:
            messages.check(error)
            return str(error)
        return ""


def program(*pieces, files=None, flags=()):
    return Program(pieces, files or {}, flags)
