"""Writes out the conversions that C makes by itself, and gives each expression the type that it has in C."""

import re

from clang.cindex import CursorKind, Type, TypeKind

from cppyy_cuda.rewrite.c.tree import ARRAYS, FUNCTIONS, Node, Text, Unsupported, is_variable_array

_QUALIFIERS = re.compile(r"^(?:(?:const|volatile) )+(?=[^*]*$)|(?:\s*\b(?:const|volatile|restrict))+$")
_SIZED_BY_THE_DEVICE = (*ARRAYS, TypeKind.RECORD, TypeKind.LONGDOUBLE, TypeKind.COMPLEX)


def unqualified(ctype: Type) -> str:
    return _QUALIFIERS.sub("", ctype.spelling)


def _is_callee(node: Node) -> bool:
    return bool(node.parent and node.parent.kind == CursorKind.CALL_EXPR and node.parent.children[0] is node)


def _cast_to_pointer(node: Node, text: Text) -> None:
    spelling = unqualified(node.cursor.type)
    if is_variable_array(node.type.get_pointee()):
        text.wrap(node, "((void*)(", "))")
    elif "(unnamed " in spelling or "(anonymous " in spelling:
        text.wrap(node, "cppyy_cuda::c::to_pointer(")
    else:
        text.wrap(node, f"(({spelling})(", "))")


def _decay(node: Node, source: Type, text: Text) -> None:
    is_indexed = node.parent is not None and node.parent.kind == CursorKind.ARRAY_SUBSCRIPT_EXPR
    is_object = is_variable_array(source) and not is_variable_array(source.element_type) and not is_indexed
    has_parameters_now = source.kind == TypeKind.FUNCTIONNOPROTO and not _is_callee(node)
    is_const_now = node.children[0].kind == CursorKind.STRING_LITERAL and node.parent and not node.parent.is_implicit
    if is_object or has_parameters_now or is_const_now:
        _cast_to_pointer(node, text)


def _number_needs_a_cast(node: Node) -> bool:
    """C++ would choose an overload by an argument's own type, and lets no number narrow between braces."""
    parent = node.parent
    if parent is None or parent.kind == CursorKind.CALL_EXPR:
        return True
    is_designated = parent.kind == CursorKind.UNEXPOSED_EXPR and not parent.is_implicit
    is_exact = node.type.kind == TypeKind.DOUBLE and node.children[0].kind == CursorKind.FLOATING_LITERAL
    return (parent.kind == CursorKind.INIT_LIST_EXPR or is_designated) and not is_exact


def convert(node: Node, text: Text) -> None:
    if not node.is_implicit or node.type == node.children[0].type and node.type.kind != TypeKind.ENUM:
        return
    target, source = node.type, node.children[0].type
    if source.kind in (*ARRAYS, *FUNCTIONS):
        return _decay(node, source, text)
    if unqualified(target) == unqualified(source) or _is_callee(node) or target.kind in (TypeKind.VOID, *ARRAYS):
        return
    if target.kind == TypeKind.ENUM:
        text.wrap(node, "cppyy_cuda::c::to_enum(")
    elif target.kind == TypeKind.POINTER:
        _cast_to_pointer(node, text)
    elif {target.kind, source.kind} & {TypeKind.COMPLEX, TypeKind.POINTER} or _number_needs_a_cast(node):
        text.wrap(node, f"(({unqualified(target)})(", "))")


def enumerator(node: Node, text: Text) -> None:
    named = node.cursor.referenced
    if named is not None and named._kind_id == CursorKind.ENUM_CONSTANT_DECL.value:
        text.wrap(node, f"(({node.type.spelling})" if node.type.kind != TypeKind.ENUM else "(+")


def size(node: Node, text: Text) -> None:
    """C gives other types to characters, comparisons and more, and an array of variable length knows its own size."""
    operand = node.children[-1] if node.children else None
    if operand is None or operand.end != node.end or not text.code.startswith("sizeof", node.start):
        return
    if is_variable_array(operand.type):
        text.replace(node.start, node.start + len("sizeof"), "cppyy_cuda::c::size_of(")
        text.append(node.end, ")")
    elif operand.type.kind not in _SIZED_BY_THE_DEVICE and operand.type.get_size() > 0:
        text.replace(node.start, node.end, f"sizeof(char[{operand.type.get_size()}])")


def bit_field(node: Node, text: Text) -> None:
    """GCC does arithmetic on a bit-field of 33 to 63 bits in that many bits, and C++ in 64."""
    member = node.cursor.referenced
    if member is None or not member.is_bitfield() or not 32 < member.get_bitfield_width() < 64:
        return
    use = next(outer for outer in node.ancestors() if outer.as_written() is not node)
    if use.kind == CursorKind.UNARY_OPERATOR:
        is_narrow = text.code[use.start] in "-~" and not text.code.startswith("--", use.start)
    elif use.kind == CursorKind.BINARY_OPERATOR:
        left, right = use.children
        operator = text.code[left.end : right.start].strip()
        other = (right if left.as_written() is node else left).as_written()
        is_wide = other.type.get_size() == 8 and other.kind != CursorKind.MEMBER_REF_EXPR and operator != "<<"
        may_overflow = operator in ("+", "-", "*", "<<") or other.kind != CursorKind.INTEGER_LITERAL
        is_narrow = may_overflow and not is_wide and operator not in ("=", ",", "&&", "||", "&", ">>")
    else:
        is_narrow = use.kind == CursorKind.CONDITIONAL_OPERATOR and use.children[0].as_written() is not node
    if is_narrow:
        raise Unsupported(
            f"GCC would do this arithmetic in the width of the bit-field {member.spelling}: cast it first"
        )


def imaginary(node: Node, text: Text) -> None:
    real = re.sub("[ijIJ]", "", text.code[node.start : node.end])
    text.replace(node.start, node.end, f"cppyy_cuda::c::imaginary({real})")


def arithmetic(node: Node, text: Text) -> None:
    """GCC counts in bytes on a `void*`."""
    if node.type.kind != TypeKind.POINTER or node.type.get_pointee().kind != TypeKind.VOID:
        return
    left, right = node.children
    if text.code[left.end : right.start].strip() in ("+", "-"):
        text.wrap(left if left.type.kind == TypeKind.POINTER else right, "(char*)(")
        text.wrap(node, "((void*)(", "))")


def call_without_prototype(node: Node, text: Text) -> None:
    callee, *arguments = node.children
    is_through_pointer = callee.as_written().type.kind == TypeKind.POINTER or not callee.as_written().cursor.referenced
    if is_through_pointer and callee.type.get_pointee().kind == TypeKind.FUNCTIONNOPROTO:
        parameters = ", ".join(argument.cursor.type.spelling for argument in arguments)
        text.wrap(callee, f"((cppyy_cuda::Type<{node.cursor.type.spelling}> (*)({parameters}))(", "))")
