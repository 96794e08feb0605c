"""The checks that a linked and analysed kernel has to pass.

In comes the last round's link, and out go the `Parts` that record what was checked, or one `CompileError` with all the
obstacles that the checks have found. A kernel may not use a class that NVRTC lays out wrongly, call a `__global__`
function, write state that its threads share, reach an undefined symbol or a variable whose value is unknown, be sure to
get to a stop that a setting has made, count on a `catch`, compute in `long double`, or bypass a replaced
`operator new`.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.link import (
    advice,
    long_double,
    per_thread_names,
    replaced_allocation,
    setting_names,
    sharing,
    static_storage,
    variables,
)
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.linked import Analysed, Linked
from cppyy_cuda.link.obstacles import Cause, Obstacle
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.link.program import FAILURE, Parts, Variables
from cppyy_cuda.link.static_storage import ResolvedStatics, StaticResolver
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import must_reach
from cppyy_cuda.ptx.symbol_graph import Symbol, is_prototype
from cppyy_cuda.rewrite.exceptions import Handler
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds import bases

# No `catch` is refused for these, or every `try` that allocates would be.
_OUT_OF_MEMORY = ("std::__throw_bad_alloc", "std::__throw_bad_array_new_length", "std::__throw_length_error")


def run(
    plan: Plan,
    analysed: Analysed,
    explainer: Explainer,
    known: Sequence[Obstacle],
    precision: long_double.PrecisionCheck,
) -> Parts:
    """Gives the parts for the disk cache, or raises `CompileError` if a check fails or obstacles are `known`."""
    linked, live = analysed.linked, analysed.effects.live
    selected, compiled = explainer.selected, explainer.compiled
    undefined = unresolved(plan, analysed)
    resolver = StaticResolver(linked.module, compiled.translations, linked.kernel.needs_of(Shim))
    statics = resolver.resolve([s for s in linked.reached if live is None or s.name in live], plan.mirrors)
    parts = Parts(
        objects=compiled.objects,
        source="\n".join(part.source for part in compiled.parts),
        variables=_variables(plan, linked, statics, explainer),
        defined=frozenset(symbol.name for symbol in linked.defined_variables),
        transferred=selected.transferred,
        external=frozenset(symbol.name for symbol in undefined),
        stopped=plan.stopped,
        dependencies=Dependencies.of(selected.units, selected.journal, selected.interference),
        is_small=linked.is_small,
        has_unmarked_code=compiled.has_unmarked_code,
    )
    per_thread_names.refuse_ambiguous(parts.variables.per_thread, compiled.translations)
    setting_names.refuse_unknown(compiled.translations, parts.variables.per_thread, linked.target.arch)
    _refuse_misplaced_bases(undefined)
    _refuse_calls_of_kernels(linked)
    obstacles = [*_undefined(undefined, explainer), *_unavoidable_stops(linked, explainer), *known]
    obstacles += (explainer.at_symbol(each.symbol, each) for each in sharing.violations(analysed, parts))
    for symbol, static in sorted(statics.unknown.items()):
        obstacles.append(_unreadable(symbol, static.variable, static.unit, explainer))
    obstacles += [
        *_handlers(explainer),
        *precision.obstacles(explainer),
        *replaced_allocation.obstacles(linked, explainer),
    ]
    if obstacles:
        raise refusal(obstacles, plan, linked, explainer)
    return parts


def missing_code(names: Set[str], linked: Linked, explainer: Explainer) -> list[Obstacle]:
    """Gives the obstacles for these undefined functions of a link."""
    return list(_undefined([linked.module.symbols[name] for name in names], explainer))


def refusal(obstacles: Sequence[Obstacle], plan: Plan, linked: Linked, explainer: Explainer) -> CompileError:
    """Gives the error for some obstacles. It offers stops only if they would leave the kernel something to do."""
    missing = {goal for each in obstacles if each.cause.is_missing_code for goal in each.goals}
    is_dead = linked.kernel.has_other_code or must_reach.is_unavoidable(
        linked.from_linker.module, linked.kernel.entry, missing
    )
    return advice.refusal(obstacles, explainer, may_stop=not is_dead, set_up=plan.tried_stops)


def _always_stops(linked: Linked) -> bool:
    stops = {name for symbol, stop in linked.stopped.items() for name in (symbol, stop.name)}
    return bool(stops) and must_reach.is_unavoidable(linked.from_linker.module, linked.kernel.entry, stops)


def _unavoidable_stops(linked: Linked, explainer: Explainer) -> Iterator[Obstacle]:
    if _always_stops(linked):
        bound = must_reach.functions(explainer.graph, linked.stopped.keys())
        others = explainer.graph.symbols.keys() - bound
        reached = explainer.graph.search(bound.intersection(explainer.shims), barred=others)
        nearest = explainer.nearest_first(linked.stopped.keys() & reached or linked.stopped)[0]
        obstacle = explainer.missing_code(nearest)
        sentence = f"{obstacle.sentence} Every thread gets there, so the kernel could only stop."
        yield replace(obstacle, cause=Cause.OTHER, sentence=sentence, subject="")


def are_settled_by(parts: Parts, analysed: Analysed) -> bool:
    """Says whether a kernel that is linked with cached parts raises no question that was not checked for them.

    Other Python may have made the parts, and under LTO that Python may have reached less of them than this does.
    """
    linked = analysed.linked
    use = transferred_types.ObservedUse().with_effects(analysed.effects)
    supplied = {*linked.mirrors(parts.variables.mirrors), FAILURE, *parts.external}
    return (
        {symbol.name for symbol in analysed.needed} <= supplied
        and {symbol.name for symbol in linked.defined_variables} <= parts.defined
        and parts.transferred.covers(transferred_types.of(analysed.all_schemas, use))
        and not any(sharing.violations(analysed, parts))
        and not any(sharing.lost_writes(analysed))
        and not _always_stops(linked)
    )


def unresolved(plan: Plan, analysed: Analysed) -> list[Symbol]:
    """Gives the symbols that the kernel needs, and that neither the PTX defines nor a launch supplies."""
    return [symbol for symbol in analysed.needed if symbol.name not in plan.mirrors and symbol.name != FAILURE]


def marks_misplaced_base(symbol: Symbol) -> bool:
    """Says whether an undefined symbol is the call that bases.h leaves where NVRTC has misplaced a base class."""
    return symbols.short(symbol.name) == "cppyy_cuda::misplaced_base"


def _variables(plan: Plan, linked: Linked, statics: ResolvedStatics, explainer: Explainer) -> Variables:
    translations = explainer.compiled.translations
    in_cudadef = {identifier for unit in explainer.selected.cuda_units for identifier in unit.library.identifiers}
    device_only, unwritable = set(), {}
    for symbol in (s for s in linked.reached if s.kind in ("global", "const") and s.name not in plan.mirrors):
        name = symbol.name
        named = [variable for _, variable in variables.named(name, translations)]
        is_of_cudadef = not named and symbols.base_name(name) in in_cudadef and not symbols.is_class_data(name)
        if symbol.defined and (is_of_cudadef or any(v.on_device and not v.const for v in named)):
            device_only.add(name)
        elif named and not any(variable.on_device for variable in named):
            unwritable[name] = named[0].name
    shared = {*unwritable, *(symbol for symbol, mirror in plan.mirrors.items() if not mirror.is_on_device)}
    may_be_copied = settings.current.per_thread and not linked.kernel.has_other_code
    return Variables(
        mirrors={symbol: mirror for symbol, mirror in plan.mirrors.items() if not mirror.keep_alive},
        device_only=frozenset(device_only),
        unwritable=unwritable,
        statics=frozenset(symbol.name for symbol in linked.reached if variables.static_of(symbol.name, translations)),
        data_guards=frozenset(statics.data_guards | static_storage.data_guards_in_reach(translations)),
        per_thread=frozenset(name for name in shared if may_be_copied and per_thread_names.select(name, translations)),
    )


def _refuse_misplaced_bases(undefined: Sequence[Symbol]) -> None:
    for mark in filter(marks_misplaced_base, undefined):
        raise CompileError(f"{bases.misplaced(symbols.template_argument(mark.name))}.")


def _refuse_calls_of_kernels(linked: Linked) -> None:
    """NVRTC accepts a plain call of a `__global__` function, and compiles it to a trap."""
    entries = [s for s in linked.module.symbols.values() if s.kind == "entry" and s.name != linked.kernel.entry]
    if kernels := {symbols.short(symbol.name) for symbol in entries}:
        called = {name for shim in linked.kernel.needs_of(Shim) for name in _called_names(shim.body)}
        if name := min(kernels & called, default=""):
            raise CompileError(f"{name} is __global__, and a kernel can only call __device__ functions.")


def _called_names(code: str) -> Iterator[str]:
    """Gives each fully qualified name that generated code calls, without its template arguments and first `::`."""
    cursor = TokenCursor(lexer.tokens(code))
    for at in (at for at, text in enumerate(cursor.texts) if text == "::" and not cursor.text(at - 1).isidentifier()):
        if cursor.text(end := cursor.after_name(at)) == "(":
            yield type_names.without_arguments("".join(cursor.texts[at + 1 : end]))


def _unreadable(symbol: str, variable: VariableDefinition, unit: Unit, explainer: Explainer) -> Obstacle:
    if variable.has_long_double:
        cause = f"The kernel needs the host's {variable.name}, which has a long double"
        return explainer.at_symbol(symbol, Obstacle(Cause.OTHER, f"{cause}: the device lays that out as a double."))
    cause = f"The kernel uses {variable.name}, which can change, and its value on the host cannot be read."
    remedy = "Make it const, a parameter, or a global whose type cppyy can name."
    if unit.source_file:
        remedy = (
            "Its library must have its symbol table, as it does unless it is stripped, and be the file that was "
            "loaded: cppyy_cuda.load_sources builds such a library. Or make the variable const."
        )
    return explainer.at_symbol(symbol, Obstacle(Cause.OTHER, cause, advice=remedy))


def _undefined(undefined: Sequence[Symbol], explainer: Explainer) -> Iterator[Obstacle]:
    names = set()
    for symbol in undefined:
        named = [] if symbol.is_function else variables.named(symbol.name, explainer.compiled.translations)
        if named and named[0][1].qualified == symbols.short(symbol.name):
            yield _unreadable(symbol.name, named[0][1], named[0][0], explainer)
        # The user's own linked files may define anything but the standard library and our own.
        elif (
            not explainer.kernel.has_other_code
            or symbols.outermost_scope(symbol.name) in ("std", "cppyy_cuda")
            or (missing := explainer.compiled.missing(symbol.name))
            and (missing[1].reason or missing[1].declaration in missing[0].cut)
        ):
            names.add(symbol.name)
    # One line that uses a stream needs a dozen symbols, and the nearest speaks for them all.
    on_each_line: dict[object, Obstacle] = {}
    for obstacle in map(explainer.missing_code, explainer.nearest_first(names) if names else ()):
        line = obstacle.frames[-1:] if obstacle.cause is Cause.HOST_ONLY else obstacle
        first = on_each_line.get(line, replace(obstacle, log=""))
        on_each_line[line] = replace(
            first, goals=first.goals | obstacle.goals, log=f"{first.log}\n{obstacle.log}".strip()
        )
    yield from on_each_line.values()


def _handlers(explainer: Explainer) -> Iterator[Obstacle]:
    """A `throw` stops the kernel, where a `catch` around it would have gone on to another result."""
    for translation in explainer.compiled.translations:
        if any(macro.partition("=")[0] == advice.IGNORE_CATCH for macro in translation.unit.environment.defines):
            continue
        for handler in translation.rendering.handlers:
            if callee := _callee_that_may_throw(handler, explainer):
                catch = f"catch at {handler.catch.file}:{handler.catch.line}"
                sentence = f"The {catch} could handle an exception, but a throw on the GPU stops the kernel."
                yield explainer.reaching({callee.name}, Obstacle(Cause.CATCH, sentence, subject=f"the {catch}"))


def _callee_that_may_throw(handler: Handler, explainer: Explainer) -> Symbol | None:
    """Gives a callee of the `try` that may throw. A pointer may lead to any function whose address is taken."""
    graph = explainer.graph
    reached = [graph.symbols[name] for name in graph.search(explainer.roots)]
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
    """A `throw` in the user's code becomes `cppyy_cuda::raise`, and libstdc++ has a `__throw_` function per class."""
    name = symbols.short(symbol.name)
    return name == "cppyy_cuda::raise" or name.startswith("std::__throw_") and name not in _OUT_OF_MEMORY
