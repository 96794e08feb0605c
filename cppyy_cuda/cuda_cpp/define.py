"""`cudadef`."""

import re

from cppyy_cuda import progress
from cppyy_cuda.cuda_cpp import headers, library, oracle
from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import cuda_names, journal, probe
from cppyy_cuda.reflect.journal import Chunk

_MISSING_HEADER = re.compile(r'open source file "(.*?)"')


def adopt(chunks: list[Chunk]) -> None:
    """Make these all the CUDA source that there is, if they compile."""
    candidate = library.Library(chunks)
    with progress.telling("reading CUDA C++"):
        output = candidate.ask("")
    for error in output.errors:
        lines = [f"The CUDA C++ does not compile: {error.message}"]
        lines += [f"  {at.file}:{at.line}\n    {candidate.line_at(at)}".rstrip() for at in reversed(error.places[-4:])]
        lines += [headers.advice_on_missing(name) for name in _MISSING_HEADER.findall(error.message)]
        raise CompileError("\n".join(lines), output.log)
    probe.nvrtc = oracle.Nvrtc()
    journal.set_cuda_chunks(chunks)
    cuda_names.expose()


def cudadef(source: str) -> None:
    """Like `cppyy.cppdef`, for CUDA C++ that Cling cannot parse. Its names appear in `cppyy.gbl`, for kernels only."""
    if not isinstance(source, str):
        raise TypeError(f"cudadef takes C++ source as a string, not {type(source).__name__}")
    if all(source != chunk.source for chunk in journal.cuda_chunks):
        adopt([*journal.cuda_chunks, journal.new_chunk(source, "cudadef")])
