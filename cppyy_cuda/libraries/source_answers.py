"""Tells the walk over host memory of the functions and classes that only source files define."""

import functools
import os
import re
from collections.abc import Iterator

from cppyy_cuda import disk_cache, workers
from cppyy_cuda.frontend.outline import hidden_classes
from cppyy_cuda.frontend.outline.model import FunctionDefinition, Kind
from cppyy_cuda.frontend.preprocess import context
from cppyy_cuda.libraries import host_build, source_chunks, source_search, sources
from cppyy_cuda.marshal import elf, initialisers
from cppyy_cuda.marshal.from_sources import HiddenClass
from cppyy_cuda.nvrtc import compiler, headers, symbols
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.reflect.session import session

_EACH_APART = ("-O0", "-fPIC", "-w", "-fdata-sections", "-ffunction-sections")
_with_headers = functools.lru_cache(maxsize=4096)(source_search.with_headers)


def _static_function(source: Source, symbol: str) -> FunctionDefinition | None:
    declarations = source_search.chunk_of(source, compiler.usual_arch()).file.declarations
    for found in (found for found in declarations if isinstance(found, FunctionDefinition) and not found.templated):
        if symbols.readable(symbol) in (symbols.readable(found.symbol), source.is_c and symbols.as_written(found.name)):
            return found
    return None


def _by_symbol_table(library: elf.SharedLibrary, address: int) -> Iterator[tuple[Source, FunctionDefinition]]:
    for symbol in (symbol for symbol in library.functions if symbol.address == address):
        if not symbol.file:
            definition = source_search.find(symbol.name, compiler.usual_arch())
            if (
                definition
                and isinstance(definition.declaration, FunctionDefinition)
                and not definition.declaration.templated
            ):
                yield definition.source, definition.declaration
            continue
        files = [s for s in session.sources.values() if symbol.file in (os.path.basename(s.path), s.unique_name)]
        if symbol.file == "?":
            files = [source for source in session.sources.values() if symbols.base_name(symbol.name) in source.text]
        found = [(source, _static_function(source, symbol.name)) for source in files]
        fitting = [(source, function) for source, function in found if function and _may_be_of(library, source)]
        if len(fitting) == 1:
            yield from fitting


def _may_be_of(library: elf.SharedLibrary, source: Source) -> bool:
    file = source_chunks.file_of(source, source_search.chunk_of(source, compiler.usual_arch()), ())
    return file.library() in (library, None)


@functools.lru_cache(maxsize=1024)
def _names_behind(library: elf.SharedLibrary, variable: elf.ElfSymbol, source: Source) -> dict[int, elf.ElfSymbol]:
    built = host_build.object_of(source, cling.added_include_dirs(), _EACH_APART)
    return initialisers.names_behind(library, variable, built.code)


def _lost_symbols(library: elf.SharedLibrary, address: int) -> Iterator[tuple[Source, elf.ElfSymbol]]:
    for variable in initialisers.leading_to(library, address):
        definition = source_search.find(variable.name, compiler.usual_arch())
        if definition and (symbol := _names_behind(library, variable, definition.source).get(address)):
            yield definition.source, symbol


def _by_initialisers(library: elf.SharedLibrary, address: int) -> Iterator[tuple[Source, FunctionDefinition]]:
    for source, symbol in _lost_symbols(library, address):
        if function := _static_function(source, symbol.name):
            yield source, function


@functools.lru_cache(maxsize=4096)
def _size_of_static(library: elf.SharedLibrary, address: int, file_count: int) -> int:
    return next((symbol.size for _, symbol in _lost_symbols(library, address)), 0)


def static_at(library: elf.SharedLibrary, address: int) -> int:
    return _size_of_static(library, address, len(session.sources)) if session.sources else 0


def function_at(address: int) -> tuple[str, str] | None:
    library = elf.library_around(address) if session.sources else None
    for search in (_by_symbol_table, _by_initialisers):
        if library and (found := next(search(library, address), None)):
            return found[0].path, found[1].qualified
    return None


def _defining(name: str) -> Iterator[Source]:
    scopes = symbols.without_brackets(symbols.plain(name)).split("::")
    word = re.escape(scopes[-1])
    definition = re.compile(rf"\b(?:struct|class)\b[^;{{}}()]*\b{word}\b[^;{{}}()]*\{{|\}}\s*{word}\s*;")
    mentioning = [source for source in sources.without_parts(session.sources.values()) if scopes[-1] in source.text]
    own = [source for source in mentioning if definition.search(source.text)]
    for source in own or (source for source in mentioning if definition.search(_with_headers(source))):
        declarations = source_search.chunk_of(source, compiler.usual_arch()).file.declarations
        if any(d.kind == Kind.CLASS and d.class_end and [*d.scopes, d.name] == scopes for d in declarations):
            yield source
            if not own:  # Every file has the same from a header.
                return


def _described(name: str, source: Source) -> HiddenClass | None:
    environment = sources.environment(source, compiler.usual_arch())
    chunk = source_chunks.chunk_of(source, environment)
    library = context.library_for([chunk], environment, from_cling=False)
    question = (
        [headers.PRELUDE, library.file.text, chunk.file.text],
        headers.PRELUDE_DIRS,
        cling.standard(),
        name,
        source.path,
    )
    key = disk_cache.key("hidden class", question)
    return disk_cache.remembered(key, lambda: workers.run("libclang", hidden_classes.describe, *question))


def class_named(name: str) -> HiddenClass | None:
    """Several files may each have a class of one name. The host's object could be of any, so they must be alike."""
    if not session.sources or name.startswith("std::") or not re.fullmatch(r"[\w:]+", symbols.without_brackets(name)):
        return None
    first, *others = [_described(name, source) for source in _defining(name)] or [None]
    if first is None or others and first.is_polymorphic:
        return None
    return first if all(other and other._replace(file=first.file) == first for other in others) else None
