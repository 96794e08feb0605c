"""Finds the fields that NVRTC would place otherwise than GCC and Clang do.

The compilers agree on the natural layout, on packed classes of ordinary fields, and on bit-fields that an attribute
packs. They differ on some bit-fields under a pragma, on `aligned` ones, and where `aligned` asks for less than a type
has, and on a bit-field that is wider than its type. Parsed text comes in, and the offsets of such fields go out, so
that their classes are refused. Only classes that have one of those attributes or a wide bit-field, or that are under a
`#pragma pack`, are looked at.
"""

import bisect
import re
from collections.abc import Iterator, Sequence

from clang.cindex import Cursor, CursorKind

from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a

NATURAL = 1 << 30  # This is the packing where there is none.
_PRAGMA = re.compile(r"#(?<![^\n]#)\s*pragma\s+pack\s*\((.*)\)")
_ATTRIBUTE = re.compile(r"(?:packed|aligned)(?<![a-zA-Z0-9]packed)_*\s*[(),\]]")
_ALIGNMENT = re.compile(r"aligned_*\s*\(\s*(\d+)\s*\)")
_WIDE_FIELD = re.compile(r"[;{:]\s*+\w[\w\s]*+:\s*[1-9]\d+\s*(?=[;,])")
_CLASS_KEY = re.compile(r"\b(?:struct|class|union)\b")
_PUNCTUATION = re.compile(r"[;{}]")
_CLASSES = (
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_DECL,
    CursorKind.UNION_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION,
)
Packings = list[tuple[int, int]]  # Each has an offset, and the `#pragma pack` that is in force from there on.


def packings(texts: Sequence[str]) -> Iterator[Packings]:
    """Follows `#pragma pack` through the texts of one translation unit, and gives the changes in each."""
    current, stack = NATURAL, list[tuple[str, int]]()
    for text in texts:
        changes = [(0, current)]
        for pragma in _PRAGMA.finditer(text):
            action, *others = arguments = [each.strip() for each in pragma[1].split(",")]
            label = next((each for each in others if not each.isdigit()), "")
            if action == "push":
                stack.append((label, current))
            while action == "pop" and stack:
                popped, current = stack.pop()
                if label in ("", popped):
                    break
            if not action or arguments[-1].isdigit():
                current = int(arguments[-1] or 0) or NATURAL
            changes.append((pragma.start(), current))
        yield changes


def misplaced(text: ParsedText, changes: Packings) -> Iterator[tuple[int, str]]:
    """Gives the offset of each such field, with the reason."""
    offsets = {field.end() for field in _WIDE_FIELD.finditer(text.code)}
    for attribute in _ATTRIBUTE.finditer(text.code):  # A class's own is next to one of its braces.
        offsets.add(max(text.code.rfind(mark, 0, attribute.start()) for mark in ";{}"))
        offsets.update(after.start() for after in [_PUNCTUATION.search(text.code, attribute.end())] if after)
    for (start, packing), (end, _) in zip(changes, [*changes[1:], (len(text.code), 0)], strict=True):
        if packing != NATURAL:
            offsets.update(key.start() for key in _CLASS_KEY.finditer(text.code, start, end))
    cursors = (text.cursor_at(offset) for offset in offsets if offset >= 0)
    cursors = (cursor.semantic_parent if is_a(cursor, CursorKind.FIELD_DECL) else cursor for cursor in cursors)
    for cls in {cursor.hash: cursor for cursor in cursors if is_a(cursor, *_CLASSES)}.values():
        _, packing = changes[bisect.bisect_right(changes, (cls.extent.start.offset, NATURAL)) - 1]
        members = list(cls.get_children())
        is_packed = any(is_a(member, CursorKind.PACKED_ATTR) for member in members)
        for field in (member for member in members if is_a(member, CursorKind.FIELD_DECL)):
            if fault := _fault_of(field, text.code, packing, is_packed):
                yield field.extent.start.offset, f"NVRTC would misplace {fault}"


def _fault_of(field: Cursor, code: str, packing: int, is_in_packed_class: bool) -> str:
    parts = list(field.get_children())
    is_packed = is_in_packed_class or any(is_a(part, CursorKind.PACKED_ATTR) for part in parts)
    aligned = [part.extent for part in parts if is_a(part, CursorKind.ALIGNED_ATTR)]
    natural = field.type.get_align()  # It is negative for a type that depends on a template's arguments.
    if not field.is_bitfield():
        given = (_ALIGNMENT.search(code, extent.start.offset, extent.end.offset) for extent in aligned)
        is_lowered = not is_packed and any(int(match[1]) < min(natural, packing) for match in given if match)
        return f"{field.spelling}, whose `aligned` is less than its type's: remove that" if is_lowered else ""
    if aligned:
        return f"the bit-field {field.spelling}, which is `aligned`"
    if (
        field.get_bitfield_width() >= 16 * field.type.get_size() > 0
    ):  # It is aligned as the widest type that fits in it.
        return "a bit-field that is wider than its type"
    if field.get_bitfield_width() == 0:
        is_cut_short = is_packed or packing <= (natural if natural > 0 else 8)
        return "a bit-field of no width in a packed class" if is_cut_short else ""
    if packing != NATURAL and (is_packed and packing > 1 or not _fits_one_unit(field, natural, packing)):
        return f"the bit-field {field.spelling} under `#pragma pack`: use `__attribute__((packed))` in place of that"
    return ""


def _fits_one_unit(field: Cursor, size: int, packing: int) -> bool:
    """Says whether a bit-field lies within one object of its type, at an address that the packing allows for that.

    NVRTC moves any other on to the next such address, and the host does not. In a template it is not known.
    """
    first = field.get_field_offsetof()
    return min(first, size) >= 0 and first % (8 * min(size, packing)) + field.get_bitfield_width() <= 8 * size
