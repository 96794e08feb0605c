"""Finds the expressions that make a pointer out of an integer, which PTX does not show, as it has no pointer type.

Those are casts, `bit_cast`, and three kinds of type punning: a `memcpy` into a pointer, a cast of an integer's address,
and a pointer in a union that has an integer too. A constant does not count. Nor does `(T)n` or `T(n)` where both types
depend on a template's arguments, as numerical templates have thousands of those.

Some of these more often only pass a pointer on: a cast that has another pointer's integer in it, as when one is
aligned, a tagged union, and a `memcpy` through `void*`. The first gets a weaker mark. The others get none, as a mark
beside them would hinder the optimiser, and so their code counts as unmarked, like that of `cudadef`.

Parsed text comes in, and records for rewrite/conversion_marks.py go out. This runs in a worker.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from cppyy_cuda.cxx import brackets, unevaluated
from cppyy_cuda.frontend.outline import constancy
from cppyy_cuda.frontend.outline.model import PointerConversion
from cppyy_cuda.frontend.outline.source_locations import ParsedText, bare, descendants_of, is_a, offset_of, value_of

_CASTS = (CursorKind.CSTYLE_CAST_EXPR, CursorKind.CXX_REINTERPRET_CAST_EXPR, CursorKind.CXX_FUNCTIONAL_CAST_EXPR)
_ENDING_IN_A_PARENTHESIS = (*_CASTS, CursorKind.CALL_EXPR, CursorKind.PAREN_EXPR)
_NAMING = (CursorKind.MEMBER_REF_EXPR, CursorKind.DECL_REF_EXPR)
_WORDS = {kind.value for kind in (TypeKind.LONG, TypeKind.ULONG, TypeKind.LONGLONG, TypeKind.ULONGLONG)}
_NUMBERS = range(TypeKind.BOOL.value, TypeKind.LONGDOUBLE.value + 1)
_ARRAYS = {kind.value for kind in (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.DEPENDENTSIZEDARRAY)}
_DEPENDENT = (TypeKind.DEPENDENT.value, TypeKind.UNEXPOSED.value)
_POINTER = TypeKind.POINTER.value

_QUALIFIERS = r"(?:\s|const\b|__restrict\w*|(?!))*+"
_BEFORE_AN_OPERAND = r"\)(?=\s*+(?:[\w(~*]|::|-[^>=]|&[\w(]))"
# Each pattern starts with a literal, which makes its search quick. These end a C-style cast: the first `(T*)`,
# `(R (*)(A))` or `(T (*)[N])`, and the second `(Alias)`.
_CLOSING = (
    re.compile(rf"\*{_QUALIFIERS}(?:\)\s*(?:\([^();]*\)|\[[^\];]*\])\s*)?{_BEFORE_AN_OPERAND}"),
    re.compile(rf"\((?:(?<!\w\()|(?<=return\())(?<!if \()[\w\s:<>,]++{_BEFORE_AN_OPERAND}"),
)
_CALLED = ("reinterpret_cast", "bit_cast", "memcpy", "memmove")
_OPENING = [re.compile(rf"{name}\s*(?:<[^;{{}}]*?>\s*)?\(") for name in _CALLED]
_PARAMETERS = [re.compile(rf"{keyword}\s+(\w+)\s*[,>=]") for keyword in ("class", "typename")]
_TYPEDEF = re.compile(r"typedef\b(?:[^;{}]++|\{[^{}]*+\}|(?!))*+;")
_DECLARATOR = re.compile(rf"\*{_QUALIFIERS}(\w+)\s*(?:[,;]|\)\s*[(\[])")
_USING = re.compile(r"using\s+(\w+)\s*=[^;*]*+\*")
_BEFORE_A_DESIGNATOR = re.compile(r"[{,]\s*+\.\s*+")
_UNION = re.compile(r"union\b[^;{}()]*\{")


class Names(NamedTuple):
    """The names by which a text may convert to a pointer, though an earlier one declares them."""

    aliases: set[str]  # These are template parameters or declared with a `*`, so each may be a pointer type.
    members: set[str]  # These are the pointers in unions that have a 64-bit integer too.


def names_in(texts: Iterable[ParsedText]) -> Names:
    """Collects the names that the texts declare."""
    names = Names(set(), set())
    for text in texts:
        names.aliases.update(*(pattern.findall(text.code) for pattern in (_USING, *_PARAMETERS)))
        for typedef in _TYPEDEF.findall(text.code):
            names.aliases.update(_DECLARATOR.findall(typedef.rpartition("}")[2]))
        for head in _UNION.finditer(text.code):
            fields = [
                each for each in text.cursor_at(head.end() - 1).get_children() if is_a(each, CursorKind.FIELD_DECL)
            ]
            if any(_kind(field.type) in _WORDS for field in fields):
                names.members.update(field.spelling for field in fields if _kind(field.type) == _POINTER)
    return names


def find(text: ParsedText, names: Names, identifiers: set[str]) -> list[PointerConversion]:
    """Gives the conversions in a text that has these identifiers."""
    code = text.code
    openers = [match.end() - 1 for pattern in _OPENING for match in pattern.finditer(code)]
    openers += _openers_after(names.aliases & identifiers, code)
    closers = [match.end() - 1 for pattern in _CLOSING for match in pattern.finditer(code)]
    closers += filter(None, (brackets.partner(code, opener) for opener in openers))
    conversions = {
        _conversion_by(expression, code) for expression in text.cursors_at(closers, _ENDING_IN_A_PARENTHESIS)
    }
    if members := "|".join(names.members & identifiers):
        designators = {match.end() for match in _BEFORE_A_DESIGNATOR.finditer(code)}
        uses = {use.start() for use in re.finditer(rf"(?:{members})\b", code)} - designators
        conversions.update(map(_member_of_a_union, text.cursors_at(uses, _NAMING)))
    return sorted(each for each in conversions if each and _can_be_wrapped(each, code))


def _openers_after(names: set[str], code: str) -> Iterator[int]:
    """Gives the offset of each `(` that follows one of the names, unless a digit or a `)` comes next.

    The search runs backwards, to try the names only at a `(`.
    """
    if backwards := "|".join(name[::-1] for name in names):
        matches = re.finditer(rf"\((?<![\d)]\()\s*(?:{backwards})\b", code[::-1])
        yield from (len(code) - 1 - match.start() for match in matches)


def _can_be_wrapped(conversion: PointerConversion, code: str) -> bool:
    """Says whether a span is evaluated, and is whole. One that ends in an argument of the prelude's macros is not."""
    start, end = conversion.start, conversion.end
    first = code.rfind(";", 0, start) + 1
    skipped = unevaluated.operands(code[first : code.find(";", end)])
    is_whole = start < end and code.count("(", start, end) == code.count(")", start, end)
    return is_whole and not any(opener <= start - first < closer for opener, closer in skipped)


