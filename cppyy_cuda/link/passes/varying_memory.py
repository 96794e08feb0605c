"""The pass that keeps the assembler from taking a thread's stack for uniform across its warp.

ptxas turns an atomic whose address is warp-uniform into one atomic for the whole warp. When it assembles for a linker,
as it does our PTX, its divergence analysis sees one function at a time. It then takes a load from a uniform address to
be uniform, unless that same function stores a varying value which the load may read. That is wrong for the stack, which
has the same addresses in every thread: after `f(&bin)`, all lanes of `atomicAdd(counts + bin, 1)` would add to one bin.

So each function with such an atomic, whose stack another function may write, starts with a store of a varying value to
an unknown generic address. The store never runs, but the assembler cannot tell.
"""

import re

from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Symbol

_ATOMIC = re.compile(r"atom\.|red\.(?<!shared\.)")  # Code without a match needs no parse.
_VARYING_STORE = """{ .reg .b32 %lane, %processors; .reg .b64 %at; .reg .pred %never;
    mov.u32 %lane, %laneid; cvt.u64.u32 %at, %lane; mov.u32 %processors, %nsmid; setp.eq.u32 %never, %processors, 0;
    @%never st.u32 [%at], %lane; }"""


def mark(code: PtxCode, context: PassContext) -> PtxCode:
    """Inserts the varying store in each function whose atomics the assembler could combine wrongly."""
    return code.edited(map(marked, code.texts))


def marked(text: str) -> str:
    """Gives one PTX module with the varying stores. A link with `link=` files and no LTO calls this itself."""

    def with_the_store(symbol: Symbol) -> str:
        return editing.changed(symbol, [editing.at_start(symbol, _VARYING_STORE)] if _is_at_risk(symbol) else [])

    return editing.with_symbols(text, with_the_store) if _ATOMIC.search(text) else text


def _is_at_risk(symbol: Symbol) -> bool:
    """Says whether this is a function with an atomic that a warp could combine, and with a caller or a callee."""
    if not (symbol.is_function and symbol.defined and _ATOMIC.search(symbol.text)):
        return False
    instructions = symbol.body.instructions
    may_combine = any(
        each.opcode in ("atom", "red") and {"cas", "exch"}.isdisjoint(each.modifiers) for each in instructions
    )
    return may_combine and (symbol.kind != "entry" or any(each.opcode == "call" for each in instructions))
