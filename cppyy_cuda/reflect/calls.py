"""From Python's arguments to the one C++ expression that they mean. C++ chooses; this only offers other spellings."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from cppyy_cuda.errors import Refusal
from cppyy_cuda.reflect import definitions, journal, probe
from cppyy_cuda.reflect.holes import Expression, Form, Hole
from cppyy_cuda.reflect.types import SCALARS, Class, Enum, Result, Scalar

MOST_ATTEMPTS = 400
_BATCH = 50
_INTEGERS: tuple[str, ...] = (
    "long",
    "long long",
    "int",
    "unsigned long",
    "unsigned long long",
    "unsigned int",
    "short",
)
_INTEGERS += ("unsigned short", "char", "unsigned char", "signed char")
_SAME_BITS = {"long": "long long", "unsigned long": "unsigned long long", "signed char": "char"}
_SAME_BITS["unsigned char"] = "char"

Holes = tuple[Hole, ...]
Change = Callable[[int, Hole], Hole]


@dataclass(frozen=True)
class Call:
    expression: Expression
    result: Result
    given: Holes  # as Python has them, before any respelling


def _is_number(hole: Hole, kinds: str) -> bool:
    return hole.form is Form.VALUE and isinstance(hole.type, Scalar) and hole.type.kind in kinds


def _numbers_as(name: str, kinds: str) -> Change:
    return lambda _, hole: replace(hole, type=SCALARS[name]) if _is_number(hole, kinds) else hole


def _in_form(form: Form, applies: Callable[[int, Hole], bool]) -> Change:
    return lambda i, hole: replace(hole, form=form) if applies(i, hole) else hole


def _with_same_bits(_: int, hole: Hole) -> Hole:
    shares_memory = hole.form is not Form.VALUE and hole.type.name in _SAME_BITS
    return replace(hole, type=SCALARS[_SAME_BITS[hole.type.name]]) if shares_memory else hole


def _as_integer(_: int, hole: Hole) -> Hole:
    return replace(hole, type=hole.type.underlying) if hole.form is Form.VALUE and isinstance(hole.type, Enum) else hole


def _object_changes(holes: Holes, fixed: int) -> Iterator[Change]:
    objects = [i for i, hole in enumerate(holes) if hole.form is Form.OBJECT and i >= fixed]
    subsets = [set(s) for n in range(1, len(objects) + 1) for s in itertools.combinations(objects[:6], n)]
    for form in (Form.POINTER, Form.MOVED, Form.POINTEE, Form.POINTEE_POINTER):
        for subset in [*subsets, set(objects)]:
            if form is Form.POINTER or all(isinstance(holes[i].type, Class) for i in subset):
                yield _in_form(form, lambda i, _, subset=subset: i in subset)  # type: ignore[misc]


def _families(holes: Holes, fixed: int) -> list[list[Change]]:
    """Ways to respell the arguments, best first. An attempt takes at most one from each family."""
    own_integers = sorted(
        {hole.type for hole in holes if _is_number(hole, "iu") and not hole.literal}, key=lambda t: (-t.size, t.name)
    )
    own_floats = sorted({hole.type for hole in holes if _is_number(hole, "f")}, key=lambda t: -t.size)
    return [
        [_in_form(Form.ELEMENT, lambda _, hole: hole.form is Form.VALUE and not hole.literal)],
        [
            _in_form(Form.SIZED, lambda _, hole: hole.form is Form.DATA),
            _in_form(Form.SPAN, lambda _, hole: hole.form is Form.DATA),
            lambda _, hole: replace(hole, form=Form.SPAN, const=True) if hole.form is Form.DATA else hole,
        ],
        list(_object_changes(holes, fixed)),
        [_with_same_bits],
        [
            *(_numbers_as(name, "iu") for name in (*(t.name for t in own_integers), *_INTEGERS)),
            _in_form(Form.ANY_ENUM, lambda _, hole: _is_number(hole, "iu")),
            *(_numbers_as(name, "iuf") for name in (*(t.name for t in own_floats), "double", "float")),
        ],
        [_numbers_as("double", "f"), _numbers_as("float", "f")],
        [_as_integer],
    ]


def _respellings(holes: Holes, fixed: int) -> Iterator[Holes]:
    def changed(start: Holes, families: Sequence[list[Change]]) -> Iterator[Holes]:
        if not families:
            yield start
            return
        for step in dict.fromkeys(tuple(change(*item) for item in enumerate(start)) for change in families[0]):
            if step != start:
                yield from changed(step, families[1:])

    families = _families(holes, fixed)
    for count in range(1, len(families) + 1):
        for chosen in itertools.combinations(families, count):
            yield from changed(holes, chosen)


def _narrowed(expression: Expression) -> dict[int, Scalar]:
    # A half converts to an integer through an operator, of which no compiler warns.
    holes = tuple(_numbers_as("float", "hH")(*item) for item in enumerate(expression.holes))
    if holes != expression.holes and probe.first_valid([widened := replace(expression, holes=holes)]):
        expression = widened
    floats = [i for i, hole in enumerate(expression.holes) if isinstance(hole.type, Scalar) and hole.type.kind == "f"]
    converted = probe.conversions(expression) if floats else {}
    return {i: converted[i] for i in floats if i in converted and converted[i].kind in "biu"}


def attempt(patterns: Sequence[str], holes: Holes, *, fixed: int = 0) -> Call | None:
    """The first pattern that is valid with the holes as given, or else as little respelled as can be.

    The first `fixed` holes are objects that the patterns need as they are.
    """
    return _attempt(tuple(patterns), holes, fixed, journal.generation())


@functools.lru_cache(maxsize=4096)  # Numba types each statement several times
def _attempt(patterns: tuple[str, ...], holes: Holes, fixed: int, generation: tuple[int, ...]) -> Call | None:
    spellings = itertools.chain([holes], itertools.islice(_respellings(holes, fixed), MOST_ATTEMPTS))
    candidates = (Expression(pattern, spelling) for spelling in spellings for pattern in patterns)
    # Most calls are valid as given. But a question to NVRTC costs the same whatever is in it.
    count = _BATCH if definitions.is_cuda(Expression(patterns[0], holes).unevaluated()) else len(patterns)
    invalid: set[Expression] = set()
    while not (found := probe.first_valid(batch) if (batch := list(itertools.islice(candidates, count))) else None):
        if not batch:
            return None
        invalid.update(batch)
        count = _BATCH
    expression, result = batch[found[0]], found[1]
    invalid.update(batch[: found[0]])
    for i, given in enumerate(holes):
        restored = replace(expression, holes=(*expression.holes[:i], given, *expression.holes[i + 1 :]))
        if restored != expression and restored not in invalid and (found := probe.first_valid([restored])):
            expression, result = restored, found[1]
    for i, target in _narrowed(expression).items():
        raise Refusal(
            f"a {holes[i].name} would be narrowed to {target.name} and lose its fraction. Convert it with int() first."
        )
    return Call(expression, result, holes)


def exactly(patterns: Sequence[str], holes: Holes = ()) -> Call | None:
    """The first pattern that is valid with the holes as given."""
    found = probe.first_valid([Expression(pattern, holes) for pattern in patterns])
    return found and Call(Expression(patterns[found[0]], holes), found[1], holes)
