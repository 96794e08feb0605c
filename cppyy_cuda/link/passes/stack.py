"""What a kernel needs of the stack, and under `debug=True` the check that it does not overflow."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

ROOM = "cppyy_cuda_stack_room"  # The launch sets this to the bytes that recursion may take.
_LOCALS = re.compile(r"__local_depot\d+\[(\d+)\]")
_FLOOR = "cppyy_cuda_stack_floor"
_HERE = ".local .b32 probe; .reg .b64 here, limit; mov.u64 here, probe;"


@dataclass(frozen=True)
class Stack:
    """A kernel whose depth of calls the driver cannot work out has one."""

    recursive: frozenset[str]
    asked_for: int
    is_checked: bool
    largest_locals: int  # These are the bytes of the variables of a recursive function.


def largest_locals(functions: Iterable[Symbol]) -> int:
    return max((int(size) for function in functions for size in _LOCALS.findall(function.text)), default=0)


def _overflow_in(function: str) -> Stop:
    return Stop("the stack overflowed: give more with cppyy_cuda.configure(stack=bytes)", symbols.short(function), 1)


def with_checks(texts: Sequence[str], module: Module, entry: str) -> tuple[tuple[str, ...], set[Stop]]:
    """The stack grows downwards, from the same address in every thread."""
    recursive = module.recursive([entry])
    if not recursive:
        return tuple(texts), set()

    def new_text_of(symbol: Symbol) -> str:
        if symbol.name == entry:
            code = f"ld.global.u64 limit, [{ROOM}]; sub.s64 limit, here, limit; st.shared.u64 [{_FLOOR}], limit;"
        elif symbol.name in recursive and symbol.defined:
            code = f""".reg .pred is_over; ld.shared.u64 limit, [{_FLOOR}]; setp.lt.s64 is_over, here, limit;
                @is_over call {_overflow_in(symbol.name).name}, ();"""
        else:
            return symbol.text
        return editing.changed(symbol, [editing.at_start(symbol, f"{{ {_HERE} {code} }}")])

    changed = []
    for text in texts:
        lines = [f".extern .shared .align 16 .b8 {_FLOOR}[16];"]
        if entry in Module(text).symbols:
            lines = [f".visible .shared .align 16 .b8 {_FLOOR}[16];", f".visible .global .align 8 .u64 {ROOM};"]
        changed.append(editing.declaring(editing.with_symbols(text, new_text_of), lines))
    return tuple(changed), set(map(_overflow_in, recursive))
