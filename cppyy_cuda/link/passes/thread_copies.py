"""The pass that has each thread begin by making its deep copies of the `per_thread` roots that need one.

The copying is thread_copies.h, whose PTX goes into the kernel's own text. An argument or a captured instance is reached
through a cell, which gets the address of the copy. The next pass, per_thread.py, then gives each thread its own cell,
and makes generic the accesses that may go to a copy on the stack. A variable's own copy is made by that pass too, and
only has its pointers set here.
"""

from collections.abc import Sequence

from cppyy_cuda import disk_cache
from cppyy_cuda.link.own_objects import ROOM, Planned
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.nvrtc import compiler, headers
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol


def make_copies(code: PtxCode, context: PassContext) -> PtxCode:
    """Gives the kernel a prologue that copies each root in `context.planned`."""
    if not (planned := context.planned):
        return code
    kernel, copier = code.module.symbols[context.kernel.entry], Module(_copier(context.target))
    prologue = "\n".join(_copying(kernel, each, number) for number, each in enumerate(planned))
    edited = editing.changed(kernel, [editing.at_start(kernel, prologue), *_loads_from_cells(kernel, planned)])
    needed = copier.search({_function_for(each) for each in planned})
    parts = [symbol for symbol in copier.symbols.values() if symbol.name in needed]

    def with_copies(text: str) -> str:
        # The kernel's text may declare an allocating function later than this code calls it.
        rest = editing.with_symbols(
            text, lambda s: edited if s.name == kernel.name else "" if s.name in needed else s.text
        )
        present = Module(rest).symbols
        lines = [f".extern .global .align 8 .b8 {each.cell}[8];" for each in planned if each.cell not in present]
        lines += [code.module.symbols[e.root].text for e in planned if e.is_variable and e.root not in present]
        return editing.declaring(rest, [*lines, *(part.text for part in parts)])

    return code.edited(with_copies(text) if kernel.text in text else text for text in code.texts)


def _function_for(planned: Planned) -> str:
    return "cppyy_cuda_copy_on_stack" if planned.stays_on_the_stack else "cppyy_cuda_copy_for_thread"


def _copying(kernel: Symbol, planned: Planned, number: int) -> str:
    """Gives the PTX that copies one root."""
    room, cell = f"cppyy_cuda_room_{number}", planned.cell
    if planned.parameter is None:
        load = f"ld.global.u64 %plan, [{cell}];"
    else:
        load = f"ld.param.u64 %plan, [{kernel.body.parameters[planned.parameter].name}];"
    variable = f"mov.u64 %variable, {planned.root if planned.is_variable else 0};"
    store = "" if planned.is_variable else f"ld.param.b64 %own, [result]; st.global.u64 [{cell}], %own;"
    return f""".local .align 16 .b8 {room}[{ROOM}];
        {{ .reg .b64 %plan, %room, %variable, %own; {load} mov.u64 %room, {room}; {variable}
        .param .b64 first; .param .b64 second; .param .b64 third; .param .b64 result;
        st.param.b64 [first], %plan; st.param.b64 [second], %room; st.param.b64 [third], %variable;
        call (result), {_function_for(planned)}, (first, second, third); {store} }}"""


def _loads_from_cells(kernel: Symbol, planned: Sequence[Planned]) -> list[editing.Change]:
    """Gives the edits that make the kernel take each argument's address from its cell, and not from the parameter."""
    cells = {kernel.body.parameters[each.parameter].name: each.cell for each in planned if each.parameter is not None}
    changes = []
    for instruction in kernel.body.instructions:
        if instruction.opcode == "ld" and (cell := cells.get(instruction.operands[1].names[0])):
            name, text = instruction.operands[1].names[0], kernel.text[slice(*instruction.span)]
            changes.append((instruction.span, text.replace("ld.param", "ld.global").replace(name, cell)))
    return changes


def _copier(target: Target) -> str:
    source = f"#define CPPYY_CUDA_ROOM {ROOM}\n#include <cppyy_cuda/thread_copies.h>\n"
    options = ["--minimal", f"-I{headers.OURS}", *(o for o in target.options if o not in ("-dlto", "-lineinfo"))]
    key = disk_cache.key("thread copies", source, options, compiler.identity())
    return disk_cache.remembered(key, lambda: compiler.code_of(source, options).decode("latin-1"))
