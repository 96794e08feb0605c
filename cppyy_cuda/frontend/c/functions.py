"""Gives every function a prototype: old-style definitions, empty parentheses, and calls of what was never declared."""

import re
from collections import defaultdict
from collections.abc import Sequence

from clang.cindex import CursorKind, StorageClass, TypeKind

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.c.tree import ARRAYS, FUNCTIONS, EditedText, Node, spelled

_NAMES_ALONE = re.compile(r"\w+[\s)]*(\(\s*(?:\w+\s*(?:,\s*\w+\s*)*)?\))")
_INLINE = re.compile(r"\b(?:inline|__inline|__inline__)\b")


def _listed_names(function: Node, text: EditedText) -> re.Match[str] | None:
    found = _NAMES_ALONE.match(text.code, function.name_at)
    if found is None:
        return None
    names = [argument.spelling for argument in function.cursor.get_arguments()]
    return found if re.findall(r"\w+", found[1]) in ([], names) else None


def _define_in_new_style(function: Node, body: Node, listed: re.Match[str], text: EditedText) -> None:
    """A caller passes a float as a double, and a short as an int."""
    parameters, copies = [], ""
    for own, passed in zip(function.cursor.get_arguments(), function.type.argument_types(), strict=True):
        kind = own.type.get_canonical().kind
        if kind == passed.kind or kind in (*ARRAYS, *FUNCTIONS):
            parameters.append(f"{spelled(own.type)} {own.spelling}")
        else:
            parameters.append(f"{spelled(passed)} cppyy_cuda_{own.spelling}")
            copies += f" {spelled(own.type)} {own.spelling} = ({spelled(own.type)})cppyy_cuda_{own.spelling};"
    text.replace(listed.start(1), body.start, f"({', '.join(parameters)}) ")
    text.append(body.start + 1, copies)


def _define_once(declarations: Sequence[Node], text: EditedText) -> None:
    """In C, one declaration that is not `inline` makes this file the home of an inline function."""
    heads = [text.code[found.start : found.name_at] for found in declarations]
    is_static = declarations[0].cursor.storage_class == StorageClass.STATIC
    is_home = any(not _INLINE.search(head) or "extern" in lexer.identifiers(head) for head in heads)
    if is_home and not is_static and not any("gnu_inline" in head for head in heads):
        for found in declarations:
            for keyword in _INLINE.finditer(text.code, found.start, found.name_at):
                text.replace(*keyword.span(), "")


def _parameters(declarations: Sequence[Node], calls: Sequence[Node]) -> str:
    for found in declarations:
        if found.type.kind == TypeKind.FUNCTIONPROTO:
            listed = [ctype.spelling for ctype in found.type.argument_types()]
            return ", ".join([*listed, "..."] if found.type.is_function_variadic() else listed)
    return ", ".join(argument.type.spelling for call in calls[:1] for argument in call.children[1:])


def declare_all(nodes: Sequence[Node], text: EditedText) -> None:
    declarations: dict[str, list[Node]] = defaultdict(list)
    calls: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.kind == CursorKind.FUNCTION_DECL:
            declarations[node.cursor.spelling].append(node)
        elif node.kind == CursorKind.CALL_EXPR:
            callee = node.children[0].as_written()
            if callee.kind == CursorKind.DECL_REF_EXPR and callee.type.kind == TypeKind.FUNCTIONNOPROTO:
                calls[callee.cursor.spelling].append(node)
    for name, same_name in declarations.items():
        if any(found.body for found in same_name):
            _define_once(same_name, text)
        for found in same_name:
            listed = _listed_names(found, text)
            if listed and not found.body and not lexer.identifiers(listed[1]):
                text.replace(*listed.span(1), f"({_parameters(same_name, calls[name])})")
            elif listed and found.body and lexer.identifiers(listed[1]):
                _define_in_new_style(found, found.body, listed, text)
    for name, its_calls in calls.items():
        same_name = declarations[name]
        if its_calls and not any(found.start < its_calls[0].start for found in same_name):
            text.prepend(its_calls[0].outermost.start, f"int {name}({_parameters(same_name, its_calls)}); ")
