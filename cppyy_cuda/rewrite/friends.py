"""NVRTC takes `friend class X;` for a new class where X comes from a using-declaration. `friend X;` only finds it."""

import re
from collections.abc import Iterator, Sequence

from cppyy_cuda.rewrite.edits import Edit
from cppyy_cuda.rewrite.model import Declaration, File, Kind

_FRIEND = re.compile(r"friend(?<!\wfriend)\s+(class|struct)\s+(\w+)\s*;")


def found_by_using(file: File, declarations: Sequence[Declaration]) -> Iterator[Edit]:
    friends = list(_FRIEND.finditer(file.code)) if "friend" in file.words else []
    if not friends:
        return
    others = (found for found in declarations if found.kind == Kind.OTHER and not found.owner)
    brought = {(found.scopes, found.name) for found in others if found.text.startswith("using")}
    names = {name for _, name in brought}
    for friend in (friend for friend in friends if friend[2] in names):
        classes = (found for found in file.declarations if found.start < friend.start() < found.class_end)
        outermost = next(classes, None)
        if outermost and (outermost.scopes, friend[2]) in brought:
            yield Edit(*friend.span(1))
