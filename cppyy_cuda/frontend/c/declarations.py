"""Rules for the declarations of types and variables that mean something else in C++, or are errors there.

Definitions of structs, unions and enums come in, and all variables at file scope. The edits give enums their integer
type, hoist nested types, and resolve C's tentative definitions into one definition for each variable.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from clang.cindex import CursorKind, StorageClass, TypeKind

from cppyy_cuda.frontend.c import names
from cppyy_cuda.frontend.c.tree import RECORDS, EditedText, Node
from cppyy_cuda.frontend.outline import constancy

_KEYWORDS = {CursorKind.STRUCT_DECL: "struct", CursorKind.UNION_DECL: "union", CursorKind.ENUM_DECL: "enum"}
_STATIC = re.compile(r"\bstatic\b")


def _statement_start(at: int, text: EditedText) -> int:
    while at and text.code[at - 1] not in ";{}":
        at -= 1
    while text.code[at].isspace():  # A directive must stay at the start of its line.
        at += 1
    return at


def type_definition(node: Node, text: EditedText) -> None:
    """Makes the definition of a struct, union or enum mean what it does in C.

    An enum gets its integer type as a fixed underlying type, as in C it may hold any value of that. A type that is
    defined inside a struct is hoisted out, as a struct is no scope in C. An empty struct is poisoned.
    """
    if not node.cursor.is_definition():
        return
    opener = text.code.index("{", node.start)
    keyword = _KEYWORDS[node.cursor.kind]
    tag = names.tag_after(text.code, node.start + len(keyword)) if text.code.startswith(keyword, node.start) else None
    is_enum = node.kind == CursorKind.ENUM_DECL
    holders = [holder for holder in node.ancestors() if holder.kind in RECORDS]
    name = f"{keyword} {tag[1]}" if tag else f"enum cppyy_cuda_enum_{node.start}"
    if is_enum:
        text.prepend(opener, f": {node.cursor.enum_type.get_canonical().spelling} ")
        if holders and not tag:
            text.replace(node.start, node.start + len("enum"), f"{name} ")
    elif not node.children:  # It has no bytes in C, and one in C++.
        text.append(opener + 1, 'static_assert(false, "an empty struct has another size in C");')
    if holders and (tag or is_enum):
        definition = text.take(node.start, node.end)
        text.replace(node.start, node.end, name)
        text.append(_statement_start(holders[-1].start, text), f" {definition};")


def _has_initialiser(variable: Node, text: EditedText) -> bool:
    return "=" in text.code[variable.name_at : variable.end]


def local_constant(node: Node, text: EditedText) -> None:
    """Gives a const variable of a function the initialiser that C++ asks for. A static one is zero in C too."""
    is_defined = node.parent and node.cursor.storage_class != StorageClass.EXTERN and node.type.get_size() > 0
    if is_defined and constancy.is_const(node.type) and not _has_initialiser(node, text):
        text.append(node.end, " = {}")


def _in_unnamed_namespace(variable: Node, keyword: str, text: EditedText) -> None:
    """Moves a `static` variable into an unnamed namespace, C++'s only way to declare one before its definition."""
    if static := _STATIC.search(text.code, variable.start, variable.name_at):
        text.replace(*static.span(), keyword)
    text.prepend(variable.start, 'extern "C++" { namespace { ')
    text.append(text.code.index(";", variable.end) + 1, " } }")


def define_variables_once(nodes: Sequence[Node], text: EditedText) -> None:
    """Leaves one definition of each variable at file scope, and makes the others `extern` declarations.

    C lets a file repeat a definition that has no initialiser. A const variable gets `extern` too, since other files can
    link to it in C, and `= {}` if it has no initialiser.
    """
    by_name: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.kind == CursorKind.VAR_DECL and not node.parent and node.cursor.storage_class != StorageClass.EXTERN:
            by_name[node.cursor.spelling].append(node)
    external = set()
    for same_name in by_name.values():
        definition = next((variable for variable in same_name if _has_initialiser(variable, text)), same_name[-1])
        is_const = constancy.is_const(definition.type)
        if is_const and not _has_initialiser(definition, text) and definition.type.kind != TypeKind.INCOMPLETEARRAY:
            text.append(definition.end, " = {}")
        for variable in same_name:
            keyword = "extern" if variable is not definition or is_const else ""
            if same_name[0].cursor.storage_class != StorageClass.STATIC:
                external |= {variable.start} if keyword else set()
            elif len(same_name) > 1:
                _in_unnamed_namespace(variable, keyword, text)
    for start in external:
        text.prepend(start, "extern ")
