"""Finds the `return` statements in which a local variable is moved into a conversion function.

For `return local;`, C++20 first looks for a conversion that takes an rvalue, such as `operator R() &&`. NVRTC calls
the one for lvalues.
"""

import re
from collections.abc import Iterator

from clang.cindex import CursorKind, RefQualifierKind

from cppyy_cuda.frontend.outline.source_locations import ParsedText, is_a

_CONVERSION = re.compile(r"operator\s+\w[^;(){}]*\(\s*\)\s*(?:const\s*)?&&")
_RETURN = re.compile(r"\breturn[\s(]*([A-Za-z_]\w*)[\s)]*;")


def has_conversion_for_rvalues(code: str) -> bool:
    """Says whether code may declare a conversion function with the qualifier `&&`."""
    return bool(_CONVERSION.search(code))


def conversions(text: ParsedText) -> Iterator[tuple[int, str]]:
    """Gives the offset of each such statement, with the reason."""
    for statement in _RETURN.finditer(text.code):
        for part in text.cursor_at(statement.start()).walk_preorder():
            callee = part.referenced if is_a(part, CursorKind.CALL_EXPR) else None
            if callee is not None and is_a(callee, CursorKind.CONVERSION_FUNCTION):
                if callee.type.get_ref_qualifier() == RefQualifierKind.RVALUE:
                    yield (
                        statement.start(),
                        f"NVRTC would not move {statement[1]} here: write std::move({statement[1]})",
                    )
