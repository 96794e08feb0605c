"""Recovers the headers that cppyy was told to include before we were imported.

Cling keeps no text that we can ask for, but tells the size and the first line of each input. That is all of an include,
which then becomes a chunk. An input of one other line becomes a faulty chunk. A longer `cppdef` cannot be recovered,
and then neither can the includes, as it may have changed what they mean.
"""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cppyy_cuda.cxx import include_directives
from cppyy_cuda.frontend.unseen import unseen_input
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.paths import real_path, working_directory
from cppyy_cuda.reflect import cling, inventory
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.inventory import Text
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk

_DIRECTORY = working_directory()  # Cling does not tell which it was in.
_END_OF_START = "namespace __cppyy_internal { struct Sep; }"
# These start calls, helpers, dictionaries, and statements, of which `Interference` finds those that matter.
_WRITTEN_BY_CPPYY = re.compile(
    r"#pragma clang diagnostic push$|__attribute__\(\(used\)\)|namespace _+cppyy_internal|void __cling_Un1Qu3"
    r'|#include [<"](?:CPyCppyy/|Python\.h)|#line 1 ".* dictionary '
)
_AS_C = 'extern "C" {{\n#include "{}"\n}}'  # This is what `c_include` gives Cling.


def _chunk(source: str, name: str) -> Chunk:
    return journal.unwitnessed(source, f"<the include of {name}>", inventory.start_of_cppyy_ns(), _DIRECTORY)


def _only_forwards(path: str, text: str) -> bool:
    """Says whether an installed header is just one include.

    The C library has such, without the notice that marks its own.
    """
    return headers.system().is_installed(path) and bool(include_directives.sole(text))


def _name_in_c_include(text: Text, files: Sequence[str]) -> str | None:
    """Gives the header that a `c_include` named, which is not on its first line, or None if that is ambiguous.

    The input's size tells the length of the name. Among the `files` that Cling has read, just one that no other
    includes must have a name of that length.
    """
    length = text.size - len(_AS_C.format("") + "\n")
    own = [path for path in files if os.path.isfile(path) and not headers.system().is_standard(path)]
    own = [path for path in own if not headers.is_under(real_path(path), host.header_dirs())]
    fitting = {path for path in own if len(path) == length or length > 0 and path[-length - 1 : -length] == "/"}
    if len(fitting) > 1:
        written = {path: Path(path).read_text("latin-1") for path in own}
        included = {include.name for text in written.values() for include in include_directives.named(text)}
        fitting = {path for path in fitting if path[-length:] not in included}
        fitting = {path for path in fitting if not _only_forwards(path, written[path])}
    return fitting.pop()[-length:] if len(fitting) == 1 else None


def _users_inputs(texts: Mapping[str, Text]) -> list[Text]:
    """Gives the inputs before our import that were not written by cppyy itself.

    cppyy's own start ends with a marker, and the code that it writes later starts in a few known ways.
    """
    numbered = (texts.get(f"input_line_{number}") for number in range(1, cling.first_input()))
    inputs = [text for text in numbered if text]
    start = max((at + 1 for at, text in enumerate(inputs) if text.first_line == _END_OF_START), default=0)
    start = max(start, sum(int(text.name.rpartition("_")[2]) <= host.inputs_at_start for text in inputs))
    return [text for text in inputs[start:] if not _WRITTEN_BY_CPPYY.match(text.first_line)]


def _is_whole(text: Text) -> bool:
    """Says whether an input's first line is all of it."""
    return text.size == len(text.first_line.encode()) + 1


def _chunk_of(text: Text, files: Sequence[str]) -> Chunk | None:
    """Gives None where not all of the input is known."""
    if _is_whole(text) and (include := include_directives.sole(text.first_line)):
        return _chunk(text.first_line, include.name)
    if _is_whole(text):
        fault = unseen_input.advice(f"`{text.first_line[:80]}`")
        return replace(_chunk(text.first_line, "a string"), fault=fault, headers={})
    if text.first_line == 'extern "C" {' and (name := _name_in_c_include(text, files)):
        return _chunk(_AS_C.format(name), name)
    return None


@functools.cache
def _texts_by_name() -> dict[str, Text]:
    return {text.name: text for text in inventory.texts()}


@functools.cache
def had_strings() -> bool:
    """Says whether there was input of the user's other than a plain include."""
    inputs = _users_inputs(_texts_by_name())
    return not all(_is_whole(text) and include_directives.sole(text.first_line) for text in inputs)


def chunks() -> list[Chunk] | None:
    """Gives the user's inputs from before our import as chunks, or none if no header is among them.

    The result is None if one cannot be read, since it may have changed what any header means.
    """
    texts = _texts_by_name()
    files = [os.path.join(_DIRECTORY, name) for name in texts if "input_line_" not in name]
    recovered = []
    for text in _users_inputs(texts):
        chunk = _chunk_of(text, files)
        if chunk is None:
            return None
        first = next(iter(chunk.headers), None)
        if first and headers.is_under(first, host.header_dirs()):
            continue
        recovered.append(chunk)
    # Strings matter here only for what they may have done to the headers.
    return recovered if any(include_directives.named(chunk.source) for chunk in recovered) else []
