"""Runs CUDA kernels with no GPU, by standing in for the driver and interpreting their PTX.

Nothing above the driver is replaced. Numba, cuda.core and cppyy_cuda compile, link, load and launch as they do on a
GPU, and call a `libcuda.so.1` that is built from `cpp/`. When they load a cubin, that library is given the PTX of the
link that made it.

| File | Job |
|---|---|
| `build.py` | Compiles the library, once for each version of its source |
| `hooks.py`, `startup/` | Load it into this process, and into each Python that this one starts |
| `links.py`, `device_runtime.ptx` | Records each link, and gives the PTX behind a cubin |
| `log.py` | Reads what the emulator has run, and what it did not know |
| `plugin.py`, `counts.py` | Skip and count pytest's tests by that log, and check the count against its floor |
| `cpp/libcuda.cpp`, `api_*.h`, `device.h`, `streams.h` | The driver's API, and the order in which work runs |
| `cpp/tokens.h`, `module.h`, `decoder.h`, `statement.h`, `program.h` | Read PTX |
| `cpp/scheduler.h`, `thread.h`, `memory.h` | Run a launch, and check each access to memory |
| The other files of `cpp/` | One family of instructions each |

To add an instruction, add a line to its family's `decode_` function. To add a call of the driver, define it under its
name in `cuda.h`.

Every Python that a test starts imports this module, so it imports little.
"""

import os
import sys

FORCE = "CPPYY_CUDA_EMULATOR"  # With 1 the tests use the emulator even where there is a GPU, and with 0 never.
LIBRARY, LINKS = "CPPYY_CUDA_EMULATOR_LIBRARY", "CPPYY_CUDA_EMULATOR_LINKS"  # `start` sets these for child processes.


def is_on():
    return LIBRARY in os.environ


def is_wanted():
    """Says whether the emulator is asked for, or there is no GPU. A child looks, so that no driver is loaded here."""
    import subprocess

    if is_on() or FORCE in os.environ:
        return is_on() or os.environ[FORCE] == "1"
    look = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    return subprocess.run([sys.executable, "-c", look], capture_output=True).returncode != 0


def start():
    """Puts the emulator in the driver's place, here and in child processes. Call it before CUDA is imported."""
    import atexit
    import shutil
    import tempfile

    from emulator import build, hooks

    if not is_on():
        links, owner = tempfile.mkdtemp(prefix="emulator-"), os.getpid()
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(links))
        search = [os.path.join(os.path.dirname(__file__), "startup"), os.environ.get("PYTHONPATH")]
        os.environ.update({LIBRARY: str(build.library()), LINKS: links})
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    hooks.install()
