"""Recovers what cppyy was given before we were imported.

The inputs' texts come from Cling's buffers, and chunks go out. A plain include becomes an ordinary chunk. Any other
string is never compiled for the device, so all that matters is to refuse the kernels that it may affect.
`interference.py` does that for what has a name. A string that can act with no name, or that may change a header,
becomes a faulty chunk, which the index selects as it would any other.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import replace

from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.frontend.preprocess import standard_headers
from cppyy_cuda.frontend.unseen import unseen_input
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.paths import working_directory
from cppyy_cuda.reflect import cling, input_buffers, inventory
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.inventory import Text
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Chunk

_DIRECTORY = working_directory()  # Cling does not tell which it was in.
_END_OF_START = "namespace __cppyy_internal { struct Sep; }"
# These start calls, helpers and dictionaries.
_WRITTEN_BY_CPPYY = re.compile(
    r"#pragma clang diagnostic push$|__attribute__\(\(used\)\)|namespace _+cppyy_internal"
    r'|#include [<"](?:CPyCppyy/|Python\.h)|#line 1 ".* dictionary '
)
_STATEMENTS = "void __cling_Un1Qu3"  # Cling wraps those of a `cppexec` in a function, whose name starts with this.
_AS_C = re.compile(r'extern "C" \{\n(.*)\n\}')  # This is what `c_include` gives Cling.
# This finds an operator, an explicit specialisation, and anything that is added to `std`.
_ACTS_UNNAMED = re.compile(
    r"\boperator\b|\btemplate\s*<\s*>|\bnamespace\s+std\s*[{:]|\b(?:struct|class|constexpr[^;=(]*)\s+(?:::\s*)?std\s*::"
)


def _chunk(source: str, name: str) -> Chunk:
    return journal.unwitnessed(source, f"<the include of {name}>", inventory.start_of_cppyy_ns(), _DIRECTORY)


def _numbers_since_the_start(texts: Mapping[str, Text]) -> range:
    """Gives the numbers of the inputs between cppyy's own start, which ends with a marker, and our import."""
    numbers = range(host.inputs_at_start + 1, cling.first_input())
    marked = (n for n in numbers if (text := texts.get(f"input_line_{n}")) and text.first_line == _END_OF_START)
    return range(max(marked, default=host.inputs_at_start) + 1, numbers.stop)


@functools.cache
def _texts_by_name() -> dict[str, Text]:
    return {text.name: text for text in inventory.texts()}


@functools.cache
def _inputs() -> list[str | None]:
    """Gives the inputs before our import that cppyy did not write itself, with None for one that cannot be read."""
    texts = _texts_by_name()
    numbered = (texts.get(f"input_line_{number}") for number in _numbers_since_the_start(texts))
    inputs = [text for text in numbered if text and not _WRITTEN_BY_CPPYY.match(text.first_line)]
    sources = input_buffers.sources(inputs)
    return [sources.get(text.name) for text in inputs]


def _sole_include(source: str) -> str | None:
    """Gives the header's name if the input is all that `include` or `c_include` writes."""
    include = include_directives.sole(as_c[1] if (as_c := _AS_C.fullmatch(source)) else source)
    return include.name if include else None


def had_strings() -> bool:
    """Says whether there was input of the user's other than a plain include or statements."""
    return not all(source and (source.startswith(_STATEMENTS) or _sole_include(source)) for source in _inputs())


def may_have_counted() -> bool:
    """Says whether `__COUNTER__` may have been used in a string, or in input that Cling rejected and has dropped."""
    texts = _texts_by_name()
    has_gaps = any(f"input_line_{number}" not in texts for number in _numbers_since_the_start(texts))
    return has_gaps or any(source is None or "__COUNTER__" in source for source in _inputs())


def _needs_its_text(source: str) -> bool:
    """Says whether an input brings a header, or can change other code without any name of its own being used."""
    own_headers = {include.name for include in include_directives.named(source)}.difference(standard_headers.ALL)
    return bool(_sole_include(source) or own_headers or _ACTS_UNNAMED.search(source))


def _as_faulty(source: str) -> Chunk:
    """Gives a string as a chunk that refuses the kernels which select it. Its directives take effect."""
    fault = unseen_input.advice(f"`{' '.join(source.split())[:80]}`")
    return replace(_chunk(source, "a string"), fault=fault, is_overheard=True)


def _undefining(source: str) -> list[Chunk]:
    """Gives a faulty chunk for each `#undef`, so that code which uses or tests that macro is refused."""
    names = dict.fromkeys(name for name, line in lexer.macros(source) if re.match(r"\W*undef\b", line))
    return [replace(_chunk(f"#undef {n}", "a string"), fault=unseen_input.advice(f"the macro {n}")) for n in names]


def chunks() -> list[Chunk]:
    """Gives the chunks for the user's inputs from before our import.

    If any needs its text then all do, as one string may declare the types or the macros of another.
    """
    sources = [source for source in _inputs() if source is not None]
    if len(sources) < len(_inputs()):
        return [journal.refusing_all(unseen_input.advice("some C++"))]
    needs_texts = any(_needs_its_text(source) for source in sources if not source.startswith(_STATEMENTS))
    recovered = []
    for source in sources:
        if source.startswith(_STATEMENTS) or not needs_texts:
            recovered += _undefining(source)
            continue
        chunk = _chunk(source, name) if (name := _sole_include(source)) else _as_faulty(source)
        first = next(iter(chunk.headers), None)
        if not (name and first and headers.is_under(first, host.header_dirs())):
            recovered.append(chunk)
    return recovered
