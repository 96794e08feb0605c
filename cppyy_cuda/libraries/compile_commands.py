"""Reads a JSON compilation database, `compile_commands.json`, as CMake and Bear write it.

Its path comes in, and a `Command` for each entry goes out, with the compiler and all its options that are not inert.
Response files and `-Wp,` lists are expanded, and relative paths are resolved against each entry's directory.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cppyy_cuda.libraries import options

_FOLDERS = ("-iquote", "-I", "-isystem", "-idirafter")  # They are searched in this order.
_FORCED = ("-imacros", "-include")  # They are read in this order.
_WITH_VALUE = re.compile(rf"(-[DUxolL]|-M[FTQ]|-isysroot|-Xlinker|-Xassembler|{'|'.join((*_FOLDERS, *_FORCED))})(.*)")
_WITH_EQUALS = ("--param", "--sysroot")
_PASSED_ON = ("-Wp,", "-Xcompiler=")  # A list with commas follows.
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")


@dataclass(frozen=True)
class Command:
    """How one file is compiled. `language` is empty where its suffix decides, and `compiler` where nothing is known.

    `options` has those that no other field has, each as one argument. `output` is the object file, by which the user
    can tell two commands for one file apart.
    """

    file: str
    defines: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    forced_includes: tuple[str, ...] = ()
    language: str = ""
    options: tuple[str, ...] = ()
    compiler: str = ""
    output: str = field(default="", compare=False)


def _expanded(arguments: Sequence[str], directory: str) -> Iterator[str]:
    """Gives the arguments with those of response files, and those that are passed on to another tool, in place."""
    rest = iter(arguments)
    for argument in rest:
        if argument.startswith("@") or argument == "--options-file":
            path = Path(directory, argument[1:] if argument.startswith("@") else next(rest, ""))
            if not path.is_file():
                raise FileNotFoundError(f"The response file {path} is missing. Build the project, which writes it.")
            yield from _expanded(shlex.split(path.read_text()), directory)
        elif argument.startswith(_PASSED_ON):
            yield from re.split("[,=]", argument, maxsplit=1)[1].split(",")
        elif argument == "-Xcompiler":
            yield from next(rest, "").split(",")
        elif argument != "-Xpreprocessor":
            yield argument


def _options(arguments: Sequence[str], directory: str) -> Iterator[tuple[str, str]]:
    """Gives each option and its value, which may be the next argument. The names of input files are left out."""
    rest = _expanded(arguments, directory)
    for argument in rest:
        if argument in _WITH_EQUALS:
            yield f"{argument}=", next(rest, "")
        elif argument != "-include-pch" and (match := _WITH_VALUE.fullmatch(argument)):
            yield match[1], match[2] or next(rest, "")
        elif argument.startswith("-"):
            yield argument.replace("--std=", "-std="), ""


def _command(file: str, directory: str, arguments: Sequence[str]) -> Command:
    compiler, *arguments = arguments[os.path.basename(arguments[0]) in _LAUNCHERS :]
    given, defines, others = list(_options(arguments, directory)), {}, []
    for option, value in given:
        if option == "-D":
            defines[re.split("[=(]", value)[0]] = value
        elif option not in (*_FOLDERS, *_FORCED, "-x") and not options.is_inert(option):
            others.append(option + value)
        if option == "-U":  # It stays among the options too, as it may be for a predefined macro.
            defines.pop(value, None)

    def values(*kinds: str) -> list[str]:
        return [value for kind in kinds for option, value in given if option == kind]

    beside = {name: os.path.join(directory, name) for name in values(*_FORCED)}
    return Command(
        file,
        tuple(defines.values()),
        tuple(os.path.normpath(os.path.join(directory, folder)) for folder in values(*_FOLDERS)),
        tuple(path if os.path.isfile(path) else name for name, path in beside.items()),
        "".join(values("-x")[-1:]) or ("c++" if "++" in os.path.basename(compiler) else ""),
        tuple(others),
        os.path.join(directory, compiler) if os.sep in compiler else compiler,
        "".join(os.path.normpath(os.path.join(directory, name)) for name in values("-o")[-1:]),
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
    """Gives the commands of the database at `path` whose files have one of the `suffixes`. A file may have several.

    Raises `ValueError` if the database is malformed, and `FileNotFoundError` if it lists no such file, or a response
    file is missing.
    """
    commands = []
    try:
        for entry in json.loads(Path(path).read_bytes()):
            directory = os.path.join(os.path.dirname(os.path.abspath(path)), entry["directory"])
            file = os.path.normpath(os.path.join(directory, entry["file"]))
            if file.endswith(suffixes):
                commands.append(_command(file, directory, _arguments(entry)))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} is not a list of compile commands: {error!r}") from None
    if not commands:
        raise FileNotFoundError(f"no C or C++ source file in {path}")
    return commands
