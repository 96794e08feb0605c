"""Finds the temporaries that NVRTC destroys before an aggregate is complete, where a program could tell.

C++ keeps the temporaries of a variable's initialiser until its end, and NVRTC ends those of an aggregate's elements one
element at a time. The later elements can see that if the destructor writes, as that of a scope guard does. In a
template the types are not known, so rewrite/workarounds/dependent_guards.py has NVRTC check each instantiation.
"""

import re
from collections.abc import Iterable, Iterator

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.frontend.outline.constancy import element_of
from cppyy_cuda.frontend.outline.misread.destructor_effects import REFERENCES, DestructorEffects
from cppyy_cuda.frontend.outline.model import DependentTemporary, File
from cppyy_cuda.frontend.outline.source_locations import ParsedText, bare, is_a, offset_of

_RUNS_CODE_AT_AN_END = re.compile(r"~\s*\w+\s*\(\s*(?:void\s*)?\)|unique_ptr")
_DESTRUCTOR = re.compile(r"~\s*(\w+)\s*\(")
_FUNCTIONS = (CursorKind.CONSTRUCTOR, CursorKind.FUNCTION_TEMPLATE)
_HOLDERS = (CursorKind.VAR_DECL, CursorKind.FIELD_DECL, *_FUNCTIONS)
_OPERATIONS = (CursorKind.CALL_EXPR, CursorKind.BINARY_OPERATOR, CursorKind.UNARY_OPERATOR)
# `decltype` takes no lambda, bound member function or address of an overload set.
_HAS_NO_TYPE = re.compile(r"&.*|.*(?:[(,]\s*\[|(?:\D\.|->)\*).*", re.DOTALL)
_CALL = re.compile(r"[({]")
_BEFORE_NO_LIST = (")", ";", "{", "}", "(", ",", ">", ":", " const", " else", " noexcept", " override")
_LITERAL = re.compile(r""""(?<!'")(?:\\.|[^"\\])*"|-?\b\d+\.\d*(?:[eE][-+]?\d+)?""")
_NAME = re.compile(r"\b[A-Za-z_]")


def may_have_guards(code: str) -> bool:
    """Says whether a text has a destructor or a deleter, without which the end of no object runs the user's code."""
    return bool(_RUNS_CODE_AT_AN_END.search(code))


def _lists_with_a_call(code: str) -> Iterator[int]:
    """Gives the offset after each brace that may open a whole list, and has a bracket before the next semicolon."""
    call = semicolon = -1
    for start in (brace.end() for brace in re.finditer(r"\{", code)):
        if code[max(start - 200, 0) : start - 1].rstrip().endswith(_BEFORE_NO_LIST):
            continue
        if call < start:
            call = found.start() if (found := _CALL.search(code, start)) else len(code)
        if semicolon < start:
            semicolon = code.find(";", start) % (len(code) + 1)
        if call < semicolon:
            yield start


def _form_of(expression: str) -> str:
    """Gives an expression without the values of its fractions and its strings, on which no class depends."""
    return _LITERAL.sub(lambda literal: '""' if literal[0].startswith('"') else "0.", expression)


def _followed_elements(text: ParsedText, file: File, starts: Iterable[int]) -> Iterator[tuple[Cursor, Cursor, Cursor]]:
    """Gives each element of the lists at `starts` whose writes a later element may read, as it has an identifier.

    With it come the whole list, and the variable or the member that the list initialises. Of the elements of one
    list that have the same form, as those of a table do, only the first is given.
    """
    for start in starts:
        holder = text.cursor_at(start - 1).semantic_parent
        children = list(map(bare, holder.get_children())) if is_a(holder, *_HOLDERS) else []
        for before, whole in zip([holder, *children], children, strict=False):
            if is_a(whole, CursorKind.INIT_LIST_EXPR) and offset_of(whole.extent.start) == start - 1:
                names = _NAME.finditer(text.code, start, offset_of(whole.extent.end))
                last_name = max((name.start() for name in names), default=0)
                forms = set[str]()
                for element in _elements(whole):
                    is_pack, extent = is_a(element, CursorKind.PACK_EXPANSION_EXPR), element.extent
                    form = _form_of(file.text[offset_of(extent.start) : (end := offset_of(extent.end))])
                    if (is_pack or end <= last_name) and form not in forms:
                        forms.add(form)
                        yield element, whole, before if is_a(before, CursorKind.MEMBER_REF) else holder


