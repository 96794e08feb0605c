"""Symbol resolution: decides what to do about each symbol that a link leaves undefined.

In come a plan and its linked PTX, and out goes a wider plan, or an equal one if nothing more can be done. As a linker
pulls members from an archive, an undefined symbol pulls in a declaration that its unit had left out, or the source file
that defines it. An undefined variable gets a mirror of the host's. A function that `configure(stop=...)` names
becomes a stop, and under `host_code="stop"` so does all code that cannot be had. Whatever is still undefined at the end
is refused by checks.py, all at once.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import lexer
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.frontend.preprocess.processor_macros import Level
from cppyy_cuda.libraries import source_search, symbol_index
from cppyy_cuda.libraries.choice import SourceDefinition
from cppyy_cuda.link import advice, builtin_names, c_library, checks, portable_branches, variables
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.explain import Explainer, may_lack_a_header
from cppyy_cuda.link.linked import Analysed, Linked
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.link.program import FAILURE
from cppyy_cuda.link.static_storage import StaticResolver
from cppyy_cuda.link.units import CompiledUnits, SelectedUnits
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Symbol
from cppyy_cuda.reflect.session import session
from cppyy_cuda.rewrite.translation import Rejected


def with_c_files(plan: Plan, selected: SelectedUnits, arch: str) -> Plan:
    """Adds, before any link, the C files that the kernel's calls lead to by name. That saves a round for each level."""
    for unit in selected.units[:1]:
        plan = plan.with_sources(
            source_search.called_in_c(unit.declarations, lexer.identifiers(unit.tail), arch, plan.stop)
        )
    return plan


def after_rejection(plan: Plan, rejection: Rejected, explainer: Explainer) -> Plan:
    """Gives a plan with every standard header, if one of those may be all that NVRTC lacked.

    Where x86 code is to blame, it gives one with that library's portable branch. Otherwise it refuses.
    """
    if portable := portable_branches.for_rejection(plan, rejection, explainer.selected):
        return portable
    if plan.every_header or not rejection.error or not may_lack_a_header(rejection.error.message):
        raise advice.refusal([explainer.rejected(rejection)], explainer) from None
    return replace(plan, every_header=True)


def resolve_calls(plan: Plan, linked: Linked, explainer: Explainer) -> Plan:
    """Resolves what needs no points-to analysis: the symbols that code refers to directly, and defined variables."""
    direct = linked.module.search([linked.kernel.entry], through_variables=False)
    wider = _with_symbols(plan, [symbol for symbol in linked.undefined if symbol.name in direct], linked, explainer)
    if wider == plan:
        wider = _with_defined_variables(plan, explainer.compiled, linked)
        wider = c_library.with_shared_flags(wider, linked.reached, explainer.compiled.translations)
    if wider == plan and not linked.kernel.has_other_code and (names := linked.called_and_undefined):
        if _may_stop(linked):
            return _stopping(plan, names, explainer)
        return portable_branches.for_undefined(plan, names, explainer.selected) or plan
    return wider


def surely_missing(plan: Plan, wider: Plan, linked: Linked, compiled: CompiledUnits) -> set[str]:
    """Gives the functions that the kernel calls and that no later round can supply. `wider` is the next plan."""
    if linked.kernel.has_other_code or (wider.levels, wider.every_header, wider.renamed) != (
        plan.levels,
        plan.every_header,
        plan.renamed,
    ):
        return set()
    names = linked.called_and_undefined - wider.stopped.keys()
    if wider == plan or _may_stop(linked):
        return names if wider == plan else set()
    missing = ((name, compiled.missing(name)) for name in names)
    return {
        name
        for name, why in missing
        if (
            why[1].reason
            if why
            else symbols.is_standard(name) and not c_library.has(name) and not symbol_index.plainly_defining(name)
        )
    }


def resolve_with_effects(plan: Plan, analysed: Analysed, explainer: Explainer) -> Plan:
    """Resolves what only the analysis can tell: which virtual functions are called, and which pointers are followed."""
    linked, translations = analysed.linked, explainer.compiled.translations
    wider = _with_symbols(plan, analysed.needed, linked, explainer)
    use = plan.use.with_effects(analysed.effects)
    if not explainer.selected.transferred.covers(transferred_types.of(analysed.all_schemas, use)):
        return replace(wider, use=use)
    if wider == plan and linked.kernel.has_other_code:
        functions = [symbol for symbol in analysed.needed if symbol.is_function]
        return replace(plan, as_written=plan.as_written | builtin_names.for_linked_files(functions, translations))
    if wider == plan and _may_stop(linked):
        left = checks.unresolved(plan, analysed)
        # A variable of the user's is state, and no stop can stand for that.
        code = [symbol for symbol in left if symbol.is_function or not variables.named(symbol.name, translations)]
        return _stopping(plan, {symbol.name for symbol in code if not checks.marks_misplaced_base(symbol)}, explainer)
    if wider == plan:
        undefined = [symbol.name for symbol in checks.unresolved(plan, analysed) if symbol.is_function]
        return portable_branches.for_undefined(plan, undefined, explainer.selected) or plan
    return wider


def _may_stop(linked: Linked) -> bool:
    return settings.current.host_code == "stop" and not linked.kernel.has_other_code


def _stopping(plan: Plan, names: Set[str], explainer: Explainer) -> Plan:
    return plan.stopping({name: explainer.stop_for(name) for name in names})


def _with_defined_variables(plan: Plan, compiled: CompiledUnits, linked: Linked) -> Plan:
    """Mirrors the variables that the PTX defines but that the host has a value for: statics and `__device__` ones."""
    resolver = StaticResolver(linked.module, compiled.translations, linked.kernel.needs_of(Shim))
    new = resolver.resolve(linked.reached, plan.mirrors).mirrors
    for symbol in linked.defined_variables:
        if symbol.name not in plan.mirrors and (mirror := variables.of_device_variable(symbol, compiled.translations)):
            new[symbol.name] = mirror
    return plan.mirroring(new)


