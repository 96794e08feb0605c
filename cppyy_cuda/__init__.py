"""Call the C++ that cppyy knows from Numba's CUDA kernels. Import this before giving cppyy any C++."""

import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from cppyy_cuda import platforms
from cppyy_cuda.errors import CompileError
from cppyy_cuda.settings import configure

if TYPE_CHECKING:
    from cppyy_cuda.api.compile import compile
    from cppyy_cuda.api.export import export
    from cppyy_cuda.api.kernel import kernel
    from cppyy_cuda.api.to_device import pointer, to_device
    from cppyy_cuda.api.ufunc import ufunc
    from cppyy_cuda.cuda_cpp.define import cudadef
    from cppyy_cuda.libraries.host_build import load_sources
    from cppyy_cuda.libraries.sources import add_sources
    from cppyy_cuda.reflect.dtypes import dtype, record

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
    "pointer",
    "record",
    "to_device",
    "ufunc",
]


def __getattr__(name: str) -> Any:
    """The module of each public function is imported when that is first used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    extension = importlib.import_module("cppyy_cuda.numba_ext")
    return extension.resolve(extension.PUBLIC[name])


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: Any) -> None:
    importlib.import_module("cppyy_cuda.notebook.magics").load(shell)


def _is_command_line() -> bool:
    """`doctor` has to start even where cppyy or Numba cannot be imported."""
    program, *arguments = sys.argv or [""]
    as_module = program == "-m" and sys.orig_argv[-len(arguments) - 1] in (__name__, f"-m{__name__}")
    return as_module or os.path.basename(program) == "cppyy-cuda"


def _start() -> None:
    if reason := platforms.why_unsupported():
        raise ImportError(reason)
    collecting = gc.isenabled()
    gc.disable()  # it would walk Numba's many objects again and again, and find nothing
    try:
        importlib.import_module("cppyy_cuda.numba_ext")
    finally:
        if collecting:
            gc.enable()


if not _is_command_line():
    _start()
