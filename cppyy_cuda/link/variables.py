"""Relates the variables in linked PTX to their definitions in the C++, and to the host's copies.

In comes a symbol. `named` finds its definition by demangling it and searching the units' outlines. `of_undefined` and
`of_device_variable` find the same variable in the host's memory, through Cling or a library's symbol table, and give a
`Mirror`, by which each launch copies the host's value to the device.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from cppyy_cuda.frontend.outline.model import VariableDefinition
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal import map_names, mirrors
from cppyy_cuda.marshal.mirrors import Mirror
from cppyy_cuda.marshal.origins import Origin
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.symbol_graph import Symbol
from cppyy_cuda.reflect import cling_oracle, linker_symbols
from cppyy_cuda.rewrite import statics
from cppyy_cuda.rewrite import variables as variable_edits
from cppyy_cuda.rewrite.statics import Static
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.rewrite.unit import Unit

STORAGE_NAME = re.compile(rf"{statics.PREFIX}[0-9a-f]{{16}}")
_FILE_NAMESPACE = re.compile(r"cppyy_cuda_file_([a-z0-9]+)")
ANONYMOUS_ON_HOST = "12_GLOBAL__N_1"  # This is an unnamed namespace, as mangled.


def static_of(symbol: str, translations: Sequence[Translation]) -> Static | None:
    """Gives the static for which a symbol is the storage that rewrite/statics.py made, or None for any other."""
    name = STORAGE_NAME.search(symbol)
    if not name or not symbol.startswith("_ZZ") or not symbols.readable(symbol).endswith(name[0]):
        return None
    return next((t.rendering.statics[name[0]] for t in translations if name[0] in t.rendering.statics), None)


def named(symbol: str, translations: Sequence[Translation]) -> list[tuple[Unit, VariableDefinition]]:
    """Gives the definitions that a symbol may stand for, with their units: several if names do not tell them apart."""
    if static := static_of(symbol, translations):
        return [(static.unit, static.variable)]
    name, qualified = symbols.base_name(symbol), symbols.short(symbol)
    pairs = [(t.unit, variable) for t in translations for variable in t.unit.variables if variable.name == name]
    label = symbols.label_of(symbol)
    pairs = [(unit, each) for unit, each in pairs if each.scope or each.owner or unit.linkage.label_of(each) == label]
    pairs = [pair for pair in pairs if pair[1].whole_name == qualified] or pairs
    pairs = [(unit, each) for unit, each in pairs if each not in unit.linkage.overridden] or pairs
    pairs = [(unit, each) for unit, each in pairs if unit.linkage.label_of(each) == label] or pairs
    if len(pairs) < 2:
        return pairs
    namespace = _FILE_NAMESPACE.search(linker_symbols.demangle(symbol))
    return [pair for pair in pairs if _file_namespace(*pair) == (namespace[1] if namespace else "")] or pairs


def _file_namespace(unit: Unit, variable: VariableDefinition) -> str:
    """Gives the label of the namespace that keeps a variable apart from those of other units, if it is in one."""
    is_apart = ANONYMOUS_ON_HOST in variable.symbol or variable.internal and not unit.from_cling
    return unit.label if is_apart else ""


def mirrored_type(variable: VariableDefinition, unit: Unit | None) -> str:
    """Gives the name of the type as which a variable is copied: its own if Cling knows that, or else an opaque one.

    The name is empty if it is not known where the variable has pointers, or if its bytes mean something else on the
    device.
    """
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
    return map_names.opaque(variable.size, variable.pointer_offsets, variable.function_offsets)


def mirror_at(symbol: str, variable: VariableDefinition, origin: Origin, type_name: str) -> Mirror | None:
    """Gives a mirror of the host variable that `origin` describes, or None if that is not found or has no type."""
    home = origin.find() if type_name and origin.size else None
    if home is None:
        return None
    return Mirror(symbol, variable.name, type_name, home, origin.size, origin, is_const=variable.const)


def of_undefined(
    symbol: str, translations: Sequence[Translation], exported: VariableDefinition | None
) -> Mirror | None:
    """Gives a mirror for a variable that the PTX leaves undefined, or None if the host's cannot be found or copied.

    `exported` is its definition, if that is in a source file that no unit has yet.
    """
    if symbols.readable(symbol).startswith(("std::", "vtable", "construction vtable", "typeinfo", "VTT")):
        return None
    candidates = named(symbol, translations)
    exact = [pair for pair in candidates if pair[1].qualified == symbols.short(symbol) and not pair[1].scope]
    unit, variable = exact[0] if len(exact) == 1 else (None, exported)
    if variable and variable_edits.is_thread_local(variable):
        return _of_thread_local(symbol, variable, unit)
    if variable and variable.templated and unit and (mirror := _of_a_librarys_template(symbol, variable, unit)):
        return mirror
    if variable is None or variable.templated:
        return None if symbols.label_of(symbol) else mirrors.known_to_cling(symbol)
    if unit and unit.source_file and (variable.internal or unit.source_file.library()):
        return _of_a_library(symbol, variable, unit)
    if symbols.label_of(symbol):
        return None
    # By its name Cling would give what a reference refers to, or another variable than one in an unnamed namespace.
    is_hidden = variable.is_reference or ANONYMOUS_ON_HOST in variable.symbol
    if not is_hidden and not variable.has_tail and (mirror := mirrors.known_to_cling(symbol)):
        return replace(mirror, is_const=variable.const)
    type_name = mirrored_type(variable, unit)
    mirror = mirror_at(symbol, variable, Origin((variable.symbol,), variable.size), type_name)
    if not mirror and not variable.is_reference and not variable.has_tail and len(candidates) == 1:
        mirror = mirrors.known_to_cling(symbol)
    return mirror


def _of_thread_local(symbol: str, variable: VariableDefinition, unit: Unit | None) -> Mirror | None:
    """Gives a mirror of the calling thread's copy, whose address is no constant that Cling could be asked for."""
    if variable.templated:
        return None
    type_name = mirrored_type(variable, unit)
    origin = statics.origin(variable, unit) if unit else Origin((variable.symbol,), variable.size, is_thread_local=True)
    if unit and unit.from_cling and not origin.find():  # Cling gives an inline or static variable a place on first use.
        cling_oracle.declare(f"auto cppyy_cuda_use_{next(cling_oracle.serial)}() {{ return &::{variable.qualified}; }}")
    return mirror_at(symbol, variable, origin, type_name)


