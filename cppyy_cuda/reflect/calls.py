"""From Python's arguments to the one C++ expression that they mean. C++ chooses among the spellings offered."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import definitions, probe, respelling
from cppyy_cuda.reflect.expressions import Expression, Form, Hole
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.respelling import Holes
from cppyy_cuda.reflect.types import SCALARS, Result, Scalar

_BATCH = 50


@dataclass(frozen=True)
class Call:
    expression: Expression
    result: Result
    given: Holes  # as Python has them, before any respelling

    def wrapped(self, pattern: str) -> "Call | None":
        """Gives the call as the `$$` in a larger expression, if that is valid."""
        found = exactly([pattern.replace("$$", self.expression.pattern)], self.expression.holes)
        return found and replace(found, given=self.given)


def attempt(patterns: Sequence[str], holes: Holes, *, fixed: int = 0) -> Call | None:
    """The first pattern that is valid with the holes as given, or else as little respelled as can be.

    The first `fixed` holes are objects that the patterns need as they are.
    """
    return _attempt(tuple(patterns), holes, fixed, journal.generation())


def exactly(patterns: Sequence[str], holes: Holes = ()) -> Call | None:
    """The first pattern that is valid with the holes as given."""
    found = probe.first_valid([Expression(pattern, holes) for pattern in patterns])
    return found and Call(Expression(patterns[found[0]], holes), found[1], holes)


def with_hole(expression: Expression, position: int, hole: Hole) -> Expression:
    return replace(expression, holes=(*expression.holes[:position], hole, *expression.holes[position + 1 :]))


@functools.lru_cache(maxsize=4096)  # Numba types each statement several times
def _attempt(patterns: tuple[str, ...], holes: Holes, fixed: int, generation: tuple[int, ...]) -> Call | None:
    is_cuda = definitions.is_cuda(Expression(patterns[0], holes).unevaluated())
    moved = tuple(replace(hole, form=Form.MOVED) if hole.is_temporary else hole for hole in holes)
    best = list(dict.fromkeys([moved, holes]))
    spellings = itertools.chain(best, respelling.respellings(holes, fixed, is_cuda))
    candidates = (Expression(pattern, spelling) for spelling in spellings for pattern in patterns)
    invalid: set[Expression] = set()
    # Most calls are valid as given. But a question to NVRTC costs the same whatever is in it.
    found = _search(candidates, _BATCH if is_cuda else len(best) * len(patterns), invalid)
    if found is None:
        return None
    expression, result = found
    for position in range(len(holes)):
        for hole in dict.fromkeys([moved[position], holes[position]]):
            restored = with_hole(expression, position, hole)
            if restored == expression:
                break
            if restored not in invalid and (valid := probe.first_valid([restored])):
                expression, result = restored, valid[1]
                break
    _refuse_lost_fractions(expression, holes)
    _refuse_lost_digits(expression)
    return Call(expression, result, holes)


def _search(candidates: Iterator[Expression], count: int, invalid: set[Expression]) -> tuple[Expression, Result] | None:
    """Gives the first valid candidate, and adds those before it to `invalid`. It asks about `count` of them first."""
    while batch := list(itertools.islice(candidates, count)):
        if found := probe.first_valid(batch):
            invalid.update(batch[: found[0]])
            return batch[found[0]], found[1]
        invalid.update(batch)
        count = _BATCH
    return None


def _refuse_lost_fractions(expression: Expression, given: Holes) -> None:
    # A half converts to an integer through an operator, of which no compiler warns.
    holes = tuple(respelling.numbers_as("float", "hH")(*item) for item in enumerate(expression.holes))
    if holes != expression.holes and probe.first_valid([widened := replace(expression, holes=holes)]):
        expression = widened
    floats = [i for i, hole in enumerate(expression.holes) if isinstance(hole.type, Scalar) and hole.type.kind == "f"]
    converted = probe.conversions(expression) if floats else {}
    for i in floats:
        if i in converted and converted[i].kind in "biu":
            raise Refusal(
                f"a {given[i].name} would be narrowed to {converted[i].name} and lose its fraction. "
                "Convert it with int() first."
            )


def _refuse_lost_digits(expression: Expression) -> None:
    large = [i for i, hole in enumerate(expression.holes) if not respelling.fits(hole, SCALARS["signed char"])]
    converted = probe.conversions(expression, evaluated=True) if large else {}
    for i in large:
        if i in converted and not respelling.fits(expression.holes[i], converted[i]):
            raise Refusal(f"an integer literal is too large for its parameter, which is {converted[i].name}")


def instantiates(expression: Expression) -> bool:
    """Says whether the bodies of the templates that it calls are valid too."""
    return _instantiates(expression, journal.generation())


@functools.lru_cache(maxsize=4096)
def _instantiates(expression: Expression, generation: tuple[int, ...]) -> bool:
    return not probe.why_invalid(expression)
