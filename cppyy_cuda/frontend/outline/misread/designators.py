"""Finds the initialiser lists of C++ that have several designators into one anonymous struct.

For `union { int all; struct { short low, high; }; } u = {.low = 1, .high = 2};`, NVRTC silently keeps only the last
value. Parsed text comes in, and the offsets of such lists go out, so that their declarations are refused. A C file has
none, as its translation rewrites them.
"""

import re
from collections.abc import Iterator

from clang.cindex import CursorKind

from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a, is_anonymous_record, offset_of

_REASON = (
    "NVRTC would drop all but one designator into an anonymous struct: assign its members, or omit the designators"
)
_LIST = re.compile(r"\{\s*\.\s*[A-Za-z_]")


def lossy_lists(text: ParsedText) -> Iterator[tuple[int, str]]:
    """Gives the offset of the opening brace of each such list, with the reason."""
    openings = [opening.start() for opening in _LIST.finditer(text.code)]
    for cursor in text.cursors_at(openings, [CursorKind.INIT_LIST_EXPR]):
        parts = (part for item in cursor.get_children() for part in item.get_children())
        holders = (part.referenced.semantic_parent for part in parts if is_a(part, CursorKind.MEMBER_REF))
        anonymous = [holder.hash for holder in holders if is_anonymous_record(holder)]
        if len(set(anonymous)) < len(anonymous):
            yield offset_of(cursor.extent.start), _REASON
