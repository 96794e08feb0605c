"""Flexible array members, which NVRTC lacks. Each becomes a method that gives the array after its struct."""

from clang.cindex import Cursor, CursorKind, TypeKind

from cppyy_cuda.frontend.c.tree import EditedText, Node, spelled


def _is_flexible(field: Cursor | None) -> bool:
    if field is None or field._kind_id != CursorKind.FIELD_DECL.value:
        return False
    ctype = field.type.get_canonical()
    return bool(
        ctype.kind == TypeKind.INCOMPLETEARRAY or ctype.kind == TypeKind.CONSTANTARRAY and not ctype.element_count
    )


def member(node: Node, text: EditedText) -> None:
    """One that shares its declaration with others stays as it is, and NVRTC rejects it."""
    record = node.parent
    if record is None or not _is_flexible(node.cursor):
        return
    fields = [child for child in record.children if child.kind == CursorKind.FIELD_DECL]
    if len(fields) < 2 or fields[-1] is not node or fields[-2].start == node.start:
        return
    element, offset = spelled(node.type.element_type), node.cursor.get_field_offsetof() // 8
    method = f"{element}* {node.cursor.spelling}() const {{ return ({element}*)((char*)this + {offset}); }}"
    text.replace(node.start, node.end, method)
    keyword_end = record.start + len("struct" if record.kind == CursorKind.STRUCT_DECL else "union")
    text.append(keyword_end, f" __attribute__((aligned({record.type.get_align()})))")


def use(node: Node, text: EditedText) -> None:
    """The method gives a pointer, so it serves only where the array would decay to one."""
    if _is_flexible(node.cursor.referenced):
        around = next(outer for outer in node.ancestors() if outer.kind != CursorKind.PAREN_EXPR)
        if around.is_implicit:
            text.append(node.end, "()")


def offset(node: Node, text: EditedText) -> None:
    """Works out an `offsetof` of such a member."""
    if len(node.children) < 2:
        return
    is_named = any(
        child.kind == CursorKind.MEMBER_REF and _is_flexible(child.cursor.referenced) for child in node.children
    )
    if is_named and text.code.startswith("__builtin_offsetof", node.start) and (known := node.number()) is not None:
        text.replace(node.start, node.end, f"{known}ul")
