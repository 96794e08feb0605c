"""The fault: NVRTC's global `sqrt` and `abs` always have overloads, which the host's lack until `<math.h>` is read.

So in a source file that includes only `<cmath>`, `abs(2.5)` is 2 on the host and would be 2.5 on the device.
`frontend.outline.math_calls` has found the calls that may differ. Each gets its first argument converted as C's
function would convert it, which leaves the overloads no chance. The macros of global_math.h skip the conversion where
the name also finds those of `std`, as after `using namespace std`, which only the compiler can tell. They refuse a
call that one of NVRTC's overloads could take from a function of the file's own.
"""

from collections.abc import Iterator, Mapping, Sequence

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration, Kind
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Converts the argument of each such call, and declares the overloads by which a call learns what it finds."""
    names = sorted({name for file in unit.files for name in file.math_calls.values()})
    if not names:
        return TextChanges()
    probes = "".join(f"CPPYY_CUDA_PROBE({name})\n" for name in names)
    files = (chunk.file for chunk in unit.chunks)
    callers = (caller for file in files for at in file.math_calls for caller in file.declarations_in(at, at + 1))
    rivals = {name: _rivals(name, [d for chunk in unit.chunks for d in chunk.file.declarations]) for name in names}
    edits = [*state.edits_in(callers, lambda caller: _with_converted_arguments(caller, rivals))]
    return TextChanges(edits, after_library=f"\n#include <cppyy_cuda/global_math.h>\n{probes}")


def _takes_any_type(function: Declaration) -> bool:
    """Says whether the first parameter of a function is one of its template parameters, which a number would fit."""
    code = TokenCursor(function.tokens)
    start = code.after_template_heads()
    opener = next((at + 1 for at in range(start, len(code.texts)) if code.text(at) == function.name), start)
    parameter = set(code.texts[opener + 1 : code.after_argument(opener + 1)])
    is_generic = "auto" in parameter or not parameter.isdisjoint(set(code.texts[:start]) - lexer.KEYWORDS)
    return is_generic and parameter.isdisjoint({"<", "*", "["})


def _rivals(name: str, declarations: Sequence[Declaration]) -> str:
    """Says which functions of this name the file has, as an enumerator of `Own` in global_math.h."""
    functions = [
        d for d in declarations if d.name == name and not d.owner and d.kind in (Kind.FUNCTION, Kind.PROTOTYPE)
    ]
    opened = set().union(*(d.identifiers for d in declarations if d.kind == Kind.USING_DIRECTIVE))
    if any(d.templated and opened.issuperset(d.scopes) and _takes_any_type(d) for d in functions):
        return "TEMPLATE"
    return "OVERLOAD" if functions else "NONE"


def _with_converted_arguments(caller: Declaration, rivals: Mapping[str, str]) -> Iterator[Edit]:
    """Turns `pow(x, y)` into `pow(CPPYY_CUDA_AS_IN_C(NONE, double, pow, y)(x), y)`."""
    code = TokenCursor(caller.tokens)
    for at, token in enumerate(code.tokens):
        if token.start not in caller.file.math_calls or code.text(at + 1) != "(":
            continue
        closer, end = code.after(at + 1) - 1, code.after_argument(at + 2)
        if code.text(end - 1) == ".":  # It expands a pack, and each element is converted.
            end -= 3
        callee = lexer.one_line(code.tokens[code.start_of_name(at) : at + 1])
        parameter = "int" if token.text == "abs" else "double"
        others = lexer.one_line(code.tokens[end + 1 : closer]) if code.text(end) == "," else ""
        yield insert(
            code.tokens[at + 1].end, f"CPPYY_CUDA_AS_IN_C({rivals[token.text]}, {parameter}, {callee}, {others})("
        )
        yield insert(code.tokens[end].start, ")")
