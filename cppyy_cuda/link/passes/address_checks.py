"""The pass that makes the checked build of a kernel, in which a thread stops before it follows a host address.

A launch cannot always tell whether the kernel will follow a word that points to memory which was not copied. Such a
launch runs this build instead of the ordinary one, so the pass runs on a finished `Program`, and only on demand.

A check goes before each access to memory and each indirect call through a register in `Effects.exposed`. Inline, it
looks up one byte of a filter, which has an entry for each granule of the address space modulo its size. Only where that
is set does it call address_checks.h, which searches the ranges themselves.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from cppyy_cuda import disk_cache
from cppyy_cuda.link.passes import heap
from cppyy_cuda.link.passes.stop_definitions import runtime_options
from cppyy_cuda.link.program import FAILURE, FAILURE_SIZE, Program
from cppyy_cuda.nvrtc import compiler
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Symbol

TABLE = "cppyy_cuda_host_ranges"  # The launch sets this variable to the address of a table, which has the filter first.
GRANULE_BITS, FILTER_BITS = 21, 16
_CHECK = "cppyy_cuda_check_address"
_OWN = "cppyy_cuda_checked"  # The check's own names start so, as the instruction's operands must stay in sight.
_DECLARATIONS = (f".extern .global .align 8 .u64 {TABLE};", f".extern .func {_CHECK}(.param .b64 address);")
_SOURCE = f"""#define CPPYY_CUDA_INLINE_STOPS
#define CPPYY_CUDA_FILTER_BYTES {1 << FILTER_BITS}
#include <cppyy_cuda/address_checks.h>
"""


def checked(program: Program) -> Program:
    """Gives the checked build of a program that `is_editable`."""
    exposed = program.effects.exposed

    def new_text_of(symbol: Symbol) -> str:
        if symbol.name not in exposed or not symbol.defined:
            return symbol.text
        return editing.changed(symbol, _checks_in(symbol, exposed[symbol.name]))

    options = runtime_options(program.target)
    key = disk_cache.key("address checks", options, compiler.identity())
    slow_path = disk_cache.remembered(key, lambda: compiler.code_of(_SOURCE, options).decode("latin-1"))
    texts = [editing.declaring(editing.with_symbols(text, new_text_of), _DECLARATIONS) for text in program.ptx]
    reports = FAILURE in slow_path
    return replace(
        program,
        ptx=(*texts, heap.releasing_at_stops(slow_path) if program.uses_heap else slow_path),
        is_edited=True,
        storage={**program.storage, **({FAILURE: FAILURE_SIZE} if reports else {})},
        reports_failure=program.reports_failure or reports,
        checks_addresses=True,
    )


def _checks_in(function: Symbol, registers: Set[str]) -> Iterator[editing.Change]:
    instructions = function.body.instructions
    for index, instruction in enumerate(instructions):
        is_call = instruction.opcode == "call"
        callees = [operand for operand in instruction.operands if not operand.is_list][:1]
        for address in callees if is_call else instruction.global_addresses:
            if len(address.names) == 1 and address.names[0] in registers:
                at = instructions[_start_of_call(instructions, index) if is_call else index].span[0]
                yield (at, at), _check(address.names[0], address.number or 0, instruction.guard, is_code=is_call)


def _start_of_call(instructions: Sequence[Instruction], index: int) -> int:
    """Gives the index of the first store of a call's arguments, as no other call may come between those and it."""
    while index and (instructions[index - 1].opcode, instructions[index - 1].space) == ("st", "param"):
        index -= 1
    return index


def _check(register: str, offset: int, predicate: str, *, is_code: bool) -> str:
    """Gives the check of one address. That of the device's code may be a small number, and then is no host's."""
    conditions = [f"setp.ne.and.u32 {_OWN}_hit, {_OWN}_entry, 0, {predicate};"] if predicate else []
    if is_code:
        conditions.append(f"setp.ge.and.u64 {_OWN}_hit, {_OWN}_at, {1 << 32}, {_OWN}_hit;")
    return f"""{{ .reg .b64 {_OWN}_at, {_OWN}_granule, {_OWN}_table; .reg .b32 {_OWN}_entry; .reg .pred {_OWN}_hit;
        .param .b64 {_OWN}_address; add.s64 {_OWN}_at, {register}, {offset};
        bfe.u64 {_OWN}_granule, {_OWN}_at, {GRANULE_BITS}, {FILTER_BITS}; ld.global.nc.u64 {_OWN}_table, [{TABLE}];
        add.s64 {_OWN}_table, {_OWN}_table, {_OWN}_granule; ld.global.nc.u8 {_OWN}_entry, [{_OWN}_table];
        setp.ne.u32 {_OWN}_hit, {_OWN}_entry, 0; {" ".join(conditions)}
        st.param.b64 [{_OWN}_address], {_OWN}_at; @{_OWN}_hit call {_CHECK}, ({_OWN}_address); }}\n"""
