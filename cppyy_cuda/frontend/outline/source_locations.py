"""Goes between offsets in the text that libclang has parsed and its cursors.

A search of the text is many times faster than a walk over every function's body. So the modules that look for a rare
construct find its candidates with a pattern, and ask libclang only about those. This runs in a worker.
"""

import bisect
import ctypes
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from clang import cindex
from clang.cindex import Cursor, CursorKind

_GO_INSIDE = 2  # With this answer, a visitor is shown the children of a cursor too.
_MOST_LOOK_UPS = 500
_STOPPED_AT = (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL)


@dataclass(frozen=True)
class ParsedText:
    """One text of a translation unit. `code` is that text masked, and `path` is the name under which it was parsed."""

    unit: cindex.TranslationUnit
    path: str
    code: str

    def cursor_at(self, offset: int) -> Cursor:
        """Gives the innermost cursor around an offset."""
        location = cindex.SourceLocation.from_offset(self.unit, self.unit.get_file(self.path), offset)
        cursor = Cursor.from_location(self.unit, location)
        # libclang may stop at a class that a typedef defines.
        if is_a(cursor, *_STOPPED_AT):
            while around := [child for child in cursor.get_children() if offset in _span(child)]:
                cursor = around[-1]
        return cursor

    def cursors_at(self, offsets: Collection[int], kinds: Sequence[CursorKind]) -> Iterator[Cursor]:
        """Gives the cursor at each offset, or where a statement has many, all those of these kinds in its declaration.

        libclang finds a cursor in a time that grows with its statement, which may be a table with one in each row.
        """
        ends = [match.start() for match in re.finditer(";", self.code)] if len(offsets) > _MOST_LOOK_UPS else []
        walked_to = 0
        for _, group in itertools.groupby(sorted(offsets), lambda offset: bisect.bisect(ends, offset)):
            in_statement = list(group)
            for offset in in_statement:
                if offset < walked_to:
                    continue
                yield (cursor := self.cursor_at(offset))
                is_crowded = len(in_statement) > _MOST_LOOK_UPS and is_a(cursor, *kinds)
                if is_crowded and (owner := cursor.semantic_parent) is not None:
                    walked_to = _span(owner).stop
                    yield from descendants_of(owner, kinds)


def _span(cursor: Cursor) -> range:
    return range(offset_of(cursor.extent.start), offset_of(cursor.extent.end))


def offset_of(location: cindex.SourceLocation) -> int:
    """Gives a location's offset in its file. Inside a macro's argument, that is where the argument is written."""
    offset = ctypes.c_uint()
    cindex.conf.lib.clang_getFileLocation(location, None, None, None, ctypes.byref(offset))
    return offset.value


def is_a(cursor: Cursor | None, *kinds: CursorKind) -> bool:
    """Says whether there is a cursor of one of these kinds. `Cursor.kind` raises for one that the bindings lack."""
    return cursor is not None and any(cursor._kind_id == kind.value for kind in kinds)


def descendants_of(cursor: Cursor, kinds: Sequence[CursorKind]) -> list[Cursor]:
    """Gives the cursors of these kinds at any depth. libclang recurses, which is many times faster than Python."""
    wanted, descendants = {kind.value for kind in kinds}, {}

    def visit(child: Cursor, *_: object) -> int:
        if child._kind_id in wanted:
            child._tu = cursor._tu
            descendants[child.hash] = child
        return _GO_INSIDE

    cindex.conf.lib.clang_visitChildren(cursor, cindex.callbacks["cursor_visit"](visit), None)
    return list(descendants.values())


def bare(expression: Cursor) -> Cursor:
    """Strips parentheses, and the implicit conversions and temporaries that libclang does not expose."""
    while is_a(expression, CursorKind.UNEXPOSED_EXPR, CursorKind.PAREN_EXPR):
        if len(inner := list(expression.get_children())) != 1:
            break
        expression = inner[0]
    return expression


def is_anonymous_record(record: Cursor) -> bool:
    """Says whether this is a struct or union whose members count as those of the one around it."""
    is_anonymous = cindex.conf.lib.clang_Cursor_isAnonymousRecordDecl
    is_anonymous.argtypes = [Cursor]
    return bool(is_anonymous(record))


def value_of(expression: Cursor) -> int | None:
    """Gives the value of a constant integer expression, or None if libclang cannot evaluate it."""
    library = cindex.conf.lib
    library.clang_Cursor_Evaluate.argtypes, library.clang_Cursor_Evaluate.restype = [Cursor], cindex.c_object_p
    library.clang_EvalResult_getAsLongLong.restype = ctypes.c_longlong
    if not (result := library.clang_Cursor_Evaluate(expression)):
        return None
    number = int(library.clang_EvalResult_getAsLongLong(result))
    library.clang_EvalResult_dispose(result)
    return number
