"""Finds the loaded binary that a source file was compiled into, and the binary that a use of a symbol is bound to.

A binary is named by its path, which is empty where none is known. `load_sources` records the one that it builds. For a
file from `add_sources`, the candidates are the libraries that the user has loaded and those that export the file's
symbols. Several may do so, as a name is no identity, and their tables then decide.
"""

import ctypes
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from cppyy_cuda.errors import CompileError
from cppyy_cuda.marshal import debug_info, elf, loader
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.journal.records import Library
from cppyy_cuda.reflect.session import session

_STANDARD = re.compile(r"(?:lib(?:c|m|mvec|stdc\+\+|gcc_s)|ld-linux.*)[.-]")


def is_standard(binary: str) -> bool:
    """Says whether a binary is part of the C or C++ standard library, of which the device has its own."""
    return bool(_STANDARD.match(os.path.basename(binary)))


def exporting(symbol: str) -> str:
    """Gives the binary in which the global scope finds a symbol. Cling links to that, unless it has its own."""
    return loader.path_around(loader.address_in(loader.process(), symbol))


def bound_by(library: elf.SharedLibrary, symbol: str) -> str:
    """Gives the binary whose definition a library uses, or nothing if its dynamic symbols do not have the name."""
    if symbol in library.imports:
        return loader.path_around(library.bound(symbol))
    return library.path if symbol in library.exports else ""


def loaded_by_the_user() -> list[str]:
    """Gives the binaries that `cppyy.load_library` has loaded, other than those that `load_sources` built."""
    built = {library.binary for library in session.libraries}
    return [path for name in session.loaded_libraries if name not in built and (path := _loaded_as(name))]


@functools.lru_cache(maxsize=1024)
def _loaded_as(name: str) -> str:
    """cppyy takes a path, a file name, or a name that lacks its `lib` or its `.so`."""
    spellings = re.compile(rf"(?:.*/)?(?:lib)?{re.escape(name)}(?:\.so[.\d]*)?")
    for path in (name, *filter(spellings.fullmatch, loader.loaded_libraries())):
        try:
            ctypes.CDLL(path, os.RTLD_NOLOAD)
        except OSError:
            continue
        return loader.path_around(loader.base_of(path))
    return ""


@functools.lru_cache(maxsize=256)
def _coverage(record: Library, library: elf.SharedLibrary) -> float:
    """Gives the share of the names that a binary exports which occur in a library's files."""
    strong = (
        symbol for symbol, is_weak in library.exports.items() if not is_weak and not symbols.is_class_data(symbol)
    )
    names = {symbols.base_name(symbol).lstrip("~") for symbol in strong if symbol[0] != "_" or symbol[:2] == "_Z"}
    names = set(filter(str.isidentifier, names))
    return len(names & record.identifiers) / len(names) if names else 0


@dataclass(frozen=True)
class SourceFile:
    """A source file, with what it takes to find its binary in any process."""

    path: str
    anchors: tuple[str, ...]  # These are some of the symbols that it defines for other files.
    unique_name: str  # It has this in a library from `load_sources`.
    is_c: bool = False
    callers: tuple[str, ...] = ()  # These symbols are of code that leads to it, and so likely of the same binary.

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    def name_in(self, library: elf.SharedLibrary) -> str:
        """Gives the file's name as a library's symbol table would have it."""
        return self.unique_name if self.unique_name in library.file_names else self.name

    def binary(self) -> str:
        """Gives the loaded binary that has this file, or nothing. Raises `CompileError` if two fit equally well."""
        exporters = tuple(loader.address_in(loader.process(), name) for name in (*self.anchors, *self.callers))
        return _binary_of(self, exporters, tuple(session.libraries), len(session.loaded_libraries))

    def library(self) -> elf.SharedLibrary | None:
        """Gives the tables of that binary, or None if none is loaded or its file is gone."""
        return elf.library_from(self.binary())

    def is_alone_with(self, name: str) -> bool:
        """Says whether no other file of its binary can have a static of this name.

        That takes a library whose files account for all that the binary exports.
        """
        library, record = self.library(), _record_of(self.path, session.libraries)
        return bool(
            library and record and _coverage(record, library) == 1 and _only_file_with(name, record) == self.path
        )


