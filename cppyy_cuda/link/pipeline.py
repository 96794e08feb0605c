"""The stages that take a kernel from its needs to a checked program, and the PTX passes, each in order.

What C++ a kernel needs is not known until it is linked, as only the compiler knows which overloads, instantiations and
virtual functions are used. So the pipeline iterates to a fixed point over a `Plan`, which only grows. Each round has
these stages:

1. Select: the plan gives the translation units (units.py).
2. Compile: NVRTC compiles each unit that has changed (rewrite/ and cuda_cpp/).
3. Link: the objects and the compiled Python become PTX, which goes through `PASSES_AFTER_LINK`. If inlining would
   make that too large, the plan first keeps some functions out of line (inlining.py).
4. Resolve calls: each symbol that is plainly needed and undefined is added to the plan (resolution.py).
5. Analyse: the points-to analysis finds the kernel's effects (analysis/).
6. Resolve the rest: the effects tell which virtual functions, and which types behind pointers, are needed too.

If stage 3, 4 or 6 changes the plan, the next round begins. Otherwise the last stages follow, once:

7. Place: each instance among the arguments is shared or copied, which may take one more link (placement.py).
8. Check: the kernel is refused if it writes shared state, reaches what is undefined, and so on (checks.py). One
   refusal has all the obstacles (advice.py).
9. Assemble: the PTX goes through `PASSES_AFTER_CHECKS` and `PASSES_FOR_THE_ASSEMBLER`, and becomes a `Program`
   (assembly.py).

One more pass, passes/address_checks.py, runs on the finished program if a launch asks for it.

`link_cached` is the short way for C++ that the disk cache has: stages 3, 5, 7 and 9.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

from cppyy_cuda import dump
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp.cuda_unit import CompiledCuda, CudaUnit, compile_cuda
from cppyy_cuda.errors import CompileError
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import (
    advice,
    assembly,
    checks,
    cuts,
    cyclic_constants,
    inlining,
    long_double,
    object_checks,
    overruns,
    per_thread_names,
    placement,
    resolution,
    sharing,
    units,
    write_sites,
)
from cppyy_cuda.link.analysis import critical_sections, points_to
from cppyy_cuda.link.analysis.effects import Effects
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.linked import Analysed, Linked
from cppyy_cuda.link.obstacles import Cause, Obstacle
from cppyy_cuda.link.passes import (
    clusters,
    dead_frames,
    dead_virtuals,
    error_paths,
    growth,
    heap,
    host_code,
    indirect,
    per_thread,
    stack,
    stop_definitions,
    thread_copies,
    varying_memory,
    write_barriers,
)
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.link.program import Parts, Program
from cppyy_cuda.link.units import CompiledUnits, SelectedUnits
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite.generated import AddressTable
from cppyy_cuda.rewrite.translation import Rejected, Translation, translate
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.workers import Overrun

MOST_FILES_IN_A_CHAIN = 40
MOST_ROUNDS = 200


class PtxPass(NamedTuple):
    """A function from PTX to PTX, with the name that the log and the dump give it.

    A kernel with files in `link=` is finally linked from its objects, and edits to its PTX would be lost. So it gets
    only the passes that are `optional`, which do not change what the code means.
    """

    name: str
    run: Callable[[PtxCode, PassContext], PtxCode]
    optional: bool = False


PASSES_AFTER_LINK = (
    PtxPass("remove-dead-frames", dead_frames.remove, optional=True),
    PtxPass("stop-at-host-code", host_code.replace_by_stops),
    PtxPass("cut-error-paths", error_paths.cut),
    PtxPass("check-stack-depth", stack.insert_checks),
    PtxPass("define-stops", stop_definitions.append),  # This follows every pass here that makes a stop.
)
PASSES_AFTER_CHECKS = (
    PtxPass("insert-write-barriers", write_barriers.insert),  # This needs the very text that was analysed.
    PtxPass("stop-at-shared-insertions", growth.forbid),
    PtxPass("remove-dead-virtuals", dead_virtuals.remove),
    PtxPass("load-captured-addresses", indirect.load_addresses),
    PtxPass("copy-per-thread-objects", thread_copies.make_copies),
    PtxPass("copy-per-thread-variables", per_thread.give_copies),
    PtxPass("give-own-heaps", heap.give_own_heaps),  # This follows every pass that allocates or makes a stop.
    PtxPass("declare-clusters", clusters.declare),
)
# These work around faults in the assembling of PTX. Their edits do not count as such, so under LTO a kernel that needs
# no others is still linked from its objects, as one whole program.
PASSES_FOR_THE_ASSEMBLER = (PtxPass("mark-varying-memory", varying_memory.mark),)


def compile_and_link(kernel: Kernel, target: Target) -> tuple[Parts, Program]:
    """Runs all the stages, and gives the parts for the disk cache and the program. Raises `CompileError` to refuse."""
    if dump.is_on():
        dump.write("calls.cu", "".join(f"{shim.device_source}\n" for shim in kernel.needs_of(Shim)))
    with ThreadPoolExecutor(1) as pool:
        return _in_stages(kernel, target, long_double.PrecisionCheck(pool))


def _in_stages(kernel: Kernel, target: Target, precision: long_double.PrecisionCheck) -> tuple[Parts, Program]:
    known = _KnownObstacles()
    try:
        plan, analysed, explainer = _to_a_fixed_point(kernel, target, known, precision)
    except CompileError:
        if not known.refusal:
            raise
        raise known.refusal() from None  # The later rounds only looked for what else is in the way.
    is_own = _is_own_in(plan, explainer.compiled)
    obstacles = [*known.in_set_up, *_lost_writes(analysed, explainer, is_own)]
    if not obstacles and not known.refusal:
        analysed = _place(analysed, is_own)
    with dump.stage("check"):
        parts = checks.run(plan, analysed, explainer, obstacles, precision)
    return parts, _assemble(analysed, parts)


@dataclass
class _KnownObstacles:
    """What the rounds have found to be in the way before their end. They go on, so that one refusal can say all."""

    refusal: Callable[[], CompileError] | None = None  # This gives the error for the functions that are missing.
    in_set_up: list[Obstacle] = field(default_factory=list)  # These were found before the plan had `tried_stops`.

    def note(self, names: Set[str], plan: Plan, linked: Linked, explainer: Explainer) -> list[str]:
        """Records that these functions are missing, and gives the set-up functions to go on without, if any.

        That is tried only for a large program, where it spares the links and the analysis of what will be cut out.
        """
        if not names and not plan.tried_stops:
            self.refusal = None
        if not names or plan.tried_stops:
            return []
        obstacles = partial(checks.missing_code, names, linked, explainer)
        self.refusal = lambda: checks.refusal(obstacles(), plan, linked, explainer)
        if set_up := [] if linked.is_small else cuts.choose(explainer, names).set_up:
            self.in_set_up = [replace(obstacle, goals=frozenset()) for obstacle in obstacles()]
        return set_up


def _first_plan(kernel: Kernel, target: Target, tried_stops: Sequence[str] = ()) -> Plan:
    plan = Plan(tried_stops=tuple(tried_stops))
    return resolution.with_c_files(plan, units.select(kernel, plan, target), target.arch) if session.sources else plan


def _to_a_fixed_point(
    kernel: Kernel, target: Target, known: _KnownObstacles, precision: long_double.PrecisionCheck
) -> tuple[Plan, Analysed, Explainer]:
    """Runs stages 1 to 6 until the plan stays the same."""
    plan, compiled, linked, analysed, chain_length = _first_plan(kernel, target), None, None, None, 0
    weighed: Sequence[bytes] = ()
    for number in range(1, MOST_ROUNDS + 1):
        dump.log.debug("round %d", number)
        selected = _select(kernel, plan, target, number)
        if number == 1:
            heap.expect(selected.units, target)
        try:
            compiled = _compile(selected, target, earlier=compiled)
        except Rejected as rejection:
            plan = _noting_growth(plan, resolution.after_rejection(plan, rejection, Explainer(kernel, selected)))
            continue
        explainer = Explainer(kernel, selected, compiled)
        link = cache(partial(_link, kernel, compiled.objects, target, plan.stopped, earlier=linked))
        try:
            if target.lto and inlining.is_due(compiled.objects, weighed):
                unoptimised = inlining.unoptimised(kernel, weighed := compiled.objects)
                if (wider := inlining.widened(plan, kernel, selected.units, unoptimised, link)) != plan:
                    plan = _noting_growth(plan, wider)
                    continue
                if not any(symbol.is_function for symbol in unoptimised.undefined([kernel.entry])):
                    precision.begin(explainer, unoptimised)
            linked = link()
        except Overrun as overrun:
            raise advice.refusal(overruns.of_link(overrun, explainer), explainer) from None
        except CompileError as error:
            raise cyclic_constants.refusal(error, explainer) or error from None
        with dump.stage("resolve calls"):
            wider = resolution.resolve_calls(plan, linked, explainer)
        if set_up := known.note(resolution.surely_missing(plan, wider, linked, compiled), plan, linked, explainer):
            dump.log.debug("the kernel is refused, and is tried without %s", set_up)
            plan, weighed = _first_plan(kernel, target, set_up), ()
            continue
        if wider == plan:
            table, is_own = selected.transferred.address_table, _is_own_in(plan, compiled)
            analysed = _analyse(linked, plan.schemas, table, compiled.has_unmarked_code, is_own, earlier=analysed)
            with dump.stage("resolve the rest"):
                wider = resolution.resolve_with_effects(plan, analysed, explainer)
            if wider == plan:
                return plan, analysed, explainer
        # Each link shows one more level of calls into C++ files. Calls into C files are followed by name, with no link.
        chain_length += any(not source.is_c for source in wider.sources[len(plan.sources) :])
        if chain_length > MOST_FILES_IN_A_CHAIN:
            raise CompileError(
                f"The kernel's calls go through more than {MOST_FILES_IN_A_CHAIN} C++ source files in a row, "
                f"up to {wider.sources[-1].path}."
            )
        plan = _noting_growth(plan, wider)
    raise CompileError(f"The kernel still needs more code or variables after the limit of {MOST_ROUNDS} links.")


def link_cached(kernel: Kernel, target: Target, parts: Parts) -> Program | None:
    """Links a kernel with parts from the disk cache, or gives None if they have to be compiled and checked again."""
    linked = _link(kernel, parts.objects, target, parts.stopped, is_quick=parts.is_small)
    schemas = {
        symbol: mirror.schema(pointer_maps) for symbol, mirror in linked.mirrors(parts.variables.mirrors).items()
    }
    is_own = partial(_is_own, parts.variables.mirrors, parts.variables.per_thread.__contains__)
    analysed = _place(
        _analyse(linked, schemas, parts.transferred.address_table, parts.has_unmarked_code, is_own), is_own
    )
    return _assemble(analysed, parts) if checks.are_settled_by(parts, analysed) else None


def _select(kernel: Kernel, plan: Plan, target: Target, round_number: int) -> SelectedUnits:
    with dump.stage("select"):
        selected = units.select(kernel, plan, target)
    dump.log.debug("units: %s", [unit.name for unit in selected.units] + ["cudadef"] * len(selected.cuda_units))
    for unit in selected.units if dump.is_on() else ():
        text = "".join(chunk.file.text for chunk in unit.chunks)
        dump.write(f"round-{round_number}-{unit.name}-preprocessed.ii", text, "latin-1")
    return selected


def _compile(selected: SelectedUnits, target: Target, earlier: CompiledUnits | None) -> CompiledUnits:
    """Compiles the units side by side. Raises `Rejected` for an error that no repair gets round."""
    known = {translation.unit.label: translation for translation in earlier.translations} if earlier else {}

    def compile_unit(unit: Unit) -> Translation:
        return translate(unit, target, known.get(unit.label), is_alone=len(selected.units) == 1)

    with dump.stage("compile"), ThreadPoolExecutor(os.cpu_count()) as pool:
        each = pool.map if len(selected.units) > 1 else map
        translations = each(dump.for_other_threads(compile_unit), selected.units)
        cuda = earlier.cuda if earlier else [_compile_cuda(unit, target) for unit in selected.cuda_units]
        return CompiledUnits(tuple(translations), tuple(cuda))


def _compile_cuda(unit: CudaUnit, target: Target) -> CompiledCuda:
    if dump.is_on():
        dump.write("cudadef.cu", unit.library.source + unit.tail)
    return compile_cuda(unit, target)


def _link(
    kernel: Kernel,
    objects: tuple[bytes, ...],
    target: Target,
    stopped: Mapping[str, Stop],
    *,
    in_place: frozenset[str] | None = None,
    earlier: Linked | None = None,
    is_quick: bool = False,
) -> Linked:
    """Links, and runs the passes that follow. What an `earlier` link has done with the same input is kept."""
    in_place = placement.first(kernel.arguments).in_place if in_place is None else in_place
    if earlier and earlier.objects == objects:
        if earlier.stopped == stopped:
            return earlier
        switches, from_linker = earlier.switches, earlier.from_linker
    else:
        with dump.stage("link"):
            switches = placement.switches(kernel.arguments, in_place, target)
            from_linker = PtxCode(tuple(kernel.link([*objects, *switches], is_quick, target.link_options)))
        _dump_ptx("linked", from_linker)
    code = _run_passes(PASSES_AFTER_LINK, from_linker, PassContext(kernel, target, stopped))
    return Linked(kernel, objects, target, stopped, in_place, switches, from_linker, code)


def _run_passes(passes: Sequence[PtxPass], code: PtxCode, context: PassContext) -> PtxCode:
    for ptx_pass in passes:
        if context.kernel.has_other_code and not ptx_pass.optional:
            dump.log.debug("pass %s is left out, as the kernel has files in link=", ptx_pass.name)
            continue
        with dump.stage(f"pass {ptx_pass.name}"):
            before, code = code, ptx_pass.run(code, context)
        if code is not before:
            dump.log.debug("pass %s changed the code; new stops: %s", ptx_pass.name, sorted(code.stops - before.stops))
        _dump_ptx(f"after-{ptx_pass.name}", code)
    return code


def _dump_ptx(name: str, code: PtxCode) -> None:
    for number, text in enumerate(code.texts):
        dump.write(f"{name}-part-{number + 1}.ptx" if number else f"{name}.ptx", text, "latin-1")


def _analyse(
    linked: Linked,
    schemas: Mapping[str, Schema],
    address_table: AddressTable,
    has_unmarked_code: bool,
    is_own: Callable[[str], bool],
    earlier: Analysed | None = None,
) -> Analysed:
    """`schemas` are those of the mirrors, and `is_own` says whether the variable of a symbol is `per_thread`.

    The analysis is slow, so an `earlier` one of the same input is kept.
    """
    if earlier and earlier.linked is linked and (earlier.schemas, earlier.address_table) == (schemas, address_table):
        return earlier
    kernel, effects = linked.kernel, Effects()
    if kernel.arguments or linked.has_variables or linked.allocates or critical_sections.has_locks(linked.module):
        with dump.stage("points-to analysis"):
            allowances = _allowances(linked, is_own)
            effects = points_to.analyse(
                linked.module,
                kernel.entry,
                kernel.arguments,
                schemas,
                address_table,
                allowances,
                has_unmarked_code=has_unmarked_code,
            )
    if dump.is_on() or dump.log.isEnabledFor(logging.DEBUG):
        dump.log.debug("effects:\n%s", description := effects.describe())
        dump.write("effects.txt", description + "\n")
    return Analysed(
        linked, schemas, address_table, has_unmarked_code, effects, placement.best(kernel.arguments, effects)
    )


def _analyse_again(linked: Linked, first: Analysed, is_own: Callable[[str], bool]) -> Analysed:
    """Analyses another link of the same C++."""
    return _analyse(linked, first.schemas, first.address_table, first.has_unmarked_code, is_own)


def _is_own(mirrors: Mapping[str, Mirror], is_selected: Callable[[str], bool], symbol: str) -> bool:
    """Says whether each thread may have its own copy of a variable, as it is `thread_local` or the setting names it."""
    return bool(symbol in mirrors and mirrors[symbol].on_host.thread) or is_selected(symbol)


def _is_own_in(plan: Plan, compiled: CompiledUnits) -> Callable[[str], bool]:
    return partial(_is_own, plan.mirrors, partial(per_thread_names.select, translations=compiled.translations))


def _allowances(linked: Linked, is_own: Callable[[str], bool]) -> points_to.Allowances:
    kernel = linked.kernel
    of_instances = {argument.name: argument.schema.is_per_thread for argument in kernel.arguments} | {
        symbol: mirror.is_per_thread for symbol, mirror in kernel.captured.items()
    }

    return points_to.Allowances(
        doomed=error_paths.doomed_stores(linked.code, kernel.entry),
        is_own=cache(lambda root: of_instances[root] if root in of_instances else is_own(root)),
        stops_insertions=not kernel.has_other_code,  # That takes a pass.
    )


def _lost_writes(analysed: Analysed, explainer: Explainer, is_own: Callable[[str], bool]) -> Iterator[Obstacle]:
    """Gives an obstacle for each read-only instance that the kernel changes.

    LTO leaves no line information. So to show where, the C++ is compiled without LTO, and analysed once more.
    """
    linked = analysed.linked
    if lost := list(sharing.lost_writes(analysed)):
        objects = _compile(explainer.selected, replace(linked.target, lto=False, lineinfo=True), earlier=None).objects
        code = PtxCode(
            (
                *linked.kernel.link(linked.switches, False, linked.target.link_options),
                *(text.decode("latin-1") for text in objects),
            )
        )
        effects = _analyse_again(replace(linked, code=code), analysed, is_own).effects
        for root, sentence in lost:
            obstacle = Obstacle(Cause.LOST_WRITE, sentence, advice=object_checks.REMEDIES)
            yield explainer.at_one_of(write_sites.of(root, code, effects), obstacle)


def _place(analysed: Analysed, is_own: Callable[[str], bool], pinned: frozenset[str] = frozenset()) -> Analysed:
    """Links again if the analysis has chosen other places for the arguments than they had in the first link.

    If that link shows a write behind a copied argument, the argument is `pinned` in place, and all are placed anew.
    """
    linked, chosen, arguments = analysed.linked, analysed.placement, analysed.linked.kernel.arguments
    dump.log.debug("arguments that stay in device memory: %s", sorted(chosen.in_place))
    if chosen.in_place == linked.in_place:
        return analysed
    linked = _link(
        linked.kernel, linked.objects, linked.target, linked.stopped, in_place=chosen.in_place, is_quick=linked.is_small
    )
    again = _analyse_again(linked, analysed, is_own)
    if (wider := pinned | placement.to_be_pinned(arguments, chosen, again.effects)) != pinned:
        return _place(replace(analysed, placement=placement.best(arguments, analysed.effects, wider)), is_own, wider)
    # Writes to an argument no longer show once each thread has a copy, so the first analysis's placement stands.
    return replace(again, placement=chosen)


def _assemble(analysed: Analysed, parts: Parts) -> Program:
    linked = analysed.linked
    with dump.stage("assemble"):
        sizes = assembly.per_thread_sizes(analysed, parts)
        context = PassContext(
            linked.kernel,
            linked.target,
            linked.stopped,
            sizes,
            analysed.indirect,
            planned=analysed.planned(parts.variables),
            shared_insertions=frozenset(analysed.effects.shared_insertions),
            live=analysed.effects.live,
            publishing=analysed.effects.publishing,
        )
        code = _run_passes(PASSES_AFTER_CHECKS, linked.code, context)
        program = assembly.program(analysed, parts, code)
        return replace(program, ptx=_run_passes(PASSES_FOR_THE_ASSEMBLER, code, context).texts)


def _noting_growth(plan: Plan, wider: Plan) -> Plan:
    if dump.log.isEnabledFor(logging.DEBUG):
        dump.log.debug("the plan gains %s", wider.describe_growth(plan))
    return wider
