"""The fault: in `new A(f())`, NVRTC builds an aggregate `A` elsewhere, copies its bytes and destroys the first.

C++17 guarantees that the result of `f()` is built in place. Each new-expression with one argument that may be a
temporary becomes a use of `CPPYY_CUDA_NEW` from aggregates.h. That macro checks the types, and builds such an aggregate
as the member of a wrapper, which NVRTC initialises rightly.
"""

from collections.abc import Iterator

from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Rewrites the new-expressions of the declarations that the unit keeps."""
    return TextChanges([*state.edits_in(unit.mentioning({"new"}) & unit.kept, _built_in_place)])


def _built_in_place(declaration: Declaration) -> Iterator[Edit]:
    """Turns `new (p) A(x)` into `CPPYY_CUDA_NEW((new (p) ), (A), x)`. The parts stay put, for other edits to find."""
    code = TokenCursor(declaration.tokens)
    for at, text in enumerate(code.texts):
        if text != "new" or code.text(at - 1) == "operator":
            continue
        start = at - 1 if code.text(at - 1) == "::" else at
        type_at = code.after(at + 1) if code.text(at + 1) == "(" else at + 1
        opener = _after_type(code, type_at)
        if opener > type_at and code.text(opener) == "(" and _may_be_a_temporary(code, opener):
            yield insert(code.tokens[start].start, " CPPYY_CUDA_NEW((")
            yield insert(code.tokens[type_at].start, "), (")
            yield Edit(code.tokens[opener].start, code.tokens[opener].end, "), ")


def _after_type(code: TokenCursor, at: int) -> int:
    while code.text(at).isidentifier() or code.text(at) == "::":
        at = code.after(at + 1) if code.text(at) == "decltype" else code.after_name(at)
    return at


def _may_be_a_temporary(code: TokenCursor, opener: int) -> bool:
    """Says whether parentheses hold one expression that may make an object. Any other needs no change."""
    first, closer = opener + 1, code.after(opener) - 1
    is_lambda = code.text(first) == "[" and code.text(closer - 1) == "}"
    is_pack = code.text(closer - 1) == "."
    is_simple = closer - first < 2 or code.after_name(first) == closer or code.text(first) in ("{", "&")
    if is_simple or is_lambda or is_pack:
        return False
    return code.after_argument(first) == closer
