"""Bounds inlining, so that a large kernel's PTX grows with its source and not with its call tree.

The linker inlines nearly every call, which suits a small kernel, and can take a large one minutes and gigabytes. So the
compiled units are first linked with no optimisation, which is quick and gives the exact call graph. If inlining would
make the program too large, each function whose copies would add too much is chosen, and the plan has the units compile
those as `noinline`.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from cppyy_cuda import dump
from cppyy_cuda.cxx import lexer
from cppyy_cuda.frontend.outline.model import Declaration, FunctionDefinition, Kind
from cppyy_cuda.frontend.preprocess import context
from cppyy_cuda.libraries import symbol_index
from cppyy_cuda.link import c_library
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.linked import Linked
from cppyy_cuda.link.plan import Plan
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.expansion import CallTree
from cppyy_cuda.ptx.symbol_graph import Module
from cppyy_cuda.rewrite import functions
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL
from cppyy_cuda.rewrite.unit import Unit
from cppyy_cuda.rewrite.workarounds import exact_math

LEAST_BYTES = 96 << 10  # Less LTO-IR than this is never too large, so a small kernel pays for no further link.
# These are in instructions.
MOST_INLINED = 16_000  # A program that stays within this is inlined as the linker likes.
MOST_GROWTH = 300  # Otherwise the copies of one function may add this many.
LEAST_CALLED = 30  # A function of fewer than this is hardly larger than its call.
BYTES_FOR_AN_INSTRUCTION = 64  # Compiling so much preprocessed text takes about as long as optimising one.
UNOPTIMISED = ("-Xnvvm=-Ofast-compile=max",)


def _is_of_the_standard_library(symbol: str) -> bool:
    return symbols.outermost_scope(symbol) in ("std", "__gnu_cxx") and "{lambda" not in symbols.short(symbol)


def is_due(objects: Sequence[bytes], last_weighed: Sequence[bytes]) -> bool:
    """Says whether modules of LTO-IR may be too large, and are not much the same as those that were weighed last."""
    size, before = sum(map(len, objects)), sum(map(len, last_weighed))
    return size > max(LEAST_BYTES, 1.1 * before)


def unoptimised(kernel: Kernel, objects: Sequence[bytes]) -> Module:
    """Links a kernel with modules of LTO-IR, and inlines nothing."""
    with dump.stage("weigh the functions"):
        return Module(*kernel.link(objects, False, UNOPTIMISED))


def widened(plan: Plan, kernel: Kernel, units: Sequence[Unit], module: Module, link: Callable[[], Linked]) -> Plan:
    """Gives a plan that keeps more functions out of line, unless the `unoptimised` module is small enough as it is.

    The estimate knows nothing of constant arguments or dead branches. So where compiling the units again would take
    longer than the real `link` could, that is made, and its size decides.
    """
    tree = CallTree(module, roots := [kernel.entry, ADDRESS_TABLE_KERNEL])
    definitions = [(unit, each) for unit in units for each in unit.kept if isinstance(each, FunctionDefinition)]
    large = {each.symbol for unit, each in definitions if unit.source_file and functions.is_large_or_cold(each)}
    own = defaultdict(list)
    for _, each in definitions:
        own[symbols.as_written(each.qualified)].append(each)

    @functools.cache
    def can_be_chosen(symbol: str) -> bool:
        name = symbols.short(symbol)
        is_own = any(map(functions.can_stay_out_of_line, own.get(name, ())))
        return is_own or name in exact_math.COSTLY or _is_of_the_standard_library(symbol)

    def is_apart(symbol: str, size: int) -> bool:
        return not {_plain(symbol), symbols.on_host(_plain(symbol))}.isdisjoint(known)

    for symbol in module.undefined([kernel.entry]):  # The next link would ask for these, so this saves one.
        if c_library.has(symbol.name) and not symbol_index.plainly_defining(symbol.name) and not kernel.has_other_code:
            plan = c_library.supplying(plan, symbol)
    known = large | plan.out_of_line
    _, total = tree.expanded(is_apart)
    dump.log.debug("with inlining, %d instructions would become %d", sum(tree.sizes.values()), total)
    if total <= max(MOST_INLINED, 1.5 * sum(tree.sizes.values())):
        return plan
    length = sum(len(file.text) for unit in units for file in unit.files)
    is_worth_a_try = total * BYTES_FOR_AN_INSTRUCTION <= length and not any(
        each.is_function for each in module.undefined(roots)
    )
    if is_worth_a_try and sum(CallTree(link().module, roots).sizes.values()) <= MOST_INLINED:
        return plan
    sites, chosen = tree.call_sites(lambda symbol: not can_be_chosen(symbol)), set()

    def choose(symbol: str, size: int) -> bool:
        if size >= LEAST_CALLED and size * (sites[symbol] - 1) > MOST_GROWTH and can_be_chosen(symbol):
            chosen.add(_plain(symbol))
        return _plain(symbol) in chosen or is_apart(symbol, size)

    tree.expanded(choose)
    return replace(plan, out_of_line=plan.out_of_line | chosen - large)


def _plain(symbol: str) -> str:
    """The linker tells the internal functions of several units apart by a suffix."""
    return symbol.partition("$")[0]


def applied(units: tuple[Unit, ...], chosen: frozenset[str]) -> tuple[Unit, ...]:
    """Gives units in which the functions with the `chosen` symbols stay out of line."""
    if not chosen:
        return units
    standard = [lexer.identifiers(symbols.short(symbol)) for symbol in chosen if _is_of_the_standard_library(symbol)]
    having = {unit.library for unit in units if any(names <= unit.library.file.identifiers for names in standard)}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(context.outline_library, having))
    return tuple(_applied_to(unit, chosen) for unit in units)


def _applied_to(unit: Unit, chosen: frozenset[str]) -> Unit:
    """Marks the chosen functions' definitions. A template has no symbol, so it is matched by name and by its head."""
    by_name = defaultdict(list)
    # NVRTC takes a function template's attributes from its first declaration.
    declarations = (*unit.declarations, *unit.library.file.declarations)
    prototypes = [each for each in declarations if each.kind is Kind.PROTOTYPE and each.templated and not each.owner]
    for each in (*unit.kept, *unit.library.file.declarations):
        if isinstance(each, FunctionDefinition):
            by_name[symbols.as_written(each.name.partition("<")[0] if each.is_constructor else each.name)].append(each)
    definitions = set[Declaration]()
    for symbol in chosen:
        *scopes, name = symbols.short(symbol).split("::")
        named = [each for each in by_name[name] if each.scopes[-1:] == tuple(scopes[-1:])]
        exact = [each for each in named if symbols.readable(each.symbol) == symbols.readable(symbol)]
        named = exact or [each for each in named if each.templated or not each.symbol]
        identifiers = lexer.identifiers(symbols.readable(symbol)) - {*scopes, "const"}
        fits = {each: len(each.head_identifiers & identifiers) for each in named}
        definitions |= {each for each, fit in fits.items() if fit == max(fits.values())}
    templates = {each.identity for each in definitions if each.templated}
    definitions |= {each for each in prototypes if each.identity in templates}
    math = frozenset(name for name in exact_math.COSTLY if name in chosen and exact_math.may_be_used(unit, name))
    return replace(unit, out_of_line=frozenset(definitions), math_out_of_line=math)
