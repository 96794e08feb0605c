"""Asks libclang which identifiers of some code are used only for parameters, local variables and data members.

Such a name hides whatever a namespace has of that name, so the code cannot depend on that. This runs in a worker.
"""

import re
from collections.abc import Set

from clang import cindex
from clang.cindex import Cursor, CursorKind, LinkageKind

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline import outliner

_ALWAYS_LOCAL = (
    CursorKind.PARM_DECL,
    CursorKind.FIELD_DECL,
    CursorKind.TEMPLATE_TYPE_PARAMETER,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
    CursorKind.TEMPLATE_TEMPLATE_PARAMETER,
)


def _is_local(name: str, use: Cursor) -> bool:
    declaration = use.referenced
    if declaration is None or declaration.spelling != name:
        return False
    if declaration._kind_id == CursorKind.VAR_DECL.value:
        return bool(declaration.linkage == LinkageKind.NO_LINKAGE)
    return any(declaration._kind_id == kind.value for kind in _ALWAYS_LOCAL)


def are_all_local(job: outliner.ParseJob, names: Set[str]) -> bool:
    """Says whether each use of the names in the job's outlined texts is local. One that is not resolved is not."""
    unit = outliner.parse(job.texts, job.include_dirs, job.standard)
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b")
    for number in job.outlined:
        file = unit.get_file(outliner.path_of(number))
        for use in pattern.finditer(lexer.masked(job.texts[number])):
            location = cindex.SourceLocation.from_offset(unit, file, use.start())
            if not _is_local(use[0], Cursor.from_location(unit, location)):
                return False
    return True
