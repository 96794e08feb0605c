"""Keys of the disk cache that stay the same when a script is moved, or when other lines are added around its C++.

Preprocessed text names the script and its lines in `#line` directives, so a plain hash would miss after any such edit.
The text comes in, and a hash of it with those directives blanked goes out. They are padded to one width first, so that
the offsets of a cached outline still hold. The outlines of large chunks are stored under such keys here, and NVRTC's
output in `rewrite/translation.py`. Text in which its own place matters, as with `assert` or `__LINE__`, gets no key.
"""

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
    """Pads each directive that names the file `script`, so that no offset depends on its name or line.

    A text that is too short to be cached is left as it is.
    """
    if len(text) < WORTH_KEEPING:
        return text
    return _directives([script]).sub(
        lambda directive: "\n".ljust(_WIDTH - len(directive[0])) + f"\n{directive[0]}", text
    )


def _blanked(text: str, scripts: Iterable[str]) -> bytes:
    return include_dependencies.digest(
        re.sub(r"\n *\n#line\n", "\n", _directives(scripts).sub("#line\n", text)).encode("latin-1")
    )


def key_of_text(text: str, chunks: Sequence[PreprocessedChunk]) -> bytes | None:
    """Gives a hash of a translation unit's `text` that ignores where its `chunks` are in their scripts.

    The result is None if the compiled code could hold such a place, as it does for an `assert` or `__LINE__`.
    """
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
    """Says whether the disk cache has an outline of this text, which may yet be from another context."""
    return len(chunk.file.text) >= WORTH_KEEPING and disk_cache.has(_name(chunk))


def remember_outline(chunk: PreprocessedChunk, before: Sequence[PreprocessedChunk], surroundings: object) -> None:
    """Stores a chunk's outline, unless it is faulty, with the chunks `before` it and its `surroundings`."""
    if not chunk.fault:
        context = [*map(_identity, before), surroundings]
        disk_cache.store(_name(chunk), (context, len(chunk.file.text), chunk.file, chunk.needs_everything))


def recall_outline(
    chunk: PreprocessedChunk, before: Sequence[PreprocessedChunk], surroundings: object
) -> tuple[File, bool] | None:
    """Gives the stored outline, and whether the chunk needs every standard header.

    The result is None unless it was stored with the same chunks `before` it and the same `surroundings`.
    """
    entry = disk_cache.load(_name(chunk))
    if entry is None or entry[:2] != ([*map(_identity, before), surroundings], len(chunk.file.text)):
        return None
    file: File = entry[2]
    file.moved_to(chunk.file.text)
    return file, entry[3]
