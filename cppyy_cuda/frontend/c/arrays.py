"""Rules for variable-length arrays, which NVRTC lacks.

The declaration of such a variable or parameter comes in, and one of a class of c_language.h that knows its extents goes
out. So `double a[n][m];` becomes an `Array<double, 2>`, and a pointer to such rows becomes a `Rows`. Uses need no
change, as both classes can be indexed.
"""

import re

from clang.cindex import CursorKind, Type, TypeKind

from cppyy_cuda.frontend.c.tree import ARRAYS, EditedText, Node, is_variable_array

_BRACKET = re.compile(r"[\s)]*\[")
_EFFECT = re.compile(r"\+\+|--|=|\w\s*\(")
_ONLY_IN_C = re.compile(r"[\s)]*\[\s*(?:static|const|volatile|restrict|__restrict|__restrict__)\b")


def _innermost(ctype: Type) -> str:
    while ctype.kind in ARRAYS:
        ctype = ctype.element_type
    return str(ctype.spelling)


def _brackets(variable: Node, text: EditedText) -> list[tuple[int, int]]:
    """Gives the span of each extent after its name."""
    spans, at = [], variable.name_at + len(variable.cursor.spelling)
    if not variable.cursor.spelling:
        at = text.code.find("[", variable.start, variable.end)
    while opening := _BRACKET.match(text.code, at):
        at = text.closer_of(opening.end() - 1) + 1
        spans.append((opening.end(), at - 1))
    return spans


def _extents(spans: list[tuple[int, int]], text: EditedText) -> str:
    return ", ".join(f"(long)({text.take(*span)})" for span in spans)


def _rows(ctype: Type) -> Type | None:
    """Gives the element type of an array, or the target of a pointer, if that is itself a variable-length array."""
    inner = ctype.element_type if ctype.kind in ARRAYS else ctype.get_pointee()
    return inner if ctype.kind in (*ARRAYS, TypeKind.POINTER) and is_variable_array(inner) else None


def parameter(node: Node, text: EditedText) -> None:
    """Rewrites an array parameter that only C allows.

    `double a[n][m]` is passed as a `const void*`, of which the body first makes a `Rows` named `a`. In `double a[n]`
    and `double a[static 3]`, the brackets are emptied. An extent that may have a side effect is evaluated in the body.
    """
    if "[" not in text.code[node.start : node.end] or node.type.kind not in (*ARRAYS, TypeKind.POINTER):
        return
    spans, name = _brackets(node, text), node.cursor.spelling
    is_plain = node.type.kind in ARRAYS and spans and not _ONLY_IN_C.match(text.code, spans[0][0] - 1)
    if is_plain and node.parent and node.parent.body and _EFFECT.search(text.code, *spans[0]):
        text.append(node.parent.body.start + 1, f" (void)({text.take(*spans[0])});")
    if rows := _rows(node.type):
        inner = spans[1:] if node.type.kind in ARRAYS else spans
        if node.parent and node.parent.body:
            view = f"cppyy_cuda::c::Rows<{_innermost(rows)}, {len(inner)}>"
            text.append(node.parent.body.start + 1, f" {view} {name}({{{_extents(inner, text)}}}, cppyy_cuda_{name});")
        text.replace(node.start, node.end, f"const void* cppyy_cuda_{name}" if name else "const void*")
    elif spans and (node.type.kind == TypeKind.VARIABLEARRAY or _ONLY_IN_C.match(text.code, spans[0][0] - 1)):
        text.replace(*spans[0], "")


def _declarator_start(variable: Node, text: EditedText) -> int:
    at = variable.name_at
    while text.code[at - 1] in "*( \n\t":
        at -= 1
    return at


def statement(node: Node, text: EditedText) -> None:
    """Rewrites a declaration statement that has a variable-length array, or a pointer to one.

    It is split at its commas, so that its other variables stay as they are.
    """
    variables = [child for child in node.children if child.kind == CursorKind.VAR_DECL]
    special = [v for v in variables if (is_variable_array(v.type) or _rows(v.type)) and _brackets(v, text)]
    if not special:
        return
    first = _declarator_start(variables[0], text)
    specifiers = text.take(node.start, first)
    for variable in variables:
        start, name = _declarator_start(variable, text), variable.cursor.spelling
        if variable is not variables[0]:
            text.replace(text.code.rindex(",", 0, start), start, ";")
        if variable not in special:
            text.prepend(start, f"{specifiers} ")
            continue
        spans = _brackets(variable, text)
        extents, is_array = _extents(spans, text), variable.type.kind in ARRAYS
        element = _innermost(variable.type if is_array else variable.type.get_pointee())
        equals = text.code.find("=", spans[-1][1], variable.end)
        value = f", {text.take(equals + 1, variable.end)}" if equals >= 0 else ""
        kind = "Array" if is_array else "Rows"
        text.replace(
            start, variable.end, f" cppyy_cuda::c::{kind}<{element}, {len(spans)}> {name}({{{extents}}}{value})"
        )
