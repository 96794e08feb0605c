"""The fault: NVVM takes a constant NaN for equal to itself, if arithmetic such as `inf - inf` or `zero / zero` made it.

It leaves an invalid operation on constants unfolded, and then folds the comparison of two identical expressions without
looking at them. So `x != x`, the usual test for a NaN, is false once inlining has made `x` such a constant. Where both
operands of a comparison have the same text, the right one goes through `told_apart` of gnu_extensions.h.
"""

import re
from collections.abc import Iterator

from cppyy_cuda.cxx.edits import Edit, insert
from cppyy_cuda.frontend.outline.model import Declaration
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds.interface import PassState, TextChanges

# This is arithmetic on names, members, elements and calls, which binds more tightly than a comparison.
_OPERAND = (
    r"(?:[\w.+*/\s]|->?|::|\[[^\[\]]*+\]|\{[^{};]*+\}|\((?:[^()]|\((?:[^()]|\([^()]*+\)|(?!))*+\)|(?!))*+\)|(?!))++"
)
_RIGHT_SIDE = re.compile(rf"[=!<>]=({_OPERAND})(?=[;,?:)&|^}}\]])")
_BEFORE_AN_OPERAND = (*"(,;{?:&|^=[", "return")
_WHOLE_NUMBER = re.compile(r"[()]*\d\w*[()]*")  # It may be a null pointer, and is no NaN.


def work_around(unit: Unit, state: PassState) -> TextChanges:
    """Tells apart the operands of each comparison of an expression with itself, in the code that the unit keeps."""
    return TextChanges([*state.edits_in(unit.kept, _with_operands_told_apart)])


def _with_operands_told_apart(declaration: Declaration) -> Iterator[Edit]:
    code = declaration.file.code
    for comparison in _RIGHT_SIDE.finditer(code, declaration.start, declaration.end):
        operand = "".join(comparison[1].split())
        before = "".join(code[max(comparison.start() - 2 * len(comparison[1]) - 100, 0) : comparison.start()].split())
        is_same = operand and before.endswith(operand) and before.removesuffix(operand).endswith(_BEFORE_AN_OPERAND)
        if is_same and not _WHOLE_NUMBER.fullmatch(operand):
            yield insert(comparison.start(1), " ::cppyy_cuda::told_apart(")
            yield insert(comparison.end(1), ")")
