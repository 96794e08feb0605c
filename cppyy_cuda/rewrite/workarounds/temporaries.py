"""The fault: NVRTC ends a temporary's life too early unless the aggregate that refers to it is itself a variable.

In `const A& a = A{T()};` and `auto a = A{T()};`, where `A` has a reference member, C++ keeps the `T` alive as long as
`a`. NVRTC does so only for `A a{T()};`. So macros of aggregates.h bring the usual declarations of local variables into
that form. In any other, each element of such an aggregate gets a check that refuses a temporary with a destructor. A
member that is a `std::initializer_list` counts as a reference.
"""

from collections.abc import Callable, Iterator, Sequence, Set

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.local_variables import Local, locals_in
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Gives each such aggregate a variable, in the declarations that the unit keeps."""
    names = referring_aggregates(unit)
    nesting = _aggregates_with(unit.declarations, lambda field: "&" in field.text and bool(names & field.identifiers))
    users = unit.mentioning(names) & unit.kept
    return TextChanges([*state.edits_in(users, lambda user: _kept_alive(user, names, nesting))])


def referring_aggregates(unit: Unit) -> set[str]:
    """Gives the names of the classes that may be aggregates with a reference at any depth, and of their aliases."""
    return _aggregates_with(unit.declarations, lambda field: "&" in field.text or "initializer_list" in field.text)


def _aggregates_with(declarations: Sequence[Declaration], is_wanted: Callable[[Declaration], bool]) -> set[str]:
    """Gives the names of the classes that may be aggregates with such a field at any depth, and of their aliases."""
    constructed = {each.owner for each in declarations if each.is_constructor}
    fields = [each for each in declarations if each.kind == Kind.FIELD and each.owner not in constructed]
    heads = [each for each in declarations if each.kind == Kind.CLASS and each.name not in constructed]
    others = [*heads, *(each for each in declarations if each.kind == Kind.ALIAS)]
    names: set[str] = set()
    new = {field.owner for field in fields if is_wanted(field)}
    while new:
        names |= new
        holders = {field.owner for field in fields if not new.isdisjoint(field.identifiers)}
        new = holders.union(other.name for other in others if not new.isdisjoint(other.identifiers)) - names
    return names - {""}


def _opening_brace(code: TokenCursor, at: int, names: Set[str]) -> int | None:
    """Gives the index of the brace in `Name{...}`, if that is what starts at `at`."""
    opener = code.after_name(at + (code.text(at) == "typename"))
    is_named = not names.isdisjoint(code.texts[at:opener])
    return opener if is_named and code.text(opener) == "{" else None


def _as_a_variable(code: TokenCursor, local: Local, names: Set[str]) -> tuple[int, list[Edit]] | None:
    """Gives the brace of the aggregate that initialises a local, and edits that make a variable of that aggregate.

    Gives None if the declaration has no such form. Its parts stay put, so that other edits still find them.
    """
    tokens, sign, around = code.tokens, code.tokens[local.sign], code.parents[local.start] or 0
    named = _opening_brace(code, local.sign + 1, names) if sign.text in ("=", ":") else None
    opener = named or local.sign + (sign.text == "=")
    if code.text(opener) != "{" or code.after(opener) != local.end:
        return None
    kept, spelled = f"cppyy_cuda_kept_{sign.start}", code.texts[local.type.start : local.type.stop]
    declarator = code.texts[local.start : local.sign]
    naming = [Edit(sign.start, sign.end, "), "), insert(tokens[opener].start, f" {kept}")]
    if sign.text == ":":
        if not named or around != local.start - 1:  # The range may use what a statement before it declares.
            return None
        return opener, [Edit(tokens[around - 1].start, tokens[around].end, f"CPPYY_CUDA_FOR({kept}, ("), *naming]
    if {"&", "&&"}.isdisjoint(code.texts[local.type.stop : local.name]):
        is_same_type = named and spelled in (["auto"], code.texts[local.sign + 1 : named])
        if not is_same_type or local.name + 1 != local.sign or local.type.stop != local.name:
            return None
        opening = [
            insert(tokens[local.type.start].start, " CPPYY_CUDA_DIRECT(("),
            insert(tokens[local.name].start, "), "),
        ]
        return opener, [*opening, Edit(sign.start, sign.end, ","), insert(tokens[opener].start, ")")]
    is_a_statement = code.text(around) == "{" and code.text(local.start - 1) not in (")", "else")
    if not is_a_statement or not {"static", "constexpr"}.isdisjoint(declarator):
        return None
    if not named:
        if names.isdisjoint(spelled):
            return None
        is_single = code.after_argument(opener + 1) == local.end - 1 and code.text(opener + 1) not in ("{", ".", "}")
        element = f"decltype(({lexer.one_line(tokens[opener + 1 : local.end - 1])}))" if is_single else "void"
        holder = f"), ::cppyy_cuda::Referent<{lexer.one_line(tokens[local.start : local.name])}, {element}> {kept}"
        naming = [Edit(sign.start, tokens[opener].start, holder)]
    opening = [insert(tokens[local.start].start, f" CPPYY_CUDA_REFER({kept}, (")]
    return opener, [*opening, *naming, insert(tokens[local.end].start, ")")]


def _is_an_operand(code: TokenCursor, opener: int, local: Local) -> bool:
    """Says whether braces are in a call or a lambda's body, or have a method called, which extends no lifetime."""
    after, around = code.after(opener), code.parents[opener]
    if code.text(after) == "(" or code.text(after) == "." and code.text(code.after_name(after + 1)) == "(":
        return True
    while around is not None and around > local.sign:
        before = code.text(around - 1)
        is_cast = before == ">" and code.text((code.opening_angle(around - 1) or 0) - 1) == "static_cast"
        if code.text(around) == "(" and (before.isidentifier() or before in (">", ")", "]")) and not is_cast:
            return True
        if code.text(around) == "{" and before in (")", "]", "mutable"):
            return True
        around = code.parents[around]
    return False


