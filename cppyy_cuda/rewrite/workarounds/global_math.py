"""The fault: NVRTC's global `sqrt` and `abs` always have overloads, which the host's lack until `<math.h>` is read.

So in a source file that includes only `<cmath>`, `abs(2.5)` is 2 on the host and would be 2.5 on the device.
`frontend.outline.math_calls` has found the calls that may differ. Each gets its first argument converted as C's
function would convert it, which leaves the overloads no chance. The macros of global_math.h skip the conversion where
the name also finds those of `std`, as after `using namespace std`, which only the compiler can tell.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Converts the argument of each such call, and declares the overloads by which a call learns what it finds."""
    names = sorted({name for file in unit.files for name in file.math_calls.values()})
    if not names:
        return TextChanges()
    probes = "".join(f"CPPYY_CUDA_PROBE({name}, {'int' if name == 'abs' else 'double'})\n" for name in names)
    files = (chunk.file for chunk in unit.chunks)
    callers = (caller for file in files for at in file.math_calls for caller in file.declarations_in(at, at + 1))
    edits = [*state.edits_in(callers, _with_converted_arguments)]
    return TextChanges(edits, after_library=f"\n#include <cppyy_cuda/global_math.h>\n{probes}")


def _with_converted_arguments(caller: Declaration) -> Iterator[Edit]:
    """Turns `pow(x, y)` into `pow(CPPYY_CUDA_AS_IN_C(pow, y)(x), y)`."""
    code = TokenCursor(caller.tokens)
    for at, token in enumerate(code.tokens):
        if token.start not in caller.file.math_calls or code.text(at + 1) != "(":
            continue
        closer, end = code.after(at + 1) - 1, code.after_argument(at + 2)
        if code.text(end - 1) == ".":  # It expands a pack, and each element is converted.
            end -= 3
        callee = lexer.one_line(code.tokens[code.start_of_name(at) : at + 1])
        others = lexer.one_line(code.tokens[end + 1 : closer]) if code.text(end) == "," else ""
        yield insert(code.tokens[at + 1].end, f"CPPYY_CUDA_AS_IN_C({callee}, {others})(")
        yield insert(code.tokens[end].start, ")")
