"""Finds the names of which code must have one to use an operator or a specialisation, which it never names itself.

A cursor comes in, and its *anchors* go out: the outermost names in the types that it is for, as `geo` for `geo::Point`.
A parameter that takes other types by implicit conversion is no anchor, as the caller then need not name its class.
"""

import re

from clang import cindex
from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.frontend.outline import constancy
from cppyy_cuda.frontend.outline.source_locations import is_a

CLASSES = (
    CursorKind.STRUCT_DECL,
    CursorKind.CLASS_DECL,
    CursorKind.UNION_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION,
)
_LEADING_NAME = re.compile(r"(?<![\w:])\w+")
_REFERENCES = (TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)
_NUMBERS = range(TypeKind.BOOL.value, TypeKind.LONGDOUBLE.value + 1)


def of(cursor: Cursor) -> frozenset[str]:
    """Gives `Declaration.anchors`. It looks through aliases, as code can use the type behind one without naming it."""
    if is_a(parent := cursor.semantic_parent, *CLASSES):
        return of(parent)
    types = [cursor.type] if is_a(cursor, *CLASSES) else []
    if is_a(cursor, *constancy.FUNCTIONS):
        parameters = [child.type for child in cursor.get_children() if is_a(child, CursorKind.PARM_DECL)]
        sources = [_converted_from(ctype) for ctype in parameters]
        # An operator needs an operand of a class. So if its classes take only numbers, the caller has one of them.
        operands = (each for ctype, given in zip(parameters, sources, strict=True) for each in given or [ctype])
        takes_numbers = all(map(_is_number, operands))
        types = [ctype for ctype, given in zip(parameters, sources, strict=True) if takes_numbers or not given]
    return frozenset(name for ctype in types for name in _LEADING_NAME.findall(ctype.get_canonical().spelling))


def _referred_to(ctype: Type) -> Type:
    ctype = ctype.get_canonical()
    return ctype.get_pointee() if ctype._kind_id in _REFERENCES else ctype


def _is_number(ctype: Type) -> bool:
    return _referred_to(ctype)._kind_id in _NUMBERS


def _converted_from(parameter: Type) -> list[Type]:
    """Gives the types from which a parameter's class converts implicitly. The class itself stands for any type."""
    ctype = _referred_to(parameter)
    is_mutable_lvalue = parameter.get_canonical()._kind_id == _REFERENCES[0] and not ctype.is_const_qualified()
    if ctype._kind_id != TypeKind.RECORD.value or is_mutable_lvalue:
        return []
    record = ctype.get_declaration()
    template = cindex.conf.lib.clang_getSpecializedCursorTemplate(record)
    definitions = [each.get_definition() for each in (record, template) if each is not None]
    if not any(definitions):
        return [ctype]
    sources = []
    for member in (member for each in definitions if each is not None for member in each.get_children()):
        if is_a(member, CursorKind.CONSTRUCTOR):
            if member.is_converting_constructor() and not (
                member.is_copy_constructor() or member.is_move_constructor()
            ):
                sources += [each.type for each in member.get_arguments()][:1] or [ctype]
        elif is_a(member, CursorKind.FUNCTION_TEMPLATE, CursorKind.USING_DECLARATION):
            sources += [ctype] if member.spelling.partition("<")[0] == record.spelling else []
    return sources
