"""Finds the source file that defines a symbol which the link has left undefined.

A mangled name comes in, and a `SourceDefinition` goes out. To outline every file of a library would take minutes, so a
textual search ranks the files by how much their use of the name looks like a definition. That only sets the order: the
files are then outlined one by one, and the outline decides.
"""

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
from cppyy_cuda.reflect import linker_symbols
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
    """What the textual search looks for.

    `identifier` is the unqualified name, and `scope` the class or namespace around it.
    """

    identifier: str
    pattern: str  # This finds its name, which for an operator is more than the identifier.
    scope: str
    types: frozenset[str]  # These are the identifiers of its parameters.


class SourceDefinition(NamedTuple):
    """The definition of a symbol, and the source file that has it."""

    source: Source
    declaration: Declaration


def chunk_of(source: Source, arch: str) -> PreprocessedChunk:
    """Gives a source file as an outlined chunk for the GPU `arch`, with the current settings."""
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
    """Says into how few of these identifiers a name can be cut, as a macro may paste it together."""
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
        ending = max((len(identifier) for identifier in own if name.endswith(identifier)), default=0)
        is_in_path = sum(part in source.path for part in parts)
        ranked.append((-sum(part in text for part in parts) - is_in_path, -ending, len(ranked), source))
    counted = [(_fewest_parts(name, _identifiers_with_headers(row[-1])), row[-1]) for row in sorted(ranked)[:100]]
    return [source for count, source in counted if count]


def _likelihood(text: str, sought: _Sought) -> int:
    """Rates how much the best use of a name in a text looks like its definition.

    A definition has its class or its type before its name, or starts an unindented line, and no semicolon follows.
    """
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
        lacking = sum(identifier not in text for identifier in sought.types)
        return -likelihood, sought.scope not in name, lacking, sought.scope not in text

    return sorted(
        ((_likelihood(text, sought), source) for source, text in texts.items() if sought.identifier in text), key=rank
    )


def _sought(symbol: str) -> _Sought:
    *scopes, name = symbols.short(symbol).split("::")
    scope, types = "".join(scopes[-1:]), frozenset(lexer.identifiers(linker_symbols.demangle(symbol).partition("(")[2]))
    if sign := _OPERATOR.match(name):
        return _Sought("operator", r"operator\s*" + r"\s*".join(map(re.escape, sign[1].strip())), scope, types)
    return _Sought(name.lstrip("~"), rf"{re.escape(name.lstrip('~'))}(?!\w)", scope, types)


def _likeliest(symbol: str) -> list[Source]:
    ranked = _mentioning(_sought(symbol), tuple(session.sources.values()))
    return [source for likelihood, source in ranked[:1] if likelihood >= _LIKELY]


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
    yield from _files_that_may_paste(sought.identifier, _texts(added))[:MOST_FILES_TRIED]
    yield from others
    yield from (part for part in sources.standalone_parts(added) if sought.identifier in part.text)


def _defines(declared: Declaration, symbol: str) -> bool:
    if not isinstance(declared, FunctionDefinition | VariableDefinition):
        return False
    if (
        isinstance(declared, FunctionDefinition)
        and not declared.templated
        and not declared.exported
        and not declared.owner
    ):
        return False
    if declared.templated:  # It may be instantiated explicitly.
        return declared.name.partition("<")[0] == symbols.base_name(symbol) and "<" in linker_symbols.demangle(symbol)
    if isinstance(declared, VariableDefinition) and declared.internal:
        return False
    # A constructor or destructor has several symbols, which read the same.
    return symbols.as_written(linker_symbols.demangle(declared.symbol)) == symbols.as_written(
        linker_symbols.demangle(symbol)
    )


def find(symbol: str, arch: str) -> SourceDefinition | None:
    """Gives the first definition of a mangled symbol among the added files, or None.

    Raises `CompileError` with the reason of a faulty file that has the name, if no other file has the definition.
    """
    faults: list[str] = []
    name = symbols.base_name(symbol).lstrip("~")
    for source in _candidates(symbol):
        chunk = chunk_of(source, arch)
        if chunk.fault and name in source.text:
            faults.append(chunk.fault)
        for declared in chunk.file.declarations:
            is_named = name.startswith("operator") or name in declared.name
            if is_named and _defines(declared, symbol) and declared not in source_chunks.overridden(chunk):
                if not declared.templated or declared.place.file == source.path:
                    return SourceDefinition(source, declared)
    if faults and not symbols.is_standard(symbol):
        raise CompileError(faults[0])
    return None


def find_all(wanted: Sequence[str], arch: str) -> dict[str, SourceDefinition | None]:
    """Does as `find` for each symbol. The likeliest file for each is outlined first, and those in parallel."""
    likeliest = {source for symbol in wanted for source in _likeliest(symbol)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(source_chunks.chunk_of, likeliest, [sources.environment(source, arch) for source in likeliest]))
    return {symbol: find(symbol, arch) for symbol in wanted}


def _left_undefined(declarations: Sequence[Declaration], identifiers: set[str]) -> set[str]:
    kept, _ = reachability.reached(declarations, identifiers)
    prototypes = {each.name for each in kept if each.kind == Kind.PROTOTYPE and each.identity and not each.scopes}
    return prototypes - {each.name for each in kept if each.kind == Kind.FUNCTION} - reachability.CUSTOMARY


def called_in_c(declarations: Sequence[Declaration], identifiers: Iterable[str], arch: str) -> list[Source]:
    """Gives the C files that code with these `identifiers` leads to through the `declarations`, transitively.

    C has no overloads, so names alone tell that, which saves a link for each level of calls.
    """
    if not any(source.is_c for source in session.sources.values()):
        return []
    files: dict[Source, None] = {}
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
                files[source] = None
                names = names | _left_undefined(chunk.file.declarations, {declaration.name})
    return list(files)
