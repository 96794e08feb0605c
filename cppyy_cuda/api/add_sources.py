"""`add_sources`: paths and options come in, and the session gains those files. `libraries/sources.py` reads them."""

from cppyy_cuda.api import public
from cppyy_cuda.libraries import sources
from cppyy_cuda.libraries.sources import Paths
from cppyy_cuda.settings import Defines


@public
def add_sources(paths: Paths, *, defines: Defines = (), include_dirs: Paths = (), exclude: Paths = ()) -> None:
    """Names the source files behind a loaded library, so that kernels can call the functions that they define.

    `paths` is one path or several: files, folders, globs or a `compile_commands.json`. The files are read now, and
    compiled when a kernel needs them. `defines` and `include_dirs` are those that the library was built with; cppyy's
    include path is searched too. `exclude` has globs for files and folders to leave out.

    Raises `FileNotFoundError` for a path with no source file and for a missing include folder, and `TypeError` or
    `ValueError` for any other wrong argument. Raises `CompileError` for a file that was edited after a loaded library
    was built from it. Nothing is added then.
    """
    sources.add_sources(paths, defines=defines, include_dirs=include_dirs, exclude=exclude)
