"""`cudadef`."""

import os
import re
from dataclasses import replace

from cppyy_cuda import disk_cache, progress
from cppyy_cuda.cuda_cpp import cu_files, headers, host_parts, library, oracle
from cppyy_cuda.cxx import launch_syntax, lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc.headers import is_under
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.cuda import cudadef_names
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import digest

_THRUST = "NVRTC cannot compile Thrust's containers and algorithms, which are host code. CUB and libcu++ work."
_MISSING_HEADER = re.compile(r'open source file "(.*?)"')


def check(chunks: list[Chunk], left_out: host_parts.SplitResult | None = None) -> None:
    """Raises `CompileError` unless these chunks compile as all the CUDA source. It changes nothing."""
    candidate = library.CudaLibrary(chunks)
    with progress.telling("reading CUDA C++"):
        output = candidate.ask("")
    if output.errors:
        error = output.errors[0]
        lines = [f"The CUDA C++ does not compile: {error.message}"]
        lines += [f"  {at.file}:{at.line}\n    {candidate.line_at(at)}".rstrip() for at in reversed(error.places[-4:])]
        written = candidate.line_at(error.places[-1])
        if "/thrust/" in output.log or "thrust" in error.message or "thrust::" in written:
            lines.append(_THRUST)
        elif library.IS_HOST_CODE not in error.message:
            lines += [headers.advice_on_missing(name) for name in _MISSING_HEADER.findall(error.message)]
            lines += _notes_on(left_out, lexer.identifiers(written)) if left_out else []
        raise CompileError("\n".join(lines), output.log)


def adopt(chunks: list[Chunk], left_out: host_parts.SplitResult | None = None) -> None:
    """Makes these chunks all the CUDA source that there is, if they pass `check`."""
    check(chunks, left_out)
    with session.transaction():
        probe.use_for_cudadef(oracle.Nvrtc())
        session.set_cuda_chunks(chunks)
        cudadef_names.expose()


def _notes_on(left_out: host_parts.SplitResult, identifiers: set[str]) -> list[str]:
    """Says what was set aside that the words of a line in error may have needed."""
    notes = [f"{name} was set aside as host code: {why}" for name, why in left_out.names.items() if name in identifiers]
    notes += [f"<{name}> was left out: {why}" for name, why in left_out.headers.items() if why]
    if "std" in identifiers and (standard := [f"<{name}>" for name, why in left_out.headers.items() if not why]):
        notes.append(f"Device code in cudadef has libcu++ alone, and not {', '.join(standard)}.")
    return notes[:3]


def _for_nvrtc(chunk: Chunk, own_headers: list[bytes], earlier: library.CudaLibrary) -> host_parts.SplitResult:
    """Text that compiles as it is stays so. A launch compiles too, but cannot be linked."""
    whole = library.CudaLibrary([*earlier.chunks, chunk])
    texts = [chunk.source.encode(), *own_headers]
    if not any(launch_syntax.OPENING.encode() in text for text in texts) and not whole.ask("").errors:
        return host_parts.SplitResult(chunk.source)

    spliced_before = cu_files.spliced_into(earlier.source)
    nvidias = tuple(map(os.path.realpath, headers.nvidia_dirs()))

    def is_the_files_own(path: str) -> bool:
        """A header that earlier code included as it is must stay an include, for its `#pragma once` to work."""
        return path in spliced_before or path not in earlier.own_headers and not is_under(path, nvidias)

    def sort() -> host_parts.SplitResult:
        source = cu_files.spliced(chunk.source, is_the_files_own, chunk.origin)
        return host_parts.without(source, library.Draft(earlier, chunk))

    return disk_cache.remembered(disk_cache.key("host parts", whole.key, chunk.origin), sort)


def cudadef(source: str) -> None:
    """Like `cppyy.cppdef`, for CUDA C++ that Cling cannot parse. Its names appear in `cppyy.gbl`, for kernels only."""
    if not isinstance(source, str):
        raise TypeError(f"cudadef takes C++ source as a string, not {type(source).__name__}")
    with session.lock:  # The new code is checked against the earlier, which must not change meanwhile.
        _define(source)


def _define(source: str) -> None:
    own_headers = list(journal.own_headers(source, os.getcwd()).values())
    # Text that was changed for NVRTC ends with this, by which it is known when it is given again.
    seal = f"\n// {digest(ascii([source, *own_headers]))}"
    if any(chunk.source == source or chunk.source.endswith(seal) for chunk in session.cuda_chunks):
        return
    written = journal.new_chunk(source, "cudadef")
    with progress.telling("reading CUDA C++"):
        outcome = _for_nvrtc(written, own_headers, library.current())
    code = source if outcome.code == source else outcome.code + seal
    adopt([*session.cuda_chunks, replace(written, source=code, shown_as=written.origin)], outcome)
