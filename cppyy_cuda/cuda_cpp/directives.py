"""Finds what the directives of a .cu file come to under NVRTC: the branches it takes, and the headers it cannot read.

Text as it is written comes in, and a `Reading` goes out. NVRTC cannot be asked for preprocessed text, so the directives
are compiled alone, with no code, and with a numbered `#warning` after each. The warnings in the log tell which were
reached. Includes of the host's standard library, and those of NVIDIA's that NVRTC rejects, are left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cppyy_cuda.cuda_cpp import headers, library
from cppyy_cuda.cxx import include_directives, lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.cxx.lexer import Token
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.frontend.preprocess import preprocessor
from cppyy_cuda.nvrtc import diagnostics
from cppyy_cuda.nvrtc import headers as host_headers
from cppyy_cuda.nvrtc.diagnostics import Diagnostic, MessageKind
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import includes, journal

_IN_PLACE_OF_A_HOST_HEADER = "#include <cppyy_cuda/host_integers.h>"
_OPENERS = ("if", "ifdef", "ifndef")
_CONDITIONS = (*_OPENERS, "elif", "elifdef", "elifndef")
_BRANCHES = (*_CONDITIONS, "else", "endif")
_REACHED, _UNDEFINED = "cppyy_cuda_reached_", "cppyy_cuda_undefined_"  # These start our probes' messages.


@dataclass(frozen=True, eq=False)
class Directive:
    """One preprocessor line: its span, its name such as "if" or "include", and the tokens after that."""

    start: int
    end: int
    name: str
    operands: Sequence[Token]

    @property
    def identifiers(self) -> set[str]:
        return {token.text for token in self.operands}

    @property
    def header(self) -> str:
        """The name that it includes, or "" if it is no `#include` of a written name."""
        written = "".join(token.text for token in self.operands) if self.name == "include" else ""
        include = include_directives.sole(f"#include {written}")
        return include.name if include else ""


@dataclass
class Reading:
    """One text, as NVRTC reads it once the host's headers are gone."""

    text: str
    directives: list[Directive]
    code: list[Token] = field(default_factory=list)  # Branches that are not taken are left out.
    # These include headers of the host, and are to be left out. Each has NVRTC's complaint, if it was asked.
    of_the_host: dict[Directive, str] = field(default_factory=dict)
    reached: set[int] = field(default_factory=set)  # NVRTC reads on after the directives that start here.
    is_read_to_the_end: bool = False
    names_a_host_header: bool = False  # It may be in a branch that is not taken, such as a header's second reading.

    def without_the_hosts_headers(self) -> list[Edit]:
        """Gives the edits that replace each include of a host header with one of its commonest typedefs."""
        return [Edit(directive.start, directive.end, _IN_PLACE_OF_A_HOST_HEADER) for directive in self.of_the_host]

    def macros(self) -> dict[str, set[str]]:
        """Gives the tokens of each macro that is defined in a branch that is taken."""
        bodies: dict[str, set[str]] = defaultdict(set)
        for directive in self.directives:
            if directive.name == "define" and directive.operands and directive.start in self.reached:
                bodies[directive.operands[0].text] |= spelled(directive.operands[1:])
        return bodies

    def with_macros_for(self, identifiers: Iterable[str]) -> set[str]:
        """Gives these tokens, and the names of all macros that may expand to one of them."""
        names, bodies = set(identifiers), self.macros()
        while new := {name for name, body in bodies.items() if name not in names and body & names}:
            names |= new
        return names


def spelled(tokens: Sequence[Token]) -> set[str]:
    """Gives the texts of the tokens, with the `<<<` of a launch as one."""
    texts = [token.text for token in tokens]
    launches = any(texts[at : at + 3] == ["<"] * 3 and texts[at - 1] != "operator" for at in range(len(texts)))
    return {*texts, "<<<"} if launches else set(texts)


def _directives(tokens: Sequence[Token]) -> list[Directive]:
    lines: dict[int, list[Token]] = defaultdict(list)
    for token in tokens:
        if token.directive >= 0:
            lines[token.directive].append(token)
    return [Directive(start, line[-1].end, line[1].text, line[2:]) for start, line in lines.items() if len(line) > 1]


def _standard_dirs() -> list[str]:
    return [*cling.system_include_dirs(), preprocessor.own_include_dir()]


def _is_of_the_hosts_standard_library(header: str) -> bool:
    for_nvrtc = [folder for folder in headers.include_dirs() if folder not in headers.installed_dirs()]
    path = includes.first_file(header, _standard_dirs())
    is_standard = path and (path.startswith(preprocessor.own_include_dir()) or host_headers.system().is_standard(path))
    return bool(is_standard) and not includes.first_file(header, for_nvrtc)


def _is_nvidias(header: str) -> bool:
    return host_headers.is_under(includes.first_file(header, headers.include_dirs()), headers.nvidia_dirs())


