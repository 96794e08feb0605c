"""Dead store elimination for a kernel's own stack frame.

Link-time optimisation leaves the stores to an object that points into itself, as Eigen's evaluators do, even once
every load from it has gone. If a kernel has no instruction at all that could read local memory, this pass removes all
its stores to local memory.
"""

from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.ptx import editing, instructions, symbol_graph
from cppyy_cuda.ptx.instructions import Instruction


def remove(code: PtxCode, context: PassContext) -> PtxCode:
    """Removes the stores to each frame that nothing can read."""
    return code.edited(map(without_dead_frames, code.texts))


def without_dead_frames(text: str) -> str:
    """Does that for one text of PTX."""
    if "st.local" not in text:  # These two tests only save parsing.
        return text
    for item in symbol_graph.items(text):
        symbol = symbol_graph.symbol_in(item, {}) if "st.local" in item else None
        # Any function but a kernel could be storing to its caller's frame.
        if symbol and symbol.kind == "entry" and not any(map(_may_read_a_frame, symbol.body.instructions)):
            stores = (each for each in symbol.body.instructions if (each.opcode, each.space) == ("st", "local"))
            text = text.replace(item, editing.changed(symbol, ((store.span, "") for store in stores)))
    return text


def _may_read_a_frame(instruction: Instruction) -> bool:
    """Only a call or an address in brackets reaches memory, and no other thread can see a frame."""
    if instruction.opcode in ("call", instructions.UNREADABLE):
        return True
    if instruction.opcode == "st" or not any(operand.is_address for operand in instruction.operands):
        return False
    return instruction.opcode not in ("ld", "ldu", "atom", "red") or instruction.space in ("", "local")
