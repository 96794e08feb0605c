"""Makes a file that declares functions of the C library itself mean what it would with their headers.

Old C writes `extern char* malloc();`, or calls `abort` with no declaration at all. The host's linker goes by the name
alone. On the device these functions are built in or inline, so only the header's declaration leads to them. The file's
own declaration gets an unused name, the header is added, and each call is cast to the result that the file expects.
A declaration that passes other kinds of values than the library's is of some other function, and stays. This runs in a
worker.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from clang.cindex import Cursor, CursorKind, StorageClass, Type, TypeKind

from cppyy_cuda.frontend.c import tree
from cppyy_cuda.frontend.c.tree import EditedText, Node

_OWN_KINDS = (TypeKind.VOID, TypeKind.FLOAT, TypeKind.DOUBLE, TypeKind.LONGDOUBLE, TypeKind.COMPLEX, TypeKind.RECORD)


class WithHeaders(NamedTuple):
    """A file's `text`, which now needs these further `headers`. They must not declare the `hidden` names, its own."""

    text: str
    headers: tuple[str, ...]
    hidden: frozenset[str]


def _rename(declaration: Node, text: EditedText) -> None:
    """Unlike deleting the declaration, this leaves the others of its statement intact."""
    end = declaration.name_at + len(declaration.cursor.spelling)
    text.replace(declaration.name_at, end, f"cppyy_cuda_unused_{declaration.name_at}")


def redeclaration(node: Node, text: EditedText) -> None:
    """Drops a declaration that repeats one of an included header, as the device's header may have another."""
    first = node.cursor.canonical.location.file
    if first and first.name == tree.STANDARD and node.cursor.get_definition() is None:
        _rename(node, text)


def _passed_as(ctype: Type) -> TypeKind:
    """Gives the kind of a type as the host's calls see it, for which integers and pointers are all alike."""
    kind = ctype.get_canonical().kind
    return kind if kind in _OWN_KINDS else TypeKind.LONG


def _is_compatible(declared: Type, real: Type) -> bool:
    results = _passed_as(declared.get_result()), _passed_as(real.get_result())
    if results[0] != results[1] and TypeKind.VOID not in results:
        return False
    if declared.kind == TypeKind.FUNCTIONNOPROTO:
        return True
    own, expected = ([*map(_passed_as, ctype.argument_types())] for ctype in (declared, real))
    return own[: len(expected)] == expected if real.is_function_variadic() else own == expected


def _file_scope(header: str) -> dict[str, Cursor]:
    """Gives the declaration of each name that a preprocessed header has at file scope."""
    cursors = list(tree.parse("", header).cursor.get_children())
    enums = (cursor for cursor in cursors if cursor.kind == CursorKind.ENUM_DECL)
    return {each.spelling: each for each in (*cursors, *(child for enum in enums for child in enum.get_children()))}


def _cast_result(use: Node, declared: Type, real: Type, text: EditedText) -> None:
    call = next(outer for outer in use.ancestors() if outer.as_written() is not use)
    own, actual = (ctype.get_result().get_canonical() for ctype in (declared, real))
    is_callee = call.kind == CursorKind.CALL_EXPR and call.children[0].as_written() is use
    if is_callee and own.spelling != actual.spelling and actual.kind != TypeKind.VOID:
        text.wrap(call, f"(({own.spelling})")


def _is_own(declaration: Node) -> bool:
    is_static = declaration.cursor.storage_class == StorageClass.STATIC
    return declaration.kind != CursorKind.FUNCTION_DECL or is_static or declaration.body is not None


def adopt(standard: str, c_text: str, names: Sequence[str], headers: Mapping[str, str]) -> WithHeaders:
    """Makes those of `names` that the file uses as the C library's functions come from their headers.

    `standard` has the declarations that the file includes, and `headers` the preprocessed text of those to choose from.
    """
    text = EditedText(c_text)
    nodes = tree.nodes_of(tree.parse(standard, c_text), text.code)
    declarations: dict[str, list[Node]] = defaultdict(list)
    uses: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.kind == CursorKind.DECL_REF_EXPR and node.type.kind in (*tree.FUNCTIONS, TypeKind.UNEXPOSED):
            uses[node.cursor.spelling].append(node)
        elif node.kind in (CursorKind.FUNCTION_DECL, CursorKind.ENUM_CONSTANT_DECL) or not node.parent:
            declarations[node.cursor.spelling].append(node)
    scopes = {header: _file_scope(source) for header, source in headers.items()}
    needed = set()
    for name in names:
        header = next((header for header, scope in scopes.items() if name in scope), None)
        if header is None or scopes[header][name].kind != CursorKind.FUNCTION_DECL:
            continue
        real = scopes[header][name].type.get_canonical()
        declared = [use.cursor.referenced.type.get_canonical() for use in uses[name]]
        if any(map(_is_own, declarations[name])) or not all(_is_compatible(ctype, real) for ctype in declared):
            continue
        for declaration in declarations.pop(name):
            _rename(declaration, text)
        for use, ctype in zip(uses[name], declared, strict=True):
            _cast_result(use, ctype, real, text)
            needed.add(header)
    own = {name for name, same_name in declarations.items() if same_name and name.isidentifier()}
    hidden = frozenset(name for header in needed for name in own & scopes[header].keys())
    return WithHeaders(text.finished(), tuple(sorted(needed)), hidden)
