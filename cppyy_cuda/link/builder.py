"""From a kernel's needs to the objects that the linker takes.

The linked PTX is the judge of what the kernel reaches: whatever it leaves undefined is then added, mirrored or refused.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cuda_cpp.cuda_unit import CudaUnit
from cppyy_cuda.errors import CompileError
from cppyy_cuda.link import naming, verdicts
from cppyy_cuda.link.dependencies import Dependencies
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.needs import Argument, CallSite, Element
from cppyy_cuda.link.stages import FAILURE, Kernel, Linked, Parts
from cppyy_cuda.marshal import globals as host
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.nvrtc.ptx import Module, Symbol
from cppyy_cuda.rewrite import generated, interpreter, sources, unseen
from cppyy_cuda.rewrite.model import File, Function, Variable
from cppyy_cuda.rewrite.translation import Rejected, Translation
from cppyy_cuda.rewrite.unit import Missing, Unit

MOST_ROUNDS = 40


@dataclass
class Builder:
    kernel: Kernel
    target: Target
    from_sources: dict[sources.Source, Translation] = field(default_factory=dict)
    mirrors: dict[str, host.Mirror] = field(default_factory=dict)
    library_variables: dict[str, Variable] = field(default_factory=dict)
    searched: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.main: Translation | None = None
        self.polymorphic: tuple[str, ...] = ()
        self.classes: frozenset[str] = frozenset()
        self.exposure = unseen.Exposure(frozenset(), ())
        self.needs = self.kernel.needs_of
        shims = {shim.name: shim for shim in self.needs(Shim)}.values()
        self.host_shims, cuda_shims = ([shim for shim in shims if shim.is_cuda == wanted] for wanted in (False, True))
        self.cuda_units = [CudaUnit(cuda_shims, self.target)] if cuda_shims else []

    @property
    def translations(self) -> list[Translation]:
        return [*filter(None, [self.main]), *self.from_sources.values()]

    @property
    def explainer(self) -> Explainer:
        return Explainer(self.translations, self.needs(CallSite), self.cuda_units)

    def build(self) -> tuple[Parts, Linked]:
        for _ in range(MOST_ROUNDS):
            self._update_main()
            self._compile()
            linked = Linked(self.kernel, [unit.code for unit in self.explainer.units])
            if not self._supply(linked.module, [s for s in linked.undefined if s.name not in self.mirrors]):
                return self._finish(linked), linked
        raise CompileError(f"the kernel's calls go through more than {MOST_ROUNDS} source files in a row")

    def _update_main(self) -> None:
        """Its generated part grows with the globals that turn out to be mirrored."""
        schemas = [*(need.schema for need in self.needs(Argument)), *(m.image().schema for m in self.mirrors.values())]
        self.polymorphic = tuple(sorted({name for schema in schemas for name in schema.polymorphic}))
        elements = {need.cls.spelling for need in self.needs(Element) if not need.cls.cuda_only}
        self.classes = frozenset(elements).union(*(schema.classes for schema in schemas))
        if not self.host_shims and not self.classes:
            return
        tail = generated.tail(self.host_shims, self.classes, self.polymorphic)
        if self.main and self.main.unit.tail == tail:
            return
        index = interpreter.index(self.target.arch)
        environment = index.environment
        unit = Unit(
            index.select(File("", tail, "").words),
            tail,
            self.main.unit.wanted if self.main else set(),
            environment.include_dirs,
        )
        self.exposure = unseen.Exposure.of(unit, index)
        if influence := self.exposure.influence():
            raise CompileError(unseen.advice(influence))
        self.main = Translation(unit, environment, self.target, settings.current.nvrtc_options)

    def _compile(self) -> None:
        self._share_virtual_calls()
        stale = [unit for unit in self.explainer.units if not unit.code]
        try:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list((pool.map if len(stale) > 1 else map)(lambda unit: unit.compile(), stale))
        except Rejected as rejection:
            raise self.explainer.rejected(rejection) from None

    def _share_virtual_calls(self) -> None:
        """A virtual function may be called in one unit and be in a vtable of another."""
        words = set().union(*(translation.unit.words for translation in self.translations))
        for translation in self.translations if self.from_sources else ():
            virtual = {d.name for d in translation.unit.declarations if isinstance(d, Function) and d.virtual}
            self._want(translation, virtual & words)

    @staticmethod
    def _want(translation: Translation, names: set[str]) -> bool:
        if grown := translation.unit.revive(names):
            translation.code = b""
        return grown

    def _missing(self, symbol: str) -> tuple[Translation, Missing] | None:
        for translation in self.translations:
            unit = translation.unit
            if symbol in unit.missing:
                return translation, unit.missing[symbol]
            for found, missing in (unit.broken | unit.removed).items():
                same_name = found.name.partition("<")[0] == symbols.base_name(symbol)
                if same_name and (found in unit.removed or isinstance(found, Function) and found.constructor):
                    return translation, missing
        return None

    def _supply(self, module: Module, undefined: list[Symbol]) -> bool:
        """Do something about undefined symbols; False once there is nothing left to do."""
        if naming.agree(undefined, self.translations):
            return True
        progress = False
        for symbol in undefined:
            missing = self._missing(symbol.name)
            if missing and missing[1].reason:
                raise self.explainer.broken(symbol.name, missing[1])
            if missing and symbol.is_function:
                found = missing[1].declaration
                progress |= self._want(missing[0], {found.name, found.owner, *found.words & self._types(missing[0])})
            elif not missing and not self._is_uncalled_virtual(module, symbol) and self._add_source(symbol.name):
                progress = True
            elif symbol.is_function:
                progress |= any(
                    [
                        self._want(t, {symbols.base_name(symbol.name)})
                        for t in self.translations
                        if not self._is_uncalled_virtual(module, symbol)
                    ]
                )
            elif symbol.name != FAILURE and (mirror := self._mirror(symbol.name, missing and missing[1])):
                self.mirrors[symbol.name] = mirror
                progress |= any(map(generated.is_checked, mirror.image().schema.classes))
        if not progress and self.kernel.has_other_code:
            called = [s for s in undefined if s.is_function and not self._is_uncalled_virtual(module, s)]
            return naming.restore(called, self.translations)
        return progress

    @staticmethod
    def _types(translation: Translation) -> set[str]:
        return {found.name for found in translation.unit.declarations if found.is_type}

    def _is_uncalled_virtual(self, module: Module, symbol: Symbol) -> bool:
        name = symbols.base_name(symbol.name)
        if not symbol.is_function or any(
            name.lstrip("~") in translation.unit.words for translation in self.translations
        ):
            return False
        users = [user for user in module.symbols.values() if any(word == symbol.name for word, _ in user.mentions)]
        return not any(user.is_function and user is not symbol for user in users)

    def _add_source(self, symbol: str) -> bool:
        if symbol in self.searched or not sources.added or symbols.as_written(symbol).startswith("cppyy_cuda_"):
            return False
        self.searched.add(symbol)
        source, found = sources.find(symbol, self.target.arch) or (None, None)
        if source is None or found is None:
            return False
        if isinstance(found, Variable):
            self.library_variables[symbol] = found
        if source not in self.from_sources:
            environment = source.environment(self.target.arch)
            unit = Unit(
                [sources.piece_of(source, environment)],
                "",
                set(),
                environment.include_dirs,
                str(len(self.from_sources)),
            )
            self.from_sources[source] = Translation(unit, environment, self.target, settings.current.nvrtc_options)
        self._want(self.from_sources[source], {found.name, found.owner})
        return True

    def _mirror(self, symbol: str, missing: Missing | None) -> host.Mirror | None:
        if symbol in self.kernel.captured:
            return self.kernel.captured[symbol]
        variable = missing.declaration if missing else self.library_variables.get(symbol)
        if verdicts.is_host_only(symbol, self.translations):
            return None
        mirror = None if missing else host.known_to_cling(symbol)
        return mirror or (host.by_host_symbol(symbol, variable) if isinstance(variable, Variable) else None)

    def _finish(self, linked: Linked) -> Parts:
        uncalled = {symbol.name for symbol in linked.undefined if self._is_uncalled_virtual(linked.module, symbol)}
        left = [symbol for symbol in linked.undefined if symbol.name not in {*self.mirrors, FAILURE, *uncalled}]
        accesses = linked.accesses(self.mirrors)
        judge = verdicts.Judge(self.explainer, self.mirrors)
        judge.refuse_misplaced_bases(left)
        judge.refuse_launches(linked.module, self.needs(Shim))
        judge.refuse_writes(accesses)
        judge.refuse_undefined(left, only_ours=self.kernel.has_other_code)
        judge.refuse_handlers()
        judge.refuse_frozen_globals()
        return Parts(
            objects=tuple(unit.code for unit in self.explainer.units),
            source="\n".join(unit.source for unit in self.explainer.units),
            mirrors={symbol: mirror for symbol, mirror in self.mirrors.items() if not mirror.keep_alive},
            device_variables=judge.device_variables(linked.reached),
            classes=self.classes,
            polymorphic=self.polymorphic,
            uncalled=frozenset(uncalled),
            external=frozenset(symbol.name for symbol in left),
            written=frozenset(region.name for region in accesses.written if region.kind == "global"),
            variables=frozenset(symbol.name for symbol in linked.reached if symbol.defined and not symbol.is_function),
            dependencies=Dependencies.of(self.translations, self.exposure),
        )
