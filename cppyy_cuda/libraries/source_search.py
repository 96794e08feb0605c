"""Finds the source file that defines a symbol which the link has left undefined.

A mangled name comes in, and a `SourceDefinition` goes out. To outline every file of a library would take minutes, so a
textual search ranks the files by how much their use of the name looks like a definition. That only sets the order: the
files are then outlined one by one, and the outline decides. Only a file of the binary that the symbol is bound to
counts, and if several such files define it, `choice.py` says which the host has.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.libraries import choice, source_chunks, sources
from cppyy_cuda.libraries.choice import SourceDefinition
from cppyy_cuda.marshal import binaries, elf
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
# A function's body, member initialisers or old-style parameters follow its name, or what may end a variable.
_DEFINITION_FOLLOWS = re.compile(r"\s*(?:\((?:[^(){};]|\([^(){};]*\))*\)[\s&]*(?:[\w{:]|->)|[\[=;{,])")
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


def chunk_of(source: Source, arch: str) -> PreprocessedChunk:
    """Gives a source file as an outlined chunk for the GPU `arch`, with the current settings."""
    return source_chunks.chunk_of(source, sources.environment(source, arch))


def staleness(source: Source, arch: str) -> str:
    """Gives the reason for refusing a file that is newer than its library, or nothing."""
    chunk = chunk_of(source, arch)
    return source_chunks.staleness(
        source, chunk, source_chunks.file_of(source, chunk), sources.environment(source, arch)
    )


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


def _likely(symbol: str) -> list[Source]:
    """Gives the files whose text plainly seems to define a symbol, the likeliest first."""
    ranked = _mentioning(_sought(symbol), tuple(session.sources.values()))
    least = max([_LIKELY, *(likelihood for likelihood, _ in ranked[:1])])
    likely = [source for likelihood, source in ranked[:MOST_FILES_TRIED] if likelihood >= least]
    return [*likely[:1], *(source for source in likely[1:] if _may_define(source, symbol))]


@functools.lru_cache(maxsize=4096)
def _may_define(source: Source, symbol: str) -> bool:
    """Rules out a file that only calls a function, which would take a second to read."""
    uses = re.finditer(_sought(symbol).pattern, text := _COMMENT.sub(" ", source.text))
    return bool(source.included_sources) or any(_DEFINITION_FOLLOWS.match(text, use.end()) for use in uses)


def _candidates(symbol: str) -> Iterator[Source]:
    sought, added = _sought(symbol), tuple(session.sources.values())
    mentioning = _mentioning(sought, added)
    if symbols.is_standard(symbol):  # A library has it only if it plainly defines its own.
        least = _AS_A_MEMBER if sought.scope else _LIKELY
        yield from (source for likelihood, source in mentioning[:MOST_FILES_TRIED] if likelihood >= least)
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


def _definition_in(source: Source, symbol: str, arch: str, home: str) -> SourceDefinition | None:
    """Gives a file's definition of a symbol, unless the file is known to be in another binary than `home`."""
    chunk, name = chunk_of(source, arch), symbols.base_name(symbol).lstrip("~")
    for declared in chunk.file.declarations:
        is_named = name.startswith("operator") or name in declared.name
        if is_named and _defines(declared, symbol) and (not declared.templated or declared.place.file == source.path):
            # An instantiation is the same wherever it is from.
            if home and not declared.templated and source_chunks.file_of(source, chunk).binary() not in (home, ""):
                return None
            return SourceDefinition(source, declared, declared in source_chunks.weak_definitions(chunk))
    return None


def find_portable(symbol: str, arch: str) -> SourceDefinition | None:
    """Gives a definition that a file has only in its portable branch, and that the host therefore lacks."""
    for source in _likely(symbol):
        chunk = source_chunks.chunk_of(source, sources.environment(source, arch), Level.PORTABLE)
        for declared in (each for each in chunk.file.declarations if _defines(each, symbol)):
            if not _definition_in(source, symbol, arch, ""):
                return SourceDefinition(source, declared)
    return None


