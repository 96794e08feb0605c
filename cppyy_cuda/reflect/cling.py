"""Gives Cling our own C++, unseen by the journal, and asks about its preprocessor, its options and its include path.

Cling has no interface for most of these questions, so each is a small input whose acceptance or warning is the answer:
a `static_assert` for the language version, a `#pragma message` for a macro. Our inputs go to the interpreter's original
`Declare`, which is saved here before the recorder replaces it. tests/test_assumptions.py states what this assumes.
"""

import contextlib
import functools
import itertools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import cppyy

from cppyy_cuda import paths
from cppyy_cuda.errors import CompileError
from cppyy_cuda.reflect import capture
from cppyy_cuda.reflect.hosts import host
from cppyy_cuda.reflect.hosts.base import OWN_MARK, interpreter
from cppyy_cuda.reflect.session import session

HEADERS = Path(__file__).parent / "headers"

_declare = interpreter.Declare
_UNRESERVED_NAME = re.compile(r"\b(?!cppyy_cuda|defined\b)[A-Za-z]\w*", re.ASCII)
_STANDARDS = {"202002L": "c++20", "201703L": "c++17"}
_MOST_KNOWN_NAMES = 100_000
own_inputs = 0  # How many inputs we have given Cling. The session's lock guards it.


@dataclass(frozen=True)
class Outcome:
    """Whether Cling accepted an input, and its errors and warnings."""

    accepted: bool
    diagnostics: str


def declare_as_is(source: str) -> Outcome:
    """Gives Cling our own text, in which the user's macros are expanded. Use it for directives, and else `declare`."""
    global own_inputs
    with capture.diagnostics() as captured:
        own_inputs += 1
        accepted = _declare(f"{OWN_MARK}{source}")
    return Outcome(bool(accepted), captured.err)


def forbid_fusing() -> None:
    """Has Cling round each multiplication and addition of the code that it reads from now on, as the device does.

    cppyy runs Cling with `-march=native`, under which Clang fuses `a * b + c` on the processors that can. The host's
    bits would then depend on the machine, and on whether the two operations are in one expression.
    """
    declare_as_is("#pragma clang fp contract(off)")


@dataclass
class _MacroNames:
    """A cache of which names are macros. The session's lock guards it, and any directive of the user's empties it."""

    known: dict[str, bool] = field(default_factory=dict)
    may_have_any: bool = False


_macro_names = _MacroNames()


def note_directives() -> None:
    """Forgets which names are macros. Call it whenever Cling has had a directive of the user's."""
    _macro_names.known.clear()
    _macro_names.may_have_any = True


def _users_macros(text: str) -> list[str]:
    """Gives the names in `text` that are macros and not reserved to the implementation or to us."""
    if not _macro_names.may_have_any:
        return []
    names, known = set(_UNRESERVED_NAME.findall(text)), _macro_names.known
    if len(known) > _MOST_KNOWN_NAMES:
        known.clear()
    if unknown := names - known.keys():
        defined = macros_among(unknown)
        known.update({name: name in defined for name in unknown})
    return sorted(name for name in names if known[name])


def declare(source: str, included: str = "") -> Outcome:
    """Gives Cling our own C++, while the user's macros for the names in it and in the `included` text are undefined."""
    with session.transaction():
        hidden = _users_macros(source + included)
        if not hidden:
            return declare_as_is(source)
        # These are inputs of their own, as Cling takes back the directives of one that fails only in part.
        declare_as_is("".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in hidden))
        try:
            return declare_as_is(source)
        finally:
            declare_as_is("".join(f'#pragma pop_macro("{name}")\n' for name in hidden))


def warning_of(source: str, *groups: str) -> str:
    """Gives `source` with these groups of Clang's warnings on, whatever the user's options and pragmas say."""
    on = "".join(f'#pragma clang diagnostic warning "-W{group}"\n' for group in groups)
    return f"#pragma clang diagnostic push\n{on}{source}\n#pragma clang diagnostic pop"


@contextlib.contextmanager
def not_counting() -> Iterator[None]:
    """Has `__COUNTER__` be 0 during its body, so that a question about a macro that has it does not advance it."""
    with session.transaction():
        declare_as_is('#pragma push_macro("__COUNTER__")\n#undef __COUNTER__\n#define __COUNTER__ 0')
        try:
            yield
        finally:
            declare_as_is('#pragma pop_macro("__COUNTER__")')


def _messages(source: str) -> str:
    return declare_as_is(warning_of(source, "#pragma-messages")).diagnostics


@functools.lru_cache(maxsize=32)
def load(header: Path) -> None:
    """Has Cling include one of our headers, which must have `#pragma once`. Raises `ImportError` if it is rejected."""
    outcome = declare(f'#include "{header}"', header.read_text())
    if not outcome.accepted:
        raise ImportError(f"Cling rejected {header}:{outcome.diagnostics}")


def load_own_headers() -> None:
    """Has Cling include the headers that questions and shims need."""
    for name in ("conditions.h", "probe.h", "forms.h"):
        load(HEADERS / name)


