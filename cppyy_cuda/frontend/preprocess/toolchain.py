"""Identifies the tools that make and read preprocessed text, for the keys of the disk cache."""

import functools

from cppyy_cuda.frontend.preprocess import preprocessor, standard_library
from cppyy_cuda.nvrtc import compiler, headers


@functools.cache
def identity() -> tuple[object, ...]:
    """Gives a value that changes when the preprocessor, NVRTC or a folder of system headers does."""
    return preprocessor.identity(), compiler.identity(), standard_library.stamps(headers.system().system_dirs)
