"""The front end's view of the C++ that the interpreter, Cling, holds: the entry for the rest of the package.

`index` brings the journal's `Index` up to date for a GPU architecture and the current settings. `examine` outlines C++
that Cling has not been given yet, in the context of the journal. The `expect_` functions start parts of that work in
the background, as soon as it is known that a link will need them.
"""

import contextlib
import functools
from collections.abc import Set
from dataclasses import replace

from cppyy_cuda import disk_cache, settings, workers
from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.index import prefetch
from cppyy_cuda.frontend.index.chunk_index import Index
from cppyy_cuda.frontend.outline import name_references, outliner
from cppyy_cuda.frontend.outline.model import Declaration, File
from cppyy_cuda.frontend.preprocess import (
    context,
    facts,
    header_survey,
    initial_macros,
    processor_macros,
    standard_library,
)
from cppyy_cuda.frontend.preprocess.initial_macros import Macros
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.frontend.unseen import background
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session

_index = functools.lru_cache(maxsize=4)(Index)
_chunks_expected = 0


def _environment(arch: str) -> Environment:
    defines = (*cling.command_line_defines(), *settings.current.all_defines)
    return headers.environment(arch, defines, settings.current.include_dirs)


@functools.cache
def expect_a_kernel() -> None:
    """Has a worker find the facts about the toolchain that any kernel needs, if one is missing. It does so once."""
    with contextlib.suppress(CompileError, OSError):  # Only a kernel needs the headers, and its link will report this.
        of_compilers = initial_macros.names_in_libclang(), processor_macros.extensions()
        if not all(fact.is_at_hand for fact in of_compilers):  # It starts while the survey's macros are asked for.
            workers.start_ahead(header_survey.__name__, compiler.__name__, outliner.__name__)
        with session.transaction():  # An interrupt must not come between the two.
            if collect := facts.begin([standard_library.survey(), *of_compilers]):
                prefetch.begin(collect)


def has_new_headers() -> bool:
    """Says whether a chunk since the last `expect_a_link` may include a header, or use a standard one without that."""
    return any("include" in chunk.source or "std::" in chunk.source for chunk in session.chunks[_chunks_expected:])


def expect_a_link(arch: str) -> None:
    """Starts to index the journal in the background, so that libclang reads headers while Numba compiles."""
    global _chunks_expected
    _chunks_expected = len(session.chunks)
    name = disk_cache.key("expected", journal.digest(), arch)
    if not disk_cache.has(name):  # Otherwise the link most likely finds all that it needs in the cache.
        disk_cache.store(name, True)
        if not workers.has_any():
            workers.start_ahead(compiler.__name__, outliner.__name__)
        prefetch.begin(functools.partial(_look_ahead, arch), needs_cling=True)


def _look_ahead(arch: str) -> None:
    prefetch.wait()
    with session.lock:
        background.catch_up()
        _index(_environment(arch), ()).look_ahead(session.chunks)


def index(arch: str, levels: tuple[tuple[Chunk, Level], ...] = ()) -> Index:
    """Gives the index of the whole journal for the GPU `arch`, such as "90", after adding all that is new.

    The chunks in `levels` see fewer of the processor's macros.
    """
    prefetch.wait()
    with session.lock:
        background.catch_up()
        current = _index(_environment(arch), levels)
        current.catch_up(session.chunks)
    return current


def examine(source: str, header_texts: list[bytes], *, without: str = "") -> tuple[File, list[str]]:
    """Gives the outline and the errors of C++ that cppyy is yet to be given.

    The offsets are into `source` as it is written. `header_texts` has the contents of its own headers, for the key of
    the disk cache. Chunks from the files whose names start with `without` are left out of its context.
    """
    state = journal.digest(), intrinsics.declared_types(), settings.current, cling.added_include_dirs()
    name = disk_cache.key("examine", source, header_texts, without, state)
    return disk_cache.remembered(name, lambda: _examine(source, without))


def _prepared(source: str, *, hidden: Set[str] = frozenset()) -> tuple[Index, PreprocessedChunk, PreprocessedChunk]:
    """Gives the index, a chunk with the source's headers and macros, and a chunk with the source as it is written.

    To keep the offsets, only the directives go through the preprocessor. libclang is then given the macros that the
    rest needs, other than the `hidden` ones, and expands them itself.
    """
    known, text = index(compiler.usual_arch()), lexer.decode(source)
    directives = lexer.readable("\n".join(line[0] for line in lexer.directives(text)))
    folders = tuple(cling.added_include_dirs())
    chunk = Chunk(directives, ("", 1), "cppdef", {}, shown_as=("<examined>", 1), include_dirs=folders)
    with journal.keeping_no_copies():
        (included,), state = known.flattener.flatten([chunk], known.state)
    own = {name for name, _ in lexer.macros(text)}
    macros = {name: line for name, line in state.macros.items() if name not in own}
    earlier = {name: known.state.macros[name] for name in own & known.state.macros.keys() - hidden}
    front = replace(included, file=File(included.file.text + _needed(macros | earlier, text)), fault="")
    written = replace(included, file=File(include_directives.blanked(text)), fault="")
    written.file.identifiers = lexer.identifiers(text)  # Its directives have identifiers too.
    return known, front, written


def _examine(source: str, without: str) -> tuple[File, list[str]]:
    known, front, written = _prepared(source)
    selected = known.select(front.identifiers | written.identifiers)
    before = [chunk for chunk in selected if not without or not chunk.origin.file.startswith(without)]
    (_, outlined), errors = context.outlined(before, [front, written], known.environment, from_cling=True)
    outlined.file.text = lexer.decode(source)
    return outlined.file, [error.message for error in errors]


def references(
    source: str, identifiers: Set[str], *, without: str
) -> tuple[list[name_references.Reference], list[outliner.ParseError], list[Declaration]]:
    """Gives the references to some identifiers in C++ that cppyy is yet to be given, and its errors.

    The source takes the place of the journal's text from the files whose names start with `without`, though the headers
    which that text includes stay. The third result has the journal's other declarations.
    """

    def is_outside(file: File, offset: int) -> bool:
        return not file.stretch_at(offset).file.startswith(without)

    def only_its_headers(chunk: PreprocessedChunk) -> PreprocessedChunk:
        kept = (each for each in chunk.file.stretches if is_outside(chunk.file, each.start))
        return replace(chunk, file=File("".join(chunk.file.text[each.start : each.end] for each in kept)))

    known, front, written = _prepared(source, hidden={name for name, _ in lexer.macros(source)})
    selected = known.select(front.identifiers | written.identifiers)
    before = [only_its_headers(chunk) if chunk.origin.file.startswith(without) else chunk for chunk in selected]
    if "include" in source:
        (front,), _ = context.parse(before, [front], known.environment, from_cling=True)
    outside = [d for chunk in (*known.chunks, front) for d in chunk.file.declarations if is_outside(d.file, d.start)]
    return *context.references([*before, front], written, identifiers, known.environment), outside


def _needed(macros: Macros, text: str) -> str:
    """Gives the definitions of the macros that a text uses, directly or through others."""
    lines: Macros = {}
    pending = lexer.identifiers(text)
    while names := (pending & macros.keys()) - lines.keys():
        lines |= {name: macros[name] for name in names}
        pending = set().union(*(lexer.identifiers(macros[name]) for name in names))
    return "".join(f"{line}\n" for name, line in lines.items() if line != f"#define {name} {name}")
