"""Runs the host's preprocessor, `c++ -E`, and reads its output.

Source text and options come in. `run` gives the raw output, and `parts` divides that among the chunks that shared the
run. It follows GCC's line markers with a stack of open files, drops the text of standard headers, and collects the
files, includes and macros that `-dI`, `-dU` and `-dD` report. What goes out is preprocessed text, in which `#line`
directives keep the user's files and lines. This module imports nothing of cppyy's, so a worker can run it.
"""

import functools
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cppyy_cuda import disk_cache, host_compiler, workers
from cppyy_cuda.cxx import include_directives, literals
from cppyy_cuda.cxx.locations import quote, unquote
from cppyy_cuda.errors import CompileError
from cppyy_cuda.paths import real_path

if TYPE_CHECKING:
    from cppyy_cuda.nvrtc.headers import Environment

# This is a token and no directive, as GCC tells which macros it has used only when it comes to the next token.
NEXT_PART = "cppyy_cuda_next_part"
C = "gnu17"
MOST_TEXT_BYTES = 256 << 20
# Without the last option, a line marker could split the arguments of one of NVRTC's own macros.
_OPTIONS = ("-E", "-nostdinc", "-ftrack-macro-expansion=0")
_DIRECTIVE = re.compile(r"^#.*", re.MULTILINE)
_MARKER = re.compile(r'# (\d+) "(.*)"(?: ([12]))?[ 34]*')
_MACRO = re.compile(r"#(define|undef) (\w+)")
_ERROR = re.compile(r"^(?:(.*?:\d+)(?::\d+)?: )?.*?error: (.*)", re.MULTILINE)
_CUT_SHORT = re.compile("(?:fatal|internal compiler) error: ")
_UNDEFINED_IN_IF = re.compile(r"""["'](\w+)["'] is not defined""")


@dataclass(frozen=True)
class Inclusion:
    """One search for a header, by an `#include` or a `__has_include`."""

    name: str
    beside: str | None  # A name in quotes is first looked for in this folder.
    is_next: bool = False  # The search goes on past the first file that has the name.


@dataclass
class OutputPart:
    """The output for one chunk of the input. Standard headers are left out of its text, and only named."""

    text: str = ""
    files: dict[str, None] = field(default_factory=dict)  # The other files that were read, in order.
    inclusions: dict[Inclusion, None] = field(default_factory=dict)
    defined: dict[str, str] = field(default_factory=dict)  # The macros used, or with -dD those defined, by their lines.
    undefined: set[str] = field(default_factory=set)  # These were tested and had no definition.


@dataclass(frozen=True)
class PreprocessorOutput:
    """What one run wrote. The text may be whole even if it `failed`, as after an `#error`."""

    text: str
    messages: str
    failed: bool

    @property
    def error(self) -> str:
        """Gives the first error with its place, or nothing."""
        if not self.failed:
            return ""
        match = _ERROR.search(self.messages)
        if match is None:
            return self.messages.strip()[-300:]
        return f"{match[1]}: {match[2]}" if match[1] else match[2]

    @property
    def undefined_in_conditions(self) -> set[str]:
        """The macros that an `#if` used with no definition, if the run had `-Wundef`."""
        return set(_UNDEFINED_IN_IF.findall(self.messages))


def identity(command: str = host_compiler.COMMAND) -> tuple[object, ...]:
    """Gives a value that changes with the installed preprocessor, for keys of the disk cache. It starts no process."""
    path = real_path(shutil.which(command) or "/")
    return path, disk_cache.stamp(path)


@functools.cache
def own_include_dir() -> str:
    """Gives the folder of GCC's own headers, such as stddef.h."""
    return os.fsdecode(host_compiler.run("g++", ["-print-file-name=include"]).output.strip())


def search_options(user_dirs: Sequence[str], environment: "Environment") -> list[str]:
    """Gives the options that make the include path: `user_dirs`, and then the system folders of `environment`."""
    return [*(f"-I{folder}" for folder in user_dirs), *(f"-isystem{folder}" for folder in environment.system_dirs)]


def run(source: str, options: Sequence[str], standard: str, directory: str = "/") -> PreprocessorOutput:
    """Preprocesses `source` as if it were a file in `directory`, with no include path but that in `options`.

    `standard` is `C`, or one of C++ as `-std` takes it. An error in the source is reported in the result. Raises
    `workers.Overrun` if the preprocessor passes a limit of time, memory or output, or crashes.
    """
    language = "-xc" if standard == C else "-xc++", f"-std={standard}"
    arguments, given = [*_OPTIONS, *language, *options, "-"], source.encode("latin-1")
    done = host_compiler.run("The preprocessor", arguments, directory, source=given, most_output_bytes=MOST_TEXT_BYTES)
    if len(done.output) >= MOST_TEXT_BYTES:
        raise workers.Overrun(f"The preprocessor was stopped at its limit of {MOST_TEXT_BYTES >> 20} MiB of text")
    if done.status and not _ERROR.search(done.messages):
        raise workers.Overrun(f"The preprocessor ended with status {done.status}: {done.messages.strip()[-300:]}")
    return PreprocessorOutput(done.output.decode("latin-1"), done.messages, done.status != 0)


