"""Turns the arguments of `add_sources` and `load_sources` into a record of each source file.

Files, folders, globs and compilation databases come in, and a `Source` for each file goes out, with its text as it is
now and the options that it was built with. The files of one call make up a `Library`. Nothing is preprocessed or
parsed until a kernel needs it.
"""

import fnmatch
import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cppyy_cuda import settings
from cppyy_cuda.errors import CompileError
from cppyy_cuda.libraries import compile_commands
from cppyy_cuda.libraries.compile_commands import Command
from cppyy_cuda.marshal import binaries, debug_info, elf
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.nvrtc.headers import Environment
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal.records import SOURCE_SUFFIXES, Library, Source
from cppyy_cuda.reflect.session import session

_BINARIES = (b"\x7fELF", b"!<arch>\n")  # A shared library or an object file, and a static library.
_OF_POSITION = ("-fpic", "-fpie")  # A file is often built once with such an option and once without.
PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def environment(source: Source, arch: str) -> Environment:
    """Gives the macros and include folders with which a source file is preprocessed for the GPU `arch`."""
    defines = (*source.defines, *settings.current.all_defines)
    folders = (*source.include_dirs, *cling.added_include_dirs(), *settings.current.include_dirs)
    return headers.environment(arch, defines, folders)


def _as_list(argument: str, paths: Paths) -> list[str]:
    """Gives one path or several as a list. An error names the user's `argument`."""
    is_one = isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable)
    listed: list[object] = [paths] if is_one else [*paths]  # type: ignore[misc]
    names = []
    for path in listed:
        name = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(name, str):
            raise TypeError(f"{argument} must be a str or a pathlib.Path, or a list of them, and has {path!r}")
        if "\0" in name:
            raise ValueError(f"{argument} has {name!r}, and no path has a null character")
        names.append(name)
    return names


def _text_of(file: str) -> str:
    """Reads a source file. The library itself is an easy thing to name by mistake, so a binary file is refused."""
    data = Path(file).read_bytes()
    if data.startswith(_BINARIES):
        raise ValueError(f"{file} is compiled code. Name the source files that it was built from.")
    return data.decode("latin-1")


def _commands(path: str) -> list[Command]:
    """Gives a command for each source file that one of the user's paths stands for."""
    if os.path.isfile(path):
        return compile_commands.read(path, SOURCE_SUFFIXES) if path.endswith(".json") else [Command(path)]
    matches = map(str, Path(path).rglob("*")) if os.path.isdir(path) else glob.glob(path, recursive=True)
    files = sorted(file for file in matches if file.endswith(SOURCE_SUFFIXES) and os.path.isfile(file))
    if not files:
        raise FileNotFoundError(f"no C or C++ source file at {path}")
    return [Command(file) for file in files]


def _is_excluded(file: str, root: str, globs: Sequence[str]) -> bool:
    """Says whether one of the globs matches any end of a file's path, or of a folder on it below `root`."""
    path = Path(os.path.abspath(file))
    folders = [folder for folder in path.parents if Path(root) in folder.parents]
    patterns = [os.path.abspath(g) for g in globs] + [
        os.path.join("*", os.path.normpath(g).removeprefix("**/")) for g in globs
    ]
    for pattern in patterns:
        is_rooted = not pattern.startswith("*")
        for place in (path, *folders):
            # The folders above the root are no part of the library, so a `*` must not match their names.
            shown = str(place) if is_rooted or Path(root) not in place.parents else f"/{place.relative_to(root)}"
            if fnmatch.fnmatchcase(shown, pattern):
                return True
    return False


def _one_for_each_file(commands: Iterable[Command], database: str) -> list[tuple[Command, str]]:
    """Gives each file's first command, with a reason for refusal if another differs, as the library may have either."""

    def meaning(command: Command) -> Command:
        return replace(command, options=tuple(o for o in command.options if o.lower() not in _OF_POSITION))

    by_file: dict[str, Command] = {}
    faults: dict[str, str] = {}
    for command in commands:
        first = by_file.setdefault(command.file, command)
        if meaning(first) != meaning(command):
            outputs = f", for {first.output} and {command.output}" if first.output != command.output else ""
            faults[command.file] = (
                f"{database} lists {command.file} twice with different options{outputs}. Name the object file or the "
                "folder of the build that you do not use in `exclude`, or take its entry out."
            )
    return [(command, faults.get(file, "")) for file, command in by_file.items()]


def gather(paths: Paths, defines: settings.Defines, include_dirs: Paths, exclude: Paths) -> dict[str, Source]:
    """Reads the source files that these arguments of `add_sources` name, and gives them by real path.

    It changes nothing in the session. Raises `TypeError` or `ValueError` for a wrong argument, and `FileNotFoundError`
    for a missing file or folder, or a path that has no source file.
    """
    macros = settings.spell_defines(defines)
    folders = tuple(map(os.path.abspath, _as_list("include_dirs", include_dirs)))
    for folder in folders:
        if not os.path.isdir(folder):
            raise FileNotFoundError(f"no include directory at {folder}")
    files, globs = {}, _as_list("exclude", exclude)
    for path in _as_list("paths", paths):
        commands = _commands(path)
        tops = [os.path.dirname(os.path.abspath(command.file)) for command in commands]
        root = os.path.abspath(path) if os.path.isdir(path) else os.path.dirname(os.path.commonpath(tops))
        wanted = [
            command
            for command in commands
            if not (globs and any(_is_excluded(name, root, globs) for name in (command.file, command.output) if name))
        ]
        for command, fault in _one_for_each_file(wanted, path):
            file = os.path.realpath(command.file)
            if not os.path.isfile(file):
                raise FileNotFoundError(
                    f"{path} lists {command.file}, which is missing. If the project generates it, build the project "
                    "first. Otherwise leave it out with `exclude`."
                )
            files[file] = Source(
                file,
                _text_of(file),
                (*command.defines, *macros),
                (*command.include_dirs, *folders),
                command.forced_includes,
                command.language,
                command.options,
                command.compiler,
                fault,
                os.stat(file).st_mtime_ns,
            )
    return files


def without_parts(files: Iterable[Source]) -> list[Source]:
    """Gives the files that no other includes. One that is included is a part, and need not compile by itself."""
    files = list(files)
    parts = {path for source in files for path in source.included_sources - {source.path}}
    return [source for source in files if source.path not in parts]


def standalone_parts(files: Iterable[Source]) -> list[Source]:
    """Gives the parts that may also be compiled by themselves, which is taken from their having a header of their name.

    Another file may include such a one only to borrow a little of it.
    """
    files = list(files)
    whole = set(without_parts(files))
    parts = (source for source in files if source not in whole)
    return [part for part in parts if any(Path(part.path).with_suffix(end).is_file() for end in (".h", ".hpp"))]


def add_sources(paths: Paths, *, defines: settings.Defines = (), include_dirs: Paths = (), exclude: Paths = ()) -> None:
    """Names the source files behind a loaded library: files, folders, globs or a `compile_commands.json`.

    `defines` and `include_dirs` are those that the library was built with. cppyy's include path is searched too.
    `exclude` has globs for files and folders to leave out.
    """
    files = tuple(gather(paths, defines, include_dirs, exclude).values())
    for library in filter(None, map(elf.library_from, binaries.loaded_by_the_user())):
        for source in files:
            if reason := debug_info.staleness(library, source.path, source.path, source.modified_ns):
                raise CompileError(reason)
    session.add_library(Library(files))
