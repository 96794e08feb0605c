"""The fault: NVRTC has no `alloca`.

So a function that calls it gets a `Frame` of frames.h as its first variable. That takes the memory from the heap, as a
thread's stack is small and fixed, and frees it when the function returns.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_NAMES = frozenset({"alloca", "__builtin_alloca"})


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Redirects the calls in the functions that the unit keeps, unless it defines an `alloca` of its own."""
    users = {each for each in unit.mentioning(_NAMES) & unit.kept if each.kind == Kind.FUNCTION}
    if not users or any(each.name in _NAMES for each in users):
        return TextChanges()
    return TextChanges([*state.edits_in(users, _with_a_frame)], before_library="#include <cppyy_cuda/frames.h>\n")


def _with_a_frame(function: Declaration) -> Iterator[Edit]:
    code = TokenCursor(function.tokens)
    opener = code.partner(len(code.tokens) - 1) or len(code.tokens)
    calls = [at for at in range(opener, len(code.tokens)) if code.text(at) in _NAMES and code.text(at + 1) == "("]
    if calls := [at for at in calls if code.text(at - 1) not in (".", "->", "::")]:
        yield insert(code.tokens[opener].end, " ::cppyy_cuda::Frame cppyy_cuda_frame; ")
        yield from (Edit(code.tokens[at].start, code.tokens[at].end, "cppyy_cuda_frame") for at in calls)
