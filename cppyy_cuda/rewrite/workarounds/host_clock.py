"""The fault: NVRTC's built-in `clock()` counts the processor's cycles, where C's counts microseconds.

So a limit on time in host code would be reached a thousand times too soon. In a function that is not CUDA's own, each
such call goes to the device's C library instead, unless the user's code has some other `clock`.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit
from cppyy_cuda.frontend.outline.model import Declaration
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

_NAME = "cppyy_cuda_host_clock"
_DECLARATIONS = f'extern "C" long {_NAME}() noexcept; namespace std {{ using ::{_NAME}; }}\n'


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Renames the calls in the declarations that the unit keeps."""
    if "clock" not in unit.identifiers or any(declaration.name == "clock" for declaration in unit.declarations):
        return TextChanges()
    return TextChanges([*state.edits_in(unit.mentioning({"clock"}) & unit.kept, _renamed)], _DECLARATIONS)


def _renamed(declaration: Declaration) -> Iterator[Edit]:
    code = TokenCursor(declaration.tokens)
    places = [at for at, text in enumerate(code.texts) if text == "clock"]
    are_calls = all(code.texts[at + 1 : at + 3] == ["(", ")"] and code.text(at - 1) not in (".", "->") for at in places)
    is_cuda = not declaration.identifiers.isdisjoint(("__device__", "__global__"))
    if are_calls and not is_cuda:
        yield from (Edit(code.tokens[at].start, code.tokens[at].end, _NAME) for at in places)