def _run_alone(
    reading: Reading, draft: library.Draft, checks: dict[Directive, str]
) -> list[tuple[Directive, Diagnostic]]:
    """Compiles the directives with no code, each after its text in `checks`, and notes in `reading` what was reached.

    Gives each error with the directive that it came from.
    """
    lines = []
    for number, directive in enumerate(reading.directives):
        written = reading.text[directive.start : directive.end]
        kept = _IN_PLACE_OF_A_HOST_HEADER if directive in reading.of_the_host else written
        lines += [checks.get(directive, ""), kept, f"#warning {_REACHED}{number}"]
    reading.reached, reading.is_read_to_the_end = set(), False
    errors, current = [], 0
    for diagnostic in diagnostics.parse(draft.diagnose("\n".join(lines)).log):
        if draft.is_end(diagnostic):
            reading.is_read_to_the_end = True
            break
        if diagnostic.kind is MessageKind.WARNING_DIRECTIVE and diagnostic.subject.startswith(_REACHED):
            current = int(diagnostic.subject.removeprefix(_REACHED)) + 1
            reading.reached.add(reading.directives[current - 1].start)
        elif diagnostic.is_error and current < len(reading.directives):
            errors.append((reading.directives[current], diagnostic))
    return errors


def _leave_out_rejected_headers(reading: Reading, draft: library.Draft) -> None:
    """Leaves out each of NVIDIA's headers that NVRTC rejects.

    Another library's header may not go, as it could hold the overload that a kernel should call. They go one at a time,
    as one that fails halfway may spoil those after it.
    """
    while rejected := [
        (directive, error.message)
        for directive, error in _run_alone(reading, draft, {})
        if directive not in reading.of_the_host and _is_nvidias(directive.header)
    ]:
        reading.of_the_host.update(rejected[:1])


def _macros_of(names: set[str]) -> set[str]:
    """Gives the macros that these headers would have defined."""
    nvidias = {name for name in names if _is_nvidias(name)}
    options = ["-dM", *(f"-isystem{folder}" for folder in _standard_dirs())]
    standard, predefined = (
        set(preprocessor.definitions(preprocessor.text_of(_including(wanted), options, cling.standard())))
        for wanted in (names - nvidias, set())
    )
    texts = journal.own_headers(_including(nvidias), "/", installed=headers.nvidia_dirs()).values()
    return standard - predefined | {name for text in texts for name, _ in lexer.macros(text.decode("latin-1"))}


def _including(names: set[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in sorted(names))


def misled_condition(reading: Reading, draft: library.Draft) -> tuple[Directive, str] | None:
    """Finds a conditional that tests a macro which only a header that was left out would have defined.

    It would take another branch than under nvcc. Gives its opening directive and the macro, or None if there is none.
    """
    conditions = [directive for directive in reading.directives if directive.name in _CONDITIONS]
    if not conditions or not reading.of_the_host:
        return None
    missing, bodies = _macros_of({directive.header for directive in reading.of_the_host}), reading.macros()
    first_gap = min(directive.start for directive in reading.of_the_host)
    checks: dict[Directive, str] = defaultdict(str)
    openers: list[Directive] = []
    for directive in reading.directives:
        if directive.name in _OPENERS:
            openers.append(directive)
        if directive.name in _CONDITIONS and openers and directive.start > first_gap:
            asked = directive.identifiers
            while new := set().union(*(bodies.get(name, ()) for name in asked)) - asked:
                asked |= new
            for name in sorted(asked & missing):
                checks[openers[-1]] += f"#ifndef {name}\nstatic_assert(false, {quote(_UNDEFINED + name)});\n#endif\n"
        if directive.name == "endif" and openers:
            openers.pop()
    errors = _run_alone(reading, draft, checks) if checks else []
    failed = ((opener, error.subject) for opener, error in errors if error.subject.startswith(_UNDEFINED))
    return next(((opener, subject.removeprefix(_UNDEFINED)) for opener, subject in failed), None)


def read(text: str, draft: library.Draft) -> Reading:
    """Reads the directives of `text`, which is decoded as by `lexer.decode`, with one or more runs of NVRTC."""
    tokens = lexer.tokens(text)
    reading = Reading(text, _directives(tokens))
    reading.of_the_host = {
        d: "" for d in reading.directives if d.header and _is_of_the_hosts_standard_library(d.header)
    }
    _leave_out_rejected_headers(reading, draft)
    reading.names_a_host_header = bool(reading.of_the_host)
    reading.of_the_host = {d: why for d, why in reading.of_the_host.items() if d.start in reading.reached}
    branches = {directive.start for directive in reading.directives if directive.name in _BRANCHES}
    is_taken = True
    for token in tokens:
        if token.directive in branches:
            is_taken = token.directive in reading.reached
        elif token.directive < 0 and is_taken:
            reading.code.append(token)
    return reading
