"""Says whether compiled C++ from the disk cache is still what a compile would give now.

What is known before a compile goes into the cache's key, by `surroundings`. What only the compile finds out, such as
the headers that were read, is stored with the entry as `Dependencies` and tested when the entry is loaded, much as
make treats a compiler's dependency file.
"""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass

import clang
import cppyy

from cppyy_cuda import disk_cache, settings
from cppyy_cuda.cuda_cpp import library
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.preprocess import include_dependencies, preprocessor, standard_library
from cppyy_cuda.frontend.preprocess.include_dependencies import IncludeDependencies
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.unseen import background
from cppyy_cuda.frontend.unseen.interference import Interference
from cppyy_cuda.marshal import binaries, elf
from cppyy_cuda.marshal.binaries import SourceFile
from cppyy_cuda.nvrtc import compiler, symbols
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite.unit import Unit

_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "EXTRA_CLING_ARGS", "CLING_STANDARD_PCH")


@functools.cache
def _tools() -> tuple[object, ...]:
    files = [cppyy.__file__, clang.__file__]
    return (
        [(path, disk_cache.stamp(path)) for path in files],
        list(map(os.environ.get, _VARIABLES)),
        compiler.identity(),
        preprocessor.identity(),
    )


def surroundings() -> tuple[object, ...]:
    """Gives the state of the session that any compile depends on, for a key: the tools, the C++ and the settings."""
    background.catch_up()
    return (
        _tools(),
        journal.digest(),
        journal.started_late(),
        library.current().key if session.cuda_chunks else None,
        [[source.digest for source in each.files] for each in session.libraries],
        cling.added_include_dirs(),
        settings.current,
    )


@dataclass(frozen=True)
class Dependencies:
    """The files and other facts that a kernel's units were compiled from."""

    of_chunks: tuple[tuple[int, IncludeDependencies], ...]  # Each has the position of its chunk in the journal.
    of_sources: tuple[IncludeDependencies, ...]
    bindings: tuple[tuple[SourceFile, tuple[str, ...], object], ...]  # Each file has its symbols and `_binding_of`.
    standard_folders: tuple[tuple[str, object], ...]
    interference: Interference

    @staticmethod
    def of(
        units: Sequence[Unit], chunks_of_journal: Sequence[PreprocessedChunk], interference: Interference
    ) -> "Dependencies":
        """Records the dependencies of these units. Every chunk of the journal counts, as any may define a macro."""
        of_sources = [chunk for unit in units if not unit.from_cling for chunk in unit.chunks]
        symbols_of = {unit.source_file: _symbols_of(unit) for unit in units if unit.source_file}
        return Dependencies(
            tuple(
                (at, chunk.include_deps)
                for at, chunk in enumerate(chunks_of_journal)
                if chunk.include_deps != IncludeDependencies({})
            ),
            tuple(chunk.include_deps for chunk in of_sources),
            tuple((file, names, _binding_of(file, names)) for file, names in symbols_of.items()),
            standard_library.stamps({folder for unit in units for folder in unit.library.folders}),
            interference,
        )

    def hold(self) -> bool:
        """Says whether all of them are as they were. A file that cannot be read counts as changed."""
        try:
            return (
                all(
                    at < len(session.chunks) and _holds_for_chunk(read, session.chunks[at])
                    for at, read in self.of_chunks
                )
                and all(read.holds_on_disk() for read in self.of_sources)
                and all(_binding_of(file, names) == was for file, names, was in self.bindings)
                and all(disk_cache.stamp(path) == stamp for path, stamp in self.standard_folders)
                and not self.interference.influence()
            )
        except (OSError, CompileError):
            return False


def _symbols_of(unit: Unit) -> tuple[str, ...]:
    return tuple(sorted({symbols.on_host(each.symbol) for each in unit.kept if each.symbol and not each.internal}))


def _binding_of(file: SourceFile, names: Sequence[str]) -> object:
    """Gives a value that changes with a file's binary, or when Cling or that binary gets a symbol from another."""
    library = file.library()
    if library is None:
        return file.binary()
    homes = {(name, home) for name in names for home in (binaries.exporting(name), binaries.bound_by(library, name))}
    others = ((name, home) for name, home in homes if home not in ("", library.path) and not binaries.is_standard(home))
    return library.digest, sorted((name, other.digest) for name, home in others if (other := elf.library_from(home)))


def _holds_for_chunk(read: IncludeDependencies, chunk: Chunk) -> bool:
    if read.directory not in (None, chunk.directory) or not read.finds_the_same_files():
        return False
    return all(
        include_dependencies.digest(journal.header_text(path, chunk.time_ns)) == was
        for path, was in read.digests.items()
    )
