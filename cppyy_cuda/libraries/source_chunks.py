"""Preprocesses and outlines one of a library's source files, and says what it defines.

A `Source` comes in, and a `PreprocessedChunk` goes out, which is a translation unit by itself. A C file is translated
to C++ on the way. The disk cache keeps the chunk, so a file is read again only if it or a header has changed.
"""

import functools
import os
import re
from dataclasses import replace
from pathlib import Path

from cppyy_cuda import disk_cache, progress
from cppyy_cuda.cxx import launch_syntax
from cppyy_cuda.cxx.locations import Place, quote
from cppyy_cuda.errors import faults_as_refusals
from cppyy_cuda.frontend.c import reading
from cppyy_cuda.frontend.outline import attributes, math_calls
from cppyy_cuda.frontend.outline.model import File, FunctionDefinition, VariableDefinition
from cppyy_cuda.frontend.preprocess import (
    context,
    include_dependencies,
    initial_macros,
    preprocessor,
    standard_library,
    toolchain,
)
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.preprocessor import NEXT_PART
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.libraries import options
from cppyy_cuda.marshal import debug_info
from cppyy_cuda.marshal.binaries import SourceFile
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.workers import Overrun

_BYTE_ORDER_MARK = "\xef\xbb\xbf"
_GUARD = re.compile(r"_(?:H|HH|HPP|INCLUDED)_*$")


def _whole_text(source: Source) -> str:
    start = f"#line 1 {quote(source.path)}\n"
    forced = "".join(f'{start}#include "{os.fsencode(name).decode("latin-1")}"\n' for name in source.forced_includes)
    return f"{forced}{start}{source.text.removeprefix(_BYTE_ORDER_MARK)}\n"


def _preprocessed(source: Source, environment: Environment, level: Level) -> preprocessor.PreprocessorOutput:
    """Runs the preprocessor on a file.

    It starts with none of Cling's macros or headers, as its own compiler had none.
    """
    macros = initial_macros.for_source_files(environment.arch)
    arguments = ["-undef", "-w", "-dD", "-dI", *preprocessor.search_options(environment.user_dirs, environment)]
    if source.is_c:
        macros = reading.macros(macros)
        arguments.insert(0, f"-isystem{reading.HEADERS}")
    macros = options.with_own_macros(macros, source, level) | initial_macros.from_options(environment.defines)
    macros.pop("_FORTIFY_SOURCE", None)  # It only sends calls to checking versions, in the host's C library.
    text = f"{preprocessor.silently([*macros.values()])}{NEXT_PART}\n{_whole_text(source)}"
    standard = preprocessor.C if source.is_c else cling.standard()
    return preprocessor.run(text, [*options.standard_of(source), *arguments], standard, os.path.dirname(source.path))


def preprocessed_text(source: Source, environment: Environment) -> str:
    """Gives a file as the preprocessor leaves it, without the standard headers."""
    output = _preprocessed(source, environment, Level.HOST)
    return "".join(part.text for part in preprocessor.parts(output, environment, os.path.dirname(source.path)))


def _math_calls(source: Source, file: File, environment: Environment) -> dict[int, str]:
    """Keeps those of `file.math_calls` that had no overloads to choose from on the host.

    The host's compiler reads other headers than the device's, such as those of intrinsics, so the file is preprocessed
    once more with those.
    """
    if not file.math_calls or source.path.endswith(".cu"):
        return {}
    libstdcxx = headers.libstdcxx_dirs()
    system = (*libstdcxx, preprocessor.own_include_dir(), *environment.installed_dirs)
    own_options = [] if source.is_c else options.honoured(source)
    search = preprocessor.search_options(environment.user_dirs, replace(environment, system_dirs=system))
    macros = preprocessor.silently([*initial_macros.from_options(environment.defines).values()])
    output = preprocessor.run(
        macros + _whole_text(source), ["-w", *own_options, *search], cling.standard(), os.path.dirname(source.path)
    )
    on_the_host = File(preprocessor.with_line_directives(output.text)[0])
    return math_calls.before_the_overloads(file, on_the_host, libstdcxx, os.path.dirname(source.path))


def _fault(source: Source, output: preprocessor.PreprocessorOutput) -> str:
    """Gives the reason for refusing the kernels that need this file, or nothing."""
    if option := options.first_refused(source.options):
        return (
            f"{source.path} is compiled with {option}, which may change what it means in a way that the device's "
            "compiler does not follow. Build it without that option."
        )
    return source.fault or output.error and f"{source.path} cannot be preprocessed for the GPU: {output.error}"


