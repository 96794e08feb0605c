"""Has libclang say what each use of some identifiers refers to.

A `ParseJob` and the identifiers come in, and a `Reference` goes out for each place in the outlined text where one is
declared or used. That is one walk over the tree. libclang has no cursor for some places, such as an attribute or a
statement with an error, and those get no reference. This runs in a worker.
"""

import ctypes
import re
from collections.abc import Set
from dataclasses import dataclass

from clang import cindex
from clang.cindex import Cursor, CursorKind

from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline import outliner

LOCAL = ""  # This is the target of a member, a local variable or a parameter.
_GO_ON, _GO_INSIDE = 1, 2  # A visitor gives these answers.


def _ids(names: str) -> set[int]:
    return {getattr(CursorKind, name).value for name in names.split()}


_USES = _ids("DECL_REF_EXPR MEMBER_REF_EXPR TYPE_REF TEMPLATE_REF MEMBER_REF VARIABLE_REF NAMESPACE_REF LABEL_REF")
# These are the numbers of libclang's two ranges of declarations, of which the bindings lack the latest.
_DECLARATIONS = {*range(1, 40), *range(600, 700)} - _ids("USING_DECLARATION")
_FUNCTIONS = _ids("FUNCTION_DECL FUNCTION_TEMPLATE")
_PARAMETERS = _ids("PARM_DECL TEMPLATE_TYPE_PARAMETER TEMPLATE_NON_TYPE_PARAMETER TEMPLATE_TEMPLATE_PARAMETER")
_TRANSPARENT = _ids("LINKAGE_SPEC UNEXPOSED_DECL")
_CLASSES = _ids("STRUCT_DECL CLASS_DECL UNION_DECL CLASS_TEMPLATE CLASS_TEMPLATE_PARTIAL_SPECIALIZATION")
_QUALIFIED = re.compile(r"(?<![\w-])[A-Za-z_]\w*(?:::\w+)*(?![\w-])")


@dataclass(frozen=True)
class Reference:
    """One declaration or use of an identifier."""

    offset: int  # If it comes from the body of a macro, this is where that macro is used.
    identifier: str
    # These are qualified names, or `LOCAL`. There are several for a set of overloads, and none for a dependent name.
    targets: frozenset[str]
    is_deferred: bool = False  # It is a call in a template, so each instantiation looks for more overloads.
    parameter_types: frozenset[str] = frozenset()  # For a function's declaration, the classes and enums in those.


def _target(declaration: Cursor) -> tuple[str, str]:
    """Gives the identifier of a declaration, and its name as `Declaration.qualified` has it, or `LOCAL`.

    A constructor has the name of its class.
    """
    identifier, parent = declaration.spelling.partition("<")[0], declaration.semantic_parent
    if parent is None or declaration._kind_id in _PARAMETERS:
        return identifier, LOCAL
    if parent._kind_id in _CLASSES and parent.spelling == identifier:
        return _target(parent)
    names = [identifier]
    while parent is not None and parent._kind_id != CursorKind.TRANSLATION_UNIT.value:
        if parent._kind_id == CursorKind.NAMESPACE.value:
            if parent.spelling and not cindex.conf.lib.clang_Cursor_isInlineNamespace(parent):
                names.insert(0, parent.spelling)
        elif parent._kind_id not in _TRANSPARENT:
            if parent._kind_id != CursorKind.ENUM_DECL.value or parent.is_scoped_enum():
                return identifier, LOCAL
        parent = parent.semantic_parent
    return identifier, "::".join(names)


def _offset(cursor: Cursor) -> int:
    """Gives where a cursor's name is written, which for a macro's argument is inside the macro's parentheses."""
    offset = ctypes.c_uint()
    cindex.conf.lib.clang_getFileLocation(cursor.location, None, None, None, ctypes.byref(offset))
    return offset.value


def _reference(cursor: Cursor) -> Reference | None:
    kind, library = cursor._kind_id, cindex.conf.lib
    if kind == CursorKind.OVERLOADED_DECL_REF.value:
        overloads = (
            library.clang_getOverloadedDecl(cursor, at) for at in range(library.clang_getNumOverloadedDecls(cursor))
        )
        targets = [_target(overload) for overload in overloads if overload is not None]
        identifier = targets[0][0] if targets else cursor.spelling
        return Reference(_offset(cursor), identifier, frozenset(name for _, name in targets), is_deferred=True)
    if kind in _USES:
        referenced = cursor.referenced
        if referenced is None or referenced == cursor:
            return Reference(_offset(cursor), cursor.spelling, frozenset())
        if referenced._kind_id == CursorKind.OVERLOADED_DECL_REF.value:  # That is this cursor's child.
            return None
        identifier, name = _target(referenced)
        return Reference(_offset(cursor), identifier, frozenset([name]))
    if kind not in _DECLARATIONS:
        return None
    identifier, name = _target(cursor)
    parameters = [child for child in cursor.get_children() if child._kind_id == CursorKind.PARM_DECL.value]
    spelled = " ".join(each.type.get_canonical().spelling for each in parameters) if kind in _FUNCTIONS else ""
    types = frozenset(_QUALIFIED.findall(spelled.replace("(anonymous namespace)::", ""))) - lexer.KEYWORDS
    return Reference(_offset(cursor), identifier, frozenset([name]), parameter_types=types)


def find(job: outliner.ParseJob, identifiers: Set[str]) -> tuple[list[Reference], list[outliner.ParseError]]:
    """Gives the references to these identifiers in the job's last outlined text, and the errors in that text."""
    unit, path = outliner.parse(job.texts, job.include_dirs, job.standard), outliner.path_of(job.outlined[-1])
    cursors: list[Cursor] = []

    def visit(cursor: Cursor, parent: Cursor, _: object) -> int:
        cursor._tu = unit
        if parent._kind_id == CursorKind.TRANSLATION_UNIT.value and getattr(cursor.location.file, "name", "") != path:
            return _GO_ON
        cursors.append(cursor)
        return _GO_INSIDE

    cindex.conf.lib.clang_visitChildren(unit.cursor, cindex.callbacks["cursor_visit"](visit), None)
    references = dict.fromkeys(each for each in map(_reference, cursors) if each and each.identifier in identifiers)
    errors = [
        outliner.ParseError(0, diagnostic.location.offset, diagnostic.spelling)
        for diagnostic in unit.diagnostics
        if diagnostic.severity >= cindex.Diagnostic.Error and getattr(diagnostic.location.file, "name", "") == path
    ]
    return list(references), errors
