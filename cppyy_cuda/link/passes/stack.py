"""The pass that checks the depth of the stack in recursive functions, and the record of what stack a kernel needs.

The device does not check its stack, so an overflow would corrupt other memory or end the context with the driver's
error. On entry the kernel subtracts `ROOM` from its own stack pointer, which gives the lowest address that is safe.
Each function on a cycle of the call graph then begins by comparing its stack pointer with that limit, and stops the
thread if it is past it. launch/stack.py sizes the stack, and sets `ROOM` so as to leave space for the stop itself.
"""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass

from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

ROOM = "cppyy_cuda_stack_room"  # The launch sets this variable to the bytes that recursion may take.
_LIMIT = "cppyy_cuda_stack_limit"
VARIABLES = (ROOM, _LIMIT)
_UNLIMITED = 1 << 40  # With this room no check fails, which suits a cubin that the user loads and launches.
_LOCALS = re.compile(r"(?P<name>__local_depot\d+)\[(?P<size>\d+)\];")
# The address of a local variable stands for the stack pointer.
_HERE = ".local .b32 probe; .reg .b64 here, limit; mov.u64 here, probe;"
# The stack grows downwards from the same address in every thread, so all have one limit. It is kept in global memory,
# as the kernel may need all the shared memory, and is stored only if it differs, so that threads do not queue for it.
_SET_LIMIT = f""".reg .b64 stored; .reg .pred differs; ld.global.u64 limit, [{ROOM}]; sub.s64 limit, here, limit;
    ld.global.u64 stored, [{_LIMIT}]; setp.ne.s64 differs, stored, limit; @differs st.global.u64 [{_LIMIT}], limit;"""


@dataclass(frozen=True)
class Stack:
    """What a launch has to know to size the stack of a kernel that recurses or calls through pointers."""

    recursive: frozenset[str]  # These functions may be on the stack more than once.
    callers: frozenset[str]  # No recursive function calls these, directly or not. The kernel is left out.
    asked_for: int  # These are the bytes given to `configure(stack=...)`, or 0.
    is_checked: bool  # The code has the checks, so the launch must set `ROOM`.
    largest_locals: int  # No recursive function has more bytes of local variables than this.


def largest_locals(functions: Iterable[Symbol]) -> int:
    """Gives the most bytes of local variables that any of these functions declares."""
    return max((int(each["size"]) for function in functions for each in _LOCALS.finditer(function.text)), default=0)


def callers(module: Module, entry: str, recursive: Set[str]) -> frozenset[str]:
    """Gives the functions that a kernel reaches and no recursive function does. Any may be called through a pointer."""
    reached = [module.symbols[name] for name in module.search([entry])]
    below = module.search({*recursive}.union(*map(module.addresses_taken_by, reached)))
    return frozenset(each.name for each in reached if each.kind == "func" and each.name not in below)


def insert_checks(code: PtxCode, context: PassContext) -> PtxCode:
    """Makes each recursive function stop on a stack overflow. Standalone code has no launch to set its room."""
    entry = context.kernel.entry
    if context.kernel.is_standalone or not (recursive := code.module.recursive([entry])):
        return code

    def new_text_of(symbol: Symbol) -> str:
        if symbol.name == entry and (own := _LOCALS.search(symbol.text)):  # Its variables may lie below the probe.
            lowest = f"mov.u64 limit, {own['name']}; min.u64 here, here, limit;"
            return editing.changed(symbol, [((own.end(), own.end()), f"\n{{ {_HERE} {lowest} {_SET_LIMIT} }}\n")])
        if symbol.name == entry:
            prologue = _SET_LIMIT
        elif symbol.name in recursive and symbol.defined:
            prologue = f""".reg .pred is_over; ld.global.u64 limit, [{_LIMIT}]; setp.lt.s64 is_over, here, limit;
                @is_over call {_overflow_in(symbol.name).name}, ();"""
        else:
            return symbol.text
        return editing.changed(symbol, [editing.at_start(symbol, f"{{ {_HERE} {prologue} }}")])

    texts = []
    for text in code.texts:
        lines = [f".extern .global .align 8 .u64 {_LIMIT};"]
        if len(code.texts) == 1 or entry in Module(text).symbols:
            lines = [f".visible .global .align 8 .u64 {name};" for name in (_LIMIT, f"{ROOM} = {_UNLIMITED}")]
        texts.append(editing.declaring(editing.with_symbols(text, new_text_of), lines))
    return code.edited(texts, map(_overflow_in, recursive))


def _overflow_in(function: str) -> Stop:
    message = "the stack overflowed in this function's recursion: give more with cppyy_cuda.configure(stack=bytes)"
    return Stop(message, symbols.short(function))
