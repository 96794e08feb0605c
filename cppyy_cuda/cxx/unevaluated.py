"""Finds the unevaluated operands in masked text, where an error may only discard a template (SFINAE)."""

import re
from collections.abc import Iterator

from cppyy_cuda.cxx import brackets

_OPENING = re.compile(r"\b(?:decltype|sizeof|noexcept|__typeof__)\s*\(|\brequires\s*(?:\([^{};]*\)\s*)?\{")


def operands(code: str) -> Iterator[tuple[int, int]]:
    """Yields the span of each outermost operand of `decltype`, `sizeof`, `noexcept` or `requires`."""
    end = 0
    for opening in _OPENING.finditer(code):
        if opening.start() >= end:
            if closer := brackets.partner(code, opening.end() - 1):
                end = closer
                yield opening.end(), end
