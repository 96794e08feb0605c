"""Asks Cling whether a macro or a declaration comes from C++ that cppyy was given before we were imported.

Names come in, and those that have such an origin go out. Cling tells the file or the numbered input of each, which is
compared with what the journal has. The device cannot have that code, so callers refuse with `advice`.
"""

import os
import re
from collections.abc import Iterable, Mapping

from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.paths import real_path
from cppyy_cuda.reflect import cling, inventory
from cppyy_cuda.reflect.cuda import intrinsics
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk
from cppyy_cuda.reflect.session import session


def advice(name: str) -> str:
    """Gives the message that refuses a kernel because of `name`, which is unseen, and says what to do."""
    of_root = " If it is one of ROOT's own, include its header." if host.knows_unincluded_headers else ""
    return (
        f"cppyy_cuda has not seen the source of {name}: it was defined before cppyy_cuda was imported. "
        f"Put `import cppyy_cuda` before the first C++ that cppyy is given, and restart Python.{of_root}"
    )


def macros_of_cling(names: Iterable[str]) -> set[str]:
    """Gives those names that are macros in Cling, less reserved names and our own placeholders for CUDA's variables."""
    return cling.macros_among(name for name in names if name[0] != "_" and name not in intrinsics.VARIABLES)


def is_unseen(file: str, known: frozenset[str]) -> bool:
    """Says whether the `file` that Cling names for a macro or a declaration is the user's unseen input.

    `known` has the real paths of the headers that the journal has read. Standard headers, the host's own headers and
    ours never count.
    """
    if number := re.fullmatch(r"input_line_(\d+)", file):
        return host.inputs_at_start < int(number[1]) < cling.first_input()
    if not os.path.isabs(file):  # Cling keeps such a name, and the working directory may have changed since.
        directories = {chunk.directory for chunk in session.chunks}
        paths = {real_path(os.path.join(directory, file)) for directory in directories}
        if any(map(cling.has_read, paths & known)):
            return False
    if not os.path.isfile(file):  # A `#line` has given this name, or a module that was built elsewhere.
        return not os.path.isabs(file) and not any(file in chunk.source for chunk in session.chunks)
    path = real_path(file)
    is_installed = headers.is_under(path, (*host.header_dirs(), journal.PACKAGE))
    return not (is_installed or path in known or headers.system().is_standard(file))


def files_of(chunks: Iterable[PreprocessedChunk]) -> frozenset[str]:
    """Gives the real paths of the headers that were read for these chunks."""
    return frozenset(real_path(path) for chunk in chunks for path in chunk.include_deps.digests)


def defined_elsewhere(names: Iterable[str], chunk: PreprocessedChunk) -> set[str]:
    """Gives the macros that Cling has from earlier input, or from a header that the chunk has not read."""
    known, places = files_of([chunk]), inventory.files_of_macros(name for name in names if name[0] != "_")
    return {name for name, file in places.items() if is_unseen(file, known)}


def is_defined_in(chunks: Iterable[Chunk], macro: str) -> bool:
    """Says whether the text of a chunk or of its headers may define the macro."""
    definition = re.compile(rf"define\s+{macro}\b".encode())
    return any(definition.search(text) for chunk in chunks for text in chunk.texts)


def empty_in_cling(macros: Mapping[str, str]) -> set[str]:
    """Gives the macros that are empty in Cling, though their lines in `macros` have a number or an operator.

    Cling tells no place for an empty macro, so this is the only sign that it has another definition than ours.
    """
    bodies = {name: line.partition(f" {name} ")[2] for name, line in macros.items() if name[0] != "_"}
    filled = [name for name, body in bodies.items() if re.search(r"(?<!\w)\d|[^\w\s(),]", body)]
    return {name for name, value in cling.macro_values(filled).items() if not value}
