"""Rules that write out C's implicit conversions, and replace the operations that C++ lacks.

An expression's node comes in, with the type that libclang gave it as C. The edits wrap it in a cast or in a helper of
c_language.h, so that it has the same type and value in C++.
"""

import re

from clang.cindex import CursorKind, Type, TypeKind

from cppyy_cuda.frontend.c.tree import ARRAYS, FUNCTIONS, EditedText, Node, Unsupported, is_variable_array, spelled
from cppyy_cuda.frontend.outline import variadic_calls

_QUALIFIERS = re.compile(r"^(?:(?:const|volatile) )+(?=[^*]*$)|(?:\s*\b(?:const|volatile|restrict))+$")
_PROMOTED_BY_WIDTH = (
    TypeKind.ENUM,
    TypeKind.UINT,
    TypeKind.LONG,
    TypeKind.ULONG,
    TypeKind.LONGLONG,
    TypeKind.ULONGLONG,
)


def unqualified(ctype: Type) -> str:
    """Spells a type without its top-level `const`, `volatile` and `restrict`."""
    return _QUALIFIERS.sub("", ctype.spelling)


def _is_callee(node: Node) -> bool:
    return bool(node.parent and node.parent.kind == CursorKind.CALL_EXPR and node.parent.children[0] is node)


def _cast_to_pointer(node: Node, text: EditedText) -> None:
    spelling = unqualified(node.cursor.type)
    if is_variable_array(node.type.get_pointee()):
        text.wrap(node, "((void*)(", "))")
    elif "(unnamed " in spelling or "(anonymous " in spelling:
        text.wrap(node, "cppyy_cuda::c::to_pointer(")
    else:
        text.wrap(node, f"(({spelling})(", "))")


def _decay(node: Node, source: Type, text: EditedText) -> None:
    """Casts an array or a function to the pointer that it decays to in C, where C++ would give another type."""
    is_indexed = node.parent is not None and node.parent.kind == CursorKind.ARRAY_SUBSCRIPT_EXPR
    is_object = is_variable_array(source) and not is_variable_array(source.element_type) and not is_indexed
    has_parameters_now = source.kind == TypeKind.FUNCTIONNOPROTO and not _is_callee(node)
    is_const_now = node.children[0].kind == CursorKind.STRING_LITERAL and node.parent and not node.parent.is_implicit
    if is_object or has_parameters_now or is_const_now:
        _cast_to_pointer(node, text)


def _number_needs_a_cast(node: Node) -> bool:
    """Says whether C++ might not make this arithmetic conversion by itself.

    It promotes bit-fields and enums otherwise, chooses overloads by type, and lets no number narrow between braces.
    """
    parent, source = node.parent, node.children[0].type.kind
    may_be_promotion = node.type.kind in (TypeKind.INT, TypeKind.UINT) and source in _PROMOTED_BY_WIDTH
    if may_be_promotion or parent is None or parent.kind == CursorKind.CALL_EXPR:
        return True
    is_designated = parent.kind == CursorKind.UNEXPOSED_EXPR and not parent.is_implicit
    is_exact = node.type.kind == TypeKind.DOUBLE and node.children[0].kind == CursorKind.FLOATING_LITERAL
    return (parent.kind == CursorKind.INIT_LIST_EXPR or is_designated) and not is_exact


def _narrows_a_pointer(target: Type, source: Type) -> bool:
    """Says whether a conversion drops some of a pointer's bits, which C++ does only by way of a wide integer."""
    return bool(source.kind == TypeKind.POINTER and target.kind != TypeKind.BOOL and 0 < target.get_size() < 8)


def convert(node: Node, text: EditedText) -> None:
    """Makes an implicit conversion explicit where C++ would reject it or differ, as from `void*` or to an enum."""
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
    elif _narrows_a_pointer(target, source):
        text.wrap(node, f"(({unqualified(target)})(unsigned long)(", "))")
    elif {target.kind, source.kind} & {TypeKind.COMPLEX, TypeKind.POINTER} or _number_needs_a_cast(node):
        text.wrap(node, f"(({unqualified(target)})(", "))")


def enumerator(node: Node, text: EditedText) -> None:
    """Casts the use of an enumerator to its type in C, which is an integer's and not the enum's."""
    named = node.cursor.referenced
    if named is not None and named._kind_id == CursorKind.ENUM_CONSTANT_DECL.value:
        text.wrap(node, f"(({node.type.spelling})" if node.type.kind != TypeKind.ENUM else "(+")


def bit_field(node: Node, text: EditedText) -> None:
    """Gives a use of a bit-field the promotion that GCC does. Raises `Unsupported` where C++ cannot express that."""
    member = node.cursor.referenced
    if member is None or not member.is_bitfield():
        return
    use = next(outer for outer in node.ancestors() if outer.as_written() is not node)
    width = member.get_bitfield_width()
    is_postfix = use.kind == CursorKind.UNARY_OPERATOR and text.code.endswith(("++", "--"), 0, use.end)
    if width < 32 and is_postfix and node.type.kind in _PROMOTED_BY_WIDTH:
        text.wrap(use, "((int)(", "))")  # GCC promotes this result by its width too, and libclang does not.
    elif (
        use.kind == CursorKind.COMPOUND_STMT
        and use.children[-1].as_written() is node
        and node.type.kind != TypeKind.INT
    ):
        raise Unsupported(f"the bit-field {node.cursor.spelling} is the value of a statement expression: cast it first")
    elif 32 < width < 64:
        _check_wide_bit_field(node, use, text)