def is_plainly_defined(symbol: str, arch: str, home: str) -> bool:
    """Says whether a file of the binary `home` defines a symbol. It is quick, as only the likely files are read."""
    return any(_definition_in(source, symbol, arch, home) for source in _likely(symbol))


def find(symbol: str, arch: str, home: str = "", *, among: Sequence[Source] = ()) -> SourceDefinition | None:
    """Gives the definition that the binary `home` has of one of the host's symbols, or None if no added file has it.

    With no `home`, any file counts. The files in `among` are read first. Raises `CompileError` if it is not known
    which of two definitions the host has, or with the reason of a faulty file that has the name, if no other file has
    the definition.
    """
    if binaries.is_standard(home):
        return None
    library, name = elf.library_from(home), symbols.base_name(symbol).lstrip("~")
    faults, tried, definitions = [], set(), []
    for source in itertools.chain(among, _candidates(symbol)):
        tried.add(source)
        if (chunk := chunk_of(source, arch)).fault and name in source.text:
            faults.append(chunk.fault)
        if definition := _definition_in(source, symbol, arch, home):
            definitions.append(definition)
            if not definition.is_weak or not library or library.exports.get(symbol) is not False:
                break
    if definitions and not definitions[-1].declaration.templated and not choice.is_settled(definitions[-1], library):
        rivals = (_definition_in(source, symbol, arch, home) for source in _likely(symbol) if source not in tried)
        definitions += filter(None, rivals)
    if not definitions and faults and not symbols.is_standard(symbol):
        raise CompileError(faults[0])
    order = {path: number for number, path in enumerate(session.sources)} if len(definitions) > 1 else {}
    distinct = sorted(dict.fromkeys(definitions), key=lambda each: order.get(each.source.path, 0))
    return choice.choose(symbol, distinct, library)


def find_all(homes: Mapping[str, str], arch: str) -> dict[str, SourceDefinition | None]:
    """Does as `find` for each device symbol and its home. The likeliest files are outlined first, in parallel."""
    wanted = {symbol: home for symbol, home in homes.items() if not binaries.is_standard(home)}
    likeliest = {source for symbol in wanted for source in _likely(symbols.on_host(symbol))[:1]}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(source_chunks.chunk_of, likeliest, [sources.environment(source, arch) for source in likeliest]))
    return {symbol: find(symbols.on_host(symbol), arch, home) for symbol, home in wanted.items()}


def _left_undefined(declarations: Sequence[Declaration], identifiers: set[str]) -> set[str]:
    kept, _ = reachability.reached(declarations, identifiers)
    prototypes = {each.name for each in kept if each.kind == Kind.PROTOTYPE and each.identity and not each.scopes}
    return prototypes - {each.name for each in kept if each.kind == Kind.FUNCTION} - reachability.CUSTOMARY


def called_in_c(declarations: Sequence[Declaration], identifiers: Iterable[str], arch: str) -> list[Source]:
    """Gives the C files that code with these `identifiers` leads to through the `declarations`, transitively.

    C has no overloads, so names alone tell that, which saves a link for each level of calls. A file that only has a
    function of the same name does no harm, as link/binding.py keeps the two apart.
    """
    if not any(source.is_c for source in session.sources.values()):
        return []
    files: dict[Source, None] = {}
    asked: set[str] = set()
    names = _left_undefined(declarations, set(identifiers))
    while names := {name for name in names - asked if not symbols.is_standard(name)}:
        asked |= names
        in_c = [name for name in sorted(names) if any(source.is_c for source in _likely(name)[:1])]
        try:
            homes = {name: binaries.exporting(name) for name in in_c}
            definitions = [definition for definition in find_all(homes, arch).values() if definition]
        except CompileError:  # The link will say so, if the kernel does reach that file.
            break
        for source, declaration, _ in definitions:
            chunk = chunk_of(source, arch)
            if source.is_c and not chunk.refusal() and not staleness(source, arch):
                files[source] = None
                names = names | _left_undefined(chunk.file.declarations, {declaration.name})
    return list(files)