def _of_a_library(symbol: str, variable: VariableDefinition, unit: Unit) -> Mirror | None:
    """Finds a variable in its library's own tables. If Cling has that very variable, it gets Cling's type."""
    origin = statics.origin(variable, unit)
    home, library = origin.find(), unit.source_file and unit.source_file.library()
    is_exported = library and symbols.on_host(variable.symbol) in library.exports
    if home and is_exported and not variable.is_reference and not variable.has_tail and not symbols.label_of(symbol):
        if (known := mirrors.known_to_cling(symbol)) and known.on_host == home:
            return replace(known, is_const=variable.const)
    return mirror_at(symbol, variable, origin, mirrored_type(variable, unit))


def _of_a_librarys_template(symbol: str, variable: VariableDefinition, unit: Unit) -> Mirror | None:
    """Finds a static member of a source file's template, by the symbol that the link has for its instantiation.

    Its type must be one that Cling knows, and the same in every instantiation.
    """
    if not unit.source_file or variable.is_dependent or variable.is_reference or "long double" in variable.type_name:
        return None
    names, size = (symbols.on_host(symbol), symbols.readable(symbol)), pointer_maps.size_of(variable.type_name)
    origin = Origin(names, size, unit.source_file, is_shared=not variable.internal)
    return mirror_at(symbol, variable, origin, variable.type_name)


def of_device_variable(symbol: Symbol, translations: Sequence[Translation]) -> Mirror | None:
    """Gives a mirror for a mutable variable that says `__device__` or `__constant__` and that Cling has too."""
    is_mutable = any(variable.on_device and not variable.const for _, variable in named(symbol.name, translations))
    if not is_mutable or symbol.is_function or symbol.kind == "shared" or symbol.name.startswith("_ZZ"):
        return None
    mirror = mirrors.known_to_cling(symbol.name)
    return mirror and replace(mirror, is_on_device=True)
