"""Writes the message for a call that no overload takes: the arguments, the candidates and the compiler's reason."""

from collections.abc import Sequence
from dataclasses import replace

from cppyy_cuda.jit.inference.arguments import Arguments
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect.entities import Function
from cppyy_cuda.reflect.expressions import Form

_MOST_CANDIDATES = 4


def explain(function: Function, arguments: Arguments, fixed: int, names: Sequence[str], patterns: Sequence[str]) -> str:
    """Returns the message for a call whose `patterns` are all invalid.

    The first `fixed` arguments are a method's object, and are not shown. `names` are the keywords of the last ones.
    """
    given = arguments.shown[fixed:]
    for position, name in enumerate(reversed(names[: len(given)]), 1):
        given[-position] = f"{name}={given[-position]}"
    lines = [f"no overload of {function.name} takes ({', '.join(given)})."]
    if advice := _on_strides(arguments, fixed, patterns):
        return "\n".join([*lines, advice])
    candidates = entities.signatures(function)
    if candidates:
        lines[0] += " The candidates are:"
    lines += [f"  {number}. {text[:200]}" for number, text in enumerate(candidates[:_MOST_CANDIDATES], 1)]
    if len(candidates) > _MOST_CANDIDATES:
        lines.append(f"  ... and {len(candidates) - _MOST_CANDIDATES} more")
    why = arguments.why_not(patterns[0]) if patterns else "no candidate has parameters of these names"
    return "\n".join([*lines, f"C++ says: {why}"])


def _on_strides(arguments: Arguments, fixed: int, patterns: Sequence[str]) -> str:
    """Returns advice if contiguous arrays would have made the call valid, and otherwise an empty string."""
    placeholders = [
        placeholder.contiguous() if placeholder.form is Form.VIEW else placeholder
        for placeholder in arguments.placeholders
    ]
    if (
        placeholders == arguments.placeholders
        or not patterns
        or not replace(arguments, placeholders=placeholders).attempt(patterns, fixed)
    ):
        return ""
    return (
        "It needs a C-contiguous array, and this one may have gaps. "
        "Pass a whole array, a row or a slice with no step.\n"
        "In a signature, write float64[::1]. Numba does not check that in a gufunc, so give it only contiguous arrays."
    )