def _record_of(path: str, records: Iterable[Library]) -> Library | None:
    return next((record for record in records if path in record.paths), None)


@functools.lru_cache(maxsize=1024)
def _only_file_with(name: str, record: Library) -> str:
    word, having = re.compile(rb"\b%b\b" % re.escape(name.encode("latin-1"))), []
    for source in record.files:
        headers = journal.own_headers(source.text, os.path.dirname(source.path), more=source.include_dirs)
        if any(map(word.search, (source.text.encode("latin-1"), *headers.values()))):
            having.append(source.path)
    return having[0] if len(having) == 1 else ""


@functools.lru_cache(maxsize=4096)
def _binary_of(file: SourceFile, exporters: tuple[int, ...], records: tuple[Library, ...], loaded_count: int) -> str:
    """`exporters` are the addresses of the file's anchors and callers. `loaded_count` is only a part of the key."""
    record = _record_of(file.path, records)
    if record and record.binary and (built := _loaded_as(record.binary)):
        return built
    of_symbols = [path for path in map(loader.path_around, exporters) if path and not is_standard(path)]
    paths = list(dict.fromkeys([*of_symbols, *loaded_by_the_user()]))
    if len(paths) == 1 and of_symbols or of_symbols and not elf.library_from(of_symbols[0]):
        return of_symbols[0]
    libraries = [library for library in map(elf.library_from, paths) if library]
    fitting = _best(file, record or Library(()), records, libraries, of_symbols)
    if len({library.digest for library in fitting}) > 1:
        raise CompileError(
            f"{file.path} may be a part of {fitting[0].path} or of {fitting[1].path}, and their symbols do not tell "
            "which. Give add_sources the files of one library in each call, or build them with load_sources."
        )
    return fitting[0].path if fitting else ""


def _best(
    file: SourceFile,
    record: Library,
    records: Sequence[Library],
    libraries: list[elf.SharedLibrary],
    exporting_paths: Sequence[str],
) -> list[elf.SharedLibrary]:
    """Narrows the candidates by each kind of evidence in turn, the strongest first."""

    def anchors_in(library: elf.SharedLibrary) -> int:
        return sum(anchor in library.names for anchor in file.anchors)

    def is_listed(library: elf.SharedLibrary) -> bool:
        return file.name_in(library) in library.file_names and bool(anchors_in(library) or not file.anchors)

    def is_of_its_record(library: elf.SharedLibrary) -> bool:
        """A binary is another record's if that accounts for all of it, while this one does so for another binary."""
        others = (other for other in records if other is not record)
        if all(_coverage(other, library) < 1 for other in others) or _coverage(record, library) == 1:
            return True
        return all(_coverage(record, candidate) < 1 for candidate in libraries)

    evidence: list[Callable[[elf.SharedLibrary], float]] = [
        lambda library: file.path in debug_info.compiled_files(library),
        is_of_its_record,
        is_listed,
        anchors_in,
        lambda library: _coverage(record, library),
    ]
    # Coverage takes a pass over all of a record's text, and by itself cannot prevail over an anchor in the only record.
    needs_coverage = len(records) > 1 or not any(map(anchors_in, libraries))

    def may_fit(library: elf.SharedLibrary) -> bool:
        if library.path in exporting_paths or anchors_in(library) or is_listed(library):
            return True
        return bool((needs_coverage or file.path in debug_info.compiled_files(library)) and _coverage(record, library))

    fitting = list(filter(may_fit, libraries))
    for measure in evidence:
        if len(fitting) > 1:
            best = max(map(measure, fitting))
            fitting = [library for library in fitting if measure(library) == best]
    return fitting
