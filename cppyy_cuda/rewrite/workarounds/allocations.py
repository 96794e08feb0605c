"""In `new A(f())`, NVRTC builds an aggregate elsewhere, copies it and destroys the first. aggregates.h avoids that."""

from collections.abc import Iterator

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.cxx.statements import Statements
from cppyy_cuda.frontend.outline.model import Declaration


def _may_be_a_temporary(code: Statements, opener: int) -> bool:
    """Says whether parentheses hold one expression that may make an object. Any other needs no change."""
    first, closer = opener + 1, code.after(opener) - 1
    is_lambda = code.text(first) == "[" and code.text(closer - 1) == "}"
    is_pack = code.text(closer - 1) == "."
    is_simple = closer - first < 2 or code.after_name(first) == closer or code.text(first) in ("{", "&")
    if is_simple or is_lambda or is_pack:
        return False
    return code.after_argument(first) == closer


def _after_type(code: Statements, at: int) -> int:
    while code.text(at).isidentifier() or code.text(at) == "::":
        at = code.after(at + 1) if code.text(at) == "decltype" else code.after_name(at)
    return at


def in_place(found: Declaration) -> Iterator[Edit]:
    """Puts the parts of each such expression into a macro, so that other edits still find them."""
    code = Statements(found.tokens)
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
