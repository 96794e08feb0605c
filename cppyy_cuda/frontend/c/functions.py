"""Gives every function of a C file a prototype, as C++ requires.

All nodes of the file come in. The edits rewrite old-style (K&R) definitions, fill in the empty parentheses of
declarations, declare the functions that are called with no declaration, and apply C's rule for `inline`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from clang.cindex import CursorKind, StorageClass, TypeKind

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.c.tree import ARRAYS, FUNCTIONS, EditedText, Node, spelled

_NAMES_ALONE = re.compile(r"\w+[\s)]*(\(\s*(?:\w+\s*(?:,\s*\w+\s*)*)?\))")
_INLINE = re.compile(r"\b(?:inline|__inline|__inline__)\b")


def _listed_names(function: Node, text: EditedText) -> re.Match[str] | None:
    """Matches the parentheses after a function's name, if they are empty or have only the parameters' names."""
    match = _NAMES_ALONE.match(text.code, function.name_at)
    if match is None:
        return None
    names = [argument.spelling for argument in function.cursor.get_arguments()]
    return match if re.findall(r"\w+", match[1]) in ([], names) else None


def _define_in_new_style(function: Node, prototype: Node, body: Node, listed: re.Match[str], text: EditedText) -> None:
    """Rewrites an old-style definition with a prototype.

    Its callers pass a float as a double, and a short as an int. So it takes the promoted types, and its body first
    converts them to the declared ones. A `prototype` that the file has of it says what its callers pass.
    """
    parameters, copies = [], ""
    for own, passed in zip(function.cursor.get_arguments(), prototype.type.argument_types(), strict=True):
        kind = own.type.get_canonical().kind
        if kind == passed.get_canonical().kind or kind in (*ARRAYS, *FUNCTIONS):
            parameters.append(f"{spelled(own.type)} {own.spelling}")
        else:
            parameters.append(f"{spelled(passed)} cppyy_cuda_{own.spelling}")
            copies += f" {spelled(own.type)} {own.spelling} = ({spelled(own.type)})cppyy_cuda_{own.spelling};"
    text.replace(listed.start(1), body.start, f"({', '.join(parameters)}) ")
    text.append(body.start + 1, copies)


def _define_once(declarations: Sequence[Node], text: EditedText) -> None:
    """Removes `inline` where C makes this definition the external one: if a declaration lacks it or is `extern`."""
    heads = [text.code[declaration.start : declaration.name_at] for declaration in declarations]
    is_static = declarations[0].cursor.storage_class == StorageClass.STATIC
    is_home = any(not _INLINE.search(head) or "extern" in lexer.identifiers(head) for head in heads)
    if is_home and not is_static and not any("gnu_inline" in head for head in heads):
        for declaration in declarations:
            for keyword in _INLINE.finditer(text.code, declaration.start, declaration.name_at):
                text.replace(*keyword.span(), "")


def _parameters(declarations: Sequence[Node], calls: Sequence[Node]) -> str:
    """Spells a function's parameter types from a prototype of it, or else from the arguments of its first call."""
    for declaration in declarations:
        if declaration.type.kind == TypeKind.FUNCTIONPROTO:
            listed = [ctype.spelling for ctype in declaration.type.argument_types()]
            return ", ".join([*listed, "..."] if declaration.type.is_function_variadic() else listed)
    return ", ".join(argument.type.spelling for call in calls[:1] for argument in call.children[1:])


def declare_all(nodes: Sequence[Node], text: EditedText) -> None:
    """Makes all these changes, for each function that the nodes declare or call."""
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
        if any(declaration.body for declaration in same_name):
            _define_once(same_name, text)
        for declaration in same_name:
            listed = _listed_names(declaration, text)
            if listed and not declaration.body and not lexer.identifiers(listed[1]):
                text.replace(*listed.span(1), f"({_parameters(same_name, calls[name])})")
            elif listed and declaration.body and lexer.identifiers(listed[1]):
                prototypes = (each for each in same_name if not _listed_names(each, text))
                _define_in_new_style(declaration, next(prototypes, declaration), declaration.body, listed, text)
    for name, its_calls in calls.items():
        same_name = declarations[name]
        if its_calls and not any(declaration.start < its_calls[0].start for declaration in same_name):
            text.prepend(its_calls[0].outermost.start, f"int {name}({_parameters(same_name, its_calls)}); ")
