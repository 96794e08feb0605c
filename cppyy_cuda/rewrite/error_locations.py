"""From the place of one of NVRTC's errors to the declaration that is there.

NVRTC reports no columns. So declarations that share a place get file names that differ in their trailing spaces.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.locations import Place, quote
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind


@dataclass(frozen=True)
class Spot:
    """The part of one line that belongs to one declaration."""

    declaration: Declaration
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.declaration.file.text[self.start : self.end]


def spots_at(files: Sequence[File], place: Place) -> list[Spot]:
    """Of declarations with one start, as in `int a, b;`, this gives the first alone."""
    spots = []
    for file in files:
        if not file.declarations:
            continue
        for start, end in file.lines_at(place):
            by_start = {max(found.start, start): found for found in _innermost_last(file.declarations_in(start, end))}
            spots += [Spot(found, at, min(found.end, end)) for at, found in sorted(by_start.items())]
            if not by_start:  # A line of a class that is in none of its members counts for the class.
                around = [found for found in file.declarations if found.start < end and start < found.class_end]
                spots += [Spot(found, start, end) for found in around[-1:]]
    return spots


def _innermost_last(declarations: list[Declaration]) -> list[Declaration]:
    """The `struct T` of `struct T member;` is no declaration that could go by itself."""
    starts = {found.start for found in declarations if found.kind != Kind.CLASS}
    whole = [
        found for found in declarations if found.kind != Kind.CLASS or found.class_end or found.start not in starts
    ]
    return sorted(whole, key=lambda found: (found.start, -found.end))


def locate(files: Sequence[File], reported: Place) -> list[Spot]:
    """Gives several spots if the place has yet to be told apart."""
    name = reported.file.rstrip(" ")
    spots, number = spots_at(files, Place(name, reported.line)), len(reported.file) - len(name)
    return spots[number - 1 : number] if 0 < number <= len(spots) else spots


def telling_apart(files: Sequence[File], shared: Iterable[Place]) -> Iterator[tuple[File, Edit]]:
    for place in shared:
        for number, spot in enumerate(spots_at(files, place), 1):
            file = spot.declaration.file
            yield file, insert(spot.start, f"\n#line {place.line} {quote(place.file + ' ' * number)}\n")
        for file in files:
            for _, end in file.lines_at(place):
                yield file, insert(end, f"\n#line {place.line} {quote(place.file)}\n")
