"""From a kernel's needs to the objects that the linker takes.

The linked PTX is the judge of what the kernel reaches: whatever it leaves undefined is then added, mirrored or refused.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from cppyy_cuda import settings
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.device import generated, pointers, sources, symbols, unseen, verdicts
from cppyy_cuda.device import globals as host
from cppyy_cuda.device.explain import Explainer
from cppyy_cuda.device.image import ALIGNMENT
from cppyy_cuda.device.needs import Argument, CallSite, Captured, Element, Need
from cppyy_cuda.device.translation import Rejected, Translation
from cppyy_cuda.errors import CompileError, Refusal
from cppyy_cuda.nvrtc import headers
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.nvrtc.ptx import Module, Symbol
from cppyy_cuda.reflect import cling, journal
from cppyy_cuda.rewrite.index import Environment, Index
from cppyy_cuda.rewrite.model import File, Function, Variable
from cppyy_cuda.rewrite.unit import Missing, Unit

FAILURE, FAILURE_SIZE = "cppyy_cuda_failure", 1024
MOST_ROUNDS = 40


@dataclass(frozen=True)
class Kernel:
    entry: str
    needs: frozenset[Need]
    link: Callable[[Sequence[bytes]], Sequence[str]]  # the PTX of the kernel with these objects
    has_other_code: bool  # linked files of the user's own, which may define what ours do not


@dataclass(frozen=True)
class Program:
    objects: tuple[bytes, ...]  # LTO-IR or PTX, as the target asks
    ptx: tuple[str, ...]  # the whole kernel: one text after LTO, or else one for each part
    storage: str  # PTX that defines the mirrored variables
    source: str
    mirrors: tuple[host.Mirror, ...]
    polymorphic: tuple[str, ...]
    accesses: pointers.Accesses
    reports_failure: bool
    stack: int  # the bytes that a thread needs, if the driver cannot tell


@functools.lru_cache(maxsize=4)
def _index(environment: Environment) -> Index:
    return Index(environment)


@dataclass
class _Builder:
    kernel: Kernel
    target: Target
    from_sources: dict[sources.Source, Translation] = field(default_factory=dict)
    mirrors: dict[str, host.Mirror] = field(default_factory=dict)
    library_variables: dict[str, Variable] = field(default_factory=dict)
    searched: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.main: Translation | None = None
        self.polymorphic: tuple[str, ...] = ()
        self.ptx: tuple[str, ...] = ()

    def needs(self, kind: type) -> list:
        return sorted((need for need in self.kernel.needs if isinstance(need, kind)), key=_order)

    @property
    def translations(self) -> list[Translation]:
        return [*filter(None, [self.main]), *self.from_sources.values()]

    @property
    def explainer(self) -> Explainer:
        return Explainer(self.translations, self.needs(CallSite))

    def build(self) -> Program:
        for _ in range(MOST_ROUNDS):
            self._update_main()
            self._compile()
            self.ptx = tuple(self.kernel.link([translation.code for translation in self.translations]))
            module = Module(*self.ptx)
            undefined = module.undefined([self.kernel.entry, generated.VTABLE_KERNEL])
            if not self._supply(module, [symbol for symbol in undefined if symbol.name not in self.mirrors]):
                return self._finish(module, undefined)
        raise CompileError(f"the kernel's calls go through more than {MOST_ROUNDS} source files in a row")

    def _update_main(self) -> None:
        """Its generated part grows with the globals that turn out to be mirrored."""
        schemas = [*(need.schema for need in self.needs(Argument)), *(m.image().schema for m in self.mirrors.values())]
        self.polymorphic = tuple(sorted({name for schema in schemas for name in schema.polymorphic}))
        crossing = {name for schema in schemas for name in schema.classes}
        crossing |= {need.cls.spelling for need in self.needs(Element)}
        tail = generated.tail({shim.name: shim for shim in self.needs(Shim)}.values(), crossing, self.polymorphic)
        if self.main and self.main.unit.tail == tail:
            return
        defines = (*cling.command_line_defines(), *settings.current.defines)
        environment = headers.environment(self.target.arch, defines, cling.added_include_dirs())
        index = _index(environment)
        index.catch_up(journal.chunks)
        unit = Unit(
            index.select(File("", tail, "").words),
            tail,
            self.main.unit.wanted if self.main else set(),
            environment.include_dirs,
        )
        unseen.refuse_influence(unit, index)
        self.main = Translation(unit, environment, self.target, settings.current.nvrtc_options)

    def _compile(self) -> None:
        self._share_virtual_calls()
        stale = [translation for translation in self.translations if not translation.code]
        try:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(Translation.compile, stale) if len(stale) > 1 else map(Translation.compile, stale))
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
        if symbol in self.searched or not sources.added or symbol.startswith("cppyy_cuda_"):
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
        for need in self.needs(Captured):
            if need.symbol == symbol:
                address = cling.instance_address(need.instance)
                return host.Mirror(
                    symbol, f"the captured {need.cls.name}", need.cls.spelling, address, need.cls.size, need
                )
        variable = missing.declaration if missing else self.library_variables.get(symbol)
        if verdicts.is_host_only(symbol, self.translations):
            return None
        mirror = None if missing else host.known_to_cling(symbol)
        return mirror or (host.by_host_symbol(symbol, variable) if isinstance(variable, Variable) else None)

    def _finish(self, module: Module, undefined: list[Symbol]) -> Program:
        uncalled = [symbol for symbol in undefined if self._is_uncalled_virtual(module, symbol)]
        left = [s for s in undefined if s.name not in self.mirrors and s.name != FAILURE and s not in uncalled]
        schemas = {symbol: mirror.image().schema for symbol, mirror in self.mirrors.items()}
        arguments = [(need.first_parameter, need.by_words, need.schema) for need in self.needs(Argument)]
        worth_a_look = verdicts.has_state(module, self.kernel.entry) or any(schema.links for _, _, schema in arguments)
        accesses = (
            pointers.accesses(module, self.kernel.entry, arguments, schemas) if worth_a_look else pointers.Accesses()
        )
        judge = verdicts.Judge(self.explainer, self.mirrors)
        judge.refuse_writes(accesses)
        judge.refuse_undefined(left, only_ours=self.kernel.has_other_code)
        judge.refuse_handlers()
        judge.refuse_frozen_globals()
        sizes = {mirror.symbol: mirror.size for mirror in self.mirrors.values()}
        if any(symbol.name == FAILURE for symbol in undefined):
            sizes[FAILURE] = FAILURE_SIZE
        return Program(
            objects=tuple(translation.code for translation in self.translations),
            ptx=self.ptx,
            storage=_storage(module, sizes, uncalled),
            source="\n".join(translation.source for translation in self.translations),
            mirrors=tuple(self.mirrors.values()),
            polymorphic=self.polymorphic,
            accesses=accesses,
            reports_failure=FAILURE in sizes,
            stack=module.unbounded_stack(self.kernel.entry),
        )


def _order(need: Need) -> str:
    return need.name if isinstance(need, Shim) else repr(need)


def _storage(module: Module, sizes: dict[str, int], uncalled: Iterable[Symbol]) -> str:
    """Plain PTX, which link-time optimisation cannot look into and so cannot take for constant."""
    lines = [f".visible .global .align {ALIGNMENT} .b8 {symbol}[{size}];" for symbol, size in sizes.items()]
    lines += [re.sub(r"^\.extern", ".visible", symbol.text.partition(";")[0]) + "{ trap; }" for symbol in uncalled]
    return "\n".join([module.header, *lines, ""]) if lines else ""


def build(kernel: Kernel, target: Target) -> Program:
    try:
        return _Builder(kernel, target).build()
    except Refusal as refusal:
        raise CompileError(str(refusal)) from None
