"""Resolves a call: from Python's arguments to the one C++ expression that they mean.

The input is some patterns, such as `::f($0$, $1$)`, and a `Placeholder` for each argument. Python leaves some C++ types
open: `1` may be an `int` or a `size_t`, and an object may be passed by reference or by pointer. So this searches the
respellings of the arguments, best first, and the compiler's own overload resolution decides which is valid. The result
is a `Call`. A call that would silently lose a fraction or digits is refused, as cppyy refuses it.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import probe, respelling
from cppyy_cuda.reflect.expressions import Expression, Form, Placeholder
from cppyy_cuda.reflect.respelling import Placeholders
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Result, Scalar

_BATCH = 50  # So many candidates go into one question.


@dataclass(frozen=True)
class Call:
    """A valid C++ expression, and its type."""

    expression: Expression
    result: Result
    given: Placeholders  # The arguments as Python has them, before any respelling.

    def wrapped(self, pattern: str) -> "Call | None":
        """Gives the call as the `$$` in a larger expression, or None if that is not valid."""
        inner = self.expression
        outer = exactly([pattern.replace("$$", inner.pattern)], inner.placeholders, inner.cuda_edition)
        return outer and replace(outer, given=self.given)


def attempt(
    patterns: Sequence[str], placeholders: Placeholders, *, fixed: int = 0, cuda_edition: int = 0
) -> Call | None:
    """Gives the first pattern that is valid with the placeholders as given, or else as little respelled as can be.

    The first `fixed` placeholders are objects that the patterns need as they are. `cuda_edition` is that of the names
    in the patterns. Gives None if nothing is valid, and raises `Refusal` if the valid call would narrow a number.
    """
    return _attempt(tuple(patterns), placeholders, fixed, cuda_edition, session.generation())


def exactly(patterns: Sequence[str], placeholders: Placeholders = (), cuda_edition: int = 0) -> Call | None:
    """Gives the first pattern that is valid with the placeholders as given, or None. Nothing is respelled."""
    expressions = [Expression(pattern, placeholders, cuda_edition) for pattern in patterns]
    valid = probe.first_valid(expressions)
    return valid and Call(expressions[valid[0]], valid[1], placeholders)


def _with_placeholder(expression: Expression, position: int, placeholder: Placeholder) -> Expression:
    placeholders = expression.placeholders
    return replace(expression, placeholders=(*placeholders[:position], placeholder, *placeholders[position + 1 :]))


@functools.lru_cache(maxsize=4096)  # Numba types each statement several times.
def _attempt(
    patterns: tuple[str, ...], given: Placeholders, fixed: int, cuda_edition: int, generation: tuple[int, ...]
) -> Call | None:
    is_cuda = bool(Expression(patterns[0], given, cuda_edition).edition_in_use)
    moved = tuple(replace(each, form=Form.MOVED) if each.is_temporary else each for each in given)
    best = list(dict.fromkeys([moved, given]))
    spellings = itertools.chain(best, respelling.respellings(given, fixed, is_cuda))
    candidates = (Expression(pattern, spelling, cuda_edition) for spelling in spellings for pattern in patterns)
    invalid: set[Expression] = set()
    # Most calls are valid as given. But a question to NVRTC costs the same whatever is in it.
    first = _search(candidates, _BATCH if is_cuda else len(best) * len(patterns), invalid)
    if first is None:
        return None
    expression, result = first
    # A respelling changes all arguments of a kind alike, so each that did not need the change gets its own form back.
    for position in range(len(given)):
        for placeholder in dict.fromkeys([moved[position], given[position]]):
            restored = _with_placeholder(expression, position, placeholder)
            if restored == expression:
                break
            if restored not in invalid and (valid := probe.first_valid([restored])):
                expression, result = restored, valid[1]
                break
    _refuse_lost_fractions(expression, given)
    _refuse_lost_digits(expression)
    return Call(expression, result, given)


def _search(candidates: Iterator[Expression], count: int, invalid: set[Expression]) -> tuple[Expression, Result] | None:
    """Gives the first valid candidate, and adds those before it to `invalid`. It asks about `count` of them first."""
    while batch := list(itertools.islice(candidates, count)):
        if valid := probe.first_valid(batch):
            index, result = valid
            invalid.update(batch[:index])
            return batch[index], result
        invalid.update(batch)
        count = _BATCH
    return None


def _refuse_lost_fractions(expression: Expression, given: Placeholders) -> None:
    # A half converts to an integer through an operator, of which no compiler warns, so it is tried as a float.
    as_floats = tuple(respelling.numbers_as("float", "hH")(*item) for item in enumerate(expression.placeholders))
    widened = replace(expression, placeholders=as_floats)
    if widened != expression and probe.first_valid([widened]):
        expression = widened
    types = [placeholder.type for placeholder in expression.placeholders]
    floats = [i for i, ctype in enumerate(types) if isinstance(ctype, Scalar) and ctype.kind == "f"]
    converted = probe.conversions(expression) if floats else {}
    for i in floats:
        if i in converted and converted[i].kind in "biu":
            raise Refusal(
                f"a {given[i].name} would be narrowed to {converted[i].name} and lose its fraction. "
                "Convert it with int() first."
            )


def _refuse_lost_digits(expression: Expression) -> None:
    placeholders = expression.placeholders
    large = [i for i, each in enumerate(placeholders) if not respelling.fits(each, SCALARS["signed char"])]
    converted = probe.conversions(expression, evaluated=True) if large else {}
    for i in large:
        if i in converted and not respelling.fits(placeholders[i], converted[i]):
            raise Refusal(f"an integer literal is too large for its parameter, which is {converted[i].name}")


def instantiates(expression: Expression) -> bool:
    """Says whether the bodies of the templates that a valid expression calls are valid too."""
    return _instantiates(expression, session.generation())


@functools.lru_cache(maxsize=4096)
def _instantiates(expression: Expression, generation: tuple[int, ...]) -> bool:
    return not probe.why_invalid(expression)
