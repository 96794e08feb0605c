"""Decides what to do about each of NVRTC's errors, so that the rest of a unit compiles.

The errors of one pass come in, and the repairs for the next go out. Each error is traced to the declaration that it is
in. A repair that keeps the meaning is tried first. Failing that, a function is stubbed, and if the error is still there
after that, or is in anything else, the declaration is removed. Repairs only accumulate, so the passes reach a fixed
point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import Declaration, DerivedClass, Kind, VariableDefinition
from cppyy_cuda.nvrtc.diagnostics import Diagnostic, MessageKind
from cppyy_cuda.rewrite import error_locations, variables
from cppyy_cuda.rewrite.error_locations import LinePart
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.rewrite.workarounds import bases
from cppyy_cuda.rewrite.workarounds.interface import Gap


@dataclass(frozen=True)
class Repairs:
    """All that the passes so far have learned about a unit. `render` applies it."""

    stubbed: dict[Declaration, Missing] = field(default_factory=dict)  # These functions lose their bodies.
    removed: dict[Declaration, Missing] = field(default_factory=dict)  # Not even the declaration of these can stay.
    built_at_run_time: set[VariableDefinition] = field(default_factory=set)  # These have no constant initialiser.
    without_asserts: set[Declaration] = field(default_factory=set)  # Their `assert`s are dropped.
    with_void_throws: set[Declaration] = field(default_factory=set)  # See `as_void` in `exceptions.rewrite`.
    gaps: dict[DerivedClass, tuple[Gap, ...]] = field(default_factory=dict)  # See `workarounds.bases` for these two.
    tail_padding: dict[Declaration, int] = field(default_factory=dict)
    told_apart: set[Place] = field(default_factory=set)  # These lines have several declarations: see `error_locations`.

    def copy(self) -> "Repairs":
        """Gives a copy whose members can be added to without changing this one."""
        return replace(self, **{part.name: getattr(self, part.name).copy() for part in fields(self)})


def after(errors: Sequence[Diagnostic], unit: Unit, before: Repairs) -> Repairs:
    """Gives the repairs for the next pass: `before`, and one more for each error that allows one.

    The result equals `before` if nothing can be done, which ends the passes.
    """
    repairs = before.copy()
    # A filled tail moves what follows it, so the gaps are only known afterwards.
    about_tails = [error for error in errors if bases.tail_in(error, unit)]
    for error in about_tails[:1] or errors:
        if reported := bases.gap_in(error, unit):
            derived, gap = reported
            if gap.can_be_filled and gap.base not in [known.base for known in before.gaps.get(derived, ())]:
                repairs.gaps[derived] = (*before.gaps.get(derived, ()), gap)
                continue
            error = replace(error, message=bases.misplaced(derived.name))
        elif tail := bases.tail_in(error, unit):
            if tail.definitions and tail.definitions[0] not in before.tail_padding:
                repairs.tail_padding.update(dict.fromkeys(tail.definitions, tail.size))
                continue
            error = replace(error, message=bases.misplaced(f"a class derived from {tail.name}"))
        located = [(place, error_locations.locate(unit.files, place)) for place in error.places]
        shared = {Place(place.file.rstrip(" "), place.line) for place, parts in located if len(parts) > 1}
        if shared - before.told_apart:
            repairs.told_apart.update(shared)
        else:
            around = [(place, parts[0]) for place, parts in located if parts]
            if around and not _try_an_equivalent(error, *around[0], unit, before, repairs):
                _give_up_a_declaration(error, around, unit, before, repairs)
    return repairs


def _try_an_equivalent(
    error: Diagnostic, place: Place, part: LinePart, unit: Unit, before: Repairs, repairs: Repairs
) -> bool:
    """Adds to `repairs` one that keeps the code's meaning, if any is left to try, and says whether it did."""
    declaration = part.declaration
    if place is error.places[0] and error.kind is MessageKind.DYNAMIC_INITIALISATION:
        candidates = declaration.statics or declaration.file.declarations_in(part.start, part.end)
        here = [
            v for v in candidates if isinstance(v, VariableDefinition) and v.start < part.end and part.start < v.end
        ]
        if fresh := {v for v in here if v not in before.built_at_run_time and not variables.says(v, "constexpr")}:
            repairs.built_at_run_time.update(fresh)
            return True
    is_throw_beside_void = "void" in error.quoted and any("cppyy_cuda::Never" in ctype for ctype in error.quoted)
    if is_throw_beside_void and declaration not in before.with_void_throws:
        repairs.with_void_throws.add(declaration)
        return True
    # Cling skipped its assertions, so one may use names that exist only without NDEBUG.
    if unit.from_cling and "CPPYY_CUDA_ASSERT" in part.text and declaration not in before.without_asserts:
        repairs.without_asserts.add(declaration)
        return True
    return False


def _give_up_a_declaration(
    error: Diagnostic, around: list[tuple[Place, LinePart]], unit: Unit, before: Repairs, repairs: Repairs
) -> None:
    """Stubs or removes the declaration that is to blame for an error. A variable is first built at run time.

    `around` has each of the error's places that is in a declaration, from the innermost to the outermost point of
    instantiation.
    """
    place, first = around[0]
    # A template may be sound for other arguments, so the plain code that instantiated it takes the blame.
    plain = [part.declaration for _, part in around if not part.declaration.templated]
    if not plain and error.places[-1].file.startswith("<call"):
        return
    culprit = plain[-1] if plain else first.declaration
    own_place = next((at for at, _ in around if unit.line_at(at)), place)
    missing = Missing(culprit, error.message, Place(own_place.file.rstrip(" "), own_place.line))
    if culprit.kind == Kind.FUNCTION and culprit not in before.stubbed:
        repairs.stubbed.setdefault(culprit, missing)
    elif isinstance(culprit, VariableDefinition) and culprit not in before.built_at_run_time:
        repairs.built_at_run_time.add(culprit)
    else:
        repairs.removed.setdefault(culprit, before.stubbed.get(culprit, missing))
