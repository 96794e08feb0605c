"""The pass that removes the virtual functions whose slots are never called.

A vtable keeps all its functions in the link. The points-to analysis has found which of them can run, so the other slots
become null, and all that only they led to is left out. That spares the assembler their code.
"""

import re

from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol

LEAST_REMOVED = 16  # For fewer, it is not worth giving up the final link from the objects.
_NAME = re.compile(r"[A-Za-z_$][\w$]*")


def remove(code: PtxCode, context: PassContext) -> PtxCode:
    """Empties each slot whose function is not in `context.live`."""
    module, live = code.module, context.live
    if live is None or len(code.texts) > 1 and not context.target.lto:
        return code
    vtables = {
        name: each for name, each in module.symbols.items() if symbols.is_class_data(name) and not each.is_function
    }
    slots = {name for vtable in vtables.values() for name, _ in vtable.mentions if name in module.symbols}
    dead = {name for name in slots if module.symbols[name].is_function and name not in live}
    if len(dead) < LEAST_REMOVED:
        return code

    def emptied(symbol: Symbol) -> str:
        return (
            _NAME.sub(lambda name: "0" if name[0] in dead else name[0], symbol.text)
            if symbol.name in vtables
            else symbol.text
        )

    text, *others = code.texts
    left = Module(text := editing.with_symbols(text, emptied))
    kept = left.search(
        name for name, each in left.symbols.items() if each.kind != "func" or each.text.startswith(".visible")
    )
    return code.edited([editing.with_symbols(text, lambda each: each.text if each.name in kept else ""), *others])
