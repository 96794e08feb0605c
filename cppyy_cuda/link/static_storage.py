"""Decides where each static that is built on first use gets its value on the device.

The device cannot run dynamic initialisers before a kernel, so rewrite/statics.py gives such a variable storage that the
first thread to need it builds. That is right only if the result is the host's value. For each such storage in the
linked PTX, this module finds one of three proofs, and otherwise reports the static as unknown, which is refused:

- The host's variable can be found, so a mirror supplies its value.
- It is constant: nothing changes it, and its initialiser reads nothing that can change.
- Its library's data is as it was when loaded, which an unchanged-data guard tests again at each launch.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cppyy_cuda.abi_shim import host
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.link import variables
from cppyy_cuda.link.program import FAILURE
from cppyy_cuda.marshal.data_guards import UnchangedDataGuard
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.marshal.origins import Origin
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite import statics
from cppyy_cuda.rewrite import variables as variable_edits
from cppyy_cuda.rewrite.statics import Static
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import MAIN

_ANONYMOUS_ON_DEVICE = f"20cppyy_cuda_file_{MAIN}"  # This is the main unit's unnamed namespace, as mangled.


def data_guards_in_reach(translations: Sequence[Translation]) -> set[UnchangedDataGuard]:
    """Gives the guards of the statics that the rewrite took for unchanged, and that the kernel may use.

    The optimiser may have folded such a static away, so the PTX cannot tell, and reachability by identifiers does.
    Functions that are called without being named, such as operators and virtual functions, count as reached.
    """
    data_guards = {
        variable: data_guard for t in translations for variable, data_guard in t.rendering.data_guards.items()
    }
    if not data_guards:
        return set()
    units = [translation.unit for translation in translations]
    declarations = [declaration for unit in units for declaration in unit.declarations]
    unnamed = (each.identifiers for each in declarations if each.is_implicit or each.virtual)
    roots = set().union(*unnamed, *(lexer.identifiers(unit.tail) | unit.library.file.identifiers for unit in units))
    _, identifiers = reachability.reached(declarations, roots)
    return {data_guard for variable, data_guard in data_guards.items() if variable.name in identifiers}


@dataclass
class ResolvedStatics:
    """The outcome for some statics, by their symbols. A constant one needs nothing, and is in none of these."""

    mirrors: dict[str, Mirror] = field(default_factory=dict)
    data_guards: set[UnchangedDataGuard] = field(default_factory=set)
    unknown: dict[str, Static] = field(default_factory=dict)


class StaticResolver:
    """Resolves the statics of one linked module. `shims` are the kernel's, which Cling may be made to compile."""

    def __init__(self, module: Module, translations: Sequence[Translation], shims: Sequence[Shim]) -> None:
        self.module, self.translations, self.shims = module, translations, shims

    def resolve(self, reached: Sequence[Symbol], known: Mapping[str, Mirror]) -> ResolvedStatics:
        """Resolves each static among the symbols that has no `known` mirror yet."""
        resolved = ResolvedStatics()
        for symbol in (symbol for symbol in reached if not symbol.is_function and symbol.name not in known):
            static = variables.static_of(symbol.name, self.translations)
            if static is None:
                continue
            variable, unit = static.variable, static.unit
            # To ask for a template's static, Cling has to compile all the kernel's C++.
            if variable.templated and self._is_constant(symbol, known):
                continue
            if mirror := self._mirror(symbol, static, compile_first=False):
                resolved.mirrors[symbol.name] = mirror
            elif self._is_constant(symbol, known):
                continue
            elif unit.from_cling and (mirror := self._mirror(symbol, static, compile_first=True)):
                resolved.mirrors[symbol.name] = mirror
            elif unit.source_file and self._may_be_guarded(symbol, static, known):
                resolved.data_guards.add(statics.data_guard(variable, unit))
            else:
                resolved.unknown[symbol.name] = static
        for name, mirror in resolved.mirrors.items():
            if mirror.has_initialiser and mirror.on_host.guard:
                reads = self._changing_input(self.module.symbols[name], {**known, **resolved.mirrors})
                resolved.mirrors[name] = replace(mirror, initialiser_reads=reads)
        return resolved

    def _reached_by_initialiser(self, symbol: Symbol) -> list[str]:
        name = variables.STORAGE_NAME.findall(symbol.name)[-1]
        builders = [other for other in self.module.symbols if "build_once" in other and f"{name}_tag" in other]
        return list(self.module.search(builders))

    def _changing_input(self, symbol: Symbol, known: Mapping[str, Mirror]) -> str:
        """Gives the name of a variable that a static's initialiser reaches and that the host may change, or ""."""
        for name in (name for name in self._reached_by_initialiser(symbol) if name in known and name != symbol.name):
            static = variables.static_of(name, self.translations)
            if not (statics.keeps_its_value(static.variable, static.unit) if static else known[name].is_const):
                return known[name].name
        return ""

    def _may_be_guarded(self, symbol: Symbol, static: Static, known: Mapping[str, Mirror]) -> bool:
        """Says whether the device would build the host's value for as long as the library's data is unchanged.

        A static local of an unchanged library is yet to be initialised, on the host too. Any other static was
        initialised when the library was loaded, so its initialiser must give the same result whenever it runs.
        """
        if variable_edits.is_thread_local(static.variable):
            return False
        is_local = bool(static.variable.scope) and not self._changing_input(symbol, known)
        is_timeless = is_local or self._has_pure_initialiser(symbol, known, set())
        return static.has_initialiser and is_timeless and statics.data_guard(static.variable, static.unit).holds()

    def _mirror(self, symbol: Symbol, static: Static, *, compile_first: bool) -> Mirror | None:
        # Cling gives a static of an inline function its place once some code needs that function.
        for shim in (shim for shim in self.shims if compile_first and not shim.is_cuda):
            with contextlib.suppress(CompileError):
                host.address_of(shim)
        variable, unit = static.variable, static.unit
        if variable.templated:
            type_name = _instance_type(symbol)
            origin = _instance_origin(symbol, static, pointer_maps.size_of(type_name))
        else:
            type_name, origin = variables.mirrored_type(variable, unit), statics.origin(variable, unit)
        mirror = variables.mirror_at(symbol.name, variable, origin, type_name)
        return mirror and replace(mirror, has_initialiser=static.has_initialiser)

    def _is_constant(self, symbol: Symbol, known: Mapping[str, Mirror], asked: set[str] | None = None) -> bool:
        """Says whether it has the same value whoever initialises it, and whenever."""
        static = variables.static_of(symbol.name, self.translations)
        assert static
        variable = static.variable
        if not static.has_initialiser or not statics.keeps_its_value(variable, static.unit):
            return False
        if variable.is_dependent:
            pointer_map = pointer_maps.pointer_map_of(_instance_type(symbol))
            is_closed = bool(pointer_map.size) and not pointer_map.fields
        else:
            is_closed = variable.is_closed
        return is_closed and self._has_pure_initialiser(symbol, known, asked or set())

    def _has_pure_initialiser(self, symbol: Symbol, known: Mapping[str, Mirror], asked: set[str]) -> bool:
        """Says whether a static's initialiser reaches no variable that can change. `asked` breaks cycles."""
        asked.add(symbol.name)
        for other in (self.module.symbols[name] for name in self._reached_by_initialiser(symbol) if name not in asked):
            if (
                other.is_function
                or other.kind == "shared"
                or not variables.named(other.name, self.translations)
                and other.defined
            ):
                continue
            if variables.static_of(other.name, self.translations):
                if not self._is_constant(other, known, asked):
                    return False
                continue
            definitions = variables.named(other.name, self.translations)
            is_constant = all(
                statics.keeps_its_value(v, unit) and (v.is_closed or other.defined) for unit, v in definitions
            )
            if not (definitions and is_constant) and other.name != FAILURE:
                return False
        return True


