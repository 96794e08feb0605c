"""Finds the source file that defines a symbol. A file's words only say where to look first, and its outline decides."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.libraries import source_chunks, sources
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.reflect.session import session

MOST_FILES_TRIED = 24
_COMMENT = re.compile(lexer.COMMENT, re.DOTALL)
_LONG_PART = 3
_ONLY_USED, _IN_ANOTHER_SCOPE, _PERHAPS, _LIKELY, _AS_A_MEMBER = range(5)
_ENDS_IN_A_WORD = re.compile(r"\w")
_UNINDENTED_HEAD = re.compile(r"(?!extern\b|return\b)(?:\w[^;=(]*)?")
_HEAD_GOES_ON = re.compile(r"[^;{=]*[{=]|\s*(?:\[[^;]*)?;|\s*\([\w\s,]*\)\s*\w")
_BODY_FOLLOWS = re.compile(r"\s*\((?:[^(){};]|\([^(){};]*\))*\)[\w\s]*\{")
_OWNER = re.compile(r"\b(\w+)\s*(?:<.*>)?\s*::\s*~?$")
_OPERATOR = re.compile(r"operator\b(\W*)")


class _Sought(NamedTuple):
    word: str
    pattern: str  # This finds its name, which for an operator is more than the word.
    scope: str
    types: frozenset[str]  # These are the words of its parameters.


class SourceDefinition(NamedTuple):
    source: Source
    declaration: Declaration


def chunk_of(source: Source, arch: str) -> PreprocessedChunk:
    return source_chunks.chunk_of(source, sources.environment(source, arch))


@functools.lru_cache(maxsize=2)
def _texts(added: tuple[Source, ...]) -> dict[Source, str]:
    """Gives each file that is compiled by itself, with the text of those that it includes."""
    by_path = {source.path: source for source in added}
    texts = {}
    for source in sources.without_parts(added):
        parts = (by_path[path].text for path in sorted(source.included_sources) if path in by_path)
        texts[source] = "\n".join([source.text, *parts])
    return texts


def with_headers(source: Source) -> str:
    """Gives a file and its own headers as they are written."""
    own = journal.own_headers(source.text, os.path.dirname(source.path), more=source.include_dirs)
    return "\n".join([source.text, *(text.decode("latin-1") for text in own.values())])


@functools.lru_cache(maxsize=4096)
def _identifiers_with_headers(source: Source) -> set[str]:
    return lexer.masked_identifiers(_COMMENT.sub(" ", with_headers(source)))


def _fewest_parts(name: str, identifiers: set[str]) -> int | None:
    """Says into how few of these words a name can be cut, as a macro may paste it together."""
    counts = {0: 0}
    for start in range(len(name)):
        if start in counts:
            ends = [end for end in range(start + 1, len(name) + 1) if name[start:end] in identifiers]
            for end in ends:
                counts[end] = min(counts.get(end, len(name)), counts[start] + 1)
            if name[start] == "_":
                counts[start + 1] = min(counts.get(start + 1, len(name)), counts[start])
    return counts.get(len(name))


def _files_that_may_paste(name: str, texts: dict[Source, str]) -> list[Source]:
    """Gives the files whose macros or headers may make a name that their own text lacks, the likeliest first."""
    parts = [part for part in name.split("_") if len(part) >= _LONG_PART]
    ranked: list[tuple[int, int, int, Source]] = []
    for source, text in texts.items():
        if all(part not in text for part in parts[-2:]) or name in text:
            continue
        own = lexer.masked_identifiers(text)
        ending = max((len(word) for word in own if name.endswith(word)), default=0)
        is_in_path = sum(part in source.path for part in parts)
        ranked.append((-sum(part in text for part in parts) - is_in_path, -ending, len(ranked), source))
    counted = [(_fewest_parts(name, _identifiers_with_headers(row[-1])), row[-1]) for row in sorted(ranked)[:100]]
    return [source for count, source in counted if count]


def _likelihood(text: str, sought: _Sought) -> int:
    """A definition has its class or its type before its name, or starts an unindented line. No semicolon follows."""
    best = _ONLY_USED
    for use in re.finditer(sought.pattern, text):
        before = text[text.rfind("\n", 0, use.start()) + 1 : use.start()][-200:]
        if _ENDS_IN_A_WORD.search(before[-1:]):
            continue
        owner = _OWNER.search(before) if "::" in before else None
        is_elsewhere = owner is not None and owner[1] != sought.scope  # Its owner may be a macro or an alias, though.
        if not before[:1].isspace():
            best = max(best, _IN_ANOTHER_SCOPE if is_elsewhere else _PERHAPS)
        if not _HEAD_GOES_ON.match(text, use.end()):
            continue
        if is_elsewhere:
            best = max(best, _IN_ANOTHER_SCOPE)
        elif owner:
            return _AS_A_MEMBER
        elif _UNINDENTED_HEAD.fullmatch(before) or _BODY_FOLLOWS.match(text, use.end()):
            best = _LIKELY
    return best


@functools.lru_cache(maxsize=4096)
def _mentioning(sought: _Sought, added: tuple[Source, ...]) -> list[tuple[int, Source]]:
    """Gives each file with its likelihood, the likeliest first. The names of its scope and its types break ties."""
    texts = _texts(added)

    def rank(row: tuple[int, Source]) -> tuple[int, ...]:
        likelihood, source = row
        text, name = texts[source], os.path.basename(source.path)
        lacking = sum(word not in text for word in sought.types)
        return -likelihood, sought.scope not in name, lacking, sought.scope not in text

    return sorted(
        ((_likelihood(text, sought), source) for source, text in texts.items() if sought.word in text), key=rank
    )


def _sought(symbol: str) -> _Sought:
    *scopes, name = symbols.short(symbol).split("::")
    scope, types = "".join(scopes[-1:]), frozenset(lexer.identifiers(cling.demangle(symbol).partition("(")[2]))
    if sign := _OPERATOR.match(name):
        return _Sought("operator", r"operator\s*" + r"\s*".join(map(re.escape, sign[1].strip())), scope, types)
    return _Sought(name.lstrip("~"), rf"{re.escape(name.lstrip('~'))}(?!\w)", scope, types)


def _likeliest(symbol: str) -> list[Source]:
    found = _mentioning(_sought(symbol), tuple(session.sources.values()))
    return [source for likelihood, source in found[:1] if likelihood >= _LIKELY]


def _candidates(symbol: str) -> Iterator[Source]:
    sought, added = _sought(symbol), tuple(session.sources.values())
    mentioning = _mentioning(sought, added)
    if symbols.is_standard(symbol):  # A library has it only if it plainly defines its own.
        yield from (
            source for likelihood, source in mentioning[:2] if likelihood >= (_AS_A_MEMBER if sought.scope else _LIKELY)
        )
        return
    yield from (source for likelihood, source in mentioning if likelihood > _ONLY_USED)
    # It may be indented in a class or a namespace, or a macro may paste its name together.
    others = [source for likelihood, source in mentioning if likelihood == _ONLY_USED][:MOST_FILES_TRIED]
    yield from (source for source in others if not source.is_c)
    yield from _files_that_may_paste(sought.word, _texts(added))[:MOST_FILES_TRIED]
    yield from others
    yield from (part for part in sources.whole_too(added) if sought.word in part.text)


def _defines(found: Declaration, symbol: str) -> bool:
    if not isinstance(found, FunctionDefinition | VariableDefinition):
        return False
    if isinstance(found, FunctionDefinition) and not found.templated and not found.exported and not found.owner:
        return False
    if found.templated:  # It may be instantiated explicitly.
        return found.name.partition("<")[0] == symbols.base_name(symbol) and "<" in cling.demangle(symbol)
    if isinstance(found, VariableDefinition) and found.internal:
        return False
    # A constructor or destructor has several symbols, which read the same.
    return symbols.as_written(cling.demangle(found.symbol)) == symbols.as_written(cling.demangle(symbol))


def find(symbol: str, arch: str) -> SourceDefinition | None:
    """Raises the fault of a file that could not be read, if no other file has the definition."""
    faults: list[str] = []
    name = symbols.base_name(symbol).lstrip("~")
    for source in _candidates(symbol):
        chunk = chunk_of(source, arch)
        if chunk.fault and name in source.text:
            faults.append(chunk.fault)
        for found in chunk.file.declarations:
            is_named = name.startswith("operator") or name in found.name
            if is_named and _defines(found, symbol) and found not in source_chunks.overridden(chunk):
                if not found.templated or found.place.file == source.path:
                    return SourceDefinition(source, found)
    if faults and not symbols.is_standard(symbol):
        raise CompileError(faults[0])
    return None


def find_all(wanted: Sequence[str], arch: str) -> dict[str, SourceDefinition | None]:
    """Reads the likeliest file for each symbol first, and those side by side."""
    likeliest = {source for symbol in wanted for source in _likeliest(symbol)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(source_chunks.chunk_of, likeliest, [sources.environment(source, arch) for source in likeliest]))
    return {symbol: find(symbol, arch) for symbol in wanted}


def _left_undefined(declarations: Sequence[Declaration], identifiers: set[str]) -> set[str]:
    kept, _ = reachability.reached(declarations, identifiers)
    declared = {found.name for found in kept if found.kind == Kind.PROTOTYPE and found.identity and not found.scopes}
    return declared - {found.name for found in kept if found.kind == Kind.FUNCTION} - reachability.CUSTOMARY


def called_in_c(declarations: Sequence[Declaration], identifiers: Iterable[str], arch: str) -> list[Source]:
    """Gives the C files that some code leads to. C has no overloads, so names tell that with no link."""
    if not any(source.is_c for source in session.sources.values()):
        return []
    found: dict[Source, None] = {}
    asked: set[str] = set()
    names = _left_undefined(declarations, set(identifiers))
    while names := {name for name in names - asked if not symbols.is_standard(name)}:
        asked |= names
        in_c = [name for name in sorted(names) if any(source.is_c for source in _likeliest(name))]
        try:
            definitions = [definition for definition in find_all(in_c, arch).values() if definition]
        except CompileError:  # The link will say so, if the kernel does reach that file.
            break
        for source, declaration in definitions:
            chunk = chunk_of(source, arch)
            if source.is_c and not chunk.refusal():
                found[source] = None
                names = names | _left_undefined(chunk.file.declarations, {declaration.name})
    return list(found)
