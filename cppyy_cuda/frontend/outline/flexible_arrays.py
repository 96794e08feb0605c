"""Finds the flexible array members of a translation unit, their uses, and the tables that initialise one.

Such a member is the last of its class, and is written `T items[]` or `T items[0]`. Parsed text comes in, and records
for rewrite/workarounds/flexible_arrays.py go out. This runs in a worker.
"""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from clang.cindex import Cursor, CursorKind, LinkageKind, Type, TypeKind

from cppyy_cuda.cxx import brackets, unevaluated
from cppyy_cuda.frontend.outline.model import File, FlexibleMember, FlexibleOffset
from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a, offset_of, value_of

_NO_EXTENT = re.compile(r"\[\s*0?\s*\](?:\s*\[[^\]]*\])*\s*(?:;|__attribute)")
_NAME_BEFORE = re.compile(r"([\w*>&},]+)[\s*]*(?<!\w)(\w+)\s*$")
_OFFSETOF = re.compile(r"\b__builtin_offsetof\s*\(")


class Tail(NamedTuple):
    """The elements that a variable's initialiser gives its flexible array member, which `sizeof` leaves out."""

    offset: int
    array: Type | None  # This is None if their number cannot be told.


def is_flexible(field: Cursor | None) -> bool:
    """Says whether a cursor declares a member that is an array with no extent, or with an extent of 0."""
    if field is None or not is_a(field, CursorKind.FIELD_DECL):
        return False
    ctype = field.type.get_canonical()
    is_empty = ctype._kind_id == TypeKind.CONSTANTARRAY.value and not ctype.element_count
    return bool(is_empty or ctype._kind_id == TypeKind.INCOMPLETEARRAY.value)


def members_in(text: ParsedText) -> Iterator[FlexibleMember]:
    """Gives the members that a text declares.

    One in a template has no offset yet, and is left out. So is the only field of a class.
    """
    for extent in _NO_EXTENT.finditer(text.code):
        declarator = _NAME_BEFORE.search(text.code, max(extent.start() - 100, 0), extent.start())
        if not declarator or declarator[1] == "return" or not is_flexible(field := text.cursor_at(declarator.start(2))):
            continue
        record = field.semantic_parent
        fields = list(record.type.get_fields()) if record.type._kind_id == TypeKind.RECORD.value else []
        if len(fields) < 2 or fields[-1] != field or record.type.get_align() < 0:
            continue
        start = max(text.code.rfind(mark, 0, offset_of(field.extent.start)) for mark in ";{}:") + 1
        is_shared = start < offset_of(fields[-2].extent.end)
        yield FlexibleMember(
            name=field.spelling,
            start=text.code.rindex(",", 0, declarator.start(2)) if is_shared else start,
            name_at=declarator.start(2),
            end=text.code.index(";", extent.start()) + 1,
            offset=field.get_field_offsetof() // 8,
            element=field.type.get_canonical().element_type.spelling if is_shared else "",
            class_start=offset_of(record.extent.start),
            class_alignment=record.type.get_align(),
        )


def _named_fields(ctype: Type) -> list[Cursor]:
    """Gives the fields that take an initialiser, if the type is a class that ends in a flexible array, or else none."""
    record = ctype.get_canonical()
    fields = list(record.get_fields()) if record._kind_id == TypeKind.RECORD.value else []
    is_wanted = fields and is_flexible(fields[-1])
    return [field for field in fields if field.spelling or not field.is_bitfield()] if is_wanted else []


def _has_unknown_size(variable: Cursor | None) -> bool:
    """Says whether this is a global that may be larger than its type, as its definition has a tail or is elsewhere."""
    if variable is None or not is_a(variable, CursorKind.VAR_DECL) or variable.linkage == LinkageKind.NO_LINKAGE:
        return False
    definition = variable.get_definition()
    return bool(_named_fields(variable.type)) and (definition is None or tail_of(definition) is not None)


def tables_in(scope: Cursor) -> Iterator[str]:
    """Gives the names of the variables of a namespace, at any depth, that may be larger than their types."""
    for child in scope.get_children():
        if is_a(child, CursorKind.NAMESPACE) and child.spelling != "std" or is_a(child, CursorKind.LINKAGE_SPEC):
            yield from tables_in(child)
        elif _has_unknown_size(child):
            yield child.spelling


def _may_be_tried(use: re.Match[str], code: str) -> bool:
    """Says whether a name is that of a data member, in an operand where its lack would only discard a template."""
    is_member = code[max(use.start() - 20, 0) : use.start()].rstrip().endswith((".", "->", "::"))
    is_called = code[use.end() : use.end() + 20].lstrip().startswith("(")
    return is_member and not is_called and any(start <= use.start() < end for start, end in unevaluated.operands(code))


def note_uses(file: File, text: ParsedText, names: Set[str]) -> None:
    """Records in `file` where its text names one of these flexible array members, or one of these tables."""
    if not (present := names & file.identifiers):
        return
    declared = {member.name_at for member in file.flexible_members}
    for use in re.finditer(rf"\b(?:{'|'.join(present)})\b", text.code):
        cursor = text.cursor_at(use.start())
        if (named := cursor.referenced) is None and _may_be_tried(use, text.code):
            file.untranslatable[use.start()] = f"a template may ask about the flexible array member {use[0]}"
        elif named is None or named.spelling != use[0] or use.start() in declared:
            continue
        elif is_flexible(named):
            file.flexible_uses.append(use.span())
        elif _has_unknown_size(named):
            file.flexible_tables[use.end()] = is_a(cursor, CursorKind.VAR_DECL)
    for opening in _OFFSETOF.finditer(text.code):
        closer = brackets.partner(text.code, opening.end() - 1) or 0
        if any(opening.end() < end <= closer for _, end in file.flexible_uses):
            file.flexible_offsets.append(FlexibleOffset(opening.start(), closer + 1, value_of(text.cursor_at(closer))))


def tail_of(variable: Cursor) -> Tail | None:
    """Gives what a variable's initialiser puts in a flexible array member, or None if it puts nothing in one."""
    if not (fields := _named_fields(variable.type)):
        return None
    lists = [child for child in variable.get_children() if is_a(child, CursorKind.INIT_LIST_EXPR)]
    values = list(lists[-1].get_children()) if lists else []
    designated = [list(value.get_children()) for value in values if value.type._kind_id == TypeKind.VOID.value]
    offset = fields[-1].get_field_offsetof() // 8
    if designated and len(designated) == len(values):
        values = [parts[-1] for parts in designated if parts[0].referenced == fields[-1]]
        if not values:
            return None
        is_one_value = len(values) == 1
    elif not designated and len(values) < len(fields):
        return None
    else:
        is_one_value = not designated and len(values) == len(fields)  # Otherwise braces may have been elided.
    array = values[-1].type.get_canonical()
    return Tail(offset, array if is_one_value and array._kind_id == TypeKind.CONSTANTARRAY.value else None)
