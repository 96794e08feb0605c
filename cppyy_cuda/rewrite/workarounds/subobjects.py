"""The fault: NVRTC destroys a temporary while a reference to a part of it lives.

C++ keeps a temporary alive as long as a reference that is bound to a subobject, through any of the expressions that
[class.temporary] lists. NVRTC follows `.`, parentheses, a comma and a final cast. It does not follow a subscript, `.*`,
the arms of `?:` or a cast that a member comes after, as in `const A& r = make().items[0];`. No rewrite keeps the order
of evaluation, so this walks those expressions in each initialiser of a local reference, and adds a check of
aggregates.h that refuses a temporary with a destructor. NVRTC evaluates that check, so it holds in templates too.
"""

import re
from collections.abc import Iterator, Set

from cppyy_cuda.cxx import brackets, lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.local_variables import Local, locals_in
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds import temporaries
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_PART_OF_A_RESULT = re.compile(r"[)}]\s*\.\s*(?:\*|\w+\b(?!\s*[(<]))|\}[\s)]*\[")
_CASTS = ("static_cast", "const_cast", "reinterpret_cast")
_STANDARD_ALIASES = {"reference", "const_reference", "decltype"}

# This is an expression that NVRTC does not follow, with the trait of aggregates.h that says if it names a subobject.
_Obstacle = tuple[str, range]


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Checks the initialisers of references, in the functions that the unit keeps."""
    aliases = _STANDARD_ALIASES.union(d.name for d in unit.declarations if d.kind == Kind.ALIAS and "&" in d.text)
    aggregates, users = temporaries.referring_aggregates(unit), set[Declaration]()
    binders = {"for", *aliases, *aggregates}
    for file in (chunk.file for chunk in unit.chunks):
        for at in (part.start() for part in _PART_OF_A_RESULT.finditer(file.code)):
            before = file.code[file.code.rfind(";", 0, brackets.partner(file.code, at)) + 1 : at]
            if "&" in before or not binders.isdisjoint(lexer.masked_identifiers(before)):
                users.update(each for each in file.declarations_around(at) if each.kind == Kind.FUNCTION)
    return TextChanges([*state.edits_in(users & unit.kept, lambda user: _checks(user, aliases, aggregates))])


def _checks(function: Declaration, aliases: Set[str], aggregates: Set[str]) -> Iterator[Edit]:
    code = TokenCursor(function.tokens)

    def type_of(span: range) -> str:
        return f"decltype(({lexer.one_line(code.tokens[span.start : span.stop])}))"

    for local in locals_in(code):
        for bound in _bound_expressions(code, local, aliases, aggregates):
            checks = [
                f"(void)::cppyy_cuda::Extended<{type_of(whole)}, ::cppyy_cuda::{trait}<{type_of(part)}>>::value, "
                for whole, (trait, part) in _temporaries(code, bound, ())
            ]
            if checks:
                yield insert(code.tokens[bound.start].start, f" ({''.join(checks)}")
                yield insert(code.tokens[bound.stop - 1].end, ")")


def _arguments(code: TokenCursor, start: int, stop: int) -> Iterator[range]:
    """Yields the parts of a list between its commas."""
    while start < stop:
        yield range(start, end := min(code.after_argument(start), stop))
        start = end + 1


def _bound_expressions(code: TokenCursor, local: Local, aliases: Set[str], aggregates: Set[str]) -> Iterator[range]:
    """Yields each expression that a declaration may bind a reference to: a variable, a member, or a loop's range."""
    if code.text(local.sign) == ":":
        yield range(local.sign + 1, local.end)
        return
    spelled = code.texts[local.type.start : local.type.stop]
    is_an_alias = not aliases.isdisjoint((spelled[0], spelled[-1]))
    for declarator in _arguments(code, local.name, local.end):
        name = next((at for at in declarator if code.text(at) not in ("&", "*", "const")), declarator.stop)
        sign = code.after(name)
        if code.text(sign) == "(" and code.text(local.end) != ";":
            continue  # This is a condition, such as `if (a && b(c))`.
        opener = sign + (code.text(sign) == "=")
        is_reference = is_an_alias or code.text(name - 1) == "&"
        if not aggregates.isdisjoint(spelled):
            yield from _elements(code, opener) if code.text(opener) == "{" else ()
        if is_reference and (code.text(opener) == "{" or code.text(sign) == "("):
            only = list(_arguments(code, opener + 1, code.after(opener) - 1))
            yield from only if len(only) == 1 and aggregates.isdisjoint(spelled) else ()
        elif is_reference and opener != sign:
            yield range(opener, declarator.stop)