def _checked_elements(code: TokenCursor, opener: int, names: Set[str]) -> Iterator[tuple[int, int]]:
    """Yields the range of each expression in these braces, at any depth, that may be a temporary with a destructor."""
    at, closer = opener + 1, code.after(opener) - 1
    while at < closer:
        end = code.after_argument(at)
        at += 3 if code.text(at) == "." and code.text(at + 2) == "=" else 2 if code.text(at) == "." else 0
        if inner := at if code.text(at) == "{" else _opening_brace(code, at, names):
            yield from _checked_elements(code, inner, names)
        elif code.text(at) != "[" and not (code.text(at)[:1].isdigit() and end == at + 1):
            yield at, end - 3 * (code.text(end - 1) == ".")  # A pack is expanded outside the check.
        at = end + 1


def _kept_alive(declaration: Declaration, names: Set[str], nesting: Set[str]) -> Iterator[Edit]:
    """Yields the edits for one function. The aggregates in `nesting` refer to others, which bare braces can make."""
    code = TokenCursor(declaration.tokens)
    elements: set[tuple[int, int]] = set()
    for local in (local for local in locals_in(code) if local.may_be_a_class):
        mended, changes = _as_a_variable(code, local, names) or (None, [])
        yield from changes
        is_aggregate = not names.isdisjoint(code.texts[local.type.start : local.type.stop])
        is_reference = not {"&", "&&"}.isdisjoint(code.texts[local.type.stop : local.name])
        for at in (at for at in range(local.sign, local.end) if code.text(at) == "{" and at != mended):
            if at == local.sign + (code.text(local.sign) == "="):
                is_unnamed = is_aggregate and is_reference
            elif code.text(at - 1) in ("{", ",", "="):
                is_unnamed = not nesting.isdisjoint(code.texts[local.start : at])
            else:
                is_unnamed = _opening_brace(code, code.start_of_name(_name_before(code, at)), names) == at
            if is_unnamed and not _is_an_operand(code, at, local):
                elements.update(_checked_elements(code, at, names))
    for start, end in sorted(elements):
        yield insert(code.tokens[start].start, " CPPYY_CUDA_LASTING(")
        yield insert(code.tokens[end - 1].end, ")")


def _name_before(code: TokenCursor, brace: int) -> int:
    """Gives the index of the identifier before a brace, or before the template arguments there."""
    return (code.opening_angle(brace - 1) or brace if code.text(brace - 1) == ">" else brace) - 1
