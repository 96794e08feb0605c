"""Conventions of Numba's IR that our passes rely on and that have no public name. Both copies of the IR share them."""

import re
from typing import Any

from cppyy_cuda.jit.backends.protocols import IRNode

_TEMPORARY = re.compile(r"^\$|__v(?:\d+[a-z]|const|phi)")  # Inlining turns `$` into `_v`.


def is_temporary(name: str) -> bool:
    """Says whether a variable holds an intermediate value, and so is none that the user has named."""
    return bool(_TEMPORARY.search(name))


def starts_try(value: object) -> bool:
    """Says whether a global is the function that Numba calls at the start of a `try` block."""
    return getattr(value, "__name__", "") == "mark_try_block"


def expression_fields(expression: IRNode) -> dict[str, Any]:
    """Returns the dictionary in which an `Expr` keeps its fields. Changing it changes the expression."""
    return expression._kws