def _kind(ctype: Type) -> int:
    return int(ctype.get_canonical()._kind_id)


def _span(expression: Cursor) -> tuple[int, int]:
    return offset_of(expression.extent.start), offset_of(expression.extent.end)


def _operand_of(cast: Cursor) -> Cursor:
    """Gives the last child. Those before it are parts of the type, or the callee."""
    return [cast, *cast.get_children()][-1]


def _conversion_by(expression: Cursor, code: str) -> PointerConversion | None:
    is_call = is_a(expression, CursorKind.CALL_EXPR)
    if is_call and expression.spelling.endswith(("memcpy", "memmove")):
        return _copy_into_a_pointer(expression)
    is_generic = _kind(expression.type) in _DEPENDENT
    if is_generic and not is_a(expression, CursorKind.CXX_REINTERPRET_CAST_EXPR):
        return _cast_to_a_parameter(expression, code)
    if not is_a(expression, *_CASTS) and not (is_call and expression.spelling == "bit_cast"):
        return None
    if not is_generic and _kind(expression.type) != _POINTER:
        return None
    operand = _operand_of(expression)
    start, end = _span(operand)
    head = code[_span(expression)[0] : start]
    if head.rstrip("()> \n").endswith("&"):
        return None if is_generic else _punned(operand)
    if code[start] == "&":
        return _punned(_operand_of(bare(operand))) if _kind(_pointee_of(expression.type)) == _POINTER else None
    if _kind(operand.type) in _WORDS or _kind(operand.type) == TypeKind.ENUM.value and operand.type.get_size() == 8:
        is_wanted = value_of(operand) is None
    else:
        is_wanted = not is_call and _may_become_a_word(operand, expression.type)
    if not is_wanted:
        return None
    target = " ".join(head.partition("<")[2].rpartition(">")[0].split()) if is_generic else "void*"
    is_sure = "false" if _has_a_pointer(operand) else "true"
    return PointerConversion(start, end, f"ConversionTo<{target}, {is_sure}>::operand")


def _cast_to_a_parameter(expression: Cursor, code: str) -> PointerConversion | None:
    """Gives the conversion that `(P)word` or `P(word)` may be for a dependent `P`. To libclang the second is a call.

    The word is not passed through a function, as `P` may be a class whose constructor binds a reference to it.
    """
    children = list(expression.get_children()) if is_a(expression, CursorKind.CALL_EXPR, *_CASTS) else []
    if len(children) < 2 or _kind(children[-1].type) not in _WORDS or value_of(children[-1]) is not None:
        return None
    start, end = _span(children[-1])
    head = " ".join(code[_span(expression)[0] : start].split())
    if is_a(expression, CursorKind.CSTYLE_CAST_EXPR):
        return PointerConversion(start, end, f"mark_the_code<{head[1:-1]}>", is_beside=True)
    is_a_cast = is_a(children[-2], CursorKind.TYPE_REF) and head.endswith("(")
    return PointerConversion(start, end, f"mark_the_code<{head[:-1]}>", is_beside=True) if is_a_cast else None


