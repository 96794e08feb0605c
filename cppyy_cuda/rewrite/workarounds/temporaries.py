"""The fault: NVRTC ends a temporary's life too early if a reference to an aggregate is what refers to it.

In `const A& a = A{T()};`, where `A` has a reference member, C++ keeps the `T` alive as long as `a`. NVRTC does so only
for `A a{T()};`. So where a local reference or a range-based `for` is given such an aggregate, a macro of aggregates.h
makes the aggregate a variable first.
"""

from collections.abc import Iterator, Sequence, Set

from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Gives each such aggregate a variable, in the declarations that the unit keeps."""
    names = _referring_aggregates(unit.declarations)
    users = unit.mentioning(names) & unit.kept
    return TextChanges([*state.edits_in(users, lambda user: _kept_alive(user, names))])


def _referring_aggregates(declarations: Sequence[Declaration]) -> set[str]:
    """Gives the names of the classes that may be aggregates with a reference in them, and of their aliases."""
    constructed = {each.owner for each in declarations if each.is_constructor}
    fields = [each for each in declarations if each.kind == Kind.FIELD and each.owner not in constructed]
    aliases = [each for each in declarations if each.kind == Kind.ALIAS]
    names: set[str] = set()
    new = {field.owner for field in fields if "&" in field.text or "initializer_list" in field.text}
    while new:
        names |= new
        holders = {field.owner for field in fields if not new.isdisjoint(field.identifiers)}
        new = holders.union(alias.name for alias in aliases if not new.isdisjoint(alias.identifiers)) - names
    return names - {""}


def _opening_brace(code: TokenCursor, at: int, names: Set[str]) -> int | None:
    """Gives the index of the brace in `Name{...}`, if that is what starts at `at`."""
    opener = code.after_name(at + (code.text(at) == "typename"))
    is_named = not names.isdisjoint(code.texts[at:opener])
    return opener if is_named and code.text(opener) == "{" else None


def _start_of_reference(code: TokenCursor, equals: int) -> int | None:
    """Gives the start of the statement, if it declares one local reference."""
    start = equals
    while start and code.text(start - 1) not in (";", "{", "}", ":"):
        start -= 1
    declarator = code.texts[start:equals]
    is_reference = "&" in declarator and {"static", "constexpr", "(", "="}.isdisjoint(declarator)
    return start if is_reference and declarator[0].isidentifier() and declarator[-1] != "&" else None


def _kept_alive(declaration: Declaration, names: Set[str]) -> Iterator[Edit]:
    """Wraps each such statement in a macro. Its parts stay put, so that other edits still find them."""
    code = TokenCursor(declaration.tokens)
    for at, sign in enumerate(code.tokens):
        around = code.parents[at]
        if sign.text not in ("=", ":") or around is None or not (opener := _opening_brace(code, at + 1, names)):
            continue
        name, end = f"cppyy_cuda_kept_{sign.start}", code.after(opener)
        if sign.text == ":" and code.text(around - 1) == "for" and code.text(end) == ")":
            if code.next_of(";", around + 1) < at:  # It has a statement of its own first, which the range may use.
                continue
            yield Edit(code.tokens[around - 1].start, code.tokens[around].end, f"CPPYY_CUDA_FOR({name}, (")
        elif sign.text == "=" and code.text(around) == "{" and code.text(end) == ";":
            if (start := _start_of_reference(code, at)) is None:
                continue
            yield insert(code.tokens[start].start, f" CPPYY_CUDA_REFER({name}, (")
            yield insert(code.tokens[end].start, ")")
        else:
            continue
        yield Edit(sign.start, sign.end, "), ")
        yield insert(code.tokens[opener].start, f" {name}")
