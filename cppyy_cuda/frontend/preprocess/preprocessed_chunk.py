"""`PreprocessedChunk`: one input of the journal, or one source file, as preprocessed text.

It is the front end's product, and a translation unit is a list of them. Its text has no macros, no skipped branches and
no standard headers, which are only named. Its `#line` directives keep the user's files and lines. This module also
gives the directives that go between chunks where `cppexec` has defined a name again.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import File, Kind
from cppyy_cuda.frontend.preprocess.include_dependencies import IncludeDependencies
from cppyy_cuda.reflect.journal import journal

EARLIER_PREFIX = "cppyy_cuda_earlier_"
ALWAYS = ""  # A chunk that declares this name is in every unit.
# The host's compilers act on these, and NVRTC passes over them.
_IGNORED_PRAGMA = re.compile(
    r"^#pragma (?:align|options|ms_struct|weak|redefine_extname|scalar_storage_order|clang attribute)\b.*", re.MULTILINE
)
# A pattern that starts with plain letters is found ten times as fast as one that starts with `\b`.
_QUALIFIED = re.compile(r"std(?<!\wstd)\s*::\s*(\w+)")
_USING_STD = re.compile(r"using(?<!\wusing)\s+namespace\s+(?:::\s*)?std\s*;")


def standard_names_in(text: str) -> set[str]:
    """Gives the identifiers that follow `std::`."""
    return set(_QUALIFIED.findall(text))


def opens_std(text: str) -> bool:
    """Says whether the text has `using namespace std`."""
    return "using" in text and bool(_USING_STD.search(text))


@dataclass(frozen=True, eq=False)
class PreprocessedChunk:
    """Preprocessed text with its outline, what it depends on, and the way back to what the user wrote.

    A chunk with a `fault` is faulty: it stays in the index, so that a kernel that needs it is refused with that reason.
    """

    file: File
    origin: Place  # This is where the first line of `source` is.
    source: str  # This is as the user wrote it.
    include_deps: IncludeDependencies
    standard_headers: tuple[str, ...] = ()
    earlier_headers: tuple[str, ...] = ()  # The journal had included these standard headers by then.
    configuration: tuple[str, ...] = ()  # These macros of a source file configure the standard library.
    undefined_macros: frozenset[str] = frozenset()  # It tested these macros, and they were not defined.
    used_macros: frozenset[str] = frozenset()  # It was the first in its run of the preprocessor to use these.
    fault: str = ""  # The reason for refusing it: why the text may not be what the host read.
    unread_names: frozenset[str] = frozenset()  # It may declare these, in text that the preprocessor did not get to.
    needs_everything: bool = False  # It uses a standard name that the tables of `implicit_includes` lack.
    redefines: frozenset[str] = frozenset()  # It defines these names again, which only `cppexec` can.

    @property
    def identifiers(self) -> set[str]:
        """All identifiers and keywords of its text."""
        return self.file.identifiers

    @functools.cached_property
    def standard_names(self) -> set[str]:
        """The identifiers that follow `std::` in it."""
        return standard_names_in(self.file.text) if "std" in self.identifiers else set()

    @functools.cached_property
    def opens_std(self) -> bool:
        """Whether it has `using namespace std`."""
        return opens_std(self.file.text)

    @functools.cached_property
    def function_names(self) -> set[str]:
        """Gives the names of its functions that are not members, which a call may find by its arguments."""
        kinds = (Kind.FUNCTION, Kind.PROTOTYPE, Kind.OTHER)
        return {
            declaration.name
            for declaration in self.file.declarations
            if declaration.kind in kinds and not declaration.owner
        }

    def written_texts(self) -> list[str]:
        """Gives its source and its headers as they were written."""
        return [self.source, *map(_header, self.include_deps.digests)]

    def written_files(self, only: str = "") -> Iterator[tuple[Place, str]]:
        """Gives the place where its source and each of its headers starts, and that text as it was written.

        `only` limits this to the file of that name.
        """
        if only in ("", self.origin.file):
            yield self.origin, self.source
        paths = {stretch.file for stretch in self.file.stretches} if not only else {only}
        for path in sorted({*paths, *(() if only else self.include_deps.digests)} - {self.origin.file}):
            yield Place(path, 1), _header(path)

    def refusal(self) -> str:
        """Gives the reason why no kernel can use this chunk, or nothing."""
        if pragma := _IGNORED_PRAGMA.search(self.file.text):
            place = self.file.place_of(pragma.start())
            return self.fault or f"{place.file}:{place.line}: NVRTC would ignore `{pragma[0]}`."
        return self.fault

    def line_at(self, place: Place) -> str:
        """Gives the user's own text there, or nothing if that is no part of this chunk."""
        if place.file == self.origin.file:
            text, index = self.source, place.line - self.origin.line
        elif self.file.lines_at(place):
            text, index = _header(place.file), place.line - 1
        else:
            return ""
        lines = text.split("\n")
        return lexer.readable(lines[index]).strip() if 0 <= index < len(lines) else ""


def _header(path: str) -> str:
    try:
        return (journal.snapshot(path) or Path(path).read_bytes()).decode("latin-1")
    except OSError:
        return ""


def first_to_declare(name: str, chunks: Sequence[PreprocessedChunk]) -> int:
    """Gives the position of the first chunk that declares a global of this name, or 0 if none does.

    In the chunks before it, the name can only mean other things.
    """
    for position, chunk in enumerate(chunks):
        if any(declaration.name == name and not declaration.scopes for declaration in chunk.file.declarations):
            return position
    return 0


def renamings(chunks: Sequence[PreprocessedChunk]) -> Iterator[str]:
    """Gives the directives to put before each chunk, and then those for the tail, so one more than there are chunks.

    Cling lets `cppexec` define a name again, and C++ does not. So a macro renames each earlier definition together with
    its uses: where `f` is defined twice, the first becomes `cppyy_cuda_earlier_1_f`.
    """
    names = sorted({name for chunk in chunks for name in chunk.redefines})
    for position in range(len(chunks) + 1):
        lines = []
        for name in names:
            later = sum(name in chunk.redefines for chunk in chunks[position + 1 :])
            lines.append(f"#undef {name}\n")
            if later and position >= first_to_declare(name, chunks):
                lines.append(f"#define {name} {EARLIER_PREFIX}{later}_{name}\n")
        yield "".join(lines)
