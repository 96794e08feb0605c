"""Which functions may change a static, whose value on the host cannot simply be read."""

import itertools
from collections.abc import Callable, Iterator

from clang.cindex import Cursor, CursorKind, Type, TypeKind, conf

from cppyy_cuda.rewrite.model import Variable

_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
_REFERENCES = (TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE)
FUNCTIONS = (
    CursorKind.FUNCTION_DECL,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CONVERSION_FUNCTION,
    CursorKind.DESTRUCTOR,
)
_SAME_OBJECT = (
    CursorKind.PAREN_EXPR,
    CursorKind.MEMBER_REF_EXPR,
    CursorKind.ARRAY_SUBSCRIPT_EXPR,
    CursorKind.CONDITIONAL_OPERATOR,
    CursorKind.CSTYLE_CAST_EXPR,
    CursorKind.CXX_STATIC_CAST_EXPR,
    CursorKind.CXX_REINTERPRET_CAST_EXPR,
    CursorKind.CXX_CONST_CAST_EXPR,
)
Path = tuple[Cursor, ...]


def is_const(ctype: Type) -> bool:
    ctype = ctype.get_canonical()
    is_array = ctype._kind_id in (kind.value for kind in _ARRAYS)
    return bool(ctype.is_const_qualified() or is_array and is_const(ctype.element_type))


def _can_write_through(ctype: Type) -> bool:
    ctype = ctype.get_canonical()
    if ctype.kind in _ARRAYS:
        return not is_const(ctype)
    return ctype.kind in (TypeKind.POINTER, *_REFERENCES) and not is_const(ctype.get_pointee())


def _paths(cursor: Cursor, above: Path = ()) -> Iterator[Path]:
    """Each mention of a variable, with the cursors around it, innermost first."""
    path = (cursor, *above)
    if cursor._kind_id == CursorKind.DECL_REF_EXPR.value:
        yield path
    for child in cursor.get_children():
        yield from _paths(child, path)


def _operator(cursor: Cursor) -> str:
    """Those that matter here. The Python bindings lack these two functions of libclang."""
    unary = cursor.kind == CursorKind.UNARY_OPERATOR
    function = conf.lib.clang_getCursorUnaryOperatorKind if unary else conf.lib.clang_getCursorBinaryOperatorKind
    function.argtypes = [Cursor]
    names = {1: "++", 2: "++", 3: "++", 4: "++", 5: "&", 6: "*"} if unary else {22: "="}
    return names.get(function(cursor), "")


class Tracer:
    """Follows a variable's address through expressions, local pointers and the parameters of visible functions."""

    def __init__(self, mentioning: Callable[[str], list[Cursor]]) -> None:
        """`mentioning` gives the visible declarations whose text has a name. Only those are walked."""
        self._mentioning = mentioning
        self._walked: set[int] = set()
        self._mentions: dict[int, list[Path]] = {}

    def _mentions_of(self, variable: Cursor) -> list[Path]:
        scope = variable.semantic_parent
        for root in [scope] if scope.kind in FUNCTIONS else self._mentioning(variable.spelling):
            if root.hash not in self._walked:
                self._walked.add(root.hash)
                for path in _paths(root):
                    if path[0].referenced is not None:
                        self._mentions.setdefault(path[0].referenced.canonical.hash, []).append(path)
        return self._mentions.get(variable.canonical.hash, [])

    def _is_visible(self, function: Cursor) -> bool:
        return any(root.hash == function.hash for root in self._mentioning(function.spelling))

    def trace(self, cursor: Cursor, variable: Variable) -> None:
        if not variable.const:
            self._follow(cursor, variable, set(), alias=False)

    def _follow(self, cursor: Cursor, variable: Variable, seen: set[int], *, alias: bool) -> None:
        if cursor.canonical.hash not in seen:
            seen.add(cursor.canonical.hash)
            holds_address = alias and cursor.type.get_canonical().kind not in _REFERENCES
            for path in self._mentions_of(cursor):
                self._climb(path, variable, seen, holds_address)

    def _climb(self, path: Path, variable: Variable, seen: set[int], is_address: bool) -> None:
        """Go outwards while the expression still stands for the variable's memory, or for its address."""
        function = next((c.spelling for c in reversed(path) if c.kind in FUNCTIONS), "an initialiser")
        for child, parent in itertools.pairwise(path):
            kind = parent.kind
            pointer = parent.type.get_canonical().kind == TypeKind.POINTER
            operands = list(parent.get_children())
            if kind == CursorKind.UNEXPOSED_EXPR:  # an implicit conversion
                decays = child.type.get_canonical().kind in _ARRAYS
                is_record = parent.type.get_canonical().kind == TypeKind.RECORD
                if not (
                    _can_write_through(parent.type) if decays or is_address else is_record and not is_const(parent.type)
                ):
                    return
                is_address |= decays
            elif kind in _SAME_OBJECT:
                if kind == CursorKind.ARRAY_SUBSCRIPT_EXPR and child != operands[0]:
                    return
                is_address &= kind not in (CursorKind.ARRAY_SUBSCRIPT_EXPR, CursorKind.MEMBER_REF_EXPR)
            elif kind == CursorKind.UNARY_OPERATOR and _operator(parent) in ("*", "&"):
                is_address = _operator(parent) == "&"
            elif kind == CursorKind.UNARY_OPERATOR:
                if not is_address:
                    return variable.changed_by.update([function] * (_operator(parent) == "++"))
            elif kind in (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR):
                assigns = kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR or _operator(parent) == "="
                if assigns and child == operands[0]:
                    return variable.changed_by.update([function] * (not is_address))
                if assigns and is_address:
                    target = operands[0].referenced if operands[0].kind == CursorKind.DECL_REF_EXPR else None
                    if target is None or target.semantic_parent.kind not in FUNCTIONS:
                        return variable.changed_by.add(function)
                    return self._follow(target, variable, seen, alias=True)
                if not (is_address and pointer):
                    return
            elif kind == CursorKind.VAR_DECL:
                return self._follow(parent, variable, seen, alias=True) if _can_write_through(parent.type) else None
            elif kind == CursorKind.CALL_EXPR:
                callee = parent.referenced
                if callee is None or callee.kind not in FUNCTIONS:
                    return
                arguments, parameters = list(parent.get_arguments()), list(callee.get_arguments())
                position = arguments.index(child) - (len(arguments) > len(parameters)) if child in arguments else -1
                if position < 0 and callee.kind == CursorKind.CXX_METHOD:
                    if callee.spelling not in ("operator[]", "at", "data", "front", "back", "begin", "end"):
                        return variable.changed_by.add(function)
                    is_address = pointer
                    continue
                definition = callee.get_definition()
                if definition is not None and self._is_visible(definition) and 0 <= position < len(parameters):
                    parameter = list(definition.get_arguments())[position]
                    return (
                        self._follow(parameter, variable, seen, alias=True)
                        if _can_write_through(parameter.type)
                        else None
                    )
                return variable.lent_by.add(function)
            elif kind == CursorKind.RETURN_STMT:
                returns = next(c for c in path if c.kind in (*FUNCTIONS, CursorKind.LAMBDA_EXPR))
                return variable.changed_by.update([function] * _can_write_through(returns.result_type))
            else:
                return variable.changed_by.update([function] * (is_address and kind == CursorKind.INIT_LIST_EXPR))
