"""The macros that say what the processor is, and how many of them a chunk is preprocessed with.

Code sees the host's, so that it takes the branches that it took there. A branch for x86 may have intrinsics or assembly
that the device cannot compile. The link then lowers the `Level` of the files that test these macros, and every chunk
that reads one of those files takes the library's portable branch.
"""

import enum
import functools
import re
from collections.abc import Iterator, Mapping

from cppyy_cuda import disk_cache
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.preprocess import preprocessor
from cppyy_cuda.frontend.preprocess.facts import Fact
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.reflect import cling

_OF_THE_ARCHITECTURE = re.compile(
    r"__(?:x86_64|amd64|k8|code_model_\w+|SEG_[FG]S|REGISTER_PREFIX|NO_MATH_INLINES|GCC_ASM_FLAG_OUTPUTS|ATOMIC_HLE_\w+"
    r"|CET|GCC_HAVE_SYNC_COMPARE_AND_SWAP_[1248])(?:__)?"
)
_OF_EVERY_X86_64 = frozenset("__MMX__ __MMX_WITH_SSE__ __SSE__ __SSE_MATH__ __SSE2__ __SSE2_MATH__ __FXSR__".split())


class Level(enum.IntEnum):
    """How far a chunk is from seeing the host's processor."""

    HOST = 0
    SCALAR = 1  # It sees an x86-64 with no vectors and no other extension.
    PORTABLE = 2  # It sees no processor that it knows.


Levels = Mapping[Place, Level]  # A key is the start of a file, or of a chunk's own text.


def extensions() -> Fact[frozenset[str]]:
    """Gives the fact of which macros this machine's instruction sets add to those of every x86-64."""
    with open("/proc/cpuinfo") as processors:  # Machines may share the disk cache.
        flags = next((line for line in processors if line.startswith("flags")), "")
    key = disk_cache.key("extensions", flags, preprocessor.identity())
    return Fact(key, functools.partial(preprocessor.macros_of_the_processor, cling.standard()))


@functools.cache
def of_extensions() -> frozenset[str]:
    """Gives the names of the macros of this machine's instruction sets, such as `__SSE2__` and `__AVX2__`."""
    return _OF_EVERY_X86_64 | extensions().value()


def is_of_every_x86_64(name: str) -> bool:
    """Says whether a macro names the x86-64 architecture or its baseline instruction sets, without running g++."""
    return name in _OF_EVERY_X86_64 or bool(_OF_THE_ARCHITECTURE.fullmatch(name))


def is_hidden(name: str, level: Level) -> bool:
    """Says whether a predefined macro is undefined at a level."""
    is_of_architecture = level >= Level.PORTABLE and _OF_THE_ARCHITECTURE.fullmatch(name)
    return bool(is_of_architecture) or level >= Level.SCALAR and name in of_extensions()


def level_of(chunk: PreprocessedChunk, levels: Levels) -> Level:
    """Gives the level for a chunk, from the files that it read with the host's macros."""
    places = [chunk.origin, *(Place(path, 1) for path in chunk.include_deps.digests)] if levels else []
    return max((levels.get(place, Level.HOST) for place in places), default=Level.HOST)


def lower_levels(chunk: PreprocessedChunk, levels: Levels) -> Iterator[tuple[Place, str, Level]]:
    """Gives each file of a chunk that names a macro which it still sees, its text, and the level that hides that."""
    current = level_of(chunk, levels)
    for place, text in chunk.written_files():
        names = [name for name in lexer.masked_identifiers(text) if name[:2] == "__" and not is_hidden(name, current)]
        if lower := [level for level in Level if any(is_hidden(name, level) for name in names)]:
            yield place, text, lower[0]