def _check_wide_bit_field(node: Node, use: Node, text: EditedText) -> None:
    """Refuses arithmetic on a bit-field of 33 to 63 bits, which GCC does in that many bits, and C++ in 64."""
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
            f"GCC would do this arithmetic in the width of the bit-field {node.cursor.spelling}: cast it first"
        )


def imaginary(node: Node, text: EditedText) -> None:
    """Replaces an imaginary literal, such as `2.0i`, by a call that makes the complex number."""
    real = re.sub("[ijIJ]", "", text.code[node.start : node.end])
    text.replace(node.start, node.end, f"cppyy_cuda::c::imaginary({real})")


def _is_void_pointer(node: Node) -> bool:
    return bool(node.type.kind == TypeKind.POINTER and node.type.get_pointee().kind == TypeKind.VOID)


def arithmetic(node: Node, text: EditedText) -> None:
    """Makes `+` and `-` on a `void*` count in bytes, as GCC does."""
    if node.type.kind != TypeKind.LONG and not _is_void_pointer(node):
        return
    left, right = node.children
    pointers = [operand for operand in node.children if _is_void_pointer(operand)]
    if pointers and text.code[left.end : right.start].strip() in ("+", "-"):
        for pointer in pointers:
            text.wrap(pointer, "(char*)(")
        text.wrap(node, f"(({unqualified(node.type)})(", "))")


def step(node: Node, text: EditedText) -> None:
    """Rewrites `++` and `--` of a `bool` or a `void*`, and `+=` and `-=` of a `void*`, none of which C++ has."""
    if node.type.kind != TypeKind.BOOL and not _is_void_pointer(node):
        return
    variable = node.children[0]
    operator = text.code[node.start : variable.start] + text.code[variable.end : node.end]
    is_moved = node.kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR and _is_void_pointer(node)
    if is_moved or operator.strip() in ("++", "--"):
        text.wrap(variable, " cppyy_cuda::c::stepped(")


def cast(node: Node, text: EditedText) -> None:
    """Lets a cast narrow a pointer. Raises `Unsupported` for a cast to a union.

    There C++ would give the value to the first member, where GCC gives it to the member of its type.
    """
    if node.type.kind == TypeKind.RECORD and node.type.get_declaration() != node.children[-1].type.get_declaration():
        raise Unsupported("a value is cast to a union")
    if node.type.kind != TypeKind.VOID and _narrows_a_pointer(node.type, node.children[-1].type):
        text.wrap(node.children[-1], "(unsigned long)(")


def call_without_prototype(node: Node, text: EditedText) -> None:
    """Casts a pointer to a function that has no prototype, `int (*)()`, to one that takes the call's arguments."""
    callee, *arguments = node.children
    is_through_pointer = callee.as_written().type.kind == TypeKind.POINTER or not callee.as_written().cursor.referenced
    if is_through_pointer and callee.type.get_pointee().kind == TypeKind.FUNCTIONNOPROTO:
        parameters = ", ".join(argument.cursor.type.spelling for argument in arguments)
        text.wrap(callee, f"((cppyy_cuda::Type<{node.cursor.type.spelling}> (*)({parameters}))(", "))")


def variable_arguments(node: Node, text: EditedText) -> None:
    """Passes a struct to a `...` as variadic.h expects. The outline would find only the calls that name a function."""
    callee, *arguments = node.children
    function = callee.type.get_pointee()
    if function.kind == TypeKind.FUNCTIONPROTO and function.is_function_variadic():
        if not callee.as_written().cursor.spelling.startswith(("__builtin_", "CPPYY_CUDA_")):
            for argument in arguments[len(function.argument_types()) :]:
                if variadic_calls.goes_by_address(argument.type):
                    text.wrap(argument, "cppyy_cuda::BY_ADDRESS, cppyy_cuda::copied(", ").address()")


def omitted_operand(node: Node, text: EditedText) -> None:
    """Rewrites GNU's `a ?: b`, which is `a ? a : b` with `a` evaluated once."""
    if len(node.children) < 2 or node.children[0].start != node.start:
        return
    first, last = node.children[0], node.children[-1]
    if text.code[first.end : last.start].split() in (["?", ":"], ["?:"]):
        result = spelled(node.cursor.type)
        text.replace(first.end, last.start, f"); return cppyy_cuda_first ? ({result})cppyy_cuda_first : ({result})(")
        text.wrap(node, "[&] { __auto_type cppyy_cuda_first = (", "); }()")


def void_operand(node: Node, text: EditedText) -> None:
    """Makes both arms of a conditional void if one is, as in `failed ? abort() : 0`, which GCC allows."""
    if node.type.kind == TypeKind.VOID:
        for arm in node.children[1:]:
            text.wrap(arm, "(void)(")
