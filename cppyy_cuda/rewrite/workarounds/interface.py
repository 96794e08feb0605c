"""The signature of a workaround: a unit and the state of the pass come in, and changes to the unit's text go out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline.model import Declaration, DerivedClass, File
from cppyy_cuda.rewrite.unit import Unit

FileEdit = tuple[File, Edit]


@dataclass(frozen=True)
class Gap:
    """Padding in front of a base class, which NVRTC's code generator would leave out unless it is filled."""

    base: int  # The gap is in front of this base, counting those that are not virtual.
    follows: int  # This is the base before it in memory, or -1 for the vtable pointer.
    size: int
    can_be_filled: bool


@dataclass(frozen=True)
class PassState:
    """What the current pass of the rewrite has decided, apart from the workarounds."""

    replaced: Set[Declaration]  # These are stubbed or removed, so the device does not get their code.
    cuts: Mapping[Declaration, Sequence[Edit]]  # These edits take out the code for exceptions.
    gaps: Mapping[DerivedClass, Sequence[Gap]]  # The errors of earlier passes have reported these.
    tail_padding: Mapping[Declaration, int]  # They have also reported these bytes at the ends of virtual bases.

    def edits_in(
        self, declarations: Iterable[Declaration], edit: Callable[[Declaration], Iterable[Edit]]
    ) -> Iterator[FileEdit]:
        """Calls `edit` for each declaration, and yields its edits, except those to code that is replaced or cut."""
        for declaration in sorted(set(declarations) - self.replaced, key=lambda each: (each.start, each.end)):
            cuts = self.cuts.get(declaration, ())
            for change in edit(declaration):
                if not any(cut.start <= change.start < cut.end for cut in cuts):
                    yield declaration.file, change


@dataclass(frozen=True)
class TextChanges:
    """What a workaround does to a unit: edits to its files, and C++ to put before or after the standard library."""

    edits: Sequence[FileEdit] = ()
    before_library: str = ""
    after_library: str = ""


Workaround = Callable[[Unit, PassState], TextChanges]
