"""The pass behind `configure(per_thread=[...])`: gives each thread its own copy of some global variables.

The copies are in the kernel's stack frame, and a prologue fills them from the variables. Every use of such a variable's
address is replaced by that of the copy. The frame has the same local address in every thread, so one word of shared
memory tells the other functions where it is. The compiler took the variables for global memory, so each access that
may reach a copy, by a flow-insensitive search of the function's registers, becomes a generic access.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from cppyy_cuda import graphs
from cppyy_cuda.errors import CompileError
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.marshal.pointer_fields import rounded_up
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import editing, symbol_graph
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL

MOST_BYTES = 64 << 10
_COPIES, _WHERE, _OWN = "cppyy_cuda_copies", "cppyy_cuda_copies_at", "cppyy_cuda_copy"
_AS_GLOBAL = re.compile(r"\.(?:global|nc|L[12]::\w+)\b")
_CONVERSION = re.compile(r"cvta(?:\.to)?\.global")


def _copying(name: str, offset: int, size: int, alignment: int) -> str:
    """Gives a PTX loop that copies a variable to this offset in the frame. A `%` keeps a register from hiding it."""
    unit = next(unit for unit in (8, 4, 2, 1) if size % unit == 0 and alignment % unit == 0)
    return f"""{{ .reg .b64 %from, %to, %end, %word; .reg .pred %more;
        mov.u64 %from, {name}; mov.u64 %to, {_COPIES}; add.s64 %to, %to, {offset}; add.s64 %end, %from, {size};
        cppyy_cuda_copying_{offset}: ld.global.u{8 * unit} %word, [%from]; st.local.u{8 * unit} [%to], %word;
        add.s64 %from, %from, {unit}; add.s64 %to, %to, {unit};
        setp.lt.u64 %more, %from, %end; @%more bra cppyy_cuda_copying_{offset}; }}"""


def _may_lead_to_copies(function: Symbol, names: set[str]) -> set[str]:
    """Gives the registers that may hold an address in one of these variables.

    Besides their own names, any 64-bit value that is loaded may be one: a caller or a callee may have passed it on.
    """
    suspects, flows = set(names), defaultdict[str, set[str]](set)
    for instruction in function.body.instructions:
        if not instruction.operands or instruction.operands[0].is_address:
            continue
        target, *sources = instruction.operands
        if any(source.is_address for source in sources):
            is_kernel_parameter = function.kind == "entry" and sources[0].names[0] not in function.body.variables
            if instruction.width == 8 and not (instruction.space == "param" and is_kernel_parameter):
                suspects.update(target.names)
        else:
            for name in (name for source in sources for name in source.names):
                flows[name].update(target.names)
    return graphs.reachable(suspects, flows.__getitem__)


def _generic(text: str, instruction: Instruction, suspects: set[str]) -> str:
    """Makes a suspect instruction use generic addresses. A global address is the generic one too, so both then work."""
    if (
        instruction.opcode == "cvta"
        and instruction.space == "global"
        and not suspects.isdisjoint(instruction.operands[1].names)
    ):
        return _CONVERSION.sub("mov", text)
    is_suspect = any(operand.is_address and not suspects.isdisjoint(operand.names) for operand in instruction.operands)
    if instruction.opcode in ("ld", "ldu", "st") and instruction.space == "global" and is_suspect:
        return _AS_GLOBAL.sub("", text).replace("ldu.", "ld.", 1)
    return text


def _changes(function: Symbol, offsets: Mapping[str, int]) -> Iterator[editing.Change]:
    """Gives the edits that make a function use the copies, which are at these offsets in the kernel's frame."""
    suspects = _may_lead_to_copies(function, set(offsets))
    start = f"cvta.local.u64 {_OWN}, {_COPIES};" if function.kind == "entry" else f"ld.shared.u64 {_OWN}, [{_WHERE}];"
    for instruction in function.body.instructions:
        before = function.text[slice(*instruction.span)]
        text = _generic(before, instruction, suspects)
        for name in {name for operand in instruction.operands for name in operand.names} & offsets.keys():
            text = editing.renamed(text, name, _OWN)
            text = f"{{ .reg .b64 {_OWN}; {start} add.s64 {_OWN}, {_OWN}, {offsets[name]}; {text} }}"
        if text != before:
            yield instruction.span, text


def give_copies(code: PtxCode, context: PassContext) -> PtxCode:
    """Gives each thread a copy of `context.per_thread_sizes`. Raises `CompileError` if they pass `MOST_BYTES`."""
    if not (sizes := context.per_thread_sizes):
        return code
    texts, module, entry = code.texts, code.module, context.kernel.entry
    offsets, prologue, total, largest = {}, [], 0, 16
    for name, given_size in sorted(sizes.items()):
        size, alignment = symbol_graph.size_and_alignment(module.symbols[name])
        offsets[name] = rounded_up(total, max(alignment, 16))
        total, largest = offsets[name] + (given_size or size), max(largest, alignment)
        prologue.append(_copying(name, offsets[name], given_size or size, alignment))
    if total > MOST_BYTES:
        names = ", ".join(symbols.base_name(name) for name in sizes if "cppyy_cuda" not in symbols.base_name(name))
        raise CompileError(f"The per_thread variables {names} have {total} bytes, and the limit is {MOST_BYTES}.")
    # The address table leads to the functions that the kernel calls through the host's pointers and vtables.
    users = [module.symbols[name] for name in module.search([entry, ADDRESS_TABLE_KERNEL])]
    users = [user for user in users if user.kind != "entry"]
    is_passed_on = any(name in offsets for user in users for name, _ in user.mentions)
    if is_passed_on:
        prologue.append(f"{{ .reg .b64 at; cvta.local.u64 at, {_COPIES}; st.shared.u64 [{_WHERE}], at; }}")
    frame = f".local .align {largest} .b8 {_COPIES}[{total}];"
    reached = {entry, *(user.name for user in users)}

    def new_text_of(symbol: Symbol) -> str:
        if not symbol.is_function or not symbol.defined or symbol.name not in reached:
            return symbol.text
        start = [editing.at_start(symbol, "\n".join([frame, *prologue]))] if symbol.name == entry else []
        return editing.changed(symbol, [*start, *_changes(symbol, offsets)])

    changed = []
    for text in texts:
        own = Module(text).symbols if len(texts) > 1 else module.symbols
        has_the_kernel = entry in own
        lines = (
            [f"{'.visible' if has_the_kernel else '.extern'} .shared .align 16 .b8 {_WHERE}[16];"]
            if is_passed_on
            else []
        )
        if has_the_kernel:
            lines += [f".extern .global .align 8 .b8 {name}[{sizes[name] or 8}];" for name in sizes if name not in own]
        changed.append(editing.declaring(editing.with_symbols(text, new_text_of), lines))
    return code.edited(changed)
