"""The pass that makes `map[key]` stop, in place of inserting a missing key into a map that threads share.

growth.h marks each such insertion, and the points-to analysis has found those that can only be into a shared map. Each
of them gets null for its map, on which the C++ stops.
"""

from cppyy_cuda.link.analysis.points_to import GROWING, is_growth
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Symbol


def forbid(code: PtxCode, context: PassContext) -> PtxCode:
    """Makes a stop of each insertion in `context.shared_insertions`."""
    if not (insertions := context.shared_insertions):
        return code
    functions = {name for name, _ in insertions}

    def new_text_of(symbol: Symbol) -> str:
        marks = filter(is_growth, symbol.body.instructions) if symbol.name in functions else ()
        spans = (mark.span for number, mark in enumerate(marks) if (symbol.name, number) in insertions)
        return editing.changed(symbol, [(span, f"mov.b64 {GROWING}, 0;") for span in spans])

    return code.edited(editing.with_symbols(text, new_text_of) for text in code.texts)
