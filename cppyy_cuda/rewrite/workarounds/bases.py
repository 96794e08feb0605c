"""Finds and fills the gaps that NVRTC's code generator would close up, which puts a base in the wrong place.

Each class with several bases or a virtual one gets an assertion from bases.h. If that fails, its message says
what to fill.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import Base, Declaration, DerivedClass, File, Kind
from cppyy_cuda.nvrtc import symbols

_GAP = re.compile(r"cppyy_cuda::Gap<(\d+), (\d+), (-?\d+), (\d+)>")
_TAIL = re.compile(r'cppyy_cuda::Tail<(\d+), (.*)>" has no member')
_OVERLAP = '"NVRTC misplaces a [[no_unique_address]] member that ends in padding"'
_SPECIFIERS = ("public", "protected", "private", "virtual")


@dataclass(frozen=True)
class Gap:
    base: int  # It is in front of this one, counting the bases that are not virtual.
    follows: int  # This is the base before it in memory, or -1 for the vtable pointer.
    size: int
    is_mendable: bool


def misplaced(name: str) -> str:
    return (
        f"NVRTC misplaces a base class of {name}, so the kernel would read the wrong bytes. This happens to a base "
        "that ends in padding and follows a less aligned one. Reorder or fill the bases"
    )


def _numbered(files: Sequence[File]) -> list[tuple[File, DerivedClass]]:
    return [(file, derived) for file in files for derived in file.derived_classes]


def _is_pack(file: File, base: Base) -> bool:
    return file.code[base.end : base.end + 20].lstrip().startswith("...")


def _is_qualified(name: list[lexer.Token]) -> bool:
    """Such a name needs `typename` anywhere but among the bases."""
    code, at = Statements(name), 0
    while code.text(at) not in ("::", ""):
        at = (code.after_angles(at) if code.text(at) == "<" else None) or code.after(at)
    return code.text(at) == "::"


def gap_in(message: str, files: Sequence[File]) -> tuple[DerivedClass, Gap] | None:
    found = _GAP.search(message)
    if found is None:
        return None
    number, base, follows, size = map(int, found.groups())
    file, derived = _numbered(files)[number]
    is_mendable = size > 0 and not any(_is_pack(file, other) for other in derived.bases)
    return derived, Gap(base, follows, size, is_mendable)


def tail_in(message: str, files: Sequence[File]) -> tuple[str, list[Declaration], int] | None:
    """Gives the name of a virtual base that ends in padding, the definitions of that name, and the padding's size."""
    found = _TAIL.search(message)
    if found is None:
        return None
    name = symbols.without_brackets(symbols.plain(found[2]))
    classes = (d for file in files for d in file.declarations if d.class_end and d.qualified == name)
    return name, list(classes), int(found[1])


def has_filled_a_tail(log: str) -> bool:
    """That moves a virtual base which the host has in that tail."""
    return bool(_TAIL.search(log))


def edits(
    files: Sequence[File], gaps: Mapping[DerivedClass, Sequence[Gap]], tails: Mapping[Declaration, int]
) -> Iterator[tuple[File, Edit]]:
    for base, size in tails.items():
        yield base.file, insert(base.class_end - 1, " unsigned char : 8;" * size)
    for number, (file, derived) in enumerate(_numbered(files)):
        for edit in _class_edits(file, derived, number, gaps.get(derived, ())):
            yield file, edit
    for file in files:
        for _, _, field in file.mentions({"no_unique_address", "__no_unique_address__"}):
            if field.kind == Kind.FIELD and field.name.isidentifier():
                check = f"static_assert(cppyy_cuda::overlaps_safely<decltype({field.name})>, {_OVERLAP})"
                yield file, insert(field.end, f"; {check}")


def _class_edits(file: File, derived: DerivedClass, number: int, gaps: Sequence[Gap]) -> Iterator[Edit]:
    direct, names, starts, keywords, check = [], [], [], [], ""
    for base in derived.bases:
        tokens = lexer.code(file.text, base.start, base.end)
        named = [token for token in tokens if token.text not in _SPECIFIERS]
        keyword, dots = "typename " if _is_qualified(named) else "", "..." if _is_pack(file, base) else ""
        if "virtual" in (token.text for token in tokens[:2]):
            fold = " && ..." if dots else ""
            check += f" static_assert((cppyy_cuda::TailOf<{keyword}{lexer.one_line(named)}>::none{fold}));"
        else:
            direct.append(base)
            starts.append(named[0].start)
            keywords.append(keyword)
            names.append(keyword + lexer.one_line(named) + dots)
    # An aggregate's braces must keep their meaning, so it cannot have another base.
    may_be_aggregate = not derived.has_constructors and not derived.has_virtuals
    for gap in gaps:
        if may_be_aggregate and gap.follows >= 0:
            yield insert(starts[gap.follows], f"cppyy_cuda::Padded<{keywords[gap.follows]}")
            yield insert(direct[gap.follows].end, f", {gap.size}>")
        else:
            filler = f"cppyy_cuda::Padded<cppyy_cuda::Filler<{number}, {gap.base}>, {gap.size}>"
            yield insert(direct[gap.base].start, f"public {filler}, ")
        names[gap.base] = f"cppyy_cuda::AfterFilling<{names[gap.base]}, {gap.size}>"
    has_vtable = derived.has_virtuals or len(direct) < len(derived.bases)
    arguments = ", ".join([str(number), str(has_vtable).lower(), *names])
    check += f" static_assert(cppyy_cuda::FirstGap<{arguments}>::none);"
    yield insert(file.code.index("{", derived.bases[-1].end) + 1, check)
