"""The fault: NVRTC gives a plain enum the underlying type `int`, where the host's is unsigned if no value is negative.

The two have one size and one promoted type, so only `std::underlying_type` shows it. Where the user's code has that,
each plain enum gets a function that says whether it has a negative value, and the trait is replaced by one that asks
it. An enum that cannot get the function, as one in a function's body, is refused there.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_TRAITS = {"underlying_type", "underlying_type_t"}


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Replaces the trait and adds the functions, if the unit has the trait."""
    own = [each for chunk in unit.chunks if chunk.identifiers & _TRAITS for each in chunk.file.declarations]
    users = [each for each in own if each.identifiers & _TRAITS]
    if not any(list(_with_our_trait(user)) for user in users):
        return TextChanges()
    enums = [each for chunk in unit.chunks for each in chunk.file.declarations if each.kind == Kind.ENUM]
    edits = dict.fromkeys([*state.edits_in(users, _with_our_trait), *state.edits_in(enums, _with_its_sign)])
    return TextChanges(list(edits), after_library="\n#include <cppyy_cuda/underlying_types.h>\n")


def _with_our_trait(user: Declaration) -> Iterator[Edit]:
    texts = [token.text for token in user.tokens]
    for at, token in enumerate(user.tokens):
        if token.text in _TRAITS and texts[at - 2 : at] == ["std", "::"] and texts[at + 1 : at + 2] == ["<"]:
            yield insert(token.start, "cppyy_cuda_")


def _with_its_sign(enum: Declaration) -> Iterator[Edit]:
    """Adds the function after the statement that defines a plain enum. Argument-dependent look-up will find it."""
    file = enum.file
    values = [each.name for each in file.declarations_in(enum.start, enum.end) if each.kind == Kind.ENUMERATOR]
    if values and ":" not in file.code[enum.start : enum.end].partition("{")[0]:
        is_signed = " || ".join(f"{value} < 0" for value in values)
        head = f"{'friend' if enum.owner else ''} constexpr bool cppyy_cuda_is_signed(decltype({values[0]})*)"
        yield insert(file.code.index(";", enum.end) + 1, f" {head} {{ return {is_signed}; }}")
