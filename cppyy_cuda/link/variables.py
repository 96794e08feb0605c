"""Says where each variable that a linked kernel reaches gets its value."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cppyy_cuda import settings
from cppyy_cuda.abi_shim import host
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.cxx import lexer
from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline import reachability
from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.marshal import mirrors, pointer_maps
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.marshal.origins import Origin, UnchangedDataGuard
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.reflect import cling
from cppyy_cuda.rewrite import statics
from cppyy_cuda.rewrite import variables as variable_edits
from cppyy_cuda.rewrite.statics import Static
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import MAIN, Unit

_STORAGE_NAME = re.compile(rf"{statics.PREFIX}[0-9a-f]{{16}}")
_FILE_NAMESPACE = re.compile(r"cppyy_cuda_file_([a-z0-9]+)")
_ANONYMOUS_ON_DEVICE, _ANONYMOUS_ON_HOST = f"20cppyy_cuda_file_{MAIN}", "12_GLOBAL__N_1"


def _variables(unit: Unit) -> Iterator[VariableDefinition]:
    for found in unit.declarations:
        yield from found.statics
        if isinstance(found, VariableDefinition):
            yield found


def static_of(symbol: str, translations: Sequence[Translation]) -> Static | None:
    """Gives the variable that a symbol is our storage for."""
    name = _STORAGE_NAME.search(symbol)
    if not name or not symbol.startswith("_ZZ") or not symbols.readable(symbol).endswith(name[0]):
        return None
    return next((t.rendering.statics[name[0]] for t in translations if name[0] in t.rendering.statics), None)


def named(symbol: str, translations: Sequence[Translation]) -> list[tuple[Unit, VariableDefinition]]:
    """Gives the variables that a symbol may stand for."""
    if static := static_of(symbol, translations):
        return [(static.unit, static.variable)]
    name, qualified = symbols.base_name(symbol), symbols.short(symbol)
    found = [(t.unit, variable) for t in translations for variable in _variables(t.unit) if variable.name == name]
    found = [pair for pair in found if pair[1].qualified == qualified and not pair[1].scope] or found
    if len(found) < 2:
        return found
    label = _FILE_NAMESPACE.search(cling.demangle(symbol))
    return [pair for pair in found if _file_namespace(*pair) == (label[1] if label else "")] or found


def _file_namespace(unit: Unit, variable: VariableDefinition) -> str:
    is_apart = _ANONYMOUS_ON_HOST in variable.symbol or variable.internal and not unit.from_cling
    return unit.label if is_apart else ""


def is_per_thread(symbol: str, translations: Sequence[Translation]) -> bool:
    """A name may leave out outer scopes, and a path its outer folders."""
    found = [variable for _, variable in named(symbol, translations)]
    names = [] if static_of(symbol, translations) else [symbols.short(symbol)]
    paths = []
    if len({(variable.qualified, variable.function, variable.place) for variable in found}) == 1 or not found:
        for variable in found[:1]:
            names += [
                variable.function,
                f"{variable.function}::{variable.name}" if variable.scope else variable.qualified,
            ]
            paths.append(variable.place.file)
    else:
        names.append(symbols.short(symbol).rpartition("::")[0])
    paths += [t.unit.chunks[0].origin.file for t in translations if t.unit.source_file and t.unit.label in symbol]
    for wanted in settings.current.per_thread:
        if any(f"::{symbols.as_written(name)}".endswith(f"::{wanted.removeprefix('::')}") for name in names):
            return True
        if any(f"/{path}".endswith(f"/{wanted}") or path == os.path.realpath(wanted) for path in paths):
            return True
    return False


def is_thread_local(variable: VariableDefinition) -> bool:
    return variable_edits.says(variable, "thread_local", "__thread")


def _type_name(variable: VariableDefinition, unit: Unit | None) -> str:
    """Gives nothing if it cannot be told where the variable has addresses, or if its bytes cannot be copied."""
    if variable.has_long_double:
        return ""
    name = re.sub(r" ?&+$", "*", variable.type_name) if variable.is_reference else variable.type_name
    is_own_type = "(" in name.partition("(*")[0] and not (unit and unit.from_cling)
    name = name.replace("(anonymous namespace)::", "")
    if variable.pointer_offsets != () and not is_own_type and pointer_maps.size_of(name) == variable.size:
        return name
    if variable.pointer_offsets is None:
        return ""
    is_shared_class = not variable.scalar and not is_own_type and unit and unit.from_cling
    if is_shared_class and pointer_maps.size_of(name) == variable.size:
        return name  # Its layout can then be checked.
    return pointer_maps.opaque(variable.size, variable.pointer_offsets, variable.function_offsets)


def _mirror(symbol: str, variable: VariableDefinition, origin: Origin, type_name: str) -> Mirror | None:
    home = origin.find() if type_name and origin.size else None
    if home is None:
        return None
    return Mirror(symbol, variable.name, type_name, home, origin.size, origin, is_const=variable.const)


def of_undefined(
    symbol: str, translations: Sequence[Translation], exported: VariableDefinition | None
) -> Mirror | None:
    """`exported` is its definition in a source file that no unit has yet."""
    if symbols.readable(symbol).startswith(("std::", "vtable", "construction vtable", "typeinfo", "VTT")):
        return None
    candidates = named(symbol, translations)
    if any(is_thread_local(variable) for _, variable in candidates):
        return None
    exact = [pair for pair in candidates if pair[1].qualified == symbols.short(symbol) and not pair[1].scope]
    unit, variable = exact[0] if len(exact) == 1 else (None, exported)
    if variable is None or variable.templated:
        return mirrors.known_to_cling(symbol)
    if unit and unit.source_file and variable.internal:
        return _mirror(symbol, variable, statics.origin(variable, unit), _type_name(variable, unit))
    # By its name Cling would give what a reference refers to, or another variable than one in an unnamed namespace.
    is_hidden = variable.is_reference or _ANONYMOUS_ON_HOST in variable.symbol
    if not is_hidden and (mirror := mirrors.known_to_cling(symbol)):
        return replace(mirror, is_const=variable.const)
    type_name = _type_name(variable, unit)
    mirror = _mirror(symbol, variable, Origin((variable.symbol,), variable.size), type_name)
    if not mirror and unit and unit.source_file:
        mirror = _mirror(symbol, variable, statics.origin(variable, unit), type_name)
    if not mirror and not variable.is_reference and len(candidates) == 1:
        mirror = mirrors.known_to_cling(symbol)
    return mirror


def _instance_origin(symbol: Symbol, static: Static, size: int) -> Origin:
    """Our storage is in the same instantiation as the static, so their symbols start alike."""
    variable, storage = static.variable, statics.storage_name(static.variable)
    start = symbol.name.partition(f"{len(storage)}{storage}")[0].replace(_ANONYMOUS_ON_DEVICE, _ANONYMOUS_ON_HOST)
    function = symbols.short(symbol.name).split("::")[-2]
    starts = dict.fromkeys([start, start.replace(f"{len(function)}{function}I", f"L{len(function)}{function}I", 1)])
    ordinal = f"_{variable.ordinal - 1}" if variable.ordinal else ""
    ends = [f"{len(variable.name)}{variable.name}{tag}{ordinal}" for tag in ("", "B5cxx11")]
    return Origin(tuple(start + end for end in ends for start in starts), size, static.unit.source_file, is_shared=True)


def _instance_type(symbol: Symbol) -> str:
    tag = next(name for name, _ in symbol.mentions if "type_tag" in name)
    return symbols.readable(tag).partition("<")[2].rpartition(">")[0].strip()


def of_device_variable(symbol: Symbol, translations: Sequence[Translation]) -> Mirror | None:
    """Gives the host's copy of a variable that says `__device__` or `__constant__`."""
    is_mutable = any(variable.on_device and not variable.const for _, variable in named(symbol.name, translations))
    if not is_mutable or symbol.is_function or symbol.kind == "shared" or symbol.name.startswith("_ZZ"):
        return None
    mirror = mirrors.known_to_cling(symbol.name)
    return mirror and replace(mirror, is_on_device=True)


