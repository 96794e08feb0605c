"""Rules for names that C++ would look up differently.

In C, tags and members each have a name space of their own, and in C++ they can hide other names or clash with them. The
edits qualify a name that a member would hide, and rename a tag that clashes. They also spell out `__func__`.
"""

import re
from bisect import bisect
from collections.abc import Sequence

from clang.cindex import CursorKind

from cppyy_cuda.cxx import brackets, edits, lexer
from cppyy_cuda.frontend.c import identifiers
from cppyy_cuda.frontend.c.tree import RECORDS, EditedText, Node, Unsupported

_OF_THE_FUNCTION = re.compile(r"\b__(?:func|FUNCTION|PRETTY_FUNCTION)__\b")
_TAG_KEYWORD = re.compile(r"\b(?:struct|union|enum)\b")
_ATTRIBUTE_OR_NAME = re.compile(r"\s*(?:__attribute__\s*\(|(\w+))")


def tag_after(code: str, keyword_end: int) -> re.Match[str] | None:
    """Finds the tag after a `struct`, `union` or `enum` and its attributes. The name is the match's first group."""
    following = _ATTRIBUTE_OR_NAME.match(code, keyword_end)
    while following and not following[1]:
        following = _ATTRIBUTE_OR_NAME.match(code, (brackets.partner(code, following.end() - 1) or len(code)) + 1)
    return following


def _ordinary_name(node: Node) -> str:
    """Gives the name of the variable, function, enumerator or typedef that a node refers to, if any."""
    if node.kind == CursorKind.DECL_REF_EXPR:
        return str(node.cursor.spelling)
    if node.kind == CursorKind.TYPE_REF and node.cursor.referenced.kind == CursorKind.TYPEDEF_DECL:
        return str(node.cursor.referenced.spelling)
    return ""


def look_past_members(record: Node, text: EditedText) -> None:
    """Puts `::` before each name inside an outermost struct or union that one of its members would hide.

    Raises `Unsupported` if such a name is local to a function.
    """
    inside = list(record.descendants())
    members = {node.cursor.spelling for node in inside if node.kind == CursorKind.FIELD_DECL} - {""}
    for node in inside:
        if (name := _ordinary_name(node)) not in members:
            continue
        scope = node.cursor.referenced.semantic_parent
        while scope.kind in (*RECORDS, CursorKind.ENUM_DECL):
            scope = scope.semantic_parent
        if scope.kind != CursorKind.TRANSLATION_UNIT:
            raise Unsupported(f"a member would hide the local name {name}")
        text.prepend(node.start, " ::")


def spell_out_functions(nodes: Sequence[Node], text: EditedText) -> None:
    """Replaces `__func__`, `__FUNCTION__` and `__PRETTY_FUNCTION__` by the function's name in the user's file."""
    uses = [use.span() for use in _OF_THE_FUNCTION.finditer(text.code)]
    functions = [node for node in nodes if not node.parent and node.body] if uses else []
    for function in functions:
        name = function.cursor.spelling.removeprefix(identifiers.OWN_PREFIX)
        for start, end in uses[bisect(uses, (function.start,)) : bisect(uses, (function.end,))]:
            text.replace(start, end, f'"{name}"')


def _clashing_tags(nodes: Sequence[Node]) -> set[str]:
    """Gives the tags that are also the name of a typedef for another type, or inside a function any ordinary name.

    Outside functions, C++ itself lets a variable or a function hide a tag, so those tags keep the host's names.
    """
    typedefs = (node for node in nodes if node.kind == CursorKind.TYPEDEF_DECL)
    names = {node.cursor.spelling for node in typedefs if node.type.get_declaration().spelling != node.cursor.spelling}
    types = (node for node in nodes if node.kind in (*RECORDS, CursorKind.ENUM_DECL))
    if local_tags := {node.cursor.spelling for node in types if node.outermost.body}:
        names |= local_tags.intersection(map(_ordinary_name, nodes))
    return names


def with_tags_apart(nodes: Sequence[Node], text: str) -> str:
    """Gives the text with a suffix on each clashing tag.

    This must follow all other edits, since those spell tags too.
    """
    clashing = _clashing_tags(nodes)
    code = lexer.masked(text)
    tags = (tag_after(code, keyword.end()) for keyword in _TAG_KEYWORD.finditer(code))
    uses = (tag for tag in tags if tag and tag[1] in clashing)
    return edits.apply(text, (edits.insert(tag.end(), "_cppyy_cuda_tag") for tag in uses))
