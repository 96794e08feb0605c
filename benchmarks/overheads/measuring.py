"""Runs measurements in processes of their own, and makes the small kernels that they share."""

import contextlib
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from spread import spread

_SERVE = """
import sys, warnings
warnings.simplefilter("ignore")
from {} import *
for line in sys.stdin:
    print("answer", repr(eval(line)), flush=True)
"""


@contextlib.contextmanager
def process(module, cache=None):
    """A function that gives an expression's value in a new process. Its caches are empty, or in the folder `cache`."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | dict.fromkeys(("CPPYY_CUDA_CACHE_DIR", "NUMBA_CACHE_DIR"), cache or empty)
        command, pipes = (
            [sys.executable, "-c", _SERVE.format(module)],
            dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
        )
        with subprocess.Popen(command, cwd=Path(__file__).parents[1], env=environment, text=True, **pipes) as child:

            def value(expression):
                print(expression, file=child.stdin, flush=True)
                for line in child.stdout:
                    if line.startswith("answer "):
                        return eval(line.removeprefix("answer "))
                raise RuntimeError(f"{expression} failed")

            yield value


def apart(module, expression, cache=None):
    with process(module, cache) as value:
        return value(expression)


def seconds(action):
    gc.collect()  # so that no measurement pays for the garbage of the one before
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _duration(times):
    middle = statistics.median(times)
    scale, unit = (1, "s") if middle >= 1 else (1e3, "ms") if middle >= 1e-3 else (1e6, "µs")
    return f"{middle * scale:.3g} {unit}"


def ratios(pairs):
    """The cells of a table's row, from pairs of times."""
    return spread([a / b for a, b in pairs]), " over ".join(map(_duration, zip(*pairs, strict=True)))


def durations(times):
    return "", f"{_duration(times)} ({_duration([min(times)])} to {_duration([max(times)])})"


def report(measures):
    print("| Measure | Ratio | Medians |\n|---|---|---|")
    for name, measure in measures.items():
        print("|", " | ".join([name, *measure()]), "|", flush=True)


def define(source, **scope):
    exec(source, scope := {"__name__": __name__, **scope})
    return scope["kernel"]


def cppdef(source):
    """Gives `cppyy.gbl`. Nothing is imported sooner, as some measurements are of the import, or without it."""
    import cppyy_cuda  # noqa: F401  # isort: skip
    import cppyy

    cppyy.cppdef(source)
    return cppyy.gbl


def mend_numba_alone():
    """Without us, numba-cuda 0.30.4 cannot compile under NumPy 2.5."""
    import numpy

    numpy.row_stack = lambda arrays: numpy.vstack(arrays)
