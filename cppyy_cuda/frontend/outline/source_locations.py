"""Goes between offsets in the text that libclang has parsed and its cursors.

A search of the text is many times faster than a walk over every function's body. So the modules that look for a rare
construct find its candidates with a pattern, and ask libclang only about those. This runs in a worker.
"""

import ctypes
from dataclasses import dataclass

from clang import cindex
from clang.cindex import Cursor, CursorKind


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
        while any(is_a(cursor, kind) for kind in (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL)):
            around = (
                each for each in cursor.get_children() if each.extent.start.offset <= offset < each.extent.end.offset
            )
            if (inner := next(around, None)) is None:
                break
            cursor = inner
        return cursor


def offset_of(location: cindex.SourceLocation) -> int:
    """Gives a location's offset in its file. Inside a macro's argument, that is where the argument is written."""
    offset = ctypes.c_uint()
    cindex.conf.lib.clang_getFileLocation(location, None, None, None, ctypes.byref(offset))
    return offset.value


def is_a(cursor: Cursor | None, kind: CursorKind) -> bool:
    """Says whether there is a cursor and it has this kind. `Cursor.kind` raises for one that the bindings lack."""
    return cursor is not None and bool(cursor._kind_id == kind.value)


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