def _flattened(source: Source, environment: Environment, level: Level) -> PreprocessedChunk:
    output, directory = _preprocessed(source, environment, level), os.path.dirname(source.path)
    (part,) = preprocessor.parts(output, environment, directory) or [preprocessor.OutputPart()]
    files = {path: Path(path).read_bytes() for path in part.files}
    written = source.text.encode("latin-1")
    text, included = launch_syntax.without(part.text), standard_library.headers_among(part.inclusions, environment)
    configuration = standard_library.configuring(
        {name: line for name, line in part.defined.items() if not _GUARD.search(name)}
    )
    if source.is_c:
        given = standard_library.configuring(initial_macros.from_options(environment.defines))
        text, included, hiding = reading.as_cpp(text, included, (*given, *configuration))
        configuration += hiding
    return PreprocessedChunk(
        File(text),
        Place(source.path, 1),
        source.text,
        include_dependencies.collect(written, directory, files, part.inclusions, environment.user_dirs, environment),
        included,
        configuration=configuration,
        fault=_fault(source, output),
    )


@functools.lru_cache(maxsize=2048)
def chunk_of(source: Source, environment: Environment, level: Level = Level.HOST) -> PreprocessedChunk:
    """Gives a source file as an outlined chunk, with the processor's macros that `level` leaves it.

    It is faulty if the file cannot be preprocessed, or has an option that the device cannot follow. Raises `Overrun`,
    which names the file, if the preprocessor or libclang passes its limits.
    """
    name = disk_cache.key(
        source.digest, environment.arch, environment.user_dirs, environment.defines, level, toolchain.identity()
    )
    chunk: PreprocessedChunk | None = disk_cache.load(name)
    if chunk and chunk.include_deps.holds_on_disk():
        return chunk
    progress.step(f"reading {os.path.basename(source.path)}")
    try:
        with faults_as_refusals("The front end gave up", Overrun):
            (chunk,), _ = context.outlined([], [_flattened(source, environment, level)], environment, from_cling=False)
            chunk.file.math_calls = _math_calls(source, chunk.file, environment)
    except Overrun as overrun:
        raise Overrun(f"{overrun}, as it read {source.path}.", overrun.log) from None
    if not chunk.fault:
        disk_cache.store(name, chunk)
    return chunk


@functools.lru_cache(maxsize=2048)
def weak_definitions(chunk: PreprocessedChunk) -> list[FunctionDefinition | VariableDefinition]:
    """Gives the functions and variables that the file defines with the attribute `weak`, other than templates."""
    weak = (
        declaration
        for at in attributes.offsets_of("weak", chunk.file)
        for declaration in chunk.file.declarations_around(at)
    )
    names = {(declaration.scopes, declaration.name) for declaration in weak}
    definitions = (
        declaration
        for declaration in chunk.file.declarations
        if isinstance(declaration, FunctionDefinition | VariableDefinition)
    )
    return [
        declaration
        for declaration in definitions
        if (declaration.scopes, declaration.name) in names and not declaration.templated
    ]


@functools.lru_cache(maxsize=2048)
def exported(chunk: PreprocessedChunk) -> list[FunctionDefinition]:
    """Gives the functions that other files count on this one to define: external, not inline, and not `main`."""
    functions = (
        declaration
        for declaration in chunk.file.declarations
        if isinstance(declaration, FunctionDefinition) and declaration.exported
    )
    inline = {"inline", "__inline", "__inline__", "constexpr"}
    return [
        declaration
        for declaration in functions
        if declaration.name != "main"
        # The first test spares most functions from being split into tokens.
        and (inline.isdisjoint(declaration.identifiers) or inline.isdisjoint(declaration.head_identifiers))
    ]


def anchors(chunk: PreprocessedChunk) -> tuple[str, ...]:
    """Gives a few symbols that this file defines for others, by which its library can be found."""
    variables = (
        declaration
        for declaration in chunk.file.declarations
        if isinstance(declaration, VariableDefinition) and not declaration.internal
    )
    own = (declaration for declaration in variables if declaration.symbol and "inline" not in declaration.identifiers)
    return tuple(symbols.on_host(declaration.symbol) for declaration in [*exported(chunk), *own][:8])


def file_of(source: Source, chunk: PreprocessedChunk, callers: tuple[str, ...] = ()) -> SourceFile:
    """Gives the record by which `marshal/` finds the loaded library that a file was compiled into.

    `callers` has symbols of code that leads to it, which serve if the library hides all of this file's own.
    """
    return SourceFile(source.path, anchors(chunk), source.unique_name, source.is_c, callers)


def staleness(source: Source, chunk: PreprocessedChunk, file: SourceFile, environment: Environment) -> str:
    """Gives the reason for refusing a file that was edited after its library was built, or whose header was."""
    if not source.modified_ns or (library := file.library()) is None or source.unique_name in library.file_names:
        return ""
    own = (path for path in chunk.include_deps.digests if not environment.is_installed(path) and os.path.isfile(path))
    times = {source.path: source.modified_ns} | {path: os.stat(path).st_mtime_ns for path in own}
    return debug_info.staleness(library, source.path, *max(times.items(), key=lambda item: item[1]))
