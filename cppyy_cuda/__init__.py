"""Call the C++ that cppyy knows from Numba's CUDA kernels. Import this before giving cppyy any C++.

The import starts recording that C++ and extends Numba (numba_ext.py). The public functions are in api/, and each is
imported when it is first used. docs/internals.md follows one call through the package.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING

from cppyy_cuda import collector, platforms, temporary
from cppyy_cuda.errors import CompileError

if TYPE_CHECKING:
    from cppyy_cuda.api.add_sources import add_sources
    from cppyy_cuda.api.compile import compile
    from cppyy_cuda.api.configure import configure
    from cppyy_cuda.api.cudadef import cudadef
    from cppyy_cuda.api.dtype import dtype
    from cppyy_cuda.api.export import export
    from cppyy_cuda.api.kernel import kernel
    from cppyy_cuda.api.load_sources import load_sources
    from cppyy_cuda.api.per_thread import per_thread
    from cppyy_cuda.api.pointer import pointer
    from cppyy_cuda.api.record import record
    from cppyy_cuda.api.to_device import to_device
    from cppyy_cuda.api.ufunc import ufunc

__version__ = "0.2.0"
__all__ = [
    "CompileError",
    "add_sources",
    "compile",
    "configure",
    "cudadef",
    "dtype",
    "export",
    "kernel",
    "load_sources",
    "per_thread",
    "pointer",
    "record",
    "to_device",
    "ufunc",
]
_NEED_A_DEVICE = ("compile", "export", "kernel", "per_thread", "pointer", "to_device", "ufunc")


def __getattr__(name: str) -> object:
    """Imports a public function, from the module of its name in api/, when it is first used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extension = importlib.import_module("cppyy_cuda.numba_ext")
    is_simulated = name in _NEED_A_DEVICE and extension.config.ENABLE_CUDASIM
    globals()[name] = function = extension.resolve(f"api.{'simulated' if is_simulated else name}:{name}")
    return function


def _unpickle(data: dict[str, object]) -> object:
    """The entry point of pickles. Each stored pickle names it, so it must never be moved or renamed."""
    return importlib.import_module("cppyy_cuda.shipping.pickles").load(data)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: object) -> None:
    """Add the `%%cpp` and `%%cuda` cells to an IPython shell. `%load_ext cppyy_cuda` calls this."""
    importlib.import_module("cppyy_cuda.notebook.magics").load(shell)


def _is_command_line() -> bool:
    """Return whether this process is the `cppyy-cuda` command, whose `doctor` must start even if cppyy is broken."""
    program, *arguments = sys.argv or [""]
    as_module = program == "-m" and sys.orig_argv[-len(arguments) - 1] in (__name__, f"-m{__name__}")
    return as_module or os.path.basename(program) == "cppyy-cuda"


def _start() -> None:
    if reason := platforms.why_unsupported():
        raise ImportError(reason)
    temporary.remove_abandoned()
    with collector.importing():
        importlib.import_module("cppyy_cuda.numba_ext")


if not _is_command_line():
    _start()
