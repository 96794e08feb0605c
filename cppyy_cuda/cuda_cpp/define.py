"""`cudadef`, which adds CUDA C++ to the session.

Source comes in, and is compiled by NVRTC after all earlier `cudadef` source. If it is a whole .cu file, its host parts
are set aside first. Only source that compiles joins the session, and its names then appear in `cppyy.gbl`.
"""

import os
import re
from dataclasses import replace

from cppyy_cuda import disk_cache, progress
from cppyy_cuda.cuda_cpp import cu_files, headers, host_parts, library, oracle
from cppyy_cuda.cxx import launch_syntax, lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc.diagnostics import MessageKind
from cppyy_cuda.nvrtc.headers import is_under
from cppyy_cuda.paths import real_path, working_directory
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.cuda import cudadef_names
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import digest

_FILE_NAME = re.compile(r"(?!//)[\w./~-]+\.(?:cu|cuh|h|hpp|c|cc|cpp)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_THRUST = "NVRTC cannot compile Thrust's containers and algorithms, which are host code. CUB and libcu++ work."


def check(chunks: list[Chunk], left_out: host_parts.SplitResult | None = None) -> None:
    """Raises `CompileError` with the first error unless these chunks compile as all the `cudadef` source.

    It changes nothing. `left_out` is what was set aside from the last chunk, which may explain that error.
    """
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
        elif not library.host_code_used(error):
            lines += [headers.advice_on_missing(error.subject)] if error.kind is MessageKind.MISSING_HEADER else []
            lines += _notes_on(left_out, lexer.identifiers(written)) if left_out else []
        raise CompileError("\n".join(lines), output.log)


def adopt(chunks: list[Chunk], left_out: host_parts.SplitResult | None = None) -> None:
    """Makes these chunks all the CUDA source that there is, if they pass `check`."""
    check(chunks, left_out)
    with session.transaction():
        probe.use_for_cudadef(oracle.NvrtcOracle())
        session.set_cuda_chunks(chunks)
        cudadef_names.expose()


def _notes_on(left_out: host_parts.SplitResult, identifiers: set[str]) -> list[str]:
    """Says what was set aside that the identifiers of a line in error may have needed."""
    notes = [f"{name} was set aside as host code: {why}" for name, why in left_out.names.items() if name in identifiers]
    notes += [f"<{name}> was left out: {why}" for name, why in left_out.headers.items() if why]
    if "std" in identifiers and (standard := [f"<{name}>" for name, why in left_out.headers.items() if not why]):
        notes.append(f"Device code in cudadef has libcu++ alone, and not {', '.join(standard)}.")
    return notes[:3]


def _for_nvrtc(chunk: Chunk, own_headers: list[bytes], earlier: library.CudaLibrary) -> host_parts.SplitResult:
    """Gives the chunk's text without its host parts.

    Text that compiles as it is stays so, unless it has a launch, which compiles but cannot be linked.
    """
    whole = library.CudaLibrary([*earlier.chunks, chunk])
    texts = [chunk.source.encode(), *own_headers]
    if not any(launch_syntax.OPENING.encode() in text for text in texts) and not whole.ask("").errors:
        return host_parts.SplitResult(chunk.source)

    spliced_before = cu_files.spliced_into(earlier.source)
    nvidias = tuple(map(real_path, headers.nvidia_dirs()))

    def is_the_files_own(path: str) -> bool:
        """A header that earlier code included as it is must stay an include, for its `#pragma once` to work."""
        return path in spliced_before or path not in earlier.own_headers and not is_under(path, nvidias)

    def split() -> host_parts.SplitResult:
        source = cu_files.spliced(chunk.source, is_the_files_own, chunk.origin)
        return host_parts.without(source, library.Draft(earlier, chunk))

    return disk_cache.remembered(disk_cache.key("host parts", whole.key, chunk.origin), split)


def _refuse_other_than_source(source: object) -> None:
    """Raises an error that names the cause if the argument of `cudadef` is not C++ text."""
    if isinstance(source, os.PathLike) or isinstance(source, str) and _FILE_NAME.fullmatch(source):
        error = ValueError if isinstance(source, str) else TypeError
        raise error(f"cudadef takes C++ source, not a file's name. Write cudadef('#include \"{os.fsdecode(source)}\"')")
    if not isinstance(source, str):
        raise TypeError(f"cudadef takes C++ source as a string, not {type(source).__name__}")
    if surrogate := _SURROGATE.search(source):
        line = source.count("\n", 0, surrogate.start()) + 1
        raise ValueError(f"line {line} of cudadef's source has {surrogate[0]!r}, which cannot be encoded as UTF-8")


def cudadef(source: str) -> None:
    """Like `cppyy.cppdef`, for CUDA C++ that Cling cannot parse. Its names appear in `cppyy.gbl`, for kernels only.

    Giving the same source again does nothing. Raises `CompileError` if it does not compile, and the session is then as
    before. Raises `TypeError` or `ValueError` if `source` is not C++ text.
    """
    _refuse_other_than_source(source)
    with session.lock:  # The new code is checked against the earlier, which must not change meanwhile.
        _define(source)


def _define(source: str) -> None:
    own_headers = list(journal.own_headers(source, working_directory()).values())
    # Text that was changed for NVRTC ends with this, by which it is known when it is given again.
    seal = f"\n// {digest(ascii([source, *own_headers]))}"
    if any(chunk.source == source or chunk.source.endswith(seal) for chunk in session.cuda_chunks):
        return
    written = journal.new_chunk(source, "cudadef")
    with progress.telling("reading CUDA C++"):
        outcome = _for_nvrtc(written, own_headers, library.current())
    code = source if outcome.code == source else outcome.code + seal
    adopt([*session.cuda_chunks, replace(written, source=code, shown_as=written.origin)], outcome)
