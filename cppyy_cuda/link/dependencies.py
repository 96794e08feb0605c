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
from cppyy_cuda.frontend.preprocess import include_dependencies, preprocessor, standard_library
from cppyy_cuda.frontend.preprocess.include_dependencies import IncludeDependencies
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.unseen import background
from cppyy_cuda.frontend.unseen.interference import Interference
from cppyy_cuda.libraries import source_chunks
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.reflect import cling, linker_symbols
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
        [source.digest for source in session.sources.values()],
        cling.added_include_dirs(),
        settings.current,
    )


@dataclass(frozen=True)
class Dependencies:
    """The files and other facts that a kernel's units were compiled from."""

    of_chunks: tuple[tuple[int, IncludeDependencies], ...]  # Each has the position of its chunk in the journal.
    of_sources: tuple[IncludeDependencies, ...]
    weak_symbols: tuple[tuple[str, bool], ...]  # Each says whether the host's linker chose the weak definition.
    standard_folders: tuple[tuple[str, object], ...]
    interference: Interference

    @staticmethod
    def of(
        units: Sequence[Unit], chunks_of_journal: Sequence[PreprocessedChunk], interference: Interference
    ) -> "Dependencies":
        """Records the dependencies of these units. Every chunk of the journal counts, as any may define a macro."""
        of_sources = [chunk for unit in units if not unit.from_cling for chunk in unit.chunks]
        weak = {definition.symbol for chunk in of_sources for definition in source_chunks.weak_definitions(chunk)}
        return Dependencies(
            tuple(
                (at, chunk.include_deps)
                for at, chunk in enumerate(chunks_of_journal)
                if chunk.include_deps != IncludeDependencies({})
            ),
            tuple(chunk.include_deps for chunk in of_sources),
            tuple((symbol, linker_symbols.is_bound_weakly(symbol)) for symbol in sorted(weak)),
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
                and all(linker_symbols.is_bound_weakly(symbol) == was for symbol, was in self.weak_symbols)
                and all(disk_cache.stamp(path) == stamp for path, stamp in self.standard_folders)
                and not self.interference.influence()
            )
        except OSError:
            return False


def _holds_for_chunk(read: IncludeDependencies, chunk: Chunk) -> bool:
    if read.directory not in (None, chunk.directory) or not read.finds_the_same_files():
        return False
    return all(
        include_dependencies.digest(journal.header_text(path, chunk.time_ns)) == was
        for path, was in read.digests.items()
    )
