"""What a linked kernel may not do: write shared state, reach what is undefined, or count on a `catch`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.errors import CompileError
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.pointers import Accesses
from cppyy_cuda.link.stages import FAILURE, Linked, Parts
from cppyy_cuda.link.units import Compiled, Draft
from cppyy_cuda.marshal.globals import DeviceVariable, Mirror
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.compiler import Place
from cppyy_cuda.nvrtc.ptx import Module, Symbol, is_prototype
from cppyy_cuda.rewrite import bases, generated, render, variables
from cppyy_cuda.rewrite.exceptions import Handler
from cppyy_cuda.rewrite.model import Function, Variable
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import Unit

_IGNORE_CATCH = "CPPYY_CUDA_THROW_STOPS"


def _variables(unit: Unit) -> Iterator[Variable]:
    for found in unit.declarations:
        yield from found.statics if isinstance(found, Function) else [found] if isinstance(found, Variable) else []


def _named(symbol: str, translations: Sequence[Translation]) -> list[tuple[Unit, Variable]]:
    """The variables that a symbol may stand for."""
    for translation in translations:
        missing = translation.rendering.missing.get(symbol)
        if missing and isinstance(missing.declaration, Variable):
            return [(translation.unit, missing.declaration)]
    name = symbols.base_name(symbol)
    return [(t.unit, v) for t in translations for v in _variables(t.unit) if v.name == name]


def is_host_only(symbol: str, translations: Sequence[Translation]) -> bool:
    named = _named(symbol, translations)
    of_a_source = "cppyy_cuda_file_" in symbol and "cppyy_cuda_file_main" not in symbol
    per_thread = any(variables.says(variable, "thread_local", "__thread") for _, variable in named)
    return of_a_source or per_thread or symbols.readable(symbol).startswith(("std::", "vtable", "typeinfo", "VTT"))


def is_uncalled_virtual(symbol: Symbol, module: Module, compiled: Compiled) -> bool:
    """Says whether only a vtable refers to a function, and no code has its name."""
    name = symbols.base_name(symbol.name).lstrip("~")
    if not symbol.is_function or any(name in translation.unit.words for translation in compiled.translations):
        return False
    users = [user for user in module.symbols.values() if any(word == symbol.name for word, _ in user.mentions)]
    return not any(user.is_function and user is not symbol for user in users)


def judge(
    draft: Draft, compiled: Compiled, linked: Linked, mirrors: Mapping[str, Mirror], explainer: Explainer
) -> Parts:
    """Raises the first refusal, or else records what was found to be in order."""
    uncalled = {symbol.name for symbol in linked.undefined if is_uncalled_virtual(symbol, linked.module, compiled)}
    left = [symbol for symbol in linked.undefined if symbol.name not in {*mirrors, FAILURE, *uncalled}]
    accesses = linked.accesses(mirrors)
    checks = _Checks(explainer, mirrors)
    checks.refuse_misplaced_bases(left)
    checks.refuse_launches(linked.module, linked.kernel.needs_of(Shim))
    checks.refuse_writes(accesses)
    checks.refuse_undefined(left, only_ours=linked.kernel.has_other_code)
    checks.refuse_handlers()
    return Parts(
        objects=compiled.objects,
        source="\n".join(part.source for part in compiled.parts),
        mirrors={symbol: mirror for symbol, mirror in mirrors.items() if not mirror.keep_alive},
        device_variables=checks.device_variables(linked.reached),
        classes=draft.classes,
        polymorphic=draft.polymorphic,
        uncalled=frozenset(uncalled),
        external=frozenset(symbol.name for symbol in left),
        written=frozenset(region.name for region in accesses.written if region.kind == "global"),
        variables=frozenset(symbol.name for symbol in linked.reached if symbol.defined and not symbol.is_function),
        dependencies=Dependencies.of(draft.units, draft.journal, draft.exposure),
    )


@dataclass
class _Checks:
    explainer: Explainer
    mirrors: Mapping[str, Mirror]

    @property
    def translations(self) -> Sequence[Translation]:
        return self.explainer.compiled.translations

    def _mentioning(self, symbol: str, cause: str, advice: str = "") -> CompileError:
        name = symbols.readable(symbol)
        return self.explainer.reaching(lambda found: symbols.readable(found.name) == name, cause, advice)

    def device_variables(self, reached: Sequence[Symbol]) -> tuple[DeviceVariable, ...]:
        found = []
        in_cuda = {word for unit in self.explainer.draft.cuda_units for word in unit.library.words}
        for symbol in (s for s in reached if s.defined and s.kind in ("global", "const")):
            named = [variable for _, variable in _named(symbol.name, self.translations)]
            if any(variable.on_device and not variable.const for variable in named):
                found.append(DeviceVariable(symbol.name, known_to_cling=not symbol.name.startswith("_ZZ")))
            elif not named and symbols.base_name(symbol.name) in in_cuda and not symbol.name.startswith("_ZT"):
                found.append(DeviceVariable(symbol.name, known_to_cling=False))
        return tuple(found)

    def refuse_misplaced_bases(self, undefined: Sequence[Symbol]) -> None:
        for symbol in (symbol for symbol in undefined if "misplaced_base" in symbol.name):
            name = symbols.readable(symbol.name).partition("<")[2].rpartition(">")[0].strip()
            raise CompileError(f"{bases.misplaced(name)}.")

    def refuse_launches(self, module: Module, shims: Sequence[Shim]) -> None:
        """NVRTC accepts a plain call of a kernel, and makes it a trap."""
        for name in (symbols.short(s.name) for s in module.symbols.values() if s.kind == "entry"):
            if any(re.search(rf"(?<!\w)::{re.escape(name)}[<(]", shim.body) for shim in shims):
                raise CompileError(f"{name} is __global__, and a kernel can only call __device__ functions.")

    def refuse_writes(self, accesses: Accesses) -> None:
        for region in sorted(accesses.written):
            if region.kind == "owned":
                raise CompileError(
                    f"The kernel may write to or resize the memory that {region.label} owns. All threads share one "
                    "read-only copy of it, so that would race and be lost. Pass an array for what the kernel writes."
                )
            named = (
                [variable for _, variable in _named(region.name, self.translations)] if region.kind == "global" else []
            )
            if region.name in self.mirrors or named and not any(variable.on_device for variable in named):
                name = self.mirrors[region.name].name if region.name in self.mirrors else named[0].name
                raise self._mentioning(
                    region.name,
                    f"The kernel writes to {name}, a global or static that all its threads would share and race on.",
                    "Make it a local or a parameter, or declare it __device__ if the threads should share it.",
                )

    def refuse_undefined(self, undefined: Sequence[Symbol], *, only_ours: bool) -> None:
        for symbol in (symbol for symbol in undefined if not symbol.is_function):
            for unit, variable in _named(symbol.name, self.translations):
                if variables.says(variable, "thread_local", "__thread"):
                    cause = f"The kernel reaches {variable.name}, which is thread_local and so exists only on the host."
                    raise self._mentioning(symbol.name, cause)
                if changers := render.may_change(variable, unit):
                    raise self._mentioning(
                        symbol.name,
                        f"The kernel uses the static {variable.name}, which {', '.join(sorted(changers))} may change, "
                        "and its value on the host cannot be read.",
                        "Make it const or a parameter. A static local may only need a host call.",
                    )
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
        reached = [graph.symbols[name] for name in graph.search([*self.explainer.shims, generated.VTABLE_KERNEL])]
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
