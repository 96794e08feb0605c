"""Reads a JSON compilation database, `compile_commands.json`, as CMake and Bear write it.

Its path comes in, and a `Command` for each source file goes out, with the options that bear on the file's meaning.
Response files are expanded, and relative paths are resolved against each entry's directory.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_WITH_VALUE = re.compile(r"(-[DUIx]|-isystem|-iquote|-idirafter|-include|-imacros)(.*)")
_FOLDERS = ("-iquote", "-I", "-isystem", "-idirafter")  # They are searched in this order.
# With these, the host's code means something that the device's does not.
NOT_FOLLOWED = re.compile(
    r"-f(?:unsigned-(?:char|bitfields)|no-signed-char|short-(?:enums|wchar)|pack-struct.*|single-precision-constant"
    r"|wrapv|no-strict-overflow|exec-charset=.*)|-m(?:32|x32|ms-bitfields)"
)


@dataclass(frozen=True)
class Command:
    """How one file is compiled. `language` is empty where its suffix decides.

    `options` has its `-std`, and those options that the device cannot follow, for which a kernel is refused.
    """

    file: str
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    forced_includes: tuple[str, ...] = ()
    language: str = ""
    options: tuple[str, ...] = ()


def _options(arguments: Sequence[str], directory: str) -> Iterator[tuple[str, str]]:
    """Gives each option and its value, which may be the next argument."""
    rest = iter(arguments)
    for argument in rest:
        if argument.startswith("@"):
            yield from _options(shlex.split(Path(directory, argument[1:]).read_text()), directory)
        elif match := _WITH_VALUE.fullmatch(argument):
            yield match[1], match[2] or next(rest, "")
        else:
            yield argument, ""


def _command(file: str, directory: str, arguments: Sequence[str]) -> Command:
    options, defines = list(_options(arguments[1:], directory)), {}
    for option, value in options:
        if option == "-D":
            defines[value.partition("=")[0]] = value
        elif option == "-U":
            defines.pop(value, None)
    folders = [os.path.join(directory, value) for kind in _FOLDERS for option, value in options if option == kind]
    forced = [value for option, value in options if option in ("-include", "-imacros")]
    beside = [os.path.join(directory, name) for name in forced]
    languages = [value for option, value in options if option == "-x"]
    return Command(
        file,
        tuple(defines.values()),
        tuple(map(os.path.normpath, folders)),
        tuple(path if os.path.isfile(path) else name for path, name in zip(beside, forced, strict=True)),
        languages[-1] if languages else "c++" if "++" in os.path.basename(arguments[0]) else "",
        tuple(option for option, _ in options if option.startswith("-std=") or NOT_FOLLOWED.fullmatch(option)),
    )


def _arguments(entry: Mapping[str, object]) -> list[str]:
    """Gives an entry's command line, which the format has either as a list or as one string for the shell."""
    given = entry.get("arguments") or entry["command"]
    if isinstance(given, str) and not entry.get("arguments"):
        return shlex.split(given)
    if not isinstance(given, list) or not all(isinstance(argument, str) for argument in given):
        raise TypeError(f'{entry["file"]} needs a list of strings as "arguments", or one string as "command"')
    return given


def read(path: str, suffixes: tuple[str, ...]) -> list[Command]:
    """Gives a command for each file of the database at `path` that has one of the `suffixes`.

    A file that is compiled several times has its first command. Raises `ValueError` if the database is malformed, and
    `FileNotFoundError` if it lists no such file.
    """
    commands: dict[str, Command] = {}
    try:
        for entry in json.loads(Path(path).read_bytes()):
            directory = os.path.join(os.path.dirname(os.path.abspath(path)), entry["directory"])
            file = os.path.normpath(os.path.join(directory, entry["file"]))
            if file.endswith(suffixes) and file not in commands:
                commands[file] = _command(file, directory, _arguments(entry))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is not a list of compile commands: {error!r}") from None
    if not commands:
        raise FileNotFoundError(f"no C or C++ source file in {path}")
    return list(commands.values())