def note(text: ParsedText, file: File, effects: DestructorEffects, *, has_guards: bool) -> None:
    """Records in `file` its guards, its elements that make one, and those that may do so in some instantiation.

    `has_guards` is what `may_have_guards` says of the translation unit. A later one may have more.
    """

    def may_matter(start: int) -> bool:
        return has_guards or any(d.templated or "auto" in d.identifiers for d in file.declarations_around(start))

    own: dict[int, set[str]] = {}
    for element, whole, holder in _followed_elements(text, file, filter(may_matter, _lists_with_a_call(text.code))):
        file.dependent_temporaries += _dependent_parts(text, element, holder)
        if whole.hash not in own:
            own[whole.hash] = set(_classes_in(whole.type))
        if has_guards and _makes_a_temporary(element, effects, own[whole.hash]):
            reason = "NVRTC would destroy this temporary before the later elements are made: make it a variable"
            file.untranslatable[offset_of(element.extent.start)] = reason
    file.guards.update(_guards(text, effects))


def _dependent_parts(text: ParsedText, element: Cursor, holder: Cursor) -> Iterator[DependentTemporary]:
    """Gives the calls and operations in an element whose types depend on a template's parameter."""
    itself = bare(next(element.get_children()) if is_a(element, CursorKind.PACK_EXPANSION_EXPR) else element)
    for part in (part for part in _outside_lambdas(itself) if is_a(part, *_OPERATIONS) and _is_dependent(part.type)):
        start, end = offset_of(part.extent.start), offset_of(part.extent.end)
        if not _HAS_NO_TYPE.fullmatch(text.code, start, end):
            is_named = part is itself and not is_a(holder, *_FUNCTIONS) and _is_dependent(holder.type)
            yield DependentTemporary(start, end, holder.spelling if is_named else "")


def _guards(text: ParsedText, effects: DestructorEffects) -> Iterator[str]:
    """Gives the names of the classes and class templates of which the text has a destructor that may write."""
    for name in _DESTRUCTOR.finditer(text.code):
        destructor = text.cursor_at(name.start())
        if is_a(destructor, CursorKind.DESTRUCTOR) and effects.destructor_may_write(destructor):
            yield name[1]


def _is_dependent(ctype: Type) -> bool:
    return ctype._kind_id == TypeKind.DEPENDENT.value or "type-parameter-" in ctype.get_canonical().spelling


def _outside_lambdas(expression: Cursor) -> Iterator[Cursor]:
    yield expression
    for child in () if is_a(expression, CursorKind.LAMBDA_EXPR) else expression.get_children():
        yield from _outside_lambdas(child)


def _elements(whole: Cursor) -> Iterator[Cursor]:
    """Gives the elements of an initialiser list, and of those inside it."""
    for element in whole.get_children():
        yield from _elements(element) if is_a(element, CursorKind.INIT_LIST_EXPR) else [element]


def _makes_a_temporary(element: Cursor, effects: DestructorEffects, own: set[str]) -> bool:
    """Says whether an element makes an object whose end may write, other than the aggregate's `own` part.

    libclang shows a default argument only as an expression with a type and no place.
    """
    itself = bare(element)
    while is_a(itself, CursorKind.CXX_FUNCTIONAL_CAST_EXPR):
        itself = bare(list(itself.get_children())[-1])
    for part in itself.walk_preorder():
        if not is_a(part, CursorKind.CALL_EXPR, CursorKind.CXX_FUNCTIONAL_CAST_EXPR):
            continue
        made = [each.type for each in part.get_arguments() if each is not None and each.location.file is None]
        callee = part.referenced if is_a(part, CursorKind.CALL_EXPR) else None
        gives_a_reference = callee is not None and callee.result_type.get_canonical()._kind_id in REFERENCES
        if not gives_a_reference and not (part is itself and _class_of(part.type) in own):
            made.append(part.type)
        if any(effects.may_write(each.get_pointee() if each._kind_id in REFERENCES else each) for each in made):
            return True
    return False


def _class_of(ctype: Type) -> str:
    return str(ctype.get_canonical().get_declaration().spelling)


def _classes_in(ctype: Type) -> Iterator[str]:
    """Gives the name of a type's class, and of those of its elements, bases and members at any depth."""
    ctype = element_of(ctype)
    if ctype._kind_id in REFERENCES:
        yield _class_of(ctype.get_pointee())
    elif ctype._kind_id == TypeKind.RECORD.value:
        yield _class_of(ctype)
        bases = (each for each in ctype.get_declaration().get_children() if is_a(each, CursorKind.CXX_BASE_SPECIFIER))
        for part in (*bases, *ctype.get_fields()):
            yield from _classes_in(part.type)
