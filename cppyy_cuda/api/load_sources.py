"""`load_sources`: paths and options come in, and cppyy gains a library. `libraries/host_build.py` builds it."""

from cppyy_cuda.api import public
from cppyy_cuda.libraries import host_build
from cppyy_cuda.libraries.sources import Paths
from cppyy_cuda.settings import Defines


@public
def load_sources(paths: Paths, *, defines: Defines = (), include_dirs: Paths = (), exclude: Paths = ()) -> None:
    """Builds source files into a library for the host, loads that into cppyy, and does what `add_sources` does.

    The arguments are those of `add_sources`. The disk cache keeps each object file and the library.

    Raises what `add_sources` does, `FileNotFoundError` if no file is left that g++ can build, and `ValueError` for a
    file that is listed twice with different options. Raises `CompileError` if the files do not compile or link, or
    if one is already loaded in another build.
    """
    host_build.load_sources(paths, defines=defines, include_dirs=include_dirs, exclude=exclude)
