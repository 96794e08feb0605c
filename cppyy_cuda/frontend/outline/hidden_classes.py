"""Asks libclang for the layout of a class that only a library's source file defines.

Cling has at most a forward declaration of such a class, as with the pimpl idiom, and the walk over host memory needs to
know where its pointers are. The file's preprocessed text and the class's name come in, and a `HiddenClass` goes out,
with the offset of each member that is or holds a pointer. This runs in a worker.
"""

import re
from collections.abc import Iterator, Sequence

from clang import cindex
from clang.cindex import CursorKind, Type, TypeKind

from cppyy_cuda.frontend.outline import constancy, outliner
from cppyy_cuda.marshal.host_program import HiddenClass, SourceMember

_WANTED = "cppyy_cuda_wanted"
_POINTERS = (TypeKind.POINTER, TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE)
_QUALIFIERS = re.compile(r"^(?:(?:const|volatile) )+(?=.*[^*&]$)")


class _Unknown(Exception):
    """libclang does not tell where a part of the class is."""


def _name(ctype: Type) -> str:
    return _QUALIFIERS.sub("", ctype.get_canonical().spelling)


def _only_base(record: Type) -> Type | None:
    bases = constancy.bases_of(record)
    children = record.get_declaration().get_children()
    specifiers = (child for child in children if child.kind == CursorKind.CXX_BASE_SPECIFIER)
    if len(bases) > 1 or any(map(cindex.conf.lib.clang_isVirtualBase, specifiers)):
        raise _Unknown
    if bases and bases[0].get_size() < 0:
        raise _Unknown
    return bases[0].get_canonical() if bases else None


def _members(name: str, offset: int, ctype: Type, *, is_in_a_union: bool) -> Iterator[SourceMember]:
    """Describes one field at `offset`, unless it holds no pointer. A class with no name is expanded into its fields."""
    count = 1
    if ctype.kind == TypeKind.INCOMPLETEARRAY and constancy.pointer_offsets(ctype.element_type) == ():
        return
    while ctype.kind == TypeKind.CONSTANTARRAY:
        count, ctype = count * ctype.element_count, ctype.element_type
    if ctype.kind in (TypeKind.MEMBERPOINTER, TypeKind.INCOMPLETEARRAY):
        raise _Unknown
    if constancy.pointer_offsets(ctype) == ():
        return
    if is_in_a_union:
        yield SourceMember(name, offset, count, "unsure", "", 8 if ctype.kind in _POINTERS else ctype.get_size())
    elif ctype.kind in _POINTERS:
        target = ctype.get_pointee()
        yield SourceMember(
            name, offset, count, "function" if target.kind == TypeKind.FUNCTIONPROTO else "pointer", _name(target), 8
        )
    elif (
        ctype.kind == TypeKind.RECORD
        and "(unnamed" not in ctype.spelling
        and not ctype.get_declaration().is_anonymous()
    ):
        yield SourceMember(name, offset, count, "object", _name(ctype), ctype.get_size())
    else:
        for start in range(offset, offset + count * ctype.get_size(), ctype.get_size()):
            yield from _fields(ctype, start)


def _fields(record: Type, start: int) -> Iterator[SourceMember]:
    is_union = record.get_declaration().kind == CursorKind.UNION_DECL
    for field in record.get_fields():
        offset = start + field.get_field_offsetof() // 8
        yield from _members(field.spelling, offset, field.type.get_canonical(), is_in_a_union=is_union)


def describe(
    texts: Sequence[str], include_dirs: Sequence[str], standard: str, name: str, path: str
) -> HiddenClass | None:
    """Gives the layout of the class `name` in the translation unit `texts`, which came from the file `path`.

    The result is None if the class is not defined there, or if libclang does not tell where all its parts are: it has
    several bases, a virtual base, a pointer to a member or a flexible array of pointers. A single base is at offset 0.
    """
    question = f"""using {_WANTED} = {name.replace("(anonymous namespace)::", "")};
        char {_WANTED}_size[sizeof({_WANTED})], {_WANTED}_kind[1 + __is_polymorphic({_WANTED})];"""
    unit = outliner.parse([*texts, question], include_dirs, standard, "-fno-access-control")
    answers = {c.spelling: c for c in unit.cursor.get_children() if c.spelling.startswith(_WANTED)}
    if len(answers) < 3 or (record := answers[_WANTED].underlying_typedef_type.get_canonical()).get_size() <= 0:
        return None
    is_polymorphic = answers[f"{_WANTED}_kind"].type.get_size() == 2
    if constancy.has_long_double(record):
        return HiddenClass(path, record.get_size(), record.get_align(), is_polymorphic, (), has_long_double=True)
    try:
        members, base = list(_fields(record, 0)), _only_base(record)
        if base is not None and constancy.pointer_offsets(base) != ():
            # The reader of this checks that the base has the vtable pointer, and so comes first.
            members.insert(0, SourceMember("", 0, 1, "object", _name(base), base.get_size()))
    except _Unknown:
        return None
    return HiddenClass(path, record.get_size(), record.get_align(), is_polymorphic, tuple(members))
