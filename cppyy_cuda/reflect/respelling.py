"""Enumerates other ways to write a call's arguments, for where Python leaves their C++ types open.

cppyy passes a Python `int` to any integer parameter, an object to a pointer as well as to a reference, and so on, while
C++ wants one type for each argument. The placeholders of a call go in, and variants of them come out, those with the
fewest kinds of change first. `calls.py` takes the first that the compiler accepts.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cppyy_cuda.reflect.expressions import Form, Placeholder
from cppyy_cuda.reflect.session import session
from cppyy_cuda.reflect.types import SCALARS, Class, Enum, Pointer, Scalar

MOST_ATTEMPTS = 400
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

_BOUNDS = sorted({limit for bits in (7, 8, 15, 16, 31, 32, 63, 64) for limit in (-(2**bits), 2**bits - 1)}, key=abs)

Placeholders = tuple[Placeholder, ...]
Change = Callable[[int, Placeholder], Placeholder]


def bound_of(literal: int) -> int:
    """Gives a number that fits the same integer types, so that calls with like literals share their questions."""
    return next(bound for bound in _BOUNDS if min(bound, 0) <= literal <= max(bound, 0))


def fits(placeholder: Placeholder, ctype: Scalar) -> bool:
    """Says whether a type has room for a literal. A negative one may wrap round, as it does in C++."""
    if ctype.kind not in "iu":
        return True
    bits = 8 * ctype.size
    return -(2 ** (bits - 1)) <= placeholder.bound < 2 ** (bits - (ctype.kind == "i"))


def is_number(placeholder: Placeholder, kinds: str) -> bool:
    """Says whether a placeholder is a number by value, of one of these kinds of `Scalar`."""
    return placeholder.form is Form.VALUE and isinstance(placeholder.type, Scalar) and placeholder.type.kind in kinds


def numbers_as(name: str, kinds: str) -> Change:
    """Gives the change that passes each number of these kinds as the scalar type `name`, where it `fits`."""
    ctype = SCALARS[name]
    return lambda _, placeholder: (
        replace(placeholder, type=ctype) if is_number(placeholder, kinds) and fits(placeholder, ctype) else placeholder
    )


def _in_form(form: Form, applies: Callable[[int, Placeholder], bool]) -> Change:
    return lambda i, placeholder: replace(placeholder, form=form) if applies(i, placeholder) else placeholder


def _with_same_bits(_: int, placeholder: Placeholder) -> Placeholder:
    """Passes memory as another type of the same representation, such as `long long` for `long`."""
    shares_memory = placeholder.form is not Form.VALUE and placeholder.type.name in _SAME_BITS
    return replace(placeholder, type=SCALARS[_SAME_BITS[placeholder.type.name]]) if shares_memory else placeholder


def _as_integer(_: int, placeholder: Placeholder) -> Placeholder:
    return (
        replace(placeholder, type=placeholder.type.underlying)
        if placeholder.form is Form.VALUE and isinstance(placeholder.type, Enum)
        else placeholder
    )


def _object_changes(placeholders: Placeholders, fixed: int) -> Iterator[Change]:
    """Yields the changes that pass some of the objects by pointer, as rvalues, or as what they point to."""
    objects = [i for i, placeholder in enumerate(placeholders) if placeholder.form is Form.OBJECT and i >= fixed]
    subsets = [set(s) for n in range(1, len(objects) + 1) for s in itertools.combinations(objects[:6], n)]
    for form in (Form.POINTER, Form.MOVED, Form.POINTEE, Form.POINTEE_POINTER):
        for subset in [*subsets, set(objects)]:
            if form is Form.POINTER or all(isinstance(placeholders[i].type, Class) for i in subset):
                yield _in_form(form, lambda i, _, subset=subset: i in subset)  # type: ignore[misc]


def _families(placeholders: Placeholders, fixed: int) -> list[list[Change]]:
    """Gives the families of changes, each with its best first. A respelling takes at most one from each."""
    own_integers = sorted(
        {placeholder.type for placeholder in placeholders if is_number(placeholder, "iu") and not placeholder.literal},
        key=lambda t: (-t.size, t.name),
    )
    own_floats = sorted(
        {placeholder.type for placeholder in placeholders if is_number(placeholder, "f")}, key=lambda t: -t.size
    )
    return [
        [_in_form(Form.ELEMENT, lambda _, placeholder: placeholder.form is Form.VALUE and not placeholder.literal)],
        [
            _in_form(Form.SIZED, lambda _, placeholder: placeholder.form is Form.DATA),
            _in_form(Form.SPAN, lambda _, placeholder: placeholder.form is Form.DATA),
            lambda _, placeholder: (
                replace(placeholder, form=Form.SPAN, const=True) if placeholder.form is Form.DATA else placeholder
            ),
        ],
        list(_object_changes(placeholders, fixed)),
        [_with_same_bits],
        [
            *(numbers_as(name, "iu") for name in (*(t.name for t in own_integers), *_INTEGERS)),
            _in_form(
                Form.ANY_ENUM, lambda _, placeholder: is_number(placeholder, "iu") and fits(placeholder, SCALARS["int"])
            ),
            *(numbers_as(name, "iuf") for name in (*(t.name for t in own_floats), "double", "float")),
        ],
        [numbers_as("double", "f"), numbers_as("float", "f")],
        [_as_integer],
    ]


def _of_numbers_and_objects(placeholders: Placeholders, fixed: int) -> Iterator[Placeholders]:
    """Yields the respellings by one family, then those by two, and so on."""

    def changed(start: Placeholders, families: Sequence[list[Change]]) -> Iterator[Placeholders]:
        if not families:
            yield start
            return
        for step in dict.fromkeys(tuple(change(*item) for item in enumerate(start)) for change in families[0]):
            if step != start:
                yield from changed(step, families[1:])

    families = _families(placeholders, fixed)
    for count in range(1, len(families) + 1):
        for chosen in itertools.combinations(families, count):
            yield from changed(placeholders, chosen)


def _array_changes(is_cuda: bool) -> Iterator[Callable[[Placeholder], Placeholder]]:
    forms = [Form.VIEW, Form.CONVERTIBLE]
    if not is_cuda:
        forms.append(Form.VECTOR)
    elif any("mdspan" in chunk.source for chunk in session.cuda_chunks):
        forms.append(Form.MDSPAN)
    yield lambda placeholder: replace(placeholder, form=Form.WHOLE) if placeholder.extents else placeholder
    for form in forms:
        yield lambda placeholder, form=form: replace(placeholder, form=form) if placeholder.rank else placeholder  # type: ignore[misc]


def _text_changes(is_cuda: bool) -> Iterator[Callable[[Placeholder], Placeholder]]:
    yield lambda placeholder: replace(placeholder, form=Form.LETTER) if len(placeholder.text) == 1 else placeholder
    yield lambda placeholder: replace(placeholder, type=Pointer(SCALARS["char"]))
    for name in ("char", "wchar_t", "char16_t", "char32_t"):
        for form in (Form.TEXT,) if is_cuda else (Form.TEXT, Form.STRING):
            ctype = Pointer(SCALARS[name], const=True)
            yield lambda placeholder, form=form, ctype=ctype: replace(placeholder, form=form, type=ctype)  # type: ignore[misc]


def _of_arrays_and_text(placeholders: Placeholders, is_cuda: bool) -> Iterator[Placeholders]:
    """Yields each mixture of forms for the arrays and the string literals, the plainest first."""
    choices = []
    for placeholder in placeholders:
        changes: Iterator[Callable[[Placeholder], Placeholder]] = iter(())
        if placeholder.form in (Form.DATA, Form.VIEW):
            changes = _array_changes(is_cuda)
        elif placeholder.form is Form.TEXT:
            changes = _text_changes(is_cuda)
        choices.append(list(dict.fromkeys([placeholder, *(change(placeholder) for change in changes)])))
    # With many arrays, the mixtures would use up the attempts before all arrays have changed alike.
    for form in dict.fromkeys(other.form for choice in choices for other in choice[1:]):
        yield tuple(next((other for other in choice[1:] if other.form is form), choice[0]) for choice in choices)
    yield from itertools.islice(itertools.product(*choices), 1, MOST_ATTEMPTS // 2)


def respellings(placeholders: Placeholders, fixed: int, is_cuda: bool) -> Iterator[Placeholders]:
    """Yields other spellings of the arguments, best first, and at most twice `MOST_ATTEMPTS`.

    The first `fixed` placeholders are objects that stay as they are. With `is_cuda`, only types that `cudadef` code has
    are tried.
    """
    yield from itertools.islice(_of_numbers_and_objects(placeholders, fixed), MOST_ATTEMPTS)
    starts = list(dict.fromkeys(_of_arrays_and_text(placeholders, is_cuda)))
    in_turn = itertools.zip_longest(*(_of_numbers_and_objects(start, fixed) for start in starts))
    further = (spelling for spellings in in_turn for spelling in spellings if spelling)
    yield from itertools.islice(itertools.chain(starts, further), MOST_ATTEMPTS)
