"""Gives a library its portable branch, once the kernel is found to reach x86 code that the device cannot have.

A plan and what went wrong come in. If a file that is to blame tests the processor's macros, a new plan goes out in
which it sees fewer of them: first no instruction sets, and then no processor. Otherwise the result is None, and the
failure stands. The new plan keeps only the list of files, as all else was learned from text that will change.
"""

from collections.abc import Callable, Iterable, Set

from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.preprocess import processor_macros
from cppyy_cuda.frontend.preprocess.preprocessed_chunk import PreprocessedChunk
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.link.units import SelectedUnits
from cppyy_cuda.nvrtc import headers, symbols
from cppyy_cuda.rewrite import host_assembly
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing, Unit

_OF_X86 = ("__m64", "__m128", "__m256", "__m512", "_mm_", "_mm256_", "_mm512_", "__builtin_ia32_", "__builtin_cpu_")


def _lowering(
    plan: Plan, chunks: Iterable[PreprocessedChunk], is_to_blame: Callable[[Place, str], bool]
) -> Plan | None:
    """Lowers by one step the files of these chunks that are to blame, going by their places and their texts."""
    steps = (step for chunk in chunks for step in processor_macros.lower_levels(chunk, plan.levels))
    wanted = {place: level for place, text, level in steps if is_to_blame(place, text)}
    lower = {place: min(wanted.values()) for place in wanted}
    if lower.items() <= plan.levels.items():
        return None
    return Plan(
        sources=plan.sources,
        wanted=plan.wanted,
        levels={**plan.levels, **lower},
        tried_stops=plan.tried_stops,
        out_of_line=plan.out_of_line,
    )


def _is_of_x86(names: Set[str]) -> bool:
    reserved = {name for name in names if name.startswith("_")}
    is_intrinsic = any(name.startswith(_OF_X86) for name in reserved) or reserved & headers.x86_intrinsics()
    return bool(is_intrinsic or names & host_assembly.KEYWORDS)


def _wherever_it_is_chosen(
    plan: Plan, near: Iterable[PreprocessedChunk], far: Iterable[PreprocessedChunk]
) -> Plan | None:
    """x86 code is often under a macro that another header, or an earlier chunk, has made of the processor's."""
    return _lowering(plan, near, lambda *_: True) or _lowering(plan, far, lambda *_: True)


def for_uncompilable(
    plan: Plan, unit: Unit, missing: Missing, selected: SelectedUnits, *, may_stop: bool
) -> Plan | None:
    """Handles a reached function that cannot be compiled.

    With `may_stop`, the kernel compiles either way, so nothing would show that the other branch was taken in vain. It
    is then taken only for what is plainly x86 code.
    """
    declaration = missing.declaration
    chunks = [chunk for chunk in unit.chunks if chunk.file is declaration.file]
    place = missing.place or declaration.place
    if _is_of_x86(declaration.identifiers | lexer.identifiers(f"{missing.reason} {unit.line_at(place)}")):
        chunks = [chunk for chunk in unit.chunks if chunk.file.lines_at(place)] or chunks
        return _wherever_it_is_chosen(plan, chunks, selected.journal if unit.from_cling else ())
    return None if may_stop else _lowering(plan, chunks, lambda start, _: start.file == place.file)


def for_rejection(plan: Plan, rejection: Rejected, selected: SelectedUnits) -> Plan | None:
    """Handles a unit that does not compile at all, as when a call instantiates a template that has intrinsics.

    The last error may only follow from what was removed for an earlier one, so the log of all passes counts.
    """
    missing, error = rejection.missing, rejection.error
    places = [missing.place or missing.declaration.place] if missing else error.places if error else []
    written = [Place(place.file.rstrip(" "), place.line) for place in places]
    chunks = [c for unit in selected.units for c in unit.chunks if any(map(c.file.lines_at, written))]
    lines = [rejection.log, *(chunk.line_at(place) for chunk in chunks for place in written)]
    if _is_of_x86(lexer.identifiers(" ".join(lines))):
        return _wherever_it_is_chosen(plan, chunks, selected.journal)
    return _lowering(plan, chunks, lambda start, _: any(start.file == place.file for place in written))


def for_undefined(plan: Plan, undefined: Iterable[str], selected: SelectedUnits) -> Plan | None:
    """Handles functions that have no source, as the host may have them from a file of assembly."""
    names = {symbols.base_name(symbol) for symbol in undefined if not symbols.is_standard(symbol)}
    chunks = [chunk for unit in selected.units for chunk in unit.chunks if names & chunk.identifiers]
    return _lowering(plan, chunks, lambda _, text: any(name in text for name in names))
