"""What to do about each of NVRTC's errors, so that the rest of a unit compiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import Declaration, DerivedClass, Kind, VariableDefinition
from cppyy_cuda.nvrtc.diagnostics import Diagnostic
from cppyy_cuda.rewrite import error_locations, variables
from cppyy_cuda.rewrite.error_locations import Spot
from cppyy_cuda.rewrite.unit import Missing, Unit
from cppyy_cuda.rewrite.workarounds import bases


@dataclass(frozen=True)
class Repairs:
    broken: dict[Declaration, Missing] = field(default_factory=dict)  # These functions lose their bodies.
    lost: dict[Declaration, Missing] = field(default_factory=dict)  # Not even the declaration of these can stay.
    built_at_run_time: set[VariableDefinition] = field(default_factory=set)
    without_asserts: set[Declaration] = field(default_factory=set)
    with_void_throws: set[Declaration] = field(default_factory=set)
    gaps: dict[DerivedClass, tuple[bases.Gap, ...]] = field(default_factory=dict)
    tails: dict[Declaration, int] = field(default_factory=dict)
    told_apart: set[Place] = field(default_factory=set)

    def copy(self) -> "Repairs":
        return replace(self, **{part.name: getattr(self, part.name).copy() for part in fields(self)})


def after(errors: Sequence[Diagnostic], unit: Unit, before: Repairs) -> Repairs:
    """Gives the repairs for the next pass. They are the same as `before` if nothing can be done."""
    repairs = before.copy()
    # A filled tail moves what follows it, so the gaps are only known afterwards.
    tails = [error for error in errors if bases.tail_in(error.message, ())]
    for error in tails[:1] or errors:
        if gap := bases.gap_in(error.message, unit.files[1:]):
            derived, found = gap
            if found.is_mendable and found.base not in [known.base for known in before.gaps.get(derived, ())]:
                repairs.gaps[derived] = (*before.gaps.get(derived, ()), found)
                continue
            error = replace(error, message=bases.misplaced(derived.name))
        if tail := bases.tail_in(error.message, unit.files[1:]):
            name, definitions, size = tail
            if definitions and definitions[0] not in before.tails:
                repairs.tails.update(dict.fromkeys(definitions, size))
                continue
            error = replace(error, message=bases.misplaced(f"a class derived from {name}"))
        located = [(place, error_locations.locate(unit.files, place)) for place in error.places]
        shared = {Place(place.file.rstrip(" "), place.line) for place, spots in located if len(spots) > 1}
        if shared - before.told_apart:
            repairs.told_apart.update(shared)
        else:
            around = [(place, spots[0]) for place, spots in located if spots]
            if around and not _cure(error, *around[0], unit, before, repairs):
                _set_aside(error, around, unit, before, repairs)
    return repairs


def _cure(error: Diagnostic, place: Place, spot: Spot, unit: Unit, before: Repairs, repairs: Repairs) -> bool:
    """Tries what leaves the meaning as it is. Says whether there was something to try."""
    found = spot.declaration
    if place is error.places[0] and "dynamic initialization" in error.message:
        candidates = found.statics or found.file.declarations_in(spot.start, spot.end)
        here = [
            v for v in candidates if isinstance(v, VariableDefinition) and v.start < spot.end and spot.start < v.end
        ]
        if fresh := {v for v in here if v not in before.built_at_run_time and not variables.says(v, "constexpr")}:
            repairs.built_at_run_time.update(fresh)
            return True
    if '"void"' in error.message and "cppyy_cuda::Never" in error.message and found not in before.with_void_throws:
        repairs.with_void_throws.add(found)
        return True
    # Cling skipped its assertions, so one may use names that exist only without NDEBUG.
    if unit.from_cling and "CPPYY_CUDA_ASSERT" in spot.text and found not in before.without_asserts:
        repairs.without_asserts.add(found)
        return True
    return False


def _set_aside(
    error: Diagnostic, around: list[tuple[Place, Spot]], unit: Unit, before: Repairs, repairs: Repairs
) -> None:
    """`around` has each of the error's places that is in a declaration."""
    place, first = around[0]
    # A template may be sound for other arguments, so the plain code that instantiated it takes the blame.
    plain = [spot.declaration for _, spot in around if not spot.declaration.templated]
    if not plain and error.places[-1].file.startswith("<call"):
        return
    culprit = plain[-1] if plain else first.declaration
    own_place = next((at for at, _ in around if unit.line_at(at)), place)
    missing = Missing(culprit, error.message, Place(own_place.file.rstrip(" "), own_place.line))
    if culprit.kind == Kind.FUNCTION and culprit not in before.broken:
        repairs.broken.setdefault(culprit, missing)
    elif isinstance(culprit, VariableDefinition) and culprit not in before.built_at_run_time:
        repairs.built_at_run_time.add(culprit)
    else:
        repairs.lost.setdefault(culprit, before.broken.get(culprit, missing))
