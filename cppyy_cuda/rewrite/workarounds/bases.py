"""The fault: NVRTC misplaces a base class that ends in padding and follows a less aligned one.

Its front end has the right layout, but its code generator leaves out the gap in front of such a base. So each class
with several bases or a virtual one gets an assertion from bases.h. If that fails, the template arguments in the error
say where the gap is. `repairs` reads them with `gap_in` and `tail_in`, and the next pass fills the gap with unnamed
bit-fields. Where a virtual base lies depends on the complete object, so the padding at its own end is filled instead.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Base, Declaration, DerivedClass, File, Kind
from cppyy_cuda.nvrtc import diagnostics, symbols
from cppyy_cuda.nvrtc.diagnostics import Diagnostic, MessageKind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import FileEdit, Gap, PassState, TextChanges

_OVERLAP = '"NVRTC misplaces a [[no_unique_address]] member that ends in padding"'
_SPECIFIERS = ("public", "protected", "private", "virtual")


class TailPadding(NamedTuple):
    """The padding at the end of a class that is a virtual base."""

    name: str
    definitions: list[Declaration]  # These are the classes of that name, which a template may have several of.
    size: int


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Adds the assertions, and fills the gaps and tails that they have reported in earlier passes."""
    return TextChanges([*_edits(unit, state)])


def misplaced(name: str) -> str:
    """Gives the reason for refusing a class whose gap cannot be filled, without a full stop."""
    return (
        f"NVRTC misplaces a base class of {name}, so the kernel would read the wrong bytes. This happens to a base "
        "that ends in padding and follows a less aligned one. Reorder or fill the bases"
    )


def _numbered(unit: Unit) -> list[tuple[File, DerivedClass]]:
    """Gives the derived classes. An assertion names its class by the index in this list."""
    return [(chunk.file, derived) for chunk in unit.chunks for derived in chunk.file.derived_classes]


def _is_pack(file: File, base: Base) -> bool:
    return file.code[base.end : base.end + 20].lstrip().startswith("...")


def _is_qualified(name: list[lexer.Token]) -> bool:
    """Says whether a base's name has a `::` of its own, so that it needs `typename` anywhere but among the bases."""
    code, at = TokenCursor(name), 0
    while code.text(at) not in ("::", ""):
        at = code.after_any_brackets(at)
    return code.text(at) == "::"


def _reported(template: str, error: Diagnostic) -> list[str]:
    """Gives the template arguments of a class of bases.h whose assertion has failed, or [] for any other error."""
    if error.kind is not MessageKind.NO_MEMBER or error.subject != "none":
        return []
    name, arguments = type_names.template_of(error.quoted[0])
    return arguments if name == f"cppyy_cuda::{template}" else []


def gap_in(error: Diagnostic, unit: Unit) -> tuple[DerivedClass, Gap] | None:
    """Gives the class and the gap that an error reports, or None if it is about something else."""
    if not (arguments := _reported("Gap", error)):
        return None
    number, base, follows, size = map(int, arguments)
    file, derived = _numbered(unit)[number]
    can_be_filled = size > 0 and not any(_is_pack(file, other) for other in derived.bases)
    return derived, Gap(base, follows, size, can_be_filled)


def tail_in(error: Diagnostic, unit: Unit) -> TailPadding | None:
    """Gives the padding at the end of a virtual base that an error reports, or None if it is about something else."""
    if not (arguments := _reported("Tail", error)):
        return None
    name = type_names.without_brackets(symbols.plain(arguments[1]))
    definitions = [each for each in unit.declarations if each.class_end and each.qualified == name]
    return TailPadding(name, definitions, int(arguments[0]))


def has_filled_a_tail(log: str) -> bool:
    """Says whether the passes that wrote this log have filled a tail.

    That moves any virtual base which the host has in that tail, so it explains a layout that is not the host's.
    """
    return any(_reported("Tail", error) for error in diagnostics.errors_in(log))


def _edits(unit: Unit, state: PassState) -> Iterator[FileEdit]:
    for base, size in state.tail_padding.items():
        yield base.file, insert(base.class_end - 1, " unsigned char : 8;" * size)
    for number, (file, derived) in enumerate(_numbered(unit)):
        for edit in _class_edits(file, derived, number, state.gaps.get(derived, ())):
            yield file, edit
    for file in (chunk.file for chunk in unit.chunks):
        for _, _, field in file.mentions({"no_unique_address", "__no_unique_address__"}):
            if field.kind == Kind.FIELD and field.name.isidentifier():
                check = f"static_assert(cppyy_cuda::overlaps_safely<decltype({field.name})>, {_OVERLAP})"
                yield file, insert(field.end, f"; {check}")


def _class_edits(file: File, derived: DerivedClass, number: int, gaps: Sequence[Gap]) -> Iterator[Edit]:
    """Fills the known gaps of one class, and asserts at the start of its body that it has no other."""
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
