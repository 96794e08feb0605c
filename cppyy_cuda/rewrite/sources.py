"""The .cpp and .c files behind loaded libraries, and which of them defines a symbol."""

import functools
import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cppyy_cuda import disk_cache, settings
from cppyy_cuda.errors import CompileError
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.nvrtc.compiler import Place, quote
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.rewrite import account, attributes, context, predefined, preprocessor, standard
from cppyy_cuda.rewrite.model import Declaration, File, Function, Variable
from cppyy_cuda.rewrite.piece import Piece
from cppyy_cuda.rewrite.preprocessor import NEXT_PART
from cppyy_cuda.workers import Overrun

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C")
_BYTE_ORDER_MARK = "\xef\xbb\xbf"
_GUARD = re.compile(r"_(?:H|HH|HPP|INCLUDED)_*$")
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
        defines = (*self.defines, *settings.current.all_defines)
        folders = (*self.include_dirs, *cling.added_include_dirs(), *settings.current.include_dirs)
        return headers.environment(arch, defines, folders)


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


def _flattened(source: Source, environment: Environment) -> Piece:
    """A source file starts with none of Cling's macros or headers, as its own compiler had none."""
    is_c, directory = source.path.endswith(".c"), os.path.dirname(source.path)
    macros = predefined.for_source_files(environment.arch) | predefined.from_options(environment.defines)
    if is_c:
        macros |= predefined.from_options(["restrict=__restrict", "_Bool=bool"])
    text = f"#line 1 {quote(source.path)}\n{source.text.removeprefix(_BYTE_ORDER_MARK)}\n"
    options = ["-undef", "-w", "-dD", "-dI", *preprocessor.search_options(environment.user_dirs, environment)]
    output = preprocessor.run(f"{preprocessor.silently([*macros.values()])}{NEXT_PART}\n{text}", options, directory)
    (part,) = preprocessor.parts(output, environment, directory) or [preprocessor.Part()]
    files = {path: Path(path).read_bytes() for path in part.files}
    written = source.text.encode("latin-1")
    configuring = {name: line for name, line in part.defined.items() if not _GUARD.search(name)}
    return Piece(
        File(f'extern "C" {{\n{part.text}}}\n' if is_c else part.text),
        Place(source.path, 1),
        source.text,
        account.draw_up(written, directory, files, part.inclusions, environment.user_dirs, environment),
        standard.headers_among(part.inclusions, environment),
        standard.configuring(configuring),
        fault=output.error and f"{source.path} cannot be preprocessed for the GPU: {output.error}",
    )


@functools.lru_cache(maxsize=1024)
def piece_of(source: Source, environment: Environment) -> Piece:
    try:
        (piece,), _ = context.outlined([], [_flattened(source, environment)], environment, from_cling=False)
    except Overrun as overrun:
        raise Overrun(f"{overrun}, as it read {source.path}.") from None
    return piece


@functools.lru_cache(maxsize=1024)
def weak_definitions(piece: Piece) -> list[Function | Variable]:
    weak = (found for at in attributes.offsets_of("weak", piece.file) for found in piece.file.declarations_around(at))
    names = {(found.scopes, found.name) for found in weak}
    definitions = (found for found in piece.file.declarations if isinstance(found, Function | Variable))
    return [found for found in definitions if (found.scopes, found.name) in names and not found.templated]


@functools.lru_cache(maxsize=1024)
def anchors(piece: Piece) -> tuple[str, ...]:
    """Gives a few symbols that only this file defines, by which its library can be found."""
    functions = (found for found in piece.file.declarations if isinstance(found, Function) and found.exported)
    own = (found for found in functions if found.place.file == piece.origin.file and "inline" not in found.head_words)
    return tuple(found.symbol for found in itertools.islice(own, 8))


def overridden(piece: Piece) -> frozenset[Declaration]:
    """Gives the weak definitions that are not known to be the ones that the host's linker chose."""
    return frozenset(found for found in weak_definitions(piece) if not cling.is_bound_weakly(found.symbol))


def _candidates(name: str) -> Iterator[Source]:
    """The files that mention a name; first those where it is on a line that is not indented, as definitions are."""
    word = "operator" if name.startswith("operator") else name.lstrip("~")
    mentioning = [source for source in added.values() if word in source.text]
    likely = re.compile(rf"^(?:\w[^\n;=]*)?\b{re.escape(word)}\b|::\s*~?{re.escape(word)}\b[^;]*?\{{", re.MULTILINE)
    yield from sorted(mentioning, key=lambda source: not likely.search(source.text))


def _defines(found: Declaration, symbol: str) -> bool:
    if not isinstance(found, Function | Variable):
        return False
    if isinstance(found, Function) and not found.templated and not found.exported and not found.owner:
        return False
    if found.templated:  # perhaps instantiated explicitly
        return found.name.partition("<")[0] == symbols.base_name(symbol) and "<" in cling.demangle(symbol)
    # A constructor or destructor has several symbols, which read the same.
    return cling.demangle(found.symbol) == symbols.as_written(cling.demangle(symbol)) and not (
        isinstance(found, Variable) and found.internal
    )


def find(symbol: str, arch: str) -> tuple[Source, Declaration] | None:
    """Raises the fault of a file that could not be read, if no other file has the definition."""
    faults: list[str] = []
    for source in _candidates(symbols.base_name(symbol)):
        piece = piece_of(source, source.environment(arch))
        faults += filter(None, [piece.fault])
        for found in piece.file.declarations:
            if _defines(found, symbol) and found not in overridden(piece):
                if not found.templated or found.place.file == source.path:
                    return source, found
    if faults and not symbols.is_standard(symbol):
        raise CompileError(faults[0])
    return None
