"""A kernel's route from its needs to checked device code.

The linked PTX is the judge of what the kernel reaches: whatever it leaves undefined is then added, mirrored or refused.
"""

import os
from concurrent.futures import ThreadPoolExecutor

from cppyy_cuda.cuda_cpp.cuda_unit import compile_cuda
from cppyy_cuda.errors import CompileError
from cppyy_cuda.libraries import sources
from cppyy_cuda.link import checks, units
from cppyy_cuda.link import plan as planning
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.needs import CallSite
from cppyy_cuda.link.stages import Kernel, Linked, Parts, Program
from cppyy_cuda.link.units import CompiledUnits, DraftUnit
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.rewrite.translation import Rejected, translate

MOST_FILES_IN_A_CHAIN = 40
MOST_ROUNDS = 200


def compile_and_link(kernel: Kernel, target: Target) -> tuple[Parts, Program]:
    plan, compiled, linked = planning.Plan(), None, None
    if sources.added:
        plan = planning.foresee(plan, units.draw_up(kernel, plan, target), target.arch)
    chain_length = 0
    for _ in range(MOST_ROUNDS):
        draft = units.draw_up(kernel, plan, target)
        try:
            compiled = _compile(draft, target, earlier=compiled)
        except Rejected as rejection:
            plan = planning.after_rejection(plan, rejection, Explainer(kernel.needs_of(CallSite), draft))
            continue
        linked = _link(kernel, compiled, plan, target, earlier=linked)
        explainer = Explainer(kernel.needs_of(CallSite), draft, compiled)
        wider = planning.widen(plan, draft, compiled, linked, explainer)
        if wider == plan:
            linked = linked.placed(linked.effects(plan.schemas, draft.crossing.address_table))
            parts = checks.judge(plan, draft, compiled, linked, explainer)
            return parts, linked.program(parts, plan.schemas)
        # Each link shows one more level of calls into C++ files. Calls into C files are followed by name, with no link.
        chain_length += any(not source.is_c for source in wider.sources[len(plan.sources) :])
        if chain_length > MOST_FILES_IN_A_CHAIN:
            raise CompileError(
                f"The kernel's calls go through more than {MOST_FILES_IN_A_CHAIN} C++ source files in a row, "
                f"up to {wider.sources[-1].path}."
            )
        plan = wider
    raise CompileError(f"The kernel still needs more code or variables after the limit of {MOST_ROUNDS} links.")


def _compile(draft: DraftUnit, target: Target, earlier: CompiledUnits | None) -> CompiledUnits:
    known = {translation.unit.label: translation for translation in earlier.translations} if earlier else {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        each = pool.map if len(draft.units) > 1 else map
        translations = each(lambda unit: translate(unit, target, known.get(unit.label)), draft.units)
        cuda = earlier.cuda if earlier else [compile_cuda(unit, target) for unit in draft.cuda_units]
        return CompiledUnits(tuple(translations), tuple(cuda))


def _link(
    kernel: Kernel, compiled: CompiledUnits, plan: planning.Plan, target: Target, earlier: Linked | None
) -> Linked:
    if earlier and (earlier.objects, earlier.stopped) == (compiled.objects, plan.stopped):
        return earlier
    return Linked(kernel, compiled.objects, target, plan.stopped)