def _with_symbols(plan: Plan, wanted: list[Symbol], linked: Linked, explainer: Explainer) -> Plan:
    """Widens the plan for each of these undefined symbols that something can be done about."""
    compiled, arch = explainer.compiled, linked.target.arch
    undefined = [symbol for symbol in wanted if symbol.name not in plan.mirrors]
    if names := builtin_names.disagreement(undefined, compiled.translations):
        return replace(plan, renamed=plan.renamed | names)
    if not linked.kernel.has_other_code and (stops := dict(_named_stops(undefined, plan.stop, explainer))):
        return plan.stopping(stops)
    foreign = [symbol for symbol in undefined if session.sources and not _is_ours(symbol, compiled, linked)]
    wider, definitions = _search_sources(plan, foreign, explainer.selected, arch)
    for symbol in undefined:
        unit, missing = compiled.missing(symbol.name) or (None, None)
        if unit and missing and missing.reason:  # Its unit has it, but NVRTC rejected it.
            if portable := portable_branches.for_uncompilable(
                plan, unit, missing, explainer.selected, may_stop=_may_stop(linked)
            ):
                return portable
            if not plan.every_header and may_lack_a_header(missing.reason):
                return replace(plan, every_header=True)
            if _may_stop(linked):
                wider = wider.stopping({symbol.name: explainer.stop_for_uncompilable(missing)})
        elif unit and missing:  # Its unit left it out, as no identifier led to it.
            declaration = missing.declaration
            types = {other.name for other in unit.declarations if other.is_type}
            wider = wider.keeping(unit, {declaration.name, declaration.owner, *(declaration.identifiers & types)})
        elif definition := definitions.get(symbol.name):
            wider = _with_definition(wider, symbol.name, definition, arch)
        else:
            wider = _with_mirror_or_name(wider, symbol, compiled, linked)
    return wider


def _named_stops(undefined: Sequence[Symbol], stop: Sequence[str], explainer: Explainer) -> Iterator[tuple[str, Stop]]:
    """Gives a stop for each of these symbols that stands for a function in `configure(stop=...)`."""
    for symbol in (symbol for symbol in undefined if symbol.is_function and stop):
        unit, missing = explainer.compiled.missing(symbol.name) or (None, None)
        name = missing.declaration.qualified if missing else symbols.short(symbol.name)
        if symbols.is_named(name, stop) and (not unit or not missing or missing.declaration in unit.cut):
            declared = (
                each for unit in explainer.selected.units for each in unit.declarations if each.qualified == name
            )
            declaration = missing.declaration if missing else next(declared, None)
            place = declaration.place if declaration else explainer.stop_for(symbol.name)
            yield (
                symbol.name,
                Stop(f"{symbols.as_written(name)} was called, and is in configure(stop=...)", place.file, place.line),
            )


def _search_sources(
    plan: Plan, undefined: Sequence[Symbol], selected: SelectedUnits, arch: str
) -> tuple[Plan, dict[str, SourceDefinition | None]]:
    """Looks in the added source files for each symbol that has not been looked for yet."""
    names = [symbol.name for symbol in undefined if symbol.name not in plan.searched]
    if not names:
        return plan, {}
    homes = {name: selected.homes.of(name) for name in names}
    definitions, levels = source_search.find_all(homes, arch), dict(plan.levels)
    for name in (name for name in names if plan.levels and not definitions.get(name)):
        if portable := source_search.find_portable(symbols.on_host(name), arch):
            definitions[name], levels[Place(portable.source.path, 1)] = portable, Level.PORTABLE
    return replace(plan, searched=plan.searched.union(names), levels=levels), definitions


def _is_ours(symbol: Symbol, compiled: CompiledUnits, linked: Linked) -> bool:
    """Says whether a symbol is generated, private to one unit or a variable of Cling's, which no source file has."""
    name = symbol.name
    if symbols.as_written(name).startswith(("cppyy_cuda_", "_ZNK10cppyy_cuda")) or "cppyy_cuda_file_" in name:
        return True
    if symbol.is_function:
        return symbols.outermost_scope(name) == "cppyy_cuda"
    named = variables.named(name, compiled.translations)
    is_of_cling = any(unit.from_cling and each.qualified == symbols.short(name) for unit, each in named)
    return is_of_cling or symbols.is_class_data(name) or name in linked.kernel.captured


def _with_definition(plan: Plan, symbol: str, definition: SourceDefinition, arch: str) -> Plan:
    source, declaration, _ = definition
    declarations = source_search.chunk_of(source, arch).file.declarations
    plan = plan.with_sources([source, *source_search.called_in_c(declarations, {declaration.name}, arch, plan.stop)])
    if isinstance(declaration, VariableDefinition):
        plan = replace(plan, library_variables={**plan.library_variables, symbol: declaration})
    return plan.wanting(source.label, {declaration.name, declaration.owner})


def _with_mirror_or_name(plan: Plan, symbol: Symbol, compiled: CompiledUnits, linked: Linked) -> Plan:
    """Mirrors a variable if the host has it. Otherwise every unit keeps whatever it declares of the symbol's name."""
    name = symbol.name
    if not symbol.is_function and name != FAILURE:
        mirror = linked.kernel.captured.get(name)
        if mirror := mirror or variables.of_undefined(name, compiled.translations, plan.library_variables.get(name)):
            return plan.mirroring({name: mirror})
    for translation in compiled.translations:
        plan = plan.keeping(translation.unit, {symbols.base_name(name)})
    return c_library.supplying(plan, symbol)
