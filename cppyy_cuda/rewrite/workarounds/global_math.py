"""With `<cmath>` alone, a global `sqrt` or `abs` is C's function and has no overloads. NVRTC always has them.

So in a source file, `abs(2.5)` is 2 on the host. libclang finds the calls that may get an overload, the host's
preprocessor tells which of them come before `<math.h>`, and NVRTC asks at each whether `std` is open there.
"""

from collections.abc import Iterator, Sequence

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import Declaration, File


def preamble(files: Sequence[File]) -> str:
    """Declares the functions by which a call learns what its name finds. They follow the standard library."""
    names = sorted({name for file in files for name in file.math_calls.values()})
    probes = (f"CPPYY_CUDA_PROBE({name}, {'int' if name == 'abs' else 'double'})\n" for name in names)
    return "".join(["\n#include <cppyy_cuda/global_math.h>\n", *probes]) if names else ""


def _start_of_name(code: Statements, at: int) -> int:
    while code.text(at - 1) == "::":
        is_namespace = code.text(at - 2).isidentifier() and code.text(at - 2) not in lexer.KEYWORDS
        if not is_namespace:
            return at - 1
        at -= 2
    return at


def as_on_the_host(found: Declaration) -> Iterator[Edit]:
    """Converts the first argument of each call as C's function would, which leaves the overloads no chance."""
    code = Statements(found.tokens)
    for at, token in enumerate(code.tokens):
        if token.start not in found.file.math_calls or code.text(at + 1) != "(":
            continue
        closer, end = code.after(at + 1) - 1, code.after_argument(at + 2)
        if code.text(end - 1) == ".":  # It expands a pack, and each element is converted.
            end -= 3
        callee = lexer.one_line(code.tokens[_start_of_name(code, at) : at + 1])
        others = lexer.one_line(code.tokens[end + 1 : closer]) if code.text(end) == "," else ""
        yield insert(code.tokens[at + 1].end, f"CPPYY_CUDA_AS_IN_C({callee}, {others})(")
        yield insert(code.tokens[end].start, ")")
