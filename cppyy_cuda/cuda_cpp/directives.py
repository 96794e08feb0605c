"""What the preprocessor lines of a .cu file come to under NVRTC: the branches it takes, and the host's headers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cppyy_cuda.cuda_cpp import headers, library
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.cxx.lexer import Token
from cppyy_cuda.cxx.locations import quote
from cppyy_cuda.frontend.preprocess import preprocessor
from cppyy_cuda.nvrtc import headers as host_headers
from cppyy_cuda.reflect import cling
from cppyy_cuda.reflect.journal import includes, journal

_IN_PLACE_OF_A_HOST_HEADER = "#include <cppyy_cuda/host_integers.h>"
_OPENERS = ("if", "ifdef", "ifndef")
_CONDITIONS = (*_OPENERS, "elif", "elifdef", "elifndef")
_BRANCHES = (*_CONDITIONS, "else", "endif")
_REPORT = re.compile(r"#warning directive: reached_(\d+)|\): (?:catastrophic )?error(?: #[\w-]+)?: (.*)")


@dataclass(frozen=True, eq=False)
class Directive:
    start: int
    end: int
    name: str
    operands: Sequence[Token]

    @property
    def identifiers(self) -> set[str]:
        return {token.text for token in self.operands}

    @property
    def header(self) -> str:
        written = "".join(token.text for token in self.operands)
        return written[1:-1] if self.name == "include" and written[:1] in '<"' else ""


@dataclass
class Reading:
    """One text, as NVRTC reads it once the host's headers are gone."""

    text: str
    directives: list[Directive]
    code: list[Token] = field(default_factory=list)  # Branches that are not taken are left out.
    of_the_host: dict[Directive, str] = field(default_factory=dict)  # Each has NVRTC's complaint, if it was asked.
    reached: set[int] = field(default_factory=set)  # NVRTC reads on after the directives that start here.
    is_read_to_the_end: bool = False
    names_a_host_header: bool = False  # It may be in a branch that is not taken, such as a header's second reading.

    def without_the_hosts_headers(self) -> list[Edit]:
        return [Edit(directive.start, directive.end, _IN_PLACE_OF_A_HOST_HEADER) for directive in self.of_the_host]

    def macros(self) -> dict[str, set[str]]:
        """Gives the tokens of each macro that is defined in a branch that is taken."""
        bodies: dict[str, set[str]] = defaultdict(set)
        for directive in self.directives:
            if directive.name == "define" and directive.operands and directive.start in self.reached:
                bodies[directive.operands[0].text] |= spelled(directive.operands[1:])
        return bodies

    def with_macros_for(self, identifiers: Iterable[str]) -> set[str]:
        """Adds the macros that may expand to one of these."""
        found, bodies = set(identifiers), self.macros()
        while new := {name for name, body in bodies.items() if name not in found and body & found}:
            found |= new
        return found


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


def _run_alone(reading: Reading, draft: library.Draft, checks: dict[Directive, str]) -> list[tuple[Directive, str]]:
    """Compiles the directives with no code, each after its check. Gives NVRTC's errors, and notes what it reached."""
    lines = []
    for number, directive in enumerate(reading.directives):
        written = reading.text[directive.start : directive.end]
        kept = _IN_PLACE_OF_A_HOST_HEADER if directive in reading.of_the_host else written
        lines += [checks.get(directive, ""), kept, f"#warning reached_{number}"]
    output = draft.diagnose("\n".join(lines))
    reading.reached, reading.is_read_to_the_end = set(), library.END_OF_A_DRAFT in output.log
    errors, current = [], 0
    for number, complaint in _REPORT.findall(output.log.partition(library.END_OF_A_DRAFT)[0]):
        if number:
            reading.reached.add(reading.directives[int(number)].start)
            current = int(number) + 1
        elif current < len(reading.directives):
            errors.append((reading.directives[current], complaint))
    return errors


def _leave_out_rejected_headers(reading: Reading, draft: library.Draft) -> None:
    """Only NVIDIA's may go: another library's header could hold the overload that a kernel should call.

    They go one at a time, as one that fails halfway may spoil those after it.
    """
    while rejected := [
        (directive, complaint)
        for directive, complaint in _run_alone(reading, draft, {})
        if directive not in reading.of_the_host and _is_nvidias(directive.header)
    ]:
        reading.of_the_host.update(rejected[:1])


def _macros_of(names: set[str]) -> set[str]:
    """Gives the macros that these headers would have defined."""
    nvidias = {name for name in names if _is_nvidias(name)}
    options = ["-dM", *(f"-isystem{folder}" for folder in _standard_dirs())]
    standard, predefined = (
        set(preprocessor.definitions(preprocessor.text_of(_including(wanted), options)))
        for wanted in (names - nvidias, set())
    )
    texts = journal.own_headers(_including(nvidias), "/", installed=headers.nvidia_dirs()).values()
    return standard - predefined | {name for text in texts for name, _ in lexer.macros(text.decode("latin-1"))}


def _including(names: set[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in sorted(names))


def misled_condition(reading: Reading, draft: library.Draft) -> tuple[Directive, str] | None:
    """Gives an `#if` that asks about a macro that only a header of the host would have defined, and that macro."""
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
            while new := set().union(*(bodies.get(word, ()) for word in asked)) - asked:
                asked |= new
            for name in sorted(asked & missing):
                checks[openers[-1]] += f"#ifndef {name}\nstatic_assert(false, {quote(f'lost {name}')});\n#endif\n"
        if directive.name == "endif" and openers:
            openers.pop()
    errors = _run_alone(reading, draft, checks) if checks else []
    return next(((opener, lost[1]) for opener, said in errors if (lost := re.search(r'"lost (\w+)"', said))), None)


def read(text: str, draft: library.Draft) -> Reading:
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
