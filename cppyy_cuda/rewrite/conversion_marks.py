"""Marks each value that the C++ converts from an integer to a pointer, so that the points-to analysis can see it.

The outline has the expressions (frontend/outline/pointer_conversions.py). Each is wrapped in a function of
conversions.h, which leaves an instruction in the PTX. link/analysis/computed_addresses.py starts from those.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def changes(unit: Unit, state: PassState) -> TextChanges:
    """Wraps the conversions in the declarations that the unit keeps."""
    files = [chunk.file for chunk in unit.chunks]
    users = {user for f in files for each in f.pointer_conversions for user in f.declarations_around(each.start)}
    edits = [*state.edits_in(users & unit.kept, lambda user: _wrapped(user, state))]
    return TextChanges(edits, before_library="#include <cppyy_cuda/conversions.h>\n" if edits else "")


def _wrapped(user: Declaration, state: PassState) -> Iterator[Edit]:
    # An initialiser or a `throw` may be deleted. A parenthesis just after it would stay, and have no partner.
    variables = [user, *user.statics] if user.kind is Kind.VARIABLE else user.statics
    deleted_ends = {each.end for each in variables} | {cut.end for cut in state.cuts.get(user, ())}
    for start, end, wrapper in user.file.pointer_conversions:
        if user.start <= start < user.end and end not in deleted_ends:
            yield insert(start, f" ::cppyy_cuda::{wrapper}((")
            yield insert(end, f"/*{start}*/))")  # Equal edits would count once.
