"""Rules for `sizeof`, `typeof`, `_Alignof` and `__auto_type`, which ask for the type of an expression.

C++ gives other types than C to character literals, comparisons, enumerators and more. So the answer that libclang has
for C is written into the text, as a number or as a cast of the operand.
"""

import re
from collections.abc import Iterator, Sequence

from clang.cindex import CursorKind, TypeKind

from cppyy_cuda.frontend.c.expressions import unqualified
from cppyy_cuda.frontend.c.tree import ARRAYS, FUNCTIONS, EditedText, Node, Unsupported, is_variable_array

_SIZED_BY_THE_DEVICE = (*ARRAYS, TypeKind.RECORD, TypeKind.LONGDOUBLE, TypeKind.COMPLEX)
_BEFORE_OPERAND = re.compile(r"\b(?:typeof|__typeof|__typeof__|_Alignof|__alignof|__alignof__)\b\s*")
_ARRAY_TYPE = re.compile(r"sizeof\s*\([\w\s*]+\[")
_OBJECTS = (CursorKind.DECL_REF_EXPR, CursorKind.MEMBER_REF_EXPR, CursorKind.ARRAY_SUBSCRIPT_EXPR)


def _size_of_variable_type(node: Node, text: EditedText) -> None:
    """Multiplies the element's size by each extent."""
    element = _ARRAY_TYPE.match(text.code, node.start)
    if element is None or node.number() is not None:
        return
    factors, at = [text.take(node.start, element.end() - 1) + ")"], element.end() - 1
    while text.code[at] == "[":
        closer = text.closer_of(at)
        factors.append(f"(size_t)({text.take(at + 1, closer)})")
        at = node.end - len(text.code[closer + 1 : node.end].lstrip())
    text.replace(node.start, node.end, f"({' * '.join(factors)})")


def size(node: Node, text: EditedText) -> None:
    """Makes a `sizeof` give C's answer. That of a variable-length array is computed at run time."""
    operand = node.children[-1] if node.children else None
    if operand is None or not text.code.startswith("sizeof", node.start):
        return
    if operand.end != node.end:
        _size_of_variable_type(node, text)
    elif is_variable_array(operand.type):
        text.replace(node.start, node.start + len("sizeof"), "cppyy_cuda::c::size_of(")
        text.append(node.end, ")")
    elif operand.type.kind not in _SIZED_BY_THE_DEVICE and (known := node.number()):
        text.replace(node.start, node.end, f"sizeof(char[{known}])")


def operands(nodes: Sequence[Node], text: EditedText) -> Iterator[Node]:
    """Gives each expression under `typeof` or `_Alignof`, and each that initialises an `__auto_type`."""
    if starts := {keyword.end() for keyword in _BEFORE_OPERAND.finditer(text.code)}:
        for node in nodes:
            if node.parent and node.kind and node.kind.is_expression() and node.start in starts:
                is_whole = node.parent.start != node.start or not node.parent.cursor.kind.is_expression()
                if is_whole:
                    yield node
    if "__auto_type" in text.code:
        for node in nodes:
            if node.kind == CursorKind.VAR_DECL and "__auto_type" in text.code[node.start : node.name_at]:
                yield from node.children[-1:]


def give_its_type(operand: Node, text: EditedText) -> None:
    """Casts an operand to the type that C gives it, unless it is an object, whose type is the same in both languages.

    Raises `Unsupported` if that is a variable-length array, or a pointer to one.
    """
    written, ctype = operand.as_written(), operand.type
    if is_variable_array(ctype) or is_variable_array(ctype.get_pointee()):
        raise Unsupported("a declaration takes its type from an array of variable length")
    is_object = (
        written.kind in _OBJECTS or written.kind == CursorKind.UNARY_OPERATOR and text.code[written.start] == "*"
    )
    if is_object or ctype.kind in (*ARRAYS, *FUNCTIONS, TypeKind.RECORD, TypeKind.VOID):
        return
    cast = "+" if ctype.kind == TypeKind.POINTER and "(unnamed " in ctype.spelling else f"({unqualified(ctype)})"
    text.wrap(operand, f"({cast}(", "))")
