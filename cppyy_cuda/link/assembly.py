"""The last stage: gathers an analysed link and its checked parts into a `Program`.

The parts may come from another kernel that made the same calls, so their variables are narrowed to those that this
kernel reaches. The final link rejects any undefined symbol, even one that is never used, so the program also lists the
storage and the stub functions that this link has to be given.
"""

from dataclasses import replace

from cppyy_cuda import settings
from cppyy_cuda.link.linked import Analysed, Linked
from cppyy_cuda.link.passes import heap, stack
from cppyy_cuda.link.passes.stack import Stack
from cppyy_cuda.link.passes.state import PtxCode
from cppyy_cuda.link.program import FAILURE, FAILURE_SIZE, Parts, Program, Variables
from cppyy_cuda.marshal.mirrors import cell_of
from cppyy_cuda.ptx.symbol_graph import size_and_alignment


def per_thread_sizes(analysed: Analysed, parts: Parts) -> dict[str, int]:
    """Gives the size of each variable that threads get copies of, with 0 for one whose definition in the PTX tells."""
    symbols, mirrors = analysed.linked.module.symbols, parts.variables.mirrors
    cells = {planned.cell: 8 for planned in analysed.planned(parts.variables) if not planned.is_variable}
    return cells | {
        name: 0 if symbols[name].defined else mirrors[name].size for name in analysed.thread_copies(parts.variables)
    }


def program(analysed: Analysed, parts: Parts, code: PtxCode) -> Program:
    """Makes the program. `code` is the link's PTX after the last pass."""
    linked, known = analysed.linked, parts.variables
    module, mirrors = linked.module, linked.mirrors(known.mirrors)
    reached, needed = {symbol.name for symbol in linked.reached}, {symbol.name for symbol in analysed.needed}
    # The linker also wants the symbols that are mentioned only by a table that nothing reads.
    everywhere = linked.undefined if linked.kernel.has_other_code else module.undefined(module.symbols)
    unused = [symbol for symbol in everywhere if symbol.name not in needed and symbol.name not in mirrors]
    storage = {symbol.name: size_and_alignment(symbol)[0] for symbol in unused if not symbol.is_function}
    storage |= {symbol.name: mirrors[symbol.name].size for symbol in linked.undefined if symbol.name in mirrors}
    planned = analysed.planned(known)
    storage |= dict.fromkeys([*map(cell_of, analysed.indirect), *(each.cell for each in planned)], 8)
    storage |= {symbol: 1 for symbol, size in storage.items() if not size}  # An opaque handle's class has no size.
    mirrors |= {symbol: replace(mirrors[symbol], is_indirect=True) for symbol in analysed.indirect}
    uses_heap = code is not linked.code and heap.HEAP in code.module.symbols
    reports_failure = FAILURE in reached or uses_heap and FAILURE in code.module.symbols
    if reports_failure or any(symbol.name == FAILURE for symbol in everywhere):
        storage[FAILURE] = FAILURE_SIZE
    unwritable = {symbol: mirror.name for symbol, mirror in mirrors.items() if not mirror.is_on_device}
    unwritable |= {symbol: name for symbol, name in known.unwritable.items() if symbol in reached}
    copied = analysed.thread_copies(known)
    return Program(
        objects=(*parts.objects, *linked.switches),
        ptx=code.texts,
        is_edited=linked.is_edited or code is not linked.code,
        is_editable=not linked.kernel.has_other_code,
        target=linked.target,
        storage=storage,
        ptx_header=module.header,
        stubs=tuple(
            f".visible{symbol.prototype}{{ trap; }}"
            for symbol in unused
            if symbol.is_function and symbol.name in code.module.symbols
        ),
        source=parts.source,
        variables=Variables(
            mirrors, known.device_only & reached, unwritable, known.statics & reached, known.data_guards, copied
        ),
        arguments=tuple(linked.kernel.arguments),
        placement=analysed.placement,
        planned=planned,
        address_table=analysed.address_table,
        dynamic_types=frozenset().union(*(schema.dynamic_types for schema in analysed.all_schemas)),
        effects=analysed.effects,
        reports_failure=reports_failure,
        uses_heap=uses_heap,
        stack=_stack(linked),
        dependencies=parts.dependencies,
    )


def _stack(linked: Linked) -> Stack | None:
    recursive = linked.module.recursive(linked.roots)
    if not recursive and not any(symbol.calls_pointers for symbol in linked.reached):
        return None
    largest = stack.largest_locals(linked.module.symbols[name] for name in recursive)
    callers = stack.callers(linked.module, linked.kernel.entry, recursive)
    return Stack(frozenset(recursive), callers, settings.current.stack, stack.ROOM in linked.module.symbols, largest)
