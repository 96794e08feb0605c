"""Proves facts about a variable with static storage: whether it can change, and where it holds pointers.

libclang's types and cursors come in, and the answers go into `VariableDefinition`. They decide whether the device may
keep the variable's initialiser, or must get the host's value at each launch. Questions about types are answered by
recursion over fields and bases. `UseAnalysis` is a syntactic escape analysis of a variable's uses. Both are
conservative: whatever they do not recognise counts as a change. This runs in a worker.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from clang.cindex import Cursor, CursorKind, Type, TypeKind, conf

FUNCTIONS = (
    CursorKind.FUNCTION_DECL,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CONVERSION_FUNCTION,
    CursorKind.DESTRUCTOR,
)
_ARRAYS = (TypeKind.CONSTANTARRAY.value, TypeKind.INCOMPLETEARRAY.value, TypeKind.DEPENDENTSIZEDARRAY.value)
_NUMBERS = (*range(TypeKind.BOOL.value, TypeKind.LONGDOUBLE.value + 1), TypeKind.ENUM.value, TypeKind.COMPLEX.value)
_POINTERS = (TypeKind.POINTER.value, TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)
# The elements of these are as constant as they are themselves.
_COMPLEX = re.compile(r"(?:const )?cppyy_cuda::(?:c::)?Complex<(?:float|double)>")  # These stand for `_Complex`.
_CONTAINER = re.compile(r"(?:const )?std::(?:vector|basic_string|deque|list|(?:unordered_)?(?:multi)?(?:map|set))<")
_SEQUENCE = re.compile(r"std::(?:vector|array|basic_string)<")
_ELEMENT_METHODS, _NUMBER_METHODS = ("operator[]", "at", "front", "back"), ("size", "empty")
_NAMING = (
    CursorKind.DECL_REF_EXPR,
    CursorKind.MEMBER_REF_EXPR,
    CursorKind.MEMBER_REF,
    CursorKind.VAR_DECL,
    CursorKind.PARM_DECL,
    CursorKind.FIELD_DECL,
)
Path = tuple[Cursor, ...]


def element_of(ctype: Type) -> Type:
    """Gives the canonical type without any of its array extents."""
    ctype = ctype.get_canonical()
    while ctype._kind_id in _ARRAYS:
        ctype = ctype.element_type
    return ctype


def is_const(ctype: Type) -> bool:
    """Says whether a type is const, or is an array of const elements."""
    return bool(ctype.get_canonical().is_const_qualified() or element_of(ctype).is_const_qualified())


def bases_of(record: Type) -> list[Type]:
    """Gives a class's direct bases. For an instantiation they are its template's, as libclang shows it no children."""
    declaration = record.get_declaration()
    children = list(declaration.get_children())
    if not children and (template := template_of(declaration)):
        children = list(template.get_children())
    return [child.type for child in children if child._kind_id == CursorKind.CXX_BASE_SPECIFIER.value]


def template_of(declaration: Cursor) -> Cursor | None:
    """Gives the definition of the template that a class or a function is an instantiation of, if it is one."""
    template = conf.lib.clang_getSpecializedCursorTemplate(declaration)
    return template.get_definition() if template else None


def type_arguments(record: Type) -> list[Type]:
    """Gives those of a class's template arguments that are types."""
    arguments = (record.get_template_argument_type(i) for i in range(record.get_num_template_arguments()))
    return [argument for argument in arguments if argument._kind_id != TypeKind.INVALID.value]


def may_be_mutable(ctype: Type, depth: int = 0) -> bool:
    """Says whether a const object of this type may have a `mutable` member, at any depth.

    libclang does not instantiate the bases of a template, so a class with bases is taken to contain each of its
    template arguments.
    """
    ctype = element_of(ctype)
    if ctype._kind_id != TypeKind.RECORD.value or _CONTAINER.match(ctype.spelling):
        return False
    fields, bases = list(ctype.get_fields()), bases_of(ctype)
    inner = [*(field.type for field in fields), *bases, *(type_arguments(ctype) if bases else ())]
    is_mutable = depth > 50 or any(field.is_mutable_field() for field in fields)
    return is_mutable or any(may_be_mutable(part, depth + 1) for part in inner)


def leads_to_nothing_mutable(ctype: Type, depth: int = 0) -> bool:
    """Says whether all that a const object of this type holds and points to is const."""
    ctype = element_of(ctype)
    if ctype._kind_id in _POINTERS:
        target = element_of(ctype.get_pointee())
        return target._kind_id == TypeKind.FUNCTIONPROTO.value or is_const(target) and target._kind_id in _NUMBERS
    if ctype._kind_id != TypeKind.RECORD.value or depth > 50:
        return ctype._kind_id in _NUMBERS
    if _CONTAINER.match(ctype.spelling):
        inner = type_arguments(ctype)[: 2 if "map<" in ctype.spelling.partition("<")[0] + "<" else 1]
    elif any(field.is_mutable_field() for field in ctype.get_fields()):
        return False
    else:
        inner = [*(field.type for field in ctype.get_fields() if not _is_a_link(field.type, ctype)), *bases_of(ctype)]
    return all(leads_to_nothing_mutable(part, depth + 1) for part in inner)


def _is_a_link(member: Type, node: Type) -> bool:
    """Says whether a member of a plain struct points to a const one of the same struct."""
    target = element_of(member).get_pointee()
    is_same = target._kind_id == TypeKind.RECORD.value and target.get_declaration() == node.get_declaration()
    return bool(is_same and is_const(target) and node.is_pod())


