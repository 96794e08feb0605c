"""The fault: NVRTC does not find the class of `friend class X;` through a using-declaration.

It does find that of `friend X;`. So the class key is deleted wherever a using-declaration brings in the name.
"""

import re
from collections.abc import Iterator, Sequence

from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline.model import Declaration, File, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import FileEdit, PassState, TextChanges

_FRIEND = re.compile(r"friend(?<!\wfriend)\s+(class|struct)\s+((?:\w*\s*::\s*)*)(\w+)\s*;")


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Turns `friend class X;` into `friend X;` where `X` comes from a using-declaration."""
    return TextChanges([edit for chunk in unit.chunks for edit in _without_class_keys(chunk.file, unit.declarations)])


def _without_class_keys(file: File, declarations: Sequence[Declaration]) -> Iterator[FileEdit]:
    friends = list(_FRIEND.finditer(file.code)) if "friend" in file.identifiers else []
    if not friends:
        return
    others = (each for each in declarations if each.kind == Kind.OTHER and not each.owner)
    brought_in = {(each.scopes, each.name) for each in others if each.text.startswith("using")}
    names = {name for _, name in brought_in}
    for friend in friends:
        _, qualifier, name = friend.groups()
        if name in names and (qualifier or (_namespace_at(file, friend.start()), name) in brought_in):
            yield file, Edit(*friend.span(1))


def _namespace_at(file: File, offset: int) -> tuple[str, ...] | None:
    classes = (each for each in file.declarations if each.start < offset < each.class_end)
    return next((outermost.scopes for outermost in classes), None)
