"""Answers the questions of the walk over host memory that only a library's source files can.

An address or a class's name comes in. What goes out is the function that a pointer names, the size of a static that has
no symbol, or the layout of a class that Cling has only declared. The library's symbol table is tried first. If it is
stripped, the file that defines a table of pointers is compiled again, and its relocations name what the table's entries
point to.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterator

from cppyy_cuda import disk_cache, workers
from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.frontend.outline import hidden_classes
from cppyy_cuda.frontend.outline.model import FunctionDefinition, Kind
from cppyy_cuda.frontend.preprocess import context
from cppyy_cuda.libraries import host_build, source_chunks, source_search, sources
from cppyy_cuda.marshal import elf, initialisers
from cppyy_cuda.marshal.host_program import HiddenClass
from cppyy_cuda.nvrtc import compiler, headers, symbols
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.records import Source
from cppyy_cuda.reflect.session import session

_EACH_APART = ("-O0", "-fPIC", "-w", "-fdata-sections", "-ffunction-sections")
_with_headers = functools.lru_cache(maxsize=4096)(source_search.with_headers)


def _static_function(source: Source, symbol: str) -> FunctionDefinition | None:
    """Gives a file's definition of the function with this symbol, which need not be exported, or None."""
    declarations = source_search.chunk_of(source, compiler.usual_arch()).file.declarations
    for function in (
        function for function in declarations if isinstance(function, FunctionDefinition) and not function.templated
    ):
        if symbols.readable(symbol) in (
            symbols.readable(function.symbol),
            source.is_c and symbols.as_written(function.name),
        ):
            return function
    return None


def _by_symbol_table(library: elf.SharedLibrary, address: int) -> Iterator[tuple[Source, FunctionDefinition]]:
    """Gives the definition of each function that the symbol table has at an address, if just one file fits."""
    for symbol in (symbol for symbol in library.functions if symbol.address == address):
        if not symbol.file:
            definition = source_search.find(symbol.name, compiler.usual_arch(), library.path)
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
        candidates = [(source, _static_function(source, symbol.name)) for source in files]
        fitting = [(source, function) for source, function in candidates if function and _may_be_of(library, source)]
        if len(fitting) == 1:
            yield from fitting


def _may_be_of(library: elf.SharedLibrary, source: Source) -> bool:
    file = source_chunks.file_of(source, source_search.chunk_of(source, compiler.usual_arch()))
    return file.library() in (library, None)


@functools.lru_cache(maxsize=1024)
def _names_behind(library: elf.SharedLibrary, variable: elf.ElfSymbol, source: Source) -> dict[int, elf.ElfSymbol]:
    built = host_build.object_of(source, cling.added_include_dirs(), _EACH_APART)
    return initialisers.names_behind(library, variable, built.code)


def _stripped_symbols(library: elf.SharedLibrary, address: int) -> Iterator[tuple[Source, elf.ElfSymbol]]:
    """Gives the symbols that stripping has removed from an address, from the initialisers that point to it."""
    for variable in initialisers.leading_to(library, address):
        definition = source_search.find(variable.name, compiler.usual_arch(), library.path)
        if definition and (symbol := _names_behind(library, variable, definition.source).get(address)):
            yield definition.source, symbol


def _by_initialisers(library: elf.SharedLibrary, address: int) -> Iterator[tuple[Source, FunctionDefinition]]:
    for source, symbol in _stripped_symbols(library, address):
        if function := _static_function(source, symbol.name):
            yield source, function


@functools.lru_cache(maxsize=4096)
def _size_of_static(library: elf.SharedLibrary, address: int, file_count: int) -> int:
    """Does as `static_at`. `file_count` is only a part of the cache's key, as further files may give an answer."""
    return next((symbol.size for _, symbol in _stripped_symbols(library, address)), 0)


def static_at(library: elf.SharedLibrary, address: int) -> int:
    """Gives the size in bytes of the static that starts at an address of a stripped library, or 0 if unknown."""
    return _size_of_static(library, address, len(session.sources)) if session.sources else 0


def function_at(address: int) -> tuple[str, str] | None:
    """Gives the source file and the qualified name of the function at a host address, or None if no file has it."""
    library = elf.library_around(address) if session.sources else None
    for search in (_by_symbol_table, _by_initialisers):
        if library and (match := next(search(library, address), None)):
            return match[0].path, match[1].qualified
    return None


def _pasting(name: str, definition: re.Pattern[str]) -> Iterator[Source]:
    """Gives the source files in which a macro pastes together the name of a class that they define."""
    stem = max(name.split("_"), key=len)
    for source in sources.without_parts(session.sources.values()):
        if stem in source.text and "##" in _with_headers(source):
            text = source_chunks.preprocessed_text(source, sources.environment(source, compiler.usual_arch()))
            if name in text and definition.search(text):
                yield source


def _defining(name: str) -> Iterator[Source]:
    """Gives the source files that define a class. A textual search finds candidates, and their outlines decide."""
    scopes = type_names.without_brackets(symbols.plain(name)).split("::")
    own_name = re.escape(scopes[-1])
    definition = re.compile(rf"\b(?:struct|class)\b[^;{{}}()]*\b{own_name}\b[^;{{}}()]*\{{|\}}\s*{own_name}\s*;")
    mentioning = [source for source in sources.without_parts(session.sources.values()) if scopes[-1] in source.text]
    own = [source for source in mentioning if definition.search(source.text)]
    in_headers = (source for source in mentioning if definition.search(_with_headers(source)))
    for source in own or itertools.chain(in_headers, _pasting(scopes[-1], definition)):
        declarations = source_search.chunk_of(source, compiler.usual_arch()).file.declarations
        if any(d.kind == Kind.CLASS and d.class_end and [*d.scopes, d.name] == scopes for d in declarations):
            yield source
            if not own:  # Every file has the same from a header.
                return


def _described(name: str, source: Source) -> HiddenClass | None:
    environment = sources.environment(source, compiler.usual_arch())
    chunk = source_chunks.chunk_of(source, environment)
    library = context.library_for([chunk], environment, from_cling=False)
    texts = library.file.text, chunk.file.text
    question = (
        [headers.prelude_for(texts), *texts],
        headers.PRELUDE_DIRS,
        cling.standard(),
        name,
        source.path,
    )
    key = disk_cache.key("hidden class", question)
    return disk_cache.remembered(key, lambda: workers.run("libclang", hidden_classes.describe, *question))


def class_named(name: str) -> HiddenClass | None:
    """Gives the layout of a class that only source files define, or None if it is not known for certain.

    Several files may each have a class of that name. The host's object could be of any, so all must have one layout,
    and none may be polymorphic.
    """
    if (
        not session.sources
        or name.startswith("std::")
        or name in lexer.KEYWORDS
        or not re.fullmatch(r"[\w:]+", type_names.without_brackets(name))
    ):
        return None
    first, *others = [_described(name, source) for source in _defining(name)] or [None]
    if first is None or others and first.is_polymorphic:
        return None
    return first if all(other and other._replace(file=first.file) == first for other in others) else None
