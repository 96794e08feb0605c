"""What Cling has read, and in which file it found a name or a macro.

The journal knows only the input that it saw, and this tells the rest. Cling has no interface for it, so each function
gives Clang one of its debugging pragmas, such as `#pragma clang __debug dump`, and parses what it prints.
"""

import functools
import itertools
import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable
from typing import NamedTuple

import cppyy

from cppyy_cuda.cxx import lexer
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.hosts import host

_USAGE = re.compile(r"^(.*):1:1: note: file entered (\d+) times? using (\d+)B.*\n(?=(.*))", re.MULTILINE)
_LOOKUP = re.compile(r"^lookup results for (\w+):$|^(\w+)Decl 0x[^<\n]*<(?!<)([^:\n]*)", re.MULTILINE)
_MACRO_NOTE = re.compile(r"^(.*):\d+:\d+: note: (?:expanded from )?macro '(\w+)'", re.MULTILINE)
_KEYWORDS = (
    "bool char char16_t char32_t const double false float int long short signed true unsigned void volatile wchar_t"
)
_UNQUALIFIED = re.compile(
    rf"(?<![\w:])(?!(?:{'|'.join(_KEYWORDS.split())}|__int128|__restrict)\b)[A-Za-z_]\w*(?![\w ]* at )"
)
_BESIDE_STD = ("std", "__gnu_cxx", "__cxxabiv1")
_UUID_EPOCH = 0x01B21DD213814000  # This is 1970, in the 100 ns since 1582 that a UUID counts.
_serial = itertools.count()


class Text(NamedTuple):
    """A file, or an input, which Cling names `input_line_` and a number."""

    name: str
    size: int  # In bytes.
    first_line: str


class LookupResult(NamedTuple):
    """One declaration that a name finds."""

    kind: str  # This is Clang's name for the kind of declaration.
    file: str


def texts() -> list[Text]:
    """Gives every file and input that Cling has read. This takes about 0.1 s."""
    said = cling.declare_as_is("#pragma clang __debug sloc_usage 1000000").diagnostics
    usage = _USAGE.findall(said)
    return [Text(os.path.normpath(name), int(size) // int(times) - 1, line) for name, times, size, line in usage]


def file_names() -> list[str]:
    """Gives the name under which Cling first read each file."""
    return [text.name for text in texts() if "input_line_" not in text.name]


def files_of_macros(names: Iterable[str]) -> dict[str, str]:
    """Gives the file that defines each of these macros, except those that expand to nothing.

    Each is put where a directive must end, and the warning about the extra tokens has a note with its definition.
    """
    trials = "".join(f'#line 1 "trial" {name}()\n' for name in names)
    with cling.not_counting():
        said = cling.declare_as_is(cling.warning_of(trials, "extra-tokens")).diagnostics if trials else ""
    return {name: os.path.normpath(file) for file, name in _MACRO_NOTE.findall(said)}


def _printed_by(source: str) -> str:
    """Gives Cling an input, and gives what it wrote to file descriptor 2, as a dump bypasses `std::cerr`."""
    with cling.not_counting(), tempfile.TemporaryFile() as output:
        standard_error = os.dup(2)
        os.dup2(output.fileno(), 2)
        try:
            cling.declare_as_is(source)
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        output.seek(0)
        return os.fsdecode(output.read())


def declarations(namespace: str, names: Iterable[str]) -> dict[str, list[LookupResult]]:
    """Gives the declarations that each name finds in the global namespace, under `using namespace` of `namespace`."""
    dumps = "".join(f"#pragma clang __debug dump {name}\n" for name in names)
    opening = f"using namespace ::{namespace};" if namespace else ""
    by_name: dict[str, list[LookupResult]] = {}
    current: list[LookupResult] = []
    said = _printed_by(f"namespace cppyy_cuda_lookup_{next(_serial)} {{ {opening}\n{dumps}}}")
    for name, kind, file in _LOOKUP.findall(said):
        if name:
            current = by_name.setdefault(name, [])
        else:
            current.append(LookupResult(kind, os.path.normpath(file)))
    return by_name


def declares_since(input_number: int, source: str) -> bool:
    """Says whether a name in `source` has a declaration from an input after that one.

    Names are looked up in the global namespace, and in those that the source opens.
    """
    names = sorted(lexer.identifiers(source) - set(lexer.KEYWORDS))
    opened = re.findall(r"\bnamespace\s+([\w:]+)\s*\{", source)
    namespaces = {"", *opened, *("::".join(pair) for pair in itertools.combinations(opened, 2))}
    files = (each.file for namespace in namespaces for same in declarations(namespace, names).values() for each in same)
    return any(int(number) > input_number for file in files for number in re.findall(r"^input_line_(\d+)$", file))


@functools.lru_cache(maxsize=4096)
def _is_in_std(name: str) -> bool:
    is_of_the_library = any("/c++/" in declaration.file for declaration in declarations("", [name]).get(name, []))
    return is_of_the_library and name not in _BESIDE_STD


def with_std(type_name: str) -> str:
    """Gives a type's name from Cling with `std::` wherever the host has left that out."""
    if not host.leaves_out_std:
        return type_name
    return _UNQUALIFIED.sub(lambda name: f"std::{name[0]}" if _is_in_std(name[0]) else name[0], type_name)


@functools.cache
def start_of_cppyy_ns() -> int:
    """Gives a time before Cling read anything, in nanoseconds since 1970.

    That is the time in the UUID that Cling made for the process as it started, if it is plausible, or else the
    process's start.
    """
    with open("/proc/self/stat") as status:
        ticks = int(status.read().rpartition(")")[2].split()[19])
    age_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    start_of_process = time.time_ns() - age_ns
    title = getattr(cppyy.gbl, host.process_id_class).GetSessionProcessID().GetTitle()
    told = (uuid.UUID(str(title)).time - _UUID_EPOCH) * 100
    return told if start_of_process <= told <= time.time_ns() else start_of_process
