"""Gives each thread its own copy of some variables, by changing linked PTX.

The copies are in the kernel's frame. That has the same address in every thread, so one word of shared memory tells
the other functions where they are. The compiler took them for global memory, so those accesses become generic ones.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cppyy_cuda.errors import CompileError
from cppyy_cuda.marshal.pointer_fields import rounded_up
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import editing, symbol_graph
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

MOST_BYTES = 64 << 10
_COPIES, _WHERE, _OWN = "cppyy_cuda_copies", "cppyy_cuda_copies_at", "cppyy_cuda_copy"
_AS_GLOBAL = re.compile(r"\.(?:global|nc|L[12]::\w+)\b")
_CONVERSION = re.compile(r"cvta(?:\.to)?\.global")


def _copying(name: str, offset: int, size: int, alignment: int) -> str:
    unit = next(unit for unit in (8, 4, 2, 1) if size % unit == 0 and alignment % unit == 0)
    return f"""{{ .reg .b64 from, to, end, word; .reg .pred more;
        mov.u64 from, {name}; mov.u64 to, {_COPIES}; add.s64 to, to, {offset}; add.s64 end, from, {size};
        cppyy_cuda_copying_{offset}: ld.global.u{8 * unit} word, [from]; st.local.u{8 * unit} [to], word;
        add.s64 from, from, {unit}; add.s64 to, to, {unit};
        setp.lt.u64 more, from, end; @more bra cppyy_cuda_copying_{offset}; }}"""


def _may_lead_to_copies(function: Symbol, names: set[str]) -> set[str]:
    """Gives the registers that may hold such an address, which may also come as an argument or a result."""
    found, flows = set(names), defaultdict[str, set[str]](set)
    for instruction in function.body.instructions:
        if not instruction.operands or instruction.operands[0].is_address:
            continue
        target, *sources = instruction.operands
        if any(source.is_address for source in sources):
            is_kernel_parameter = function.kind == "entry" and sources[0].names[0] not in function.body.variables
            if instruction.width == 8 and not (instruction.space == "param" and is_kernel_parameter):
                found.update(target.names)
        else:
            for name in (name for source in sources for name in source.names):
                flows[name].update(target.names)
    pending = list(found)
    while pending:
        new = flows[pending.pop()] - found
        found |= new
        pending += new
    return found


def _generic(text: str, found: Instruction, suspects: set[str]) -> str:
    """A global address is also the generic address of the same memory."""
    if found.opcode == "cvta" and found.space == "global" and not suspects.isdisjoint(found.operands[1].names):
        return _CONVERSION.sub("mov", text)
    is_suspect = any(operand.is_address and not suspects.isdisjoint(operand.names) for operand in found.operands)
    if found.opcode in ("ld", "ldu", "st") and found.space == "global" and is_suspect:
        return _AS_GLOBAL.sub("", text).replace("ldu.", "ld.", 1)
    return text


def _changes(function: Symbol, offsets: Mapping[str, int]) -> Iterator[editing.Change]:
    suspects = _may_lead_to_copies(function, set(offsets))
    start = f"cvta.local.u64 {_OWN}, {_COPIES};" if function.kind == "entry" else f"ld.shared.u64 {_OWN}, [{_WHERE}];"
    for found in function.body.instructions:
        before = function.text[slice(*found.span)]
        text = _generic(before, found, suspects)
        for name in {name for operand in found.operands for name in operand.names} & offsets.keys():
            text = re.sub(rf"(?<![\w$]){re.escape(name)}(?![\w$])", _OWN, text)
            text = f"{{ .reg .b64 {_OWN}; {start} add.s64 {_OWN}, {_OWN}, {offsets[name]}; {text} }}"
        if text != before:
            yield found.span, text


def for_each_thread(texts: Sequence[str], module: Module, entry: str, sizes: Mapping[str, int]) -> tuple[str, ...]:
    """`sizes` has each variable, with 0 for one whose declaration tells."""
    offsets, prologue, total, largest = {}, [], 0, 16
    for name, given_size in sorted(sizes.items()):
        size, alignment = symbol_graph.size_and_alignment(module.symbols[name])
        offsets[name] = rounded_up(total, max(alignment, 16))
        total, largest = offsets[name] + (given_size or size), max(largest, alignment)
        prologue.append(_copying(name, offsets[name], given_size or size, alignment))
    if total > MOST_BYTES:
        names = ", ".join(symbols.base_name(name) for name in sizes if "cppyy_cuda" not in symbols.base_name(name))
        raise CompileError(f"The per_thread variables {names} have {total} bytes, and the limit is {MOST_BYTES}.")
    users = [module.symbols[name] for name in module.search([entry]) if name != entry]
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
        is_home = entry in own
        lines = [f"{'.visible' if is_home else '.extern'} .shared .align 16 .b8 {_WHERE}[16];"] if is_passed_on else []
        if is_home:
            lines += [f".extern .global .align 8 .b8 {name}[{sizes[name] or 8}];" for name in sizes if name not in own]
        changed.append(editing.declaring(editing.with_symbols(text, new_text_of), lines))
    return tuple(changed)
