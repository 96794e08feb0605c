"""Rules for the initialisers that C++ lacks: designators in any order, compound literals, and unterminated strings.

A list with designators is interpreted as the C standard says, with a current object that each value advances. That
fills a tree of subobjects, which is then written out in order: `{[2] = 5}` becomes `{{}, {}, 5}`.
"""

import ast
from dataclasses import dataclass, field

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.frontend.c.tree import ARRAYS, EditedText, Node, Unsupported
from cppyy_cuda.frontend.outline.source_locations import is_anonymous_record, offset_of


def _twin_of(record: Cursor) -> str:
    return f"cppyy_cuda_member_{offset_of(record.location)}"


def name_for_designators(node: Node, text: EditedText) -> None:
    """Gives a union a named twin of each anonymous member but its first.

    C++ can initialise such a member only through a designator, and NVRTC keeps only the last of several into one.
    """
    union = node.parent
    if union and union.kind == CursorKind.UNION_DECL and is_anonymous_record(node.cursor):
        if next(union.type.get_fields()).type.get_declaration() != node.cursor:
            end = text.code.index(";", node.end)
            definition = text.take(node.start, end)
            text.replace(node.start, end, f"{definition}; {definition} {_twin_of(node.cursor)}")


@dataclass
class _Subobject:
    """The object that is initialised, or a part of it. It has a `value` of its own, or else `parts`."""

    type: Type
    value: str = ""
    parts: dict[int, "_Subobject"] = field(default_factory=dict)
    next: int = 0

    @property
    def fields(self) -> list[Cursor]:
        return [member for member in self.type.get_fields() if member.spelling or not member.is_bitfield()]

    @property
    def is_union(self) -> bool:
        return bool(self.type.get_declaration().kind == CursorKind.UNION_DECL)

    @property
    def is_full(self) -> bool:
        if self.type.kind in ARRAYS:
            return 0 <= self.type.get_array_size() <= self.next
        return self.next >= (1 if self.is_union else len(self.fields))

    def enter(self, index: int) -> "_Subobject":
        """Gives the element or field of this index, and makes the one after it the next to be initialised."""
        if self.value:
            raise Unsupported("a designator changes a part of what is already initialised")
        if self.is_union and index not in self.parts:
            self.parts.clear()
        self.next = index + 1
        ctype = self.type.element_type if self.type.kind in ARRAYS else self.fields[index].type
        return self.parts.setdefault(index, _Subobject(ctype.get_canonical()))

    def spelled(self) -> str:
        """Gives its initialiser in C++, with `{}` for each gap."""
        if self.value:
            return self.value
        if self.is_union and (index := min(self.parts)):
            record = self.parts[index].type.get_declaration()
            name = _twin_of(record) if is_anonymous_record(record) else self.fields[index].spelling
            return f"{{.{name} = {self.parts[index].spelled()}}}"
        values = (self.parts[at].spelled() if at in self.parts else "{}" for at in range(max(self.parts) + 1))
        return f"{{{', '.join(values)}}}"


def _index(designator: Node) -> int:
    if (number := designator.number()) is None:
        raise Unsupported("an index in an initialiser is not constant")
    return number


def _is_designated(node: Node) -> bool:
    return node.kind == CursorKind.UNEXPOSED_EXPR and len(node.children) > 1 and node.type.kind == TypeKind.VOID


def _takes_whole(part: _Subobject, value: Node) -> bool:
    """Says whether a value initialises all of a part. If not, braces were elided, and it is for the first member."""
    if part.type.kind not in (*ARRAYS, TypeKind.RECORD) or value.kind == CursorKind.INIT_LIST_EXPR:
        return True
    if part.type.kind == TypeKind.RECORD:
        return bool(value.type.get_declaration() == part.type.get_declaration())
    return value.type.kind in ARRAYS and part.type.element_type.kind not in (*ARRAYS, TypeKind.RECORD)