def input_number() -> int:
    """Makes an empty input, and gives its number. Cling calls its inputs `input_line_1`, `input_line_2` and so on."""
    numbers = re.findall(r"input_line_(\d+)", _messages('#pragma message("")'))
    return int(numbers[0]) if numbers else 0


@functools.cache
def first_input() -> int:
    """Gives the number of the first input that came after we were imported. The import makes the first call."""
    return input_number()


def was_in_use() -> bool:
    """Says whether Cling may have had input of the user's before we were imported."""
    return first_input() != host.inputs_at_start + 1


@functools.cache
def language_version() -> str:
    """Gives Cling's `__cplusplus`, or "" unless it is C++17's or C++20's. No option can silence this answer."""
    known = (version for version in _STANDARDS if declare_as_is(f"static_assert(__cplusplus == {version});").accepted)
    return next(known, "")


def standard() -> str:
    """Gives the host's C++ standard as `-std` takes it. Raises `CompileError` if the device's compiler lacks it."""
    if language_version() not in _STANDARDS:
        raise CompileError(
            "Cling runs neither C++17 nor C++20, which are what the device's compiler has. Take any other -std out of "
            "EXTRA_CLING_ARGS, or with conda-forge's ROOT, install root_cxx_standard=20."
        )
    return _STANDARDS[language_version()]


@functools.cache
def reads_trigraphs() -> bool:
    """Says whether Cling replaces trigraphs, such as `??=`."""
    return declare_as_is('static_assert(sizeof("??=") == 2);').accepted


def macros_among(names: Iterable[str]) -> set[str]:
    """Gives those of the names that are macros in Cling now."""
    trial = '#ifdef {0}\n#pragma message("defined {0}")\n#endif\n'
    trials = "".join(map(trial.format, names))
    return set(re.findall(r"warning: defined (\w+)", _messages(trials))) if trials else set()


def _spelled_out(texts: Mapping[str, str], condition: str) -> dict[str, str]:
    """Gives each text with its macros expanded, where the `condition` on its key holds."""
    source = "#define CPPYY_CUDA_TEXT(...) #__VA_ARGS__\n#define CPPYY_CUDA_VALUE(...) CPPYY_CUDA_TEXT(__VA_ARGS__)\n"
    for key, text in texts.items():
        source += f'#if {condition.format(key)}\n#pragma message("{key}=" CPPYY_CUDA_VALUE({text}))\n#endif\n'
    with not_counting():
        return dict(re.findall(r"warning: (\w+)=(.*?) ?\[-W#pragma-messages\]", _messages(source)))


def macro_values(names: Iterable[str]) -> dict[str, str]:
    """Gives the full expansion of each of the names that is a macro in Cling now."""
    return _spelled_out({name: name for name in names}, "defined({})")


def expanded(text: str) -> str:
    """Expands the macros in C++ that the user wrote in Python, as in `f["N"]`. Generated code is read without them."""
    with session.lock:
        return _spelled_out({"text": text}, "1").get("text", text) if _users_macros(text) else text


def on_load(loaded: Callable[[str], None]) -> None:
    """From now on, calls `loaded` with the path, or else the name, of each library that `cppyy.load_library` loads."""
    system = cppyy.gbl.gSystem
    original = system.Load

    def load(name: str, *more: object) -> int:
        with session.transaction():
            if (status := original(name, *more)) != -1:
                loaded(os.path.abspath(name) if os.path.isfile(name) else name)
        return status

    type(system).Load = staticmethod(load)


def has_read(path: str) -> bool:
    """Says whether Cling has read the very file that an absolute path leads to now, under any name."""
    with session.lock:
        return bool(interpreter.IsLoaded(path))


def finds_header(operand: str) -> bool:
    """Gives Cling's answer to `__has_include`. It takes a name with its quotes or brackets."""
    return "warning: found" in _messages(f'#if __has_include({operand})\n#pragma message("found")\n#endif')


def added_include_dirs() -> list[str]:
    """Gives the folders of Cling's `-I` options in order, those of `cppyy.add_include_path` among them."""
    return [paths.absolute(flag[2:]) for flag in shlex.split(str(interpreter.GetIncludePath()))]


@functools.cache
def system_include_dirs() -> list[str]:
    """Gives the folders in which Cling finds the system's headers and the standard library's, in order."""
    load_own_headers()
    lines = str(cppyy.gbl.cppyy_cuda.probe.include_options[type(interpreter)]()).splitlines()
    dirs = (os.path.abspath(path) for flag, path in itertools.pairwise(lines) if flag.endswith("isystem"))
    return [path for path in dict.fromkeys(dirs) if os.path.isdir(path)]


def command_line_defines() -> list[str]:
    """Gives the `-D` options in EXTRA_CLING_ARGS, each as `NAME` or `NAME=value`."""
    flags = iter(shlex.split(os.environ.get("EXTRA_CLING_ARGS", "")))
    return [flag[2:] or next(flags, "") for flag in flags if flag.startswith("-D")]
