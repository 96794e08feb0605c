"""`cudadef`."""

import re
from dataclasses import replace

from cppyy_cuda import progress
from cppyy_cuda.cuda_cpp import cu_files, headers, host_parts, library, oracle
from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import cuda_names, journal, probe
from cppyy_cuda.reflect.journal import Chunk

_THRUST = "NVRTC cannot compile Thrust's containers and algorithms, which are host code. CUB and libcu++ work."
_MISSING_HEADER = re.compile(r'open source file "(.*?)"')


def adopt(chunks: list[Chunk]) -> None:
    """Make these all the CUDA source that there is, if they compile."""
    candidate = library.Library(chunks)
    with progress.telling("reading CUDA C++"):
        output = candidate.ask("")
    if output.errors:
        error = output.errors[0]
        lines = [f"The CUDA C++ does not compile: {error.message}"]
        lines += [f"  {at.file}:{at.line}\n    {candidate.line_at(at)}".rstrip() for at in reversed(error.places[-4:])]
        lines += [headers.advice_on_missing(name) for name in _MISSING_HEADER.findall(error.message)]
        if "/thrust/" in output.log or "thrust" in error.message:
            lines[-1:] = [lines[-1], _THRUST] if "Install it" not in lines[-1] else [_THRUST]
        raise CompileError("\n".join(lines), output.log)
    probe.nvrtc = oracle.Nvrtc()
    journal.set_cuda_chunks(chunks)
    cuda_names.expose()


def cudadef(source: str) -> None:
    """Like `cppyy.cppdef`, for CUDA C++ that Cling cannot parse. Its names appear in `cppyy.gbl`, for kernels only."""
    if not isinstance(source, str):
        raise TypeError(f"cudadef takes C++ source as a string, not {type(source).__name__}")
    whole = cu_files.spliced(source, host_parts.has_any)
    code = host_parts.without(whole) if host_parts.has_any(whole) else source
    if all(code != chunk.source for chunk in journal.cuda_chunks):
        written = journal.new_chunk(source, "cudadef")
        adopt([*journal.cuda_chunks, replace(written, source=code, shown_as=written.origin)])
