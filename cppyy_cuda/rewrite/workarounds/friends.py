"""NVRTC does not find the class of `friend class X;` through a using-declaration, but does that of `friend X;`."""

import re
from collections.abc import Iterator, Sequence

from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind

_FRIEND = re.compile(r"friend(?<!\wfriend)\s+(class|struct)\s+((?:\w*\s*::\s*)*)(\w+)\s*;")


def _namespace_at(file: File, offset: int) -> tuple[str, ...] | None:
    classes = (found for found in file.declarations if found.start < offset < found.class_end)
    return next((outermost.scopes for outermost in classes), None)


def found_by_using(file: File, declarations: Sequence[Declaration]) -> Iterator[Edit]:
    friends = list(_FRIEND.finditer(file.code)) if "friend" in file.identifiers else []
    if not friends:
        return
    others = (found for found in declarations if found.kind == Kind.OTHER and not found.owner)
    brought = {(found.scopes, found.name) for found in others if found.text.startswith("using")}
    names = {name for _, name in brought}
    for friend in friends:
        _, qualifier, name = friend.groups()
        if name in names and (qualifier or (_namespace_at(file, friend.start()), name) in brought):
            yield Edit(*friend.span(1))
