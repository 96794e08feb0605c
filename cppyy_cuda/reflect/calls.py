"""From Python's arguments to the one C++ expression that they mean. C++ chooses among the spellings offered."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import definitions, probe, respelling
from cppyy_cuda.reflect.expressions import Expression, Form, Placeholder
from cppyy_cuda.reflect.respelling import Placeholders
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Result, Scalar

_BATCH = 50


@dataclass(frozen=True)
class Call:
    expression: Expression
    result: Result
    given: Placeholders  # as Python has them, before any respelling

    def wrapped(self, pattern: str) -> "Call | None":
        """Gives the call as the `$$` in a larger expression, if that is valid."""
        found = exactly([pattern.replace("$$", self.expression.pattern)], self.expression.placeholders)
        return found and replace(found, given=self.given)


def attempt(patterns: Sequence[str], placeholders: Placeholders, *, fixed: int = 0) -> Call | None:
    """The first pattern that is valid with the holes as given, or else as little respelled as can be.

    The first `fixed` holes are objects that the patterns need as they are.
    """
    return _attempt(tuple(patterns), placeholders, fixed, session.generation())


def exactly(patterns: Sequence[str], placeholders: Placeholders = ()) -> Call | None:
    """The first pattern that is valid with the holes as given."""
    found = probe.first_valid([Expression(pattern, placeholders) for pattern in patterns])
    return found and Call(Expression(patterns[found[0]], placeholders), found[1], placeholders)


def with_placeholder(expression: Expression, position: int, placeholder: Placeholder) -> Expression:
    return replace(
        expression,
        placeholders=(*expression.placeholders[:position], placeholder, *expression.placeholders[position + 1 :]),
    )


@functools.lru_cache(maxsize=4096)  # Numba types each statement several times
def _attempt(
    patterns: tuple[str, ...], placeholders: Placeholders, fixed: int, generation: tuple[int, ...]
) -> Call | None:
    is_cuda = definitions.is_cuda(Expression(patterns[0], placeholders).unevaluated())
    moved = tuple(
        replace(placeholder, form=Form.MOVED) if placeholder.is_temporary else placeholder
        for placeholder in placeholders
    )
    best = list(dict.fromkeys([moved, placeholders]))
    spellings = itertools.chain(best, respelling.respellings(placeholders, fixed, is_cuda))
    candidates = (Expression(pattern, spelling) for spelling in spellings for pattern in patterns)
    invalid: set[Expression] = set()
    # Most calls are valid as given. But a question to NVRTC costs the same whatever is in it.
    found = _search(candidates, _BATCH if is_cuda else len(best) * len(patterns), invalid)
    if found is None:
        return None
    expression, result = found
    for position in range(len(placeholders)):
        for placeholder in dict.fromkeys([moved[position], placeholders[position]]):
            restored = with_placeholder(expression, position, placeholder)
            if restored == expression:
                break
            if restored not in invalid and (valid := probe.first_valid([restored])):
                expression, result = restored, valid[1]
                break
    _refuse_lost_fractions(expression, placeholders)
    _refuse_lost_digits(expression)
    return Call(expression, result, placeholders)


def _search(candidates: Iterator[Expression], count: int, invalid: set[Expression]) -> tuple[Expression, Result] | None:
    """Gives the first valid candidate, and adds those before it to `invalid`. It asks about `count` of them first."""
    while batch := list(itertools.islice(candidates, count)):
        if found := probe.first_valid(batch):
            invalid.update(batch[: found[0]])
            return batch[found[0]], found[1]
        invalid.update(batch)
        count = _BATCH
    return None


def _refuse_lost_fractions(expression: Expression, given: Placeholders) -> None:
    # A half converts to an integer through an operator, of which no compiler warns.
    placeholders = tuple(respelling.numbers_as("float", "hH")(*item) for item in enumerate(expression.placeholders))
    if placeholders != expression.placeholders and probe.first_valid(
        [widened := replace(expression, placeholders=placeholders)]
    ):
        expression = widened
    floats = [
        i
        for i, placeholder in enumerate(expression.placeholders)
        if isinstance(placeholder.type, Scalar) and placeholder.type.kind == "f"
    ]
    converted = probe.conversions(expression) if floats else {}
    for i in floats:
        if i in converted and converted[i].kind in "biu":
            raise Refusal(
                f"a {given[i].name} would be narrowed to {converted[i].name} and lose its fraction. "
                "Convert it with int() first."
            )


def _refuse_lost_digits(expression: Expression) -> None:
    large = [
        i
        for i, placeholder in enumerate(expression.placeholders)
        if not respelling.fits(placeholder, SCALARS["signed char"])
    ]
    converted = probe.conversions(expression, evaluated=True) if large else {}
    for i in large:
        if i in converted and not respelling.fits(expression.placeholders[i], converted[i]):
            raise Refusal(f"an integer literal is too large for its parameter, which is {converted[i].name}")


def instantiates(expression: Expression) -> bool:
    """Says whether the bodies of the templates that it calls are valid too."""
    return _instantiates(expression, session.generation())


@functools.lru_cache(maxsize=4096)
def _instantiates(expression: Expression, generation: tuple[int, ...]) -> bool:
    return not probe.why_invalid(expression)
