"""Finds the temporaries that NVRTC destroys earlier than C++ says, where a program could tell.

C++ keeps a temporary alive as long as a reference to a part of it. NVRTC does so for a member, and not for an element
of a member array, as in `const A& r = make().items[0];`. C++ also keeps the temporaries of a variable's initialiser
until its end, and NVRTC ends those of an aggregate's elements one element at a time. The later elements can see that
if the destructor writes, as that of a scope guard does.
"""

import re
from collections.abc import Iterator, Set

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.frontend.outline.constancy import element_of
from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a, offset_of

_ELEMENT_OF_A_RESULT = re.compile(r"[)}]\s*(?:\.\s*\w+[\s)]*)+\[")
_BINDING = re.compile(r"&\s*(\w+)\s*[={(]|\b(for)\s*\(")
_DESTRUCTOR = re.compile(r"~\s*(\w+)\s*\(\s*(?:void\s*)?\)[\w\s]*\{")
_WRITE = re.compile(r"\+\+|--|(?<![=!<>])=(?!=)")
_REFERENCES = (TypeKind.LVALUEREFERENCE.value, TypeKind.RVALUEREFERENCE.value)
_CONSTRUCTIONS = (CursorKind.CXX_FUNCTIONAL_CAST_EXPR, CursorKind.CSTYLE_CAST_EXPR, CursorKind.COMPOUND_LITERAL_EXPR)


def references_to_elements(text: ParsedText) -> Iterator[tuple[int, str]]:
    """Gives the offset of each element of a temporary with a destructor that a reference or a range-for binds."""
    for element in _ELEMENT_OF_A_RESULT.finditer(text.code):
        for binding in _BINDING.finditer(text.code, text.code.rfind(";", 0, element.start()) + 1, element.start()):
            bound = _bound_by(text.cursor_at(binding.start(binding.lastindex or 0)))
            if bound is not None and _is_in_an_array_of_a_temporary(bound):
                reason = "NVRTC would destroy this temporary while a reference to its element lives: make it a variable"
                yield offset_of(bound.extent.start), reason


def _bound_by(binder: Cursor) -> Cursor | None:
    """Gives the initialiser of a reference variable, or the range of a range-based `for`."""
    if is_a(binder, CursorKind.CXX_FOR_RANGE_STMT):
        return next(iter(list(binder.get_children())[-2:-1]), None)
    if is_a(binder, CursorKind.VAR_DECL) and binder.type.get_canonical()._kind_id in _REFERENCES:
        return next(reversed(list(binder.get_children())), None)
    return None


def _bare(expression: Cursor) -> Cursor:
    """Strips parentheses, and the implicit conversions and temporaries that libclang does not expose."""
    while is_a(expression, CursorKind.UNEXPOSED_EXPR, CursorKind.PAREN_EXPR):
        if len(inner := list(expression.get_children())) != 1:
            break
        expression = inner[0]
    return expression


def _is_in_an_array_of_a_temporary(expression: Cursor) -> bool:
    is_in_an_array, part = False, _bare(expression)
    if is_a(part, CursorKind.INIT_LIST_EXPR) and len(only := list(part.get_children())) == 1:
        part = _bare(only[0])
    while is_a(part, CursorKind.ARRAY_SUBSCRIPT_EXPR, CursorKind.MEMBER_REF_EXPR):
        is_in_an_array |= is_a(part, CursorKind.ARRAY_SUBSCRIPT_EXPR)
        is_own_storage = is_a(part, CursorKind.ARRAY_SUBSCRIPT_EXPR) or (
            is_a(part.referenced, CursorKind.FIELD_DECL)
            and part.referenced.type.get_canonical()._kind_id not in _REFERENCES
        )
        if not is_own_storage or (whole := next(part.get_children(), None)) is None:
            return False
        part = _bare(whole)
        if part.type.get_canonical()._kind_id == TypeKind.POINTER.value:
            return False
    if is_a(part, CursorKind.CALL_EXPR):
        is_temporary = (
            part.referenced is None or part.referenced.result_type.get_canonical()._kind_id not in _REFERENCES
        )
    else:
        is_temporary = is_a(part, *_CONSTRUCTIONS)
    return is_in_an_array and is_temporary and _may_have_a_destructor(part.type)


def _may_have_a_destructor(ctype: Type) -> bool:
    """Says whether a type may have a non-trivial destructor.

    libclang shows no members of an instantiated template, so that may have one unless it is a POD.
    """
    ctype = element_of(ctype)
    if ctype._kind_id != TypeKind.RECORD.value or ctype.is_pod():
        return False
    members = list(ctype.get_declaration().get_children())
    parts = (member for member in members if is_a(member, CursorKind.FIELD_DECL, CursorKind.CXX_BASE_SPECIFIER))
    has_its_own = any(is_a(member, CursorKind.DESTRUCTOR) and not member.is_default_method() for member in members)
    return not members or has_its_own or any(_may_have_a_destructor(part.type) for part in parts)


def classes_that_write_at_their_end(code: str) -> Iterator[str]:
    """Gives the name of each class whose destructor's own body assigns, increments or decrements."""
    for destructor in _DESTRUCTOR.finditer(code):
        if _WRITE.search(code, destructor.end(), brackets.partner(code, destructor.end() - 1) or 0):
            yield destructor[1]


def in_initialiser_lists(text: ParsedText, classes: Set[str]) -> Iterator[tuple[int, str]]:
    """Gives the offset of each temporary of these classes in an element of an aggregate's initialiser list.

    It counts only if a later element has an identifier, and so may read what the destructor writes.
    """
    if not classes:
        return
    for construction in re.finditer(rf"(?<![\w~])({'|'.join(classes)})\s*(?:<[^;(){{}}]*>\s*)?[({{]", text.code):
        at = construction.start()
        holder = text.cursor_at(construction.end() - 1).semantic_parent
        if not is_a(holder, CursorKind.VAR_DECL, CursorKind.FIELD_DECL, CursorKind.CONSTRUCTOR):
            continue
        for whole in (each for each in map(_bare, holder.get_children()) if is_a(each, CursorKind.INIT_LIST_EXPR)):
            if (element := _element_around(whole, at)) is None:
                continue
            if _class_of(element.type) == construction[1] and construction[1] in _classes_in(whole.type):
                continue  # It is the element itself.
            if lexer.identifiers(text.code, offset_of(element.extent.end), offset_of(whole.extent.end)):
                yield at, "NVRTC would destroy this temporary before the later elements are made: make it a variable"


def _element_around(whole: Cursor, offset: int) -> Cursor | None:
    """Gives the element of an initialiser list, or of one inside it, whose text has this offset."""
    for element in whole.get_children():
        if offset_of(element.extent.start) <= offset < offset_of(element.extent.end):
            return _element_around(element, offset) if is_a(element, CursorKind.INIT_LIST_EXPR) else element
    return None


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
