"""Lets the disk cache know a piece again when the script that has it has moved, or has other lines around it."""

import re
from collections.abc import Iterable, Sequence

from cppyy_cuda import disk_cache
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.frontend.outline.model import File
from cppyy_cuda.frontend.preprocess import include_dependencies, toolchain
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk

WORTH_KEEPING = 1 << 14  # A shorter text is parsed and compiled in next to no time.
_WIDTH = 400
_TELLS_ITS_PLACE = re.compile(r"\b(?:__FILE__|__LINE__|CPPYY_CUDA_ASSERT|exit|_Exit|quick_exit|abort|__throw_\w+)\b")
_ASKS_FOR_THE_CALLERS = {"source_location", "__builtin_FILE", "__builtin_LINE"}


def _directives(files: Iterable[str]) -> re.Pattern[str]:
    names = "|".join(re.escape(quote(file)) for file in sorted(set(files)))
    return re.compile(rf"#line \d+ (?:{names})\n")


def of_one_width(text: str, script: str) -> str:
    """Pads each directive that names the script, so that no offset depends on its name."""
    if len(text) < WORTH_KEEPING:
        return text
    return _directives([script]).sub(lambda found: "\n".ljust(_WIDTH - len(found[0])) + f"\n{found[0]}", text)


def _blanked(text: str, scripts: Iterable[str]) -> bytes:
    return include_dependencies.digest(
        re.sub(r"\n *\n#line\n", "\n", _directives(scripts).sub("#line\n", text)).encode("latin-1")
    )


def key_of_text(text: str, chunks: Sequence[PreprocessedChunk]) -> bytes | None:
    """Gives None if the compiled code could hold a place in a script."""
    scripts = [chunk.origin.file for chunk in chunks]
    if not chunks or any(chunk.identifiers & _ASKS_FOR_THE_CALLERS for chunk in chunks):
        return None
    for directive in _directives(scripts).finditer(text):
        end = text.find("\n#line ", directive.end() - 1)
        if _TELLS_ITS_PLACE.search(text, directive.end(), end if end >= 0 else len(text)):
            return None
    return _blanked(text, scripts)


def _identity(chunk: PreprocessedChunk) -> bytes:
    return _blanked(chunk.file.text, [chunk.origin.file])


def _name(chunk: PreprocessedChunk) -> str:
    return disk_cache.key("outline", _identity(chunk), chunk.standard_headers, toolchain.identity())


def is_known(chunk: PreprocessedChunk) -> bool:
    return len(chunk.file.text) >= WORTH_KEEPING and disk_cache.has(_name(chunk))


def remember_outline(chunk: PreprocessedChunk, before: Sequence[PreprocessedChunk], surroundings: object) -> None:
    if not chunk.fault:
        context = [*map(_identity, before), surroundings]
        disk_cache.store(_name(chunk), (context, len(chunk.file.text), chunk.file, chunk.needs_everything))


def recall_outline(
    chunk: PreprocessedChunk, before: Sequence[PreprocessedChunk], surroundings: object
) -> tuple[File, bool] | None:
    """Gives the outlined file, and whether it needs every standard header."""
    entry = disk_cache.load(_name(chunk))
    if entry is None or entry[:2] != ([*map(_identity, before), surroundings], len(chunk.file.text)):
        return None
    file: File = entry[2]
    file.moved_to(chunk.file.text)
    return file, entry[3]
