"""Finds the temporaries that NVRTC destroys before an aggregate is complete, where a program could tell.

C++ keeps the temporaries of a variable's initialiser until its end, and NVRTC ends those of an aggregate's elements one
element at a time. The later elements can see that if the destructor writes, as that of a scope guard does.
"""

import re
from collections.abc import Iterator, Set

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.cxx import brackets
from cppyy_cuda.frontend.outline.constancy import element_of
from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a, offset_of

_DESTRUCTOR = re.compile(r"~\s*(\w+)\s*\(\s*(?:void\s*)?\)[\w\s]*\{")
_LIST_WITH_A_CALL = re.compile(r"[\w=\]]\s*\{(?=[^;(]{0,1000}[({])")
_NAME = re.compile(r"\b[A-Za-z_]")
_WRITE = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)")
_REFERENCES = (TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)


def _bare(expression: Cursor) -> Cursor:
    """Strips parentheses, and the implicit conversions and temporaries that libclang does not expose."""
    while is_a(expression, CursorKind.UNEXPOSED_EXPR, CursorKind.PAREN_EXPR):
        if len(inner := list(expression.get_children())) != 1:
            break
        expression = inner[0]
    return expression


def classes_that_write_at_their_end(code: str) -> Iterator[str]:
    """Gives the name of each class whose destructor's own body assigns, increments or decrements."""
    for destructor in _DESTRUCTOR.finditer(code):
        if _WRITE.search(code, destructor.end(), brackets.partner(code, destructor.end() - 1) or 0):
            yield destructor[1]


def in_initialiser_lists(text: ParsedText, classes: Set[str]) -> Iterator[tuple[int, str]]:
    """Gives the offset of each element of an aggregate's initialiser list that makes a temporary of these classes.

    It counts only if a later element has an identifier, and so may read what the destructor writes.
    """
    for brace in _LIST_WITH_A_CALL.finditer(text.code) if classes else ():
        holder = text.cursor_at(brace.end()).semantic_parent
        if not is_a(holder, CursorKind.VAR_DECL, CursorKind.FIELD_DECL, CursorKind.CONSTRUCTOR):
            continue
        for whole in (each for each in map(_bare, holder.get_children()) if is_a(each, CursorKind.INIT_LIST_EXPR)):
            if offset_of(whole.extent.start) != brace.end() - 1:
                continue
            end, own = offset_of(whole.extent.end), set(_classes_in(whole.type))
            for element in _elements(whole):
                is_followed = is_a(element, CursorKind.PACK_EXPANSION_EXPR) or _NAME.search(
                    text.code, offset_of(element.extent.end), end
                )
                if is_followed and _makes_a_temporary(element, classes, own):
                    reason = "NVRTC would destroy this temporary before the later elements are made: make it a variable"
                    yield offset_of(element.extent.start), reason


def _elements(whole: Cursor) -> Iterator[Cursor]:
    """Gives the elements of an initialiser list, and of those inside it."""
    for element in whole.get_children():
        yield from _elements(element) if is_a(element, CursorKind.INIT_LIST_EXPR) else [element]


def _makes_a_temporary(element: Cursor, classes: Set[str], own: Set[str]) -> bool:
    """Says whether an element makes an object with a part of one of `classes`, other than the aggregate's `own` part.

    libclang shows a default argument only as an expression with a type and no place.
    """
    itself = _bare(element)
    while is_a(itself, CursorKind.CXX_FUNCTIONAL_CAST_EXPR):
        itself = _bare(list(itself.get_children())[-1])
    for part in itself.walk_preorder():
        if not is_a(part, CursorKind.CALL_EXPR, CursorKind.CXX_FUNCTIONAL_CAST_EXPR):
            continue
        made = [each.type for each in part.get_arguments() if each is not None and each.location.file is None]
        callee = part.referenced if is_a(part, CursorKind.CALL_EXPR) else None
        gives_a_reference = callee is not None and callee.result_type.get_canonical()._kind_id in _REFERENCES
        if not gives_a_reference and not (part is itself and _class_of(part.type) in own):
            made.append(part.type)
        if any(not classes.isdisjoint(_classes_in(ctype)) for ctype in made):
            return True
    return False


def _class_of(ctype: Type) -> str:
    return str(ctype.get_canonical().get_declaration().spelling)


def _classes_in(ctype: Type) -> Iterator[str]:
    """Gives the name of a type's class, and of those of its elements, bases and members at any depth."""
    ctype = element_of(ctype)
    if ctype._kind_id in _REFERENCES:
        yield _class_of(ctype.get_pointee())
    elif ctype._kind_id == TypeKind.RECORD.value:
        yield _class_of(ctype)
        bases = (each for each in ctype.get_declaration().get_children() if is_a(each, CursorKind.CXX_BASE_SPECIFIER))
        for part in (*bases, *ctype.get_fields()):
            yield from _classes_in(part.type)
