"""What the linker has shown a kernel to need, beyond what the names in its C++ lead to."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace

from cppyy_cuda.link import naming, verdicts
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.stages import FAILURE, Linked
from cppyy_cuda.link.units import Compiled
from cppyy_cuda.marshal import globals as host
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.ptx import Symbol
from cppyy_cuda.rewrite import predeclared, sources
from cppyy_cuda.rewrite.model import Variable
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing, Unit


@dataclass(frozen=True)
class Plan:
    sources: tuple["sources.Source", ...] = ()  # The position of each is the label of its unit.
    wanted: Mapping[str, frozenset[str]] = field(default_factory=dict)  # Each unit keeps these names too.
    mirrors: Mapping[str, host.Mirror] = field(default_factory=dict)
    library_variables: Mapping[str, Variable] = field(default_factory=dict)
    searched: frozenset[str] = field(default=frozenset(), compare=False)  # The sources were searched for these.
    renamed: frozenset[str] = frozenset()  # Every unit changes these of NVRTC's names, and none changes the next.
    as_written: frozenset[str] = frozenset()
    every_header: bool = False

    def wanting(self, label: str, names: Set[str]) -> "Plan":
        return replace(self, wanted={**self.wanted, label: self.wanted.get(label, frozenset()) | names})

    def keeping(self, unit: Unit, names: Set[str]) -> "Plan":
        """Gives the same plan if the unit has nothing more of these names to keep."""
        new = (names - unit.words) & {found.name for found in unit.declarations}
        return self.wanting(unit.label, new) if new else self


def after_rejection(plan: Plan, rejection: Rejected, explainer: Explainer) -> Plan:
    """Raises the refusal, unless a standard header that Cling has may be all that is missing."""
    if plan.every_header or not rejection.error or not predeclared.nvrtc_may_lack(rejection.error.message):
        raise explainer.rejected(rejection) from None
    return replace(plan, every_header=True)


def widen(plan: Plan, compiled: Compiled, linked: Linked, explainer: Explainer) -> Plan:
    """Does something about each undefined symbol. Gives the same plan once there is nothing left to do."""
    undefined = [symbol for symbol in linked.undefined if symbol.name not in plan.mirrors]
    if names := naming.disagreement(undefined, compiled.translations):
        return replace(plan, renamed=plan.renamed | names)
    wider = plan
    for symbol in undefined:
        unit, missing = _missing(symbol.name, compiled) or (None, None)
        if missing and missing.reason:
            if not plan.every_header and predeclared.nvrtc_may_lack(missing.reason):
                return replace(plan, every_header=True)
            raise explainer.broken(symbol.name, missing)
        if unit and missing and symbol.is_function:
            found = missing.declaration
            types = {other.name for other in unit.declarations if other.is_type}
            wider = wider.keeping(unit, {found.name, found.owner, *(found.words & types)})
        elif not verdicts.is_uncalled_virtual(symbol, linked.module, compiled):
            wider = _supplying(wider, symbol, missing, compiled, linked)
    if wider == plan and linked.kernel.has_other_code:
        called = [
            s for s in undefined if s.is_function and not verdicts.is_uncalled_virtual(s, linked.module, compiled)
        ]
        return replace(plan, as_written=plan.as_written | naming.for_linked_files(called, compiled.translations))
    return wider


def _missing(symbol: str, compiled: Compiled) -> tuple[Unit, Missing] | None:
    for translation in compiled.translations:
        if symbol in translation.rendering.missing:
            return translation.unit, translation.rendering.missing[symbol]
        # These have no stub, so their own symbols are undefined.
        without_stub = {found: missing for found, missing in translation.losses.broken.items() if found.is_constructor}
        for found, missing in (without_stub | translation.losses.lost).items():
            if found.name.partition("<")[0] == symbols.base_name(symbol):
                return translation.unit, missing
    return None


def _supplying(plan: Plan, symbol: Symbol, missing: Missing | None, compiled: Compiled, linked: Linked) -> Plan:
    name = symbol.name
    is_ours = symbols.as_written(name).startswith("cppyy_cuda_")
    if not missing and not is_ours and sources.added and name not in plan.searched:
        plan = replace(plan, searched=plan.searched | {name})
        if definition := sources.find(name, compiled.parts[0].target.arch):
            source, found = definition
            plan = replace(plan, sources=tuple(dict.fromkeys((*plan.sources, source))))
            if isinstance(found, Variable):
                plan = replace(plan, library_variables={**plan.library_variables, name: found})
            return plan.wanting(str(plan.sources.index(source)), {found.name, found.owner})
    if symbol.is_function:
        for translation in compiled.translations:
            plan = plan.keeping(translation.unit, {symbols.base_name(name)})
    elif name != FAILURE and (mirror := _mirror(name, missing, plan, compiled, linked)):
        return replace(plan, mirrors={**plan.mirrors, name: mirror})
    return plan


def _mirror(symbol: str, missing: Missing | None, plan: Plan, compiled: Compiled, linked: Linked) -> host.Mirror | None:
    if symbol in linked.kernel.captured:
        return linked.kernel.captured[symbol]
    if verdicts.is_host_only(symbol, compiled.translations):
        return None
    variable = missing.declaration if missing else plan.library_variables.get(symbol)
    mirror = None if missing else host.known_to_cling(symbol)
    return mirror or (host.by_host_symbol(symbol, variable) if isinstance(variable, Variable) else None)
