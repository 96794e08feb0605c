"""The fault: NVRTC rejects a flexible array member, `T items[]` or `T items[0]`.

The member becomes a method of another name, which gives a reference to an array at the member's offset. Each use that
libclang has resolved becomes a call, and any other, as in a template, finds nothing and does not compile. The class
keeps its alignment, and so its size, by an attribute.

A table that initialises such a member is larger than its type, and gets its value from the host. The linker wants all
declarations of a variable to have its size or none, so each declares an array with no extent, of which uses take `[0]`.
"""

import re
from collections.abc import Iterator

from cppyy_cuda.cxx import brackets
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import File, FlexibleMember
from cppyy_cuda.nvrtc.symbols import OWN_PREFIX
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_CLASS_KEY = re.compile(r"\b(?:struct|class|union)\b")
_ALIGNAS = re.compile(r"\balignas\s*\(")
_NO_EXTENT = re.compile(r"\[[^\]]*\]")
_CODE = re.compile(r"\S")


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Turns each flexible array member into a method, and each use of it into a call."""
    return TextChanges([(chunk.file, edit) for chunk in unit.chunks for edit in _edits(chunk.file, state)])


def _edits(file: File, state: PassState) -> Iterator[Edit]:
    for member in file.flexible_members:
        if state.replaced.isdisjoint(file.declarations_around(member.name_at)):
            yield from _as_method(member, file.code)
    yield from (Edit(start, end, f"{OWN_PREFIX}{file.code[start:end]}()") for start, end in file.flexible_uses)
    yield from (insert(end, "[]" if declares else "[0]") for end, declares in file.flexible_tables.items())
    for start, end, value in file.flexible_offsets:  # NVRTC's `offsetof` takes only a constant address.
        if value is None:
            yield Edit(start, start + len("__builtin_offsetof"), "CPPYY_CUDA_OFFSET_AT_RUN_TIME")
        else:
            yield Edit(start, end, f"{value}ul")


def _as_method(member: FlexibleMember, code: str) -> Iterator[Edit]:
    """Makes the declaration a typedef of the array's type, and adds the methods."""
    key, first = _CLASS_KEY.search(code, member.class_start), _CODE.search(code, member.start)
    extent = _NO_EXTENT.search(code, member.name_at)
    assert key and first and extent
    array = f"cppyy_cuda_array_{member.name}"
    yield insert(key.end(), f" __attribute__((aligned({member.class_alignment})))")
    if member.element:
        yield Edit(member.start, member.end, f"; typedef cppyy_cuda::Type<{member.element}> {array}[];")
    else:
        yield insert(first.start(), "typedef ")
        for specifier in _ALIGNAS.finditer(code, member.start, member.name_at):
            yield Edit(specifier.start(), (brackets.partner(code, specifier.end() - 1) or 0) + 1)
        yield Edit(member.name_at, extent.end(), f"{array}[]")
    method, body = f"{OWN_PREFIX}{member.name}()", f"{{ return *({array}*)((char*)this + {member.offset}); }}"
    yield insert(member.end, f" {array}& {method} {body} const {array}& {method} const {body}")
