"""Finds the source file that defines a symbol which the link has left undefined.

A mangled name comes in, and a `SourceDefinition` goes out. To outline every file of a library would take minutes, so
symbol_index.py names the candidates, and only their outlines decide. Only a file of the binary that the symbol is bound
to counts, and if several such files define it, `choice.py` says which the host has.
"""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind, VariableDefinition
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.libraries import choice, source_chunks, sources, symbol_index
from cppyy_cuda.libraries.choice import SourceDefinition
from cppyy_cuda.marshal import binaries, elf
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import linker_symbols
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.reflect.session import session


def chunk_of(source: Source, arch: str) -> PreprocessedChunk:
    """Gives a source file as an outlined chunk for the GPU `arch`, with the current settings."""
    return source_chunks.chunk_of(source, sources.environment(source, arch))


def staleness(source: Source, arch: str) -> str:
    """Gives the reason for refusing a file that is newer than its library, or nothing."""
    chunk = chunk_of(source, arch)
    return source_chunks.staleness(
        source, chunk, source_chunks.file_of(source, chunk), sources.environment(source, arch)
    )


def with_headers(source: Source) -> str:
    """Gives a file and its own headers as they are written."""
    own = journal.own_headers(source.text, os.path.dirname(source.path), more=source.include_dirs)
    return "\n".join([source.text, *(text.decode("latin-1") for text in own.values())])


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
    for source in symbol_index.plainly_defining(symbol):
        chunk = source_chunks.chunk_of(source, sources.environment(source, arch), Level.PORTABLE)
        for declared in (each for each in chunk.file.declarations if _defines(each, symbol)):
            if not _definition_in(source, symbol, arch, ""):
                return SourceDefinition(source, declared)
    return None


def is_plainly_defined(symbol: str, arch: str, home: str) -> bool:
    """Says whether a file of the binary `home` defines a symbol. It is quick, as macros are not looked into."""
    return any(_definition_in(source, symbol, arch, home) for source in symbol_index.plainly_defining(symbol))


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
    for source in itertools.chain(among, symbol_index.candidates(symbol, arch)):
        if source in tried:
            continue
        tried.add(source)
        if (chunk := chunk_of(source, arch)).fault and name in source.text:
            faults.append(chunk.fault)
        if definition := _definition_in(source, symbol, arch, home):
            definitions.append(definition)
            if not definition.is_weak or not library or library.exports.get(symbol) is not False:
                break
    if definitions and not definitions[-1].declaration.templated and not choice.is_settled(definitions[-1], library):
        rivals = (
            _definition_in(source, symbol, arch, home)
            for source in symbol_index.plainly_defining(symbol)
            if source not in tried
        )
        definitions += filter(None, rivals)
    if not definitions and faults and not symbols.is_standard(symbol):
        raise CompileError(faults[0])
    order = {path: number for number, path in enumerate(session.sources)} if len(definitions) > 1 else {}
    distinct = sorted(dict.fromkeys(definitions), key=lambda each: order.get(each.source.path, 0))
    return choice.choose(symbol, distinct, library)


def find_all(homes: Mapping[str, str], arch: str) -> dict[str, SourceDefinition | None]:
    """Does as `find` for each device symbol and its home. The likeliest files are outlined first, in parallel."""
    wanted = {symbol: home for symbol, home in homes.items() if not binaries.is_standard(home)}
    likeliest = {source for symbol in wanted for source in symbol_index.plainly_defining(symbols.on_host(symbol))[:1]}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(source_chunks.chunk_of, likeliest, [sources.environment(source, arch) for source in likeliest]))
    return {symbol: find(symbols.on_host(symbol), arch, home) for symbol, home in wanted.items()}


def _left_undefined(declarations: Sequence[Declaration], identifiers: set[str], stop: Sequence[str]) -> set[str]:
    cut = {each for each in declarations if symbols.is_named(each.qualified, stop)} if stop else set()
    kept = reachability.reached(declarations, identifiers, bodiless=cut)[0] - cut
    prototypes = {each.name for each in kept if each.kind == Kind.PROTOTYPE and each.identity and not each.scopes}
    return prototypes - {each.name for each in kept if each.kind == Kind.FUNCTION} - reachability.CUSTOMARY


def called_in_c(
    declarations: Sequence[Declaration], identifiers: Iterable[str], arch: str, stop: Sequence[str]
) -> list[Source]:
    """Gives the C files that code with these `identifiers` leads to through the `declarations`, transitively.

    C has no overloads, so names alone tell that, which saves a link for each level of calls. A file that only has a
    function of the same name does no harm, as link/binding.py keeps the two apart. The functions in `stop` are cut out.
    """
    if not any(source.is_c for source in session.sources.values()):
        return []
    files: dict[Source, None] = {}
    asked: set[str] = set()
    names = _left_undefined(declarations, set(identifiers), stop)
    while names := {name for name in names - asked if not symbols.is_standard(name)}:
        asked |= names
        in_c = [
            name for name in sorted(names) if any(source.is_c for source in symbol_index.plainly_defining(name)[:1])
        ]
        try:
            homes = {name: binaries.exporting(name) for name in in_c}
            definitions = [definition for definition in find_all(homes, arch).values() if definition]
        except CompileError:  # The link will say so, if the kernel does reach that file.
            break
        for source, declaration, _ in definitions:
            chunk = chunk_of(source, arch)
            if source.is_c and not chunk.refusal() and not staleness(source, arch):
                files[source] = None
                names = names | _left_undefined(chunk.file.declarations, {declaration.name}, stop)
    return list(files)