def _instance_origin(symbol: Symbol, static: Static, size: int) -> Origin:
    """Gives the symbols that the host may have for a static of a template, from the symbol of its storage.

    The storage is in the same instantiation as the static, so their mangled names start alike.
    """
    variable, storage = static.variable, statics.storage_name(static.variable, static.unit)
    start = (
        symbols.on_host(symbol.name)
        .partition(f"{len(storage)}{storage}")[0]
        .replace(_ANONYMOUS_ON_DEVICE, variables.ANONYMOUS_ON_HOST)
    )
    function = symbols.short(symbol.name).split("::")[-2]
    starts = dict.fromkeys([start, start.replace(f"{len(function)}{function}I", f"L{len(function)}{function}I", 1)])
    ordinal = f"_{variable.ordinal - 1}" if variable.ordinal else ""
    ends = [f"{len(variable.name)}{variable.name}{tag}{ordinal}" for tag in ("", "B5cxx11")]
    names, is_thread_local = (
        tuple(start + end for end in ends for start in starts),
        variable_edits.is_thread_local(variable),
    )
    return Origin(names, size, static.unit.source_file, is_shared=True, is_thread_local=is_thread_local)


def _instance_type(symbol: Symbol) -> str:
    """Gives the type of a static of a template. Its storage points to a `type_tag<T>`, whose symbol spells that out."""
    return symbols.template_argument(next(name for name, _ in symbol.mentions if "type_tag" in name))