def _indices_of(member: Cursor, record: Type) -> list[int]:
    """Gives the index of a member in a record, after those of the anonymous structs and unions that it is in."""
    for index, candidate in enumerate(_Subobject(record).fields):
        if candidate == member:
            return [index]
        inner = candidate.type.get_canonical()
        if is_anonymous_record(inner.get_declaration()) and (indices := _indices_of(member, inner)):
            return [index, *indices]
    return []


def _designated_paths(whole: _Subobject, item: Node, text: EditedText) -> list[list[_Subobject]]:
    """Gives the objects from the whole to the designated part. A range of indices designates several."""
    paths, (*designators, _) = [[whole]], item.children
    while designators:
        designator = designators.pop(0)
        if designator.kind == CursorKind.MEMBER_REF:
            *outer, last = _indices_of(designator.cursor.referenced, paths[0][-1].type)
            for index in outer:
                paths = [[*path, path[-1].enter(index)] for path in paths]
            indices = [last]
        elif designators and text.code[designator.end : designators[0].start].strip() == "...":
            if "(" in text.code[designator.end : item.end]:
                raise Unsupported("a range of indices has a value that would be worked out for each")
            indices = list(range(_index(designator), _index(designators.pop(0)) + 1))
        else:
            indices = [_index(designator)]
        paths = [[*path, path[-1].enter(index)] for path in paths for index in indices]
    return paths


def in_order(node: Node, text: EditedText) -> None:
    """Rewrites an initialiser list that has designators as a positional one.

    Raises `Unsupported` for one that overwrites a part of an earlier value, has too many values, or would repeat a call
    over a range of indices.
    """
    if not any(map(_is_designated, node.children)):
        return
    whole = _Subobject(node.type)
    path = [whole]
    for item in node.children:
        if _is_designated(item):
            value, paths = item.children[-1], _designated_paths(whole, item, text)
        else:
            while path and path[-1].is_full:
                path.pop()
            if not path:
                raise Unsupported("an initialiser has too many values")
            value, paths = item, [[*path, path[-1].enter(path[-1].next)]]
        spelling = text.take(value.start, value.end)
        for path in paths:
            while not _takes_whole(path[-1], value):
                path.append(path[-1].enter(0))
            path.pop().value = spelling
    text.replace(node.start, node.end, whole.spelled())


def compound_literal(node: Node, text: EditedText) -> None:
    """Gives a compound literal, such as `(int[]){1, 2}`, storage at the start of its function, or a static variable.

    In C it lasts as long as its block, where a temporary of C++ would end with its statement.
    """
    values, name = node.children[-1], f"cppyy_cuda_literal_{node.start}"
    ctype, initialiser = node.cursor.type.spelling, text.take(values.start, values.end)
    if body := node.outermost.body:
        text.append(body.start + 1, f" alignas({node.type.get_align()}) char {name}[{node.type.get_size()}];")
        text.replace(
            node.start, node.end, f"cppyy_cuda::c::kept({name}, cppyy_cuda::c::Literal<{ctype}>{{{initialiser}}})"
        )
    else:
        text.append(node.outermost.start, f"static cppyy_cuda::Type<{ctype}> {name} = {initialiser}; ")
        text.replace(node.start, node.end, name)


def characters(node: Node, text: EditedText) -> None:
    """Replaces a string by a list of its characters, where it fills an array and leaves no room for the terminator."""
    holder = node.parent
    if holder is None or holder.is_implicit or node.type.kind not in ARRAYS or node.cursor.spelling[0] != '"':
        return
    codes, room = ast.literal_eval(f"b{node.cursor.spelling}"), node.type.get_array_size()
    if len(codes) >= room:
        values = ", ".join(f"({node.type.element_type.spelling}){code}" for code in codes[:room])
        is_in_list = holder.kind == CursorKind.INIT_LIST_EXPR and holder.type.kind in ARRAYS
        has_braces = is_in_list and holder.type.element_type.kind not in (*ARRAYS, TypeKind.RECORD)
        text.replace(node.start, node.end, values if has_braces else f"{{{values}}}")
