"""Rules for flexible array members, which NVRTC lacks.

The last field `T items[]` or `T items[0]` of a struct becomes a method `items()`, which gives the address at the
field's offset. Its uses become calls, and the struct keeps its alignment by an attribute.
"""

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
    """Replaces a flexible array member by its method.

    One that shares its declaration with other fields stays as it is, and NVRTC rejects it.
    """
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
    """Turns a use of such a member into a call, but only where the array decays, as the method gives a pointer."""
    if _is_flexible(node.cursor.referenced):
        around = next(outer for outer in node.ancestors() if outer.kind != CursorKind.PAREN_EXPR)
        if around.is_implicit:
            text.append(node.end, "()")


def offset(node: Node, text: EditedText) -> None:
    """Replaces an `offsetof` of such a member by its value, as a method has no offset."""
    if len(node.children) < 2:
        return
    is_named = any(
        child.kind == CursorKind.MEMBER_REF and _is_flexible(child.cursor.referenced) for child in node.children
    )
    if is_named and text.code.startswith("__builtin_offsetof", node.start) and (known := node.number()) is not None:
        text.replace(node.start, node.end, f"{known}ul")
