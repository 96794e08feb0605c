"""Says which of the added source files may define a symbol, from an index of each file's definitions.

A mangled name comes in, and files go out, which source_search.py has libclang confirm. A file is indexed when a name
that it has is first asked for. The index of its text as written finds most definitions. One that a macro or an included
file makes is only in the index of its preprocessed text, which costs a run of the preprocessor for each file.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cppyy_cuda import progress
from cppyy_cuda.cxx import lexer
from cppyy_cuda.libraries import definition_scanner, source_chunks, sources
from cppyy_cuda.libraries.definition_scanner import ScannedDefinition
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import linker_symbols
from cppyy_cuda.reflect.journal.records import Library, Source
from cppyy_cuda.reflect.session import session

_Definitions = Mapping[str, Sequence[ScannedDefinition]]  # These are by name.


class _Sought(NamedTuple):
    """A symbol as the index has it. `types` are the identifiers of its parameters."""

    name: str
    scope: str
    types: frozenset[str]

    @staticmethod
    def of(symbol: str) -> "_Sought":
        *scopes, name = symbols.short(symbol).split("::")
        types = frozenset(lexer.identifiers(linker_symbols.demangle(symbol).partition("(")[2]))
        return _Sought(definition_scanner.key_of(name), "".join(scopes[-1:]), types)

    def distance(self, definitions: _Definitions) -> tuple[bool, bool, int] | None:
        """Says how far the best of a file's definitions of this name is from being the one, or None if it has none."""
        named = definitions.get(self.name, ())
        return min(((d.is_doubtful, d.scope != self.scope, len(self.types - d.head)) for d in named), default=None)


def _by_name(text: str) -> _Definitions:
    definitions = defaultdict(list)
    for definition in definition_scanner.scan(text):
        definitions[definition.name].append(definition)
    return definitions


class _Index:
    """The index of some files. Its caches have at most an entry for each file or each name that was asked for."""

    def __init__(self, added: Sequence[Source]) -> None:
        by_path = {source.path: source for source in added}
        # A file that another includes is a part of that one, and only perhaps a unit too.
        self.texts = {
            source: "\n".join(
                [source.text, *(by_path[p].text for p in sorted(source.included_sources) if p in by_path)]
            )
            for source in (*sources.without_parts(added), *sources.standalone_parts(added))
        }
        self.as_written = functools.cache(lambda source: _by_name(self.texts[source]))
        self.ranked = functools.cache(self._rank)

    def _rank(self, sought: _Sought) -> list[tuple[tuple[bool, bool, int], Source]]:
        identifier = "operator" if sought.name.startswith("operator_") else sought.name
        having = (source for source, text in self.texts.items() if identifier in text)
        distances = ((sought.distance(self.as_written(source)), source) for source in having)
        return sorted(((distance, source) for distance, source in distances if distance), key=lambda pair: pair[0])


@functools.lru_cache(maxsize=1)
def _index_of(libraries: tuple[Library, ...]) -> _Index:
    """`libraries` is only the cache's key."""
    return _Index(list(session.sources.values()))


def _index() -> _Index:
    return _index_of(tuple(session.libraries))


def plainly_defining(symbol: str) -> list[Source]:
    """Gives the files whose text as written has a definition of a symbol's name in its scope, the best match first."""
    ranked = _index().ranked(sought := _Sought.of(symbol))
    sure = [(distance[2], source) for distance, source in ranked if distance[:2] == (False, False)]
    # Many files overload an operator, and only the types tell those apart.
    return [source for lacking, source in sure if lacking == sure[0][0] or not sought.name.startswith("operator_")]


@functools.lru_cache(maxsize=4096)
def _as_preprocessed(source: Source, environment: Environment) -> _Definitions:
    progress.step(f"indexing {source.name}")
    return _by_name(source_chunks.preprocessed_text(source, environment))


def candidates(symbol: str, arch: str) -> Iterator[Source]:
    """Gives every file that may define a symbol, the likeliest first. The later ones take longer to find."""
    if symbols.is_standard(symbol):  # A library has it only if it plainly defines its own.
        yield from plainly_defining(symbol)
        return
    index, sought = _index(), _Sought.of(symbol)
    yield from (source for distance, source in index.ranked(sought) if distance[:2] == (False, False))
    # The order only decides how soon the search ends. A macro pastes a name together from its parts.
    parts = [sought.name, sought.scope, *sought.name.split("_")]
    files = sorted(
        index.texts, key=lambda s: -sum((part in index.texts[s]) + (part in s.path) for part in parts if part)
    )
    size = 2 * (os.cpu_count() or 1)
    with ThreadPoolExecutor(size // 2) as pool:
        for batch in (files[at : at + size] for at in range(0, len(files), size)):
            indexed = pool.map(_as_preprocessed, batch, [sources.environment(source, arch) for source in batch])
            for source, definitions in zip(batch, indexed, strict=True):
                distance = sought.distance(definitions)
                if distance and not distance[0] or sought.distance(index.as_written(source)):
                    yield source
