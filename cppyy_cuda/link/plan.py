"""What the linker has shown a kernel to need, beyond what the names in its C++ lead to."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess import implicit_includes
from cppyy_cuda.libraries import source_search, sources
from cppyy_cuda.libraries.source_search import SourceDefinition
from cppyy_cuda.libraries.sources import Source
from cppyy_cuda.link import naming, variables
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.program import FAILURE
from cppyy_cuda.link.stages import Linked
from cppyy_cuda.link.units import CompiledUnits, DraftUnit
from cppyy_cuda.marshal.image import Schema
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Symbol
from cppyy_cuda.rewrite.translation import Rejected
from cppyy_cuda.rewrite.unit import Missing, Unit


@dataclass(frozen=True)
class Plan:
    sources: tuple[Source, ...] = ()
    wanted: Mapping[str, frozenset[str]] = field(default_factory=dict)  # Each unit keeps these names too.
    mirrors: Mapping[str, Mirror] = field(default_factory=dict)
    schemas: Mapping[str, Schema] = field(default_factory=dict)  # There is one for each mirror.
    use: transferred_types.Use = field(default_factory=transferred_types.Use)
    library_variables: Mapping[str, VariableDefinition] = field(default_factory=dict)
    searched: frozenset[str] = field(default=frozenset(), compare=False)  # The sources were searched for these.
    renamed: frozenset[str] = frozenset()  # Every unit changes these of NVRTC's names, and none changes the next.
    as_written: frozenset[str] = frozenset()
    every_header: bool = False
    stopped: Mapping[str, Stop] = field(default_factory=dict)  # These symbols become stops.

    def wanting(self, label: str, names: Set[str]) -> "Plan":
        return replace(self, wanted={**self.wanted, label: self.wanted.get(label, frozenset()) | names})

    def with_sources(self, new: Iterable[Source]) -> "Plan":
        return replace(self, sources=tuple(dict.fromkeys((*self.sources, *new))))

    def mirroring(self, new: Mapping[str, Mirror]) -> "Plan":
        schemas = {symbol: mirror.schema() for symbol, mirror in new.items()}
        return replace(self, mirrors={**self.mirrors, **new}, schemas={**self.schemas, **schemas})

    def keeping(self, unit: Unit, names: Set[str]) -> "Plan":
        """Gives the same plan if the unit has nothing more of these names to keep."""
        new = (names - unit.identifiers) & {found.name for found in unit.declarations}
        return self.wanting(unit.label, new) if new else self


def foresee(plan: Plan, draft: DraftUnit, arch: str) -> Plan:
    """Adds the source files that are sure to be wanted, which saves a link for each step towards them."""
    for unit in draft.units[:1]:
        plan = plan.with_sources(source_search.called_in_c(unit.declarations, lexer.identifiers(unit.tail), arch))
    return plan


def after_rejection(plan: Plan, rejection: Rejected, explainer: Explainer) -> Plan:
    """Raises the refusal, unless a standard header that Cling has may be all that is missing."""
    if plan.every_header or not rejection.error or not implicit_includes.nvrtc_may_lack(rejection.error.message):
        raise explainer.rejected(rejection) from None
    return replace(plan, every_header=True)


def widen(plan: Plan, draft: DraftUnit, compiled: CompiledUnits, linked: Linked, explainer: Explainer) -> Plan:
    """Gives the same plan once there is nothing left to do."""
    called = linked.module.search([linked.kernel.entry], through_variables=False)
    wider = _with_symbols(plan, [s for s in linked.undefined if s.name in called], compiled, linked, explainer)
    if wider == plan:
        wider = _with_defined_variables(plan, compiled, linked)
    if wider != plan:
        return wider
    if linked.undefined and not linked.kernel.has_other_code:
        # Tracing a host library's code takes long, and could not save a kernel that calls what is undefined.
        if names := {symbol.name for symbol in linked.undefined} & linked.module.always_called(linked.kernel.entry):
            if not _may_stop(linked):
                raise explainer.undefined(names)
            return _stopping(plan, names, explainer)
    # Only the effects tell which virtual functions are called, and which pointers are followed.
    effects = linked.effects(plan.schemas, draft.crossing.address_table)
    wider = _with_symbols(plan, linked.needed(effects), compiled, linked, explainer)
    use = plan.use.with_effects(effects)
    schemas = [*plan.schemas.values(), *(argument.schema for argument in linked.kernel.arguments)]
    if not draft.crossing.covers(transferred_types.of(schemas, use)):
        return replace(wider, use=use)
    if wider == plan and linked.kernel.has_other_code:
        functions = [symbol for symbol in linked.needed(effects) if symbol.is_function]
        return replace(plan, as_written=plan.as_written | naming.for_linked_files(functions, compiled.translations))
    if wider == plan and _may_stop(linked):
        left = [symbol for symbol in linked.needed(effects) if symbol.name not in {*plan.mirrors, FAILURE}]
        # A variable of the user's is state, and no stop can stand for that.
        code = [s for s in left if s.is_function or not variables.named(s.name, compiled.translations)]
        return _stopping(plan, {symbol.name for symbol in code if "misplaced_base" not in symbol.name}, explainer)
    return wider


def _may_stop(linked: Linked) -> bool:
    return settings.current.host_code == "stop" and not linked.kernel.has_other_code


def _stopping(plan: Plan, names: Set[str], explainer: Explainer) -> Plan:
    return replace(plan, stopped={**plan.stopped, **{name: explainer.stop_for(name) for name in names}})


def _with_defined_variables(plan: Plan, compiled: CompiledUnits, linked: Linked) -> Plan:
    finder = variables.StaticFinder(linked.module, compiled.translations, linked.kernel.needs_of(Shim))
    new = finder.settle(linked.reached, plan.mirrors).mirrors
    for symbol in (symbol for symbol in linked.reached if symbol.defined and not symbol.is_function):
        if symbol.name not in plan.mirrors and (mirror := variables.of_device_variable(symbol, compiled.translations)):
            new[symbol.name] = mirror
    return plan.mirroring(new)


def _with_symbols(
    plan: Plan, wanted: list[Symbol], compiled: CompiledUnits, linked: Linked, explainer: Explainer
) -> Plan:
    """Does something about each of these undefined symbols."""
    undefined = [symbol for symbol in wanted if symbol.name not in plan.mirrors]
    if names := naming.disagreement(undefined, compiled.translations):
        return replace(plan, renamed=plan.renamed | names)
    wider, definitions = _searching(plan, undefined, compiled)
    for symbol in undefined:
        unit, missing = _missing(symbol.name, compiled) or (None, None)
        if missing and missing.reason:
            if not plan.every_header and implicit_includes.nvrtc_may_lack(missing.reason):
                return replace(plan, every_header=True)
            if not _may_stop(linked):
                raise explainer.broken(symbol.name, missing)
            wider = replace(wider, stopped={**wider.stopped, symbol.name: explainer.stop_for_broken(missing)})
        elif unit and missing:
            found = missing.declaration
            types = {other.name for other in unit.declarations if other.is_type}
            wider = wider.keeping(unit, {found.name, found.owner, *(found.identifiers & types)})
        elif definition := definitions.get(symbol.name):
            wider = _with_definition(wider, symbol.name, definition, compiled.parts[0].target.arch)
        else:
            wider = _supplying(wider, symbol, compiled, linked)
    return wider


def _searching(
    plan: Plan, undefined: Sequence[Symbol], compiled: CompiledUnits
) -> tuple[Plan, dict[str, SourceDefinition | None]]:
    names = [symbol.name for symbol in undefined if symbol.name not in plan.searched and not _is_ours(symbol.name)]
    if not sources.added or not names:
        return plan, {}
    return replace(plan, searched=plan.searched.union(names)), source_search.find_all(
        names, compiled.parts[0].target.arch
    )


def _is_ours(symbol: str) -> bool:
    return symbols.as_written(symbol).startswith(("cppyy_cuda_", "_ZNK10cppyy_cuda")) or "cppyy_cuda_file_" in symbol


def _with_definition(plan: Plan, symbol: str, definition: SourceDefinition, arch: str) -> Plan:
    source, found = definition
    declarations = source_search.chunk_of(source, arch).file.declarations
    plan = plan.with_sources([source, *source_search.called_in_c(declarations, {found.name}, arch)])
    if isinstance(found, VariableDefinition):
        plan = replace(plan, library_variables={**plan.library_variables, symbol: found})
    return plan.wanting(source.label, {found.name, found.owner})


def _missing(symbol: str, compiled: CompiledUnits) -> tuple[Unit, Missing] | None:
    for translation in compiled.translations:
        if symbol in translation.rendering.missing:
            return translation.unit, translation.rendering.missing[symbol]
        # These have no stub, so their own symbols are undefined.
        without_stub = {
            found: missing for found, missing in translation.removals.broken.items() if found.is_constructor
        }
        for found, missing in (without_stub | translation.removals.lost).items():
            if found.name.partition("<")[0] == symbols.base_name(symbol):
                return translation.unit, missing
    return None


def _supplying(plan: Plan, symbol: Symbol, compiled: CompiledUnits, linked: Linked) -> Plan:
    name = symbol.name
    if not symbol.is_function and name != FAILURE:
        mirror = linked.kernel.captured.get(name)
        if mirror := mirror or variables.of_undefined(name, compiled.translations, plan.library_variables.get(name)):
            return plan.mirroring({name: mirror})
    for translation in compiled.translations:
        plan = plan.keeping(translation.unit, {symbols.base_name(name)})
    return plan
