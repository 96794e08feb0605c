"""The .cpp and .c files behind loaded libraries, and which of them defines a symbol."""

import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cppyy_cuda import disk_cache, settings
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.rewrite.index import Index, Piece
from cppyy_cuda.rewrite.model import Declaration, File, Function, Variable

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
PathLike = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    text: str  # as it was when added, which is the closest we have to what the library was built from
    defines: tuple[str, ...]
    include_dirs: tuple[str, ...]

    @functools.cached_property
    def digest(self) -> str:
        return disk_cache.key(self)

    def environment(self, arch: str) -> Environment:
        defines = (*self.defines, *settings.current.defines)
        return headers.environment(arch, defines, (*self.include_dirs, *cling.added_include_dirs()))


added: dict[str, Source] = {}


def _as_list(paths: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _files(path: str) -> list[str]:
    if os.path.isfile(path):
        return [path]
    found = map(str, Path(path).rglob("*")) if os.path.isdir(path) else glob.glob(path, recursive=True)
    files = sorted(file for file in found if file.endswith(SUFFIXES) and os.path.isfile(file))
    if not files:
        raise FileNotFoundError(f"no C or C++ source file at {path}")
    return files


def add_sources(
    paths: PathLike | Iterable[PathLike],
    *,
    defines: settings.Defines = (),
    include_dirs: PathLike | Iterable[PathLike] = (),
) -> None:
    """Name the source files behind a library loaded with `cppyy.load_library`: files, folders or globs.

    `defines` and `include_dirs` are those that the library was built with. cppyy's include path is searched too.
    """
    macros, dirs = settings.spell_defines(defines), tuple(map(os.path.abspath, _as_list(include_dirs)))
    for missing in (directory for directory in dirs if not os.path.isdir(directory)):
        raise FileNotFoundError(f"no include directory at {missing}")
    files = [os.path.realpath(file) for path in _as_list(paths) for file in _files(path)]
    added.update({file: Source(file, Path(file).read_bytes().decode("latin-1"), macros, dirs) for file in files})


@functools.lru_cache(maxsize=1024)
def piece_of(source: Source, environment: Environment) -> Piece:
    piece = Piece(File(source.path, source.text, source.path), read_at_ns=None)
    Index(environment).add([piece])
    return piece


def _candidates(name: str) -> Iterator[Source]:
    """The files that mention a name; first those where it is on a line that is not indented, as definitions are."""
    word = "operator" if name.startswith("operator") else name.lstrip("~")
    mentioning = [source for source in added.values() if word in source.text]
    likely = re.compile(rf"^(?:\w[^\n;=]*)?\b{re.escape(word)}\b|::\s*~?{re.escape(word)}\b[^;]*?\{{", re.MULTILINE)
    yield from sorted(mentioning, key=lambda source: not likely.search(source.text))


def _defines(found: Declaration, symbol: str) -> bool:
    if not isinstance(found, Function | Variable):
        return False
    if found.templated:  # perhaps instantiated explicitly
        return found.name.partition("<")[0] == symbols.base_name(symbol) and "<" in cling.demangle(symbol)
    # A constructor or destructor has several symbols, which read the same.
    return cling.demangle(found.symbol) == symbols.as_written(cling.demangle(symbol)) and not (
        isinstance(found, Variable) and found.internal
    )


def find(symbol: str, arch: str) -> tuple[Source, Declaration] | None:
    for source in _candidates(symbols.base_name(symbol)):
        piece = piece_of(source, source.environment(arch))
        for found in (found for file in piece.files for found in file.declarations.values()):
            if _defines(found, symbol) and (found.file is piece.main or not found.templated):
                return source, found
    return None
