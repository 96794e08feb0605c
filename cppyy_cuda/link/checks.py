"""What a linked kernel may not do: write shared state, reach what is undefined, or count on a `catch`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.link import sharing, variables
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.link.program import FAILURE, Parts, Variables
from cppyy_cuda.link.stages import Linked
from cppyy_cuda.link.units import CompiledUnits, DraftUnit
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Module, Symbol, is_prototype
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.exceptions import Handler
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds import bases

_IGNORE_CATCH = "CPPYY_CUDA_THROW_STOPS"


def judge(plan: Plan, draft: DraftUnit, compiled: CompiledUnits, linked: Linked, explainer: Explainer) -> Parts:
    """Raises the first refusal, or else records what was found to be in order."""
    effects = linked.effects(plan.schemas, draft.crossing.address_table)
    left = [symbol for symbol in linked.needed(effects) if symbol.name not in {*plan.mirrors, FAILURE}]
    finder = variables.StaticFinder(linked.module, compiled.translations, linked.kernel.needs_of(Shim))
    statics = finder.settle([s for s in linked.reached if effects.live is None or s.name in effects.live], plan.mirrors)
    checks = _Checks(explainer)
    parts = Parts(
        objects=compiled.objects,
        source="\n".join(part.source for part in compiled.parts),
        variables=_variables(plan, draft, compiled, linked, statics),
        defined=frozenset(symbol.name for symbol in linked.reached if symbol.defined and not symbol.is_function),
        transferred=draft.crossing,
        reads_use_count=any("use_count" in unit.identifiers for unit in draft.units),
        external=frozenset(symbol.name for symbol in left),
        stopped=plan.stopped,
        dependencies=Dependencies.of(draft.units, draft.journal, draft.exposure),
    )
    checks.refuse_misplaced_bases(left)
    checks.refuse_launches(linked.module, linked.kernel.needs_of(Shim))
    if objection := next(sharing.objections_to(linked, parts, plan.schemas), None):
        raise checks.mentioning(objection.symbol, objection.cause, objection.advice)
    checks.refuse_undefined(left, only_ours=linked.kernel.has_other_code)
    if unknown := min(statics.unknown, default=""):
        raise checks.unreadable(unknown, statics.unknown[unknown].variable, statics.unknown[unknown].unit)
    checks.refuse_handlers()
    return parts


def _variables(
    plan: Plan, draft: DraftUnit, compiled: CompiledUnits, linked: Linked, statics: variables.Statics
) -> Variables:
    translations = compiled.translations
    in_cuda = {word for unit in draft.cuda_units for word in unit.library.identifiers}
    device_only, unwritable = set(), {}
    for name in (s.name for s in linked.reached if s.kind in ("global", "const") and s.name not in plan.mirrors):
        named = [variable for _, variable in variables.named(name, translations)]
        is_of_cuda = not named and symbols.base_name(name) in in_cuda and not name.startswith("_ZT")
        if linked.module.symbols[name].defined and (is_of_cuda or any(v.on_device and not v.const for v in named)):
            device_only.add(name)
        elif named and not any(variable.on_device for variable in named):
            unwritable[name] = named[0].name
    shared = {*unwritable, *(symbol for symbol, mirror in plan.mirrors.items() if not mirror.is_on_device)}
    may_be_copied = settings.current.per_thread and not linked.kernel.has_other_code
    per_thread = [name for name in shared if may_be_copied and variables.is_per_thread(name, translations)]
    return Variables(
        mirrors={symbol: mirror for symbol, mirror in plan.mirrors.items() if not mirror.keep_alive},
        device_only=frozenset(device_only),
        unwritable=unwritable,
        statics=frozenset(symbol.name for symbol in linked.reached if variables.static_of(symbol.name, translations)),
        data_guards=frozenset(statics.data_guards | variables.data_guards_in_reach(translations)),
        per_thread=frozenset(per_thread),
    )


@dataclass
class _Checks:
    explainer: Explainer

    @property
    def translations(self) -> Sequence[Translation]:
        return self.explainer.compiled.translations

    def mentioning(self, symbol: str, cause: str, advice: str = "") -> CompileError:
        if not symbol:
            return CompileError(cause)
        name = symbols.readable(symbol)
        return self.explainer.reaching(lambda found: symbols.readable(found.name) == name, cause, advice)

    def unreadable(self, symbol: str, variable: VariableDefinition, unit: Unit) -> CompileError:
        if variable.has_long_double:
            cause = f"The kernel needs the host's {variable.name}, which has a long double"
            return self.mentioning(symbol, f"{cause}: the device lays that out as a double.")
        cause = f"The kernel uses {variable.name}, which can change, and its value on the host cannot be read."
        advice = "Make it const, a parameter, or a global whose type cppyy can name."
        if unit.source_file:
            advice = (
                "Its library must have its symbol table, as it does unless it is stripped, and be the file that was "
                "loaded: cppyy_cuda.load_sources builds such a library. Or make the variable const."
            )
        return self.mentioning(symbol, cause, advice)

    def refuse_misplaced_bases(self, undefined: Sequence[Symbol]) -> None:
        if marks := [symbol.name for symbol in undefined if "misplaced_base" in symbol.name]:
            name = symbols.readable(marks[0]).partition("<")[2].rpartition(">")[0].strip()
            raise CompileError(f"{bases.misplaced(name)}.")

    def refuse_launches(self, module: Module, shims: Sequence[Shim]) -> None:
        """NVRTC accepts a plain call of a kernel, and makes it a trap."""
        for name in (symbols.short(s.name) for s in module.symbols.values() if s.kind == "entry"):
            if any(re.search(rf"(?<!\w)::{re.escape(name)}[<(]", shim.body) for shim in shims):
                raise CompileError(f"{name} is __global__, and a kernel can only call __device__ functions.")

    def refuse_undefined(self, undefined: Sequence[Symbol], *, only_ours: bool) -> None:
        for symbol in (symbol for symbol in undefined if not symbol.is_function):
            for unit, variable in variables.named(symbol.name, self.translations)[:1]:
                if variables.is_thread_local(variable):
                    cause = f"The kernel reaches {variable.name}, which is thread_local and so exists only on the host."
                    raise self.mentioning(symbol.name, cause)
                if variable.qualified == symbols.short(symbol.name):
                    raise self.unreadable(symbol.name, variable, unit)
        if names := {
            s.name for s in undefined if not only_ours or s.name.startswith(("_ZNSt", "_ZSt", "_ZN10cppyy_cuda"))
        }:
            raise self.explainer.undefined(names)

    def refuse_handlers(self) -> None:
        """A `throw` stops the kernel, where a `catch` around it would have gone on to another result."""
        for translation in self.translations:
            if any(macro.startswith(_IGNORE_CATCH) for macro in translation.unit.environment.defines):
                continue
            for handler in translation.rendering.handlers:
                if first := self._way_to_a_throw(handler):
                    raise self.explainer.reaching(
                        lambda symbol, first=first: symbol is first,  # type: ignore[misc]
                        f"The catch at {handler.catch.file}:{handler.catch.line} could handle an exception, "
                        "but a throw on the GPU stops the kernel.",
                        f"If it never throws there, say so with cppyy_cuda.configure(defines=[{_IGNORE_CATCH!r}]).",
                    )

    def _way_to_a_throw(self, handler: Handler) -> Symbol | None:
        """Gives a callee of the `try` that may throw. A pointer may lead to any function whose address is taken."""
        graph = self.explainer.graph
        reached = [
            graph.symbols[name] for name in graph.search([*self.explainer.shims, generated.ADDRESS_TABLE_KERNEL])
        ]
        guarded = [
            callee
            for symbol in reached
            for callee, place in symbol.mentions
            if place and Place(place.file.rstrip(" "), place.line) in handler.guarded
        ]
        if any(map(is_prototype, guarded)) or any(graph.symbols[name].calls_pointers for name in graph.search(guarded)):
            guarded += [name for symbol in reached for name in graph.addresses_taken_by(symbol)]
        route = graph.route(guarded, _throws)
        return route[0][0] if route else None


def _throws(symbol: Symbol) -> bool:
    name = symbols.short(symbol.name)
    out_of_memory = any(word in name for word in ("bad_alloc", "length"))
    return name == "cppyy_cuda::raise" or name.startswith("std::__throw_") and not out_of_memory
