"""The checks that a linked and analysed kernel has to pass.

In comes the last round's link, and out go the `Parts` that record what was checked, or a `CompileError` for the first
check that fails. A kernel may not use a class that NVRTC lays out wrongly, call a `__global__` function, write state
that its threads share, reach an undefined symbol or a variable whose value is unknown, count on a `catch`, or
compute in `long double`.
"""

from collections.abc import Iterator, Sequence

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import lexer, type_names
from cppyy_cuda.cxx.cursor import TokenCursor
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.link import long_double, per_thread_names, sharing, static_storage, variables
from cppyy_cuda.link.analysis import transferred_types
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.linked import Analysed, Linked
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.link.program import FAILURE, Parts, Variables
from cppyy_cuda.link.static_storage import ResolvedStatics, StaticResolver
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Symbol, is_prototype
from cppyy_cuda.rewrite import generated
from cppyy_cuda.rewrite.exceptions import Handler
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds import bases

_IGNORE_CATCH = "CPPYY_CUDA_THROW_STOPS"
# No `catch` is refused for these, or every `try` that allocates would be.
_OUT_OF_MEMORY = ("std::__throw_bad_alloc", "std::__throw_bad_array_new_length", "std::__throw_length_error")


def run(plan: Plan, analysed: Analysed, explainer: Explainer) -> Parts:
    """Raises `CompileError` for the first check that fails. If all pass, gives the parts for the disk cache."""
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
        reads_use_count=any("use_count" in unit.identifiers for unit in selected.units),
        external=frozenset(symbol.name for symbol in undefined),
        stopped=plan.stopped,
        dependencies=Dependencies.of(selected.units, selected.journal, selected.interference),
    )
    per_thread_names.refuse_unknown(parts.variables.per_thread, compiled.translations, linked.target.arch)
    _refuse_misplaced_bases(undefined)
    _refuse_calls_of_kernels(linked)
    if violation := next(sharing.violations(analysed, parts), None):
        raise explainer.at_variable(violation.symbol, violation.cause, violation.advice)
    _refuse_undefined(undefined, explainer)
    if unknown := min(statics.unknown, default=""):
        raise _unreadable(unknown, statics.unknown[unknown].variable, statics.unknown[unknown].unit, explainer)
    _refuse_handlers(explainer)
    long_double.refuse_arithmetic(explainer)
    return parts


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


def _unreadable(symbol: str, variable: VariableDefinition, unit: Unit, explainer: Explainer) -> CompileError:
    if variable.has_long_double:
        cause = f"The kernel needs the host's {variable.name}, which has a long double"
        return explainer.at_variable(symbol, f"{cause}: the device lays that out as a double.")
    cause = f"The kernel uses {variable.name}, which can change, and its value on the host cannot be read."
    advice = "Make it const, a parameter, or a global whose type cppyy can name."
    if unit.source_file:
        advice = (
            "Its library must have its symbol table, as it does unless it is stripped, and be the file that was "
            "loaded: cppyy_cuda.load_sources builds such a library. Or make the variable const."
        )
    return explainer.at_variable(symbol, cause, advice)


def _refuse_undefined(undefined: Sequence[Symbol], explainer: Explainer) -> None:
    for symbol in (symbol for symbol in undefined if not symbol.is_function):
        for unit, variable in variables.named(symbol.name, explainer.compiled.translations)[:1]:
            if variable.qualified == symbols.short(symbol.name):
                raise _unreadable(symbol.name, variable, unit, explainer)
    names = {symbol.name for symbol in undefined}
    if explainer.kernel.has_other_code:  # The user's files may define anything but the standard library and our own.
        names = {name for name in names if symbols.outermost_scope(name) in ("std", "cppyy_cuda")}
    if names:
        raise explainer.undefined(names)


def _refuse_handlers(explainer: Explainer) -> None:
    """A `throw` stops the kernel, where a `catch` around it would have gone on to another result."""
    for translation in explainer.compiled.translations:
        if any(macro.partition("=")[0] == _IGNORE_CATCH for macro in translation.unit.environment.defines):
            continue
        for handler in translation.rendering.handlers:
            if callee := _callee_that_may_throw(handler, explainer):
                raise explainer.reaching(
                    {callee.name},
                    f"The catch at {handler.catch.file}:{handler.catch.line} could handle an exception, "
                    "but a throw on the GPU stops the kernel.",
                    f"If it never throws there, say so with cppyy_cuda.configure(defines=[{_IGNORE_CATCH!r}]).",
                )


def _callee_that_may_throw(handler: Handler, explainer: Explainer) -> Symbol | None:
    """Gives a callee of the `try` that may throw. A pointer may lead to any function whose address is taken."""
    graph = explainer.graph
    reached = [graph.symbols[name] for name in graph.search([*explainer.shims, generated.ADDRESS_TABLE_KERNEL])]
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