def data_guards_in_reach(translations: Sequence[Translation]) -> set[UnchangedDataGuard]:
    """The optimiser may have folded such a static away, so names must tell. What needs no name counts as called."""
    data_guards = {
        variable: data_guard for t in translations for variable, data_guard in t.rendering.data_guards.items()
    }
    if not data_guards:
        return set()
    units = [translation.unit for translation in translations]
    declarations = [found for unit in units for found in unit.declarations]
    unnamed = (found.identifiers for found in declarations if found.is_implicit or found.virtual)
    roots = set().union(*unnamed, *(lexer.identifiers(unit.tail) | unit.library.file.identifiers for unit in units))
    _, identifiers = reachability.reached(declarations, roots)
    return {data_guard for variable, data_guard in data_guards.items() if variable.name in identifiers}


@dataclass
class Statics:
    """What has been settled about the statics that have storage of ours."""

    mirrors: dict[str, Mirror] = field(default_factory=dict)
    data_guards: set[UnchangedDataGuard] = field(default_factory=set)
    unknown: dict[str, Static] = field(default_factory=dict)


class StaticFinder:
    def __init__(self, module: Module, translations: Sequence[Translation], shims: Sequence[Shim]) -> None:
        self.module, self.translations, self.shims = module, translations, shims

    def settle(self, reached: Sequence[Symbol], known: Mapping[str, Mirror]) -> Statics:
        found = Statics()
        for symbol in (symbol for symbol in reached if not symbol.is_function and symbol.name not in known):
            static = static_of(symbol.name, self.translations)
            if static is None:
                continue
            variable, unit = static.variable, static.unit
            # To ask for a template's static, Cling has to compile all the kernel's C++.
            if variable.templated and self._is_constant(symbol, known):
                continue
            if mirror := self._mirror(symbol, static, compile_first=False):
                found.mirrors[symbol.name] = mirror
            elif self._is_constant(symbol, known):
                continue
            elif unit.from_cling and (mirror := self._mirror(symbol, static, compile_first=True)):
                found.mirrors[symbol.name] = mirror
            elif unit.source_file and self._may_be_pledged(symbol, static, known):
                found.data_guards.add(statics.data_guard(variable, unit))
            else:
                found.unknown[symbol.name] = static
        return found

    def _may_be_pledged(self, symbol: Symbol, static: Static, known: Mapping[str, Mirror]) -> bool:
        """A static local whose library has not changed is yet to be initialised. Any other was, at the load."""
        is_timeless = bool(static.variable.scope) or self._has_pure_initialiser(symbol, known, set())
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
            type_name, origin = _type_name(variable, unit), statics.origin(variable, unit)
        mirror = _mirror(symbol.name, variable, origin, type_name)
        return mirror and replace(mirror, has_initialiser=static.has_initialiser)

    def _is_constant(self, symbol: Symbol, known: Mapping[str, Mirror], asked: set[str] | None = None) -> bool:
        """Says whether it has the same value whoever initialises it, and whenever."""
        static = static_of(symbol.name, self.translations)
        assert static
        variable = static.variable
        if not static.has_initialiser or not statics.keeps_its_value(variable, static.unit):
            return False
        if variable.is_dependent:
            shape = pointer_maps.pointer_map_of(_instance_type(symbol))
            is_closed = bool(shape.size) and not shape.fields
        else:
            is_closed = variable.is_closed
        return is_closed and self._has_pure_initialiser(symbol, known, asked or set())

    def _has_pure_initialiser(self, symbol: Symbol, known: Mapping[str, Mirror], asked: set[str]) -> bool:
        """It must reach no variable that can change."""
        asked.add(symbol.name)
        name = _STORAGE_NAME.findall(symbol.name)[-1]
        builders = [other for other in self.module.symbols if "build_once" in other and f"{name}_tag" in other]
        for other in (self.module.symbols[name] for name in self.module.search(builders) if name not in asked):
            if (
                other.is_function
                or other.kind == "shared"
                or not named(other.name, self.translations)
                and other.defined
            ):
                continue
            if static_of(other.name, self.translations):
                if not self._is_constant(other, known, asked):
                    return False
                continue
            variables = named(other.name, self.translations)
            is_constant = all(
                statics.keeps_its_value(v, unit) and (v.is_closed or other.defined) for unit, v in variables
            )
            if not (variables and is_constant) and not other.name.startswith("cppyy_cuda_failure"):
                return False
        return True