def text_of(source: str, options: Sequence[str], standard: str) -> str:
    """Gives the output for text of our own, such as includes of standard headers.

    An `#error` is ignored, as it leaves the output whole. Raises `CompileError` if the output was cut short, so that
    the disk cache never keeps a part.
    """
    output = run(source, options, standard)
    if output.failed and _CUT_SHORT.search(output.messages):
        raise CompileError(f"g++ cannot preprocess the standard headers: {output.error}")
    return output.text


def definitions(listing: str) -> dict[str, str]:
    """Gives the line of each macro that `-dM` listed, by its name."""
    return {match[2]: line for line in listing.split("\n") if (match := _MACRO.match(line))}


def macros_of_the_processor(standard: str) -> frozenset[str]:
    """Gives the names of the macros that `-march=native` adds, for this machine's instruction sets."""
    usual, native = (definitions(text_of("", ["-dM", *more], standard)) for more in ([], ["-march=native"]))
    return frozenset(native.keys() - usual.keys())


def includes(names: Sequence[str]) -> str:
    """Gives directives that include each of these system headers, if it exists."""
    return "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in names)


def silently(lines: Sequence[str]) -> str:
    """Gives lines of `#define` marked as a system header, in which one may replace a built-in without a warning."""
    return "\n".join(['# 1 "<macros>" 3', *lines, '# 1 "<start>"', ""])


def with_line_directives(text: str) -> tuple[str, set[str]]:
    """Gives an output with its line markers turned into `#line` directives, and the files that they name."""
    files = set()

    def converted(directive: re.Match[str]) -> str:
        marker = _MARKER.fullmatch(directive[0])
        if marker is None:
            return directive[0]
        files.add(name := unquote(marker[2]))
        return f"#line {max(int(marker[1]), 1)} {quote(name)}"

    return _DIRECTIVE.sub(converted, text), files


def parts(output: PreprocessorOutput, environment: "Environment", directory: str, root: str = "") -> list[OutputPart]:
    """Splits the output of a run in `directory` at each `NEXT_PART`, and drops what precedes the first.

    Files under the folder `root` are copies, and the text shows the names of their originals.
    """
    texts = literals.in_ascii(output.text).split(f"\n{NEXT_PART}\n")[1:]
    return [_OutputReader(environment, directory, root).read(text) for text in texts]


@dataclass
class _OutputReader:
    """Reads one part of the output, directive by directive."""

    environment: "Environment"
    directory: str
    root: str
    part: OutputPart = field(default_factory=OutputPart)
    open_files: list[str] = field(default_factory=list)
    standard_depth: int = 0  # How many of the open files are a standard header, or inside one.
    shown_as: dict[str, str] = field(default_factory=dict)

    def read(self, text: str) -> OutputPart:
        kept, at = [], 0
        for directive in _DIRECTIVE.finditer(text):
            if not self.standard_depth:
                kept.append(text[at : directive.start()])
            replacement = self._directive(directive[0])
            if not self.standard_depth:
                kept.append(replacement)
            at = directive.end()
        if not self.standard_depth:
            kept.append(text[at:])
        self.part.text = "".join([*kept, "\n"])
        return self.part

    def _directive(self, line: str) -> str:
        if marker := _MARKER.fullmatch(line):
            return self._marker(max(int(marker[1]), 1), marker[2], marker[3])
        if self.standard_depth:
            return ""
        if line.startswith("#include") and (include := next(include_directives.read(line.encode("latin-1")), None)):
            folder = os.path.dirname(self.open_files[-1]) if self.open_files else self.directory
            name = include.name.removeprefix(self.root)
            self.part.inclusions[Inclusion(name, folder if include.is_quoted else None, include.is_next)] = None
        elif (macro := _MACRO.match(line)) and macro[1] == "define":
            self.part.defined[macro[2]] = line
        elif macro:
            self.part.undefined.add(macro[2])
        else:
            return line
        return ""

    def _marker(self, line: int, quoted: str, flag: str | None) -> str:
        if flag == "1" and self.standard_depth:
            self.standard_depth += 1
        elif flag == "1":
            self._enter(quoted)
        elif flag == "2" and self.standard_depth:
            self.standard_depth -= 1
        elif flag == "2":
            self.open_files.pop()
        if self.standard_depth:
            return ""
        return f"#line {line} {self.shown_as.get(quoted) or quote(unquote(quoted))}"

    def _enter(self, quoted: str) -> None:
        path = os.path.join(self.root + self.directory, unquote(quoted))
        original = path.removeprefix(self.root)
        if self.environment.is_standard(original):
            self.standard_depth = 1
            return
        self.open_files.append(original)
        self.part.files[path] = None
        self.shown_as[quoted] = quote(os.path.normpath(original))