def _punned(lvalue: Cursor) -> PointerConversion | None:
    """Gives the conversion of what is accessed as a pointer, if that is an integer. Only a variable is safe to read."""
    if _kind(lvalue.type) not in _WORDS:
        return None
    is_a_variable = is_a(bare(lvalue), CursorKind.DECL_REF_EXPR)
    return PointerConversion(*_span(lvalue), "converted_lvalue" if is_a_variable else "")


def _may_become_a_word(operand: Cursor, target: Type) -> bool:
    """Says whether an operand's type depends on a template's arguments, and it cannot be a set of overloads."""
    is_to_code = _kind(_pointee_of(target)) == TypeKind.FUNCTIONPROTO.value
    first = next(bare(operand).get_children(), None)
    is_overloaded = is_a(bare(operand), CursorKind.DECL_REF_EXPR) and is_a(first, CursorKind.OVERLOADED_DECL_REF)
    return _kind(operand.type) in _DEPENDENT and not (is_to_code or is_overloaded)


def _has_a_pointer(integer: Cursor) -> bool:
    """Says whether an expression casts a pointer to an integer, or names a local variable whose initialiser does."""
    pending, seen = [integer], set()
    while pending:
        whole = pending.pop()
        for part in (whole, *descendants_of(whole, (*_CASTS, CursorKind.DECL_REF_EXPR))):
            if is_a(part, *_CASTS) and _kind(part.type) in _WORDS:
                is_reinterpreted = is_a(part, CursorKind.CXX_REINTERPRET_CAST_EXPR)
                if is_reinterpreted or _kind(_operand_of(part).type) in (_POINTER, *_ARRAYS):
                    return True
            elif (variable := _local_named_by(part)) is not None and variable.hash not in seen:
                seen.add(variable.hash)
                pending.append(variable)
    return False


def _local_named_by(expression: Cursor) -> Cursor | None:
    variable = expression.referenced if is_a(expression, CursorKind.DECL_REF_EXPR) else None
    if variable is None or not is_a(variable, CursorKind.VAR_DECL):
        return None
    return variable if is_a(variable.semantic_parent, *constancy.FUNCTIONS) else None


def _copy_into_a_pointer(call: Cursor) -> PointerConversion | None:
    """Gives the conversion that a copy of bytes may be.

    There is none if it is into numbers, between any two pointers, or between two objects of one class.
    """
    if len(arguments := list(call.get_arguments())) != 3:
        return None
    destination, source = (_pointee_of(_before_casts(argument).type) for argument in arguments[:2])
    kinds = _kind(destination), _kind(source)
    are_alike = (
        kinds[0] == kinds[1] != TypeKind.VOID.value and destination.get_declaration() == source.get_declaration()
    )
    if kinds[0] in _NUMBERS or are_alike:
        return None
    is_sure = _kind(call.type) == kinds[0] == _POINTER and kinds[1] in _NUMBERS and value_of(arguments[2]) == 8
    return PointerConversion(*_span(call), "converted_bytes" if is_sure else "")


def _before_casts(pointer: Cursor) -> Cursor:
    """Strips a pointer's casts, such as those to `void*` that a C file's calls are given."""
    pointer = bare(pointer)
    while is_a(pointer, *_CASTS, CursorKind.CXX_STATIC_CAST_EXPR):
        if _kind((inner := bare(_operand_of(pointer))).type) not in (_POINTER, *_ARRAYS):
            break
        pointer = inner
    return pointer


def _pointee_of(ctype: Type) -> Type:
    ctype = ctype.get_canonical()
    return ctype.element_type if ctype._kind_id in _ARRAYS else ctype.get_pointee()


def _member_of_a_union(member: Cursor) -> PointerConversion | None:
    """Gives the conversion that a member is. For one of an anonymous union, libclang gives the unnamed variable."""
    is_named = is_a(member, CursorKind.MEMBER_REF_EXPR) and _kind(member.type) == _POINTER
    variable = _local_named_by(bare(_operand_of(member)) if is_named else member)
    owner = variable.type if variable is not None and (is_named or not variable.spelling.isidentifier()) else None
    if owner is not None and is_a(owner.get_canonical().get_declaration(), CursorKind.UNION_DECL):
        return PointerConversion(*_span(member), "converted_lvalue")
    is_in_a_union = is_named and member.referenced and is_a(member.referenced.semantic_parent, CursorKind.UNION_DECL)
    return PointerConversion(*_span(member), "") if is_in_a_union else None
