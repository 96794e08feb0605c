"""Call the C++ that cppyy knows from Numba's CUDA kernels. Import this before giving cppyy any C++."""

from cppyy_cuda import numba_ext as numba_ext
from cppyy_cuda.cuda_cpp.define import cudadef
from cppyy_cuda.device.sources import add_sources
from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit.launch import to_device
from cppyy_cuda.jit.offline import compile
from cppyy_cuda.reflect.dtypes import dtype
from cppyy_cuda.settings import configure

__all__ = ["CompileError", "add_sources", "compile", "configure", "cudadef", "dtype", "to_device"]