def _elements(code: TokenCursor, opener: int) -> Iterator[range]:
    """Yields the expressions in these braces at any depth, without their designators."""
    for element in _arguments(code, opener + 1, code.after(opener) - 1):
        start = element.start
        if code.text(start) == ".":
            start += 2 + (code.text(start + 2) == "=")
        yield from _elements(code, start) if code.text(start) == "{" else [range(start, element.stop)]


def _temporaries(code: TokenCursor, span: range, obstacles: tuple[_Obstacle, ...]) -> Iterator[tuple[range, _Obstacle]]:
    """Yields each call or construction that an expression may be a subobject of, with each obstacle on the way there.

    `obstacles` are those around the expression.
    """
    if not span:
        return
    start, last = span.start, span.stop - 1
    top = [at for at in code.outermost(start) if at < span.stop]
    opener = code.partner(last) or last
    if len(operands := list(_arguments(code, start, span.stop))) > 1:
        yield from _temporaries(code, operands[-1], obstacles)
    elif (marks := [at for at in top if code.text(at) == "?"]) and (colon := _colon_of(code, top, marks[0])):
        for arm in (range(marks[0] + 1, colon), range(colon + 1, span.stop)):
            if not _is_a_result(code, arm):  # That would make the whole a temporary of its own.
                yield from _temporaries(code, arm, (*obstacles, ("is_xvalue", span)))
    elif dots := [at for at in top if code.text(at) == "." and code.text(at + 1) == "*"]:
        yield from _temporaries(code, range(start, dots[-1]), (*obstacles, ("is_xvalue", span)))
    elif code.text(start) == "(" and opener == start:
        yield from _temporaries(code, range(start + 1, last), obstacles)
    elif operand := _operand_of_a_cast(code, span):
        if code.text(span.stop) == "." or code.text(span.stop) == ")" and code.text(span.stop + 1) == ".":
            obstacles = (*obstacles, ("is_reference", span))
        yield from _temporaries(code, operand, obstacles)
    elif not _is_postfix(code, span):
        return
    elif code.text(last) == "]":
        for array in (range(start, opener), range(opener + 1, last)):
            if code.text(array.stop - 1) != ")" or not _is_a_result(code, array):  # No function returns an array.
                yield from _temporaries(code, array, (*obstacles, ("is_array", array)))
    elif code.text(last - 1) == ".":
        yield from _temporaries(code, range(start, last - 1), obstacles)
    elif code.text(last) in (")", "}"):
        yield from ((span, obstacle) for obstacle in obstacles)


def _colon_of(code: TokenCursor, top: list[int], question: int) -> int | None:
    """Gives the `:` that belongs to a `?`, among the outermost tokens of an expression."""
    depth = 0
    for at in (at for at in top if at >= question):
        if not (depth := depth + (code.text(at) == "?") - (code.text(at) == ":")):
            return at
    return None


def _operand_of_a_cast(code: TokenCursor, span: range) -> range | None:
    """Gives the operand, if the whole expression is a named cast, or one of C's to a reference."""
    if code.text(span.start) in _CASTS and (opener := code.after_angles(span.start + 1)):
        return range(opener + 1, span.stop - 1) if code.after(opener) == span.stop else None
    after_type = code.after(span.start)
    return range(after_type, span.stop) if code.text(span.start) == "(" and code.text(after_type - 2) == "&" else None


def _is_postfix(code: TokenCursor, span: range) -> bool:
    """Says whether an expression has no operators but calls, subscripts and accesses to members."""
    at = span.start
    while at < span.stop:
        if code.text(at) in ("new", "sizeof", "throw", "co_await") or code.text(span.start) == "[":
            return False
        if code.text(at).isidentifier() or code.text(at) == "::":
            at = max(code.after_name(at), at + 1)
        elif code.text(at) in ("(", "[", "{", ".", "->") or code.text(at)[:1].isalnum():
            at = code.after(at)
        else:
            return False
    return True


def _is_a_result(code: TokenCursor, span: range) -> bool:
    """Says whether an expression is a call or a construction, with nothing after it."""
    is_plain = code.text(span.start) != "(" and not _operand_of_a_cast(code, span)
    return is_plain and code.text(span.stop - 1) in (")", "}") and _is_postfix(code, span)
