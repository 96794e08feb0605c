"""`cudadef`: CUDA C++ comes in as text, and its names appear in `cppyy.gbl`. `cuda_cpp/define.py` does the work."""

from cppyy_cuda.api import public
from cppyy_cuda.cuda_cpp import define


@public
def cudadef(source: str) -> None:
    """Defines CUDA C++ that Cling cannot parse, as `cppyy.cppdef` defines host C++.

    Its names appear in `cppyy.gbl`, for kernels only. Host code in the text is left out. Giving the same text again
    does nothing.

    Raises `TypeError` if `source` is no string. Raises `CompileError` if it does not compile, and then defines nothing.
    """
    define.cudadef(source)