def has_long_double(ctype: Type, depth: int = 0) -> bool:
    """Says whether the type has one in place, so that the host's bytes would mean something else on the device."""
    ctype = element_of(ctype)
    if ctype._kind_id == TypeKind.COMPLEX.value:
        ctype = ctype.element_type
    if ctype._kind_id != TypeKind.RECORD.value or depth > 50:
        return bool(ctype._kind_id == TypeKind.LONGDOUBLE.value)
    parts = [*(field.type for field in ctype.get_fields()), *bases_of(ctype)]
    return any(has_long_double(part, depth + 1) for part in parts)


def pointer_offsets(ctype: Type, *, to_functions: bool = False) -> tuple[int, ...] | None:
    """Gives the byte offset of each pointer and reference in an object.

    `to_functions` keeps only those to functions. The result is None for a type with bases or a vtable, whose layout
    libclang does not tell in full.
    """
    element, size = element_of(ctype), ctype.get_size()
    offsets: list[int] = []
    if element._kind_id in _POINTERS:
        size = size if element._kind_id == TypeKind.POINTER.value else 8
        if not to_functions or element.get_pointee()._kind_id == TypeKind.FUNCTIONPROTO.value:
            offsets = [0]
    elif element._kind_id == TypeKind.RECORD.value and _COMPLEX.fullmatch(element.spelling):
        return ()
    elif element._kind_id == TypeKind.RECORD.value:
        methods = (child for child in element.get_declaration().get_children() if child.kind in FUNCTIONS)
        if not element.is_pod() and (
            element.get_num_template_arguments() > 0 or any(m.is_virtual_method() for m in methods)
        ):
            return None
        if bases_of(element):
            return None
        for field in element.get_fields():
            inner = pointer_offsets(field.type, to_functions=to_functions)
            if inner is None:
                return None
            offsets += [field.get_field_offsetof() // 8 + offset for offset in inner]
    elif element._kind_id not in _NUMBERS:
        return None
    stride = 8 if element._kind_id in _POINTERS else element.get_size()
    return tuple(start + offset for start in range(0, size, stride) for offset in offsets) if offsets else ()


def _paths(scope: Cursor) -> Iterator[Path]:
    """Gives each cursor that names a variable or a member, with those around it, innermost first.

    This does not recurse, as a generated formula or a chain of `else if` may be thousands of levels deep.
    """
    pending: list[Path] = [(scope,)]
    while pending:
        path = pending.pop()
        if any(path[0]._kind_id == kind.value for kind in _NAMING):
            yield path
        pending += [(child, *path) for child in path[0].get_children()][::-1]


class UseAnalysis:
    """Decides whether the uses of a variable only read it. `code` is the masked text that the cursors refer to.

    It walks each declaration at most once, however many variables it is asked about.
    """

    def __init__(self, code: str) -> None:
        self._code = code
        self._named: dict[int, dict[int, Path]] = {}

    def is_only_read(self, variable: Cursor, scopes: Sequence[Cursor]) -> bool:
        """Says whether each use of a variable takes its value, and none its address or a reference.

        `scopes` must be all the declarations whose text has the variable's name. An occurrence of the name for which
        libclang has no cursor counts as a change.
        """
        name = re.compile(rf"\b{re.escape(variable.spelling)}\b")
        for scope in scopes:
            if scope.hash not in self._named:
                self._named[scope.hash] = {path[0].location.offset: path for path in _paths(scope)}
            for use in name.finditer(self._code, scope.extent.start.offset, scope.extent.end.offset):
                path = self._named[scope.hash].get(use.start())
                if path is None:
                    return False
                if path[0].kind == CursorKind.DECL_REF_EXPR:
                    referenced = path[0].referenced
                    if referenced is None or referenced.canonical == variable.canonical and not _takes_a_value(path):
                        return False
        return True


def _takes_a_value(path: Path) -> bool:
    """Says whether a use ends in an lvalue-to-rvalue conversion or a `sizeof`.

    `path` has the use and then the expressions around it. This goes outwards for as long as the expression stands for a
    part of the variable, such as a member or an element.
    """
    is_decayed = False
    for child, parent in itertools.pairwise(path):
        kind, inner, outer = parent._kind_id, child.type.get_canonical(), parent.type.get_canonical()
        is_implicit = kind == CursorKind.UNEXPOSED_EXPR.value and parent.extent == child.extent
        is_method_of_sequence = kind == CursorKind.CALL_EXPR.value and _is_called_on_a_sequence(parent, child)
        if is_decayed:
            if kind != CursorKind.ARRAY_SUBSCRIPT_EXPR.value:
                return False
            is_decayed = False
        elif is_implicit and inner._kind_id in _ARRAYS and outer._kind_id == TypeKind.POINTER.value:
            is_decayed = True
        elif is_implicit and outer._kind_id in (*_NUMBERS, TypeKind.POINTER.value):
            return not outer.is_const_qualified()  # A const one is about to be bound to a reference.
        elif kind == CursorKind.CXX_UNARY_EXPR.value or is_method_of_sequence and parent.spelling in _NUMBER_METHODS:
            return True
        elif kind == CursorKind.MEMBER_REF_EXPR.value or is_implicit:
            if inner._kind_id != TypeKind.RECORD.value:
                return False
        elif kind != CursorKind.PAREN_EXPR.value and not (
            is_method_of_sequence and parent.spelling in _ELEMENT_METHODS
        ):
            return False
    return False


def _is_called_on_a_sequence(call: Cursor, child: Cursor) -> bool:
    method = call.referenced
    if method is None or method.kind != CursorKind.CXX_METHOD or next(call.get_children()) != child:
        return False
    return bool(_SEQUENCE.match(method.semantic_parent.type.get_canonical().spelling))
