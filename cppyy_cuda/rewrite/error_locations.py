"""Finds the declaration that one of NVRTC's errors is in.

A file name and a line come in, and the part of that line which belongs to a declaration goes out. NVRTC reports no
columns, so a line with several declarations takes a second pass: `telling_apart` gives each a `#line` directive whose
file name has one more trailing space than the last, and `locate` counts the spaces.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.locations import Place, quote
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind


@dataclass(frozen=True)
class LinePart:
    """The part of one line that belongs to one declaration."""

    declaration: Declaration
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.declaration.file.text[self.start : self.end]


def _parts_at(files: Sequence[File], place: Place) -> list[LinePart]:
    """Gives the parts of a line in order. Declarations with one start, as in `int a, b;`, have one between them."""
    parts = []
    for file in files:
        if not file.declarations:
            continue
        for start, end in file.lines_at(place):
            by_start = {max(each.start, start): each for each in _innermost_last(file.declarations_in(start, end))}
            parts += [LinePart(each, at, min(each.end, end)) for at, each in sorted(by_start.items())]
            if not by_start:  # A line of a class that is in none of its members counts for the class.
                around = [each for each in file.declarations if each.start < end and start < each.class_end]
                parts += [LinePart(each, start, end) for each in around[-1:]]
    return parts


def _innermost_last(declarations: list[Declaration]) -> list[Declaration]:
    """Sorts declarations so that an inner one follows the one around it.

    The `struct T` of `struct T member;` is left out, as it could not be removed by itself.
    """
    starts = {each.start for each in declarations if each.kind != Kind.CLASS}
    whole = [each for each in declarations if each.kind != Kind.CLASS or each.class_end or each.start not in starts]
    return sorted(whole, key=lambda each: (each.start, -each.end))


def locate(files: Sequence[File], reported: Place) -> list[LinePart]:
    """Gives the part of a line that NVRTC means by `reported`.

    The list is empty if no declaration is there, and has several parts if the line has yet to be told apart.
    """
    name = reported.file.rstrip(" ")
    parts, number = _parts_at(files, Place(name, reported.line)), len(reported.file) - len(name)
    return parts[number - 1 : number] if 0 < number <= len(parts) else parts


def telling_apart(files: Sequence[File], shared: Iterable[Place]) -> Iterator[tuple[File, Edit]]:
    """Yields the edits that give each declaration on these lines a file name of its own."""
    for place in shared:
        for number, part in enumerate(_parts_at(files, place), 1):
            file = part.declaration.file
            yield file, insert(part.start, f"\n#line {place.line} {quote(place.file + ' ' * number)}\n")
        for file in files:
            for _, end in file.lines_at(place):
                yield file, insert(end, f"\n#line {place.line} {quote(place.file)}\n")
