"""Marks each value that the C++ converts from an integer to a pointer, so that the points-to analysis can see it.

The outline has the expressions (frontend/outline/pointer_conversions.py). Each is wrapped in a function of
conversions.h, which leaves an instruction in the PTX. link/analysis/computed_addresses.py starts from those.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def changes(unit: Unit, state: PassState) -> TextChanges:
    """Wraps the conversions in the declarations that the unit keeps."""
    edits = [*state.edits_in(_users_in(unit, of_marks=True), lambda user: _wrapped(user, state))]
    return TextChanges(edits, before_library="#include <cppyy_cuda/conversions.h>\n" if edits else "")


def leaves_any_out(unit: Unit) -> bool:
    """Says whether a declaration that the unit keeps has a conversion that gets no mark."""
    return bool(_users_in(unit, of_marks=False))


def _users_in(unit: Unit, *, of_marks: bool) -> set[Declaration]:
    """Gives the kept declarations that have conversions with marks, or with none."""
    files = [chunk.file for chunk in unit.chunks]
    starts = [
        (file, each.start) for file in files for each in file.pointer_conversions if bool(each.function) == of_marks
    ]
    return {user for file, start in starts for user in file.declarations_around(start)} & unit.kept


def _wrapped(user: Declaration, state: PassState) -> Iterator[Edit]:
    # An initialiser or a `throw` may be deleted. A parenthesis just after it would stay, and have no partner.
    variables = [user, *user.statics] if user.kind is Kind.VARIABLE else user.statics
    deleted_ends = {each.end for each in variables} | {cut.end for cut in state.cuts.get(user, ())}
    for start, end, function, is_beside in user.file.pointer_conversions:
        first = _start_of_code(user) if is_beside else user.start
        if function and first <= start < user.end and end not in deleted_ends:
            yield insert(start, f"(::cppyy_cuda::{function}(), (" if is_beside else f" ::cppyy_cuda::{function}((")
            yield insert(end, f"/*{start}*/))")  # Equal edits would count once.


def _start_of_code(user: Declaration) -> int:
    """Gives the first offset at which a mark may go: a function's body, a variable's start, or else the very end.

    A signature gets no mark, as a template's must be the same in all its declarations.
    """
    if isinstance(user, FunctionDefinition) and user.body is not None:
        return user.tokens[user.body].start
    return user.start if user.kind is Kind.VARIABLE else user.end
