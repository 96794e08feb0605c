"""The pass behind `configure(host_code="stop")`: a thread that reaches a symbol which only the host has stops there.

An undefined function gets a body that is its stop. An instruction that uses an undefined variable, such as
`std::cout`, is replaced by the stop.
"""

from collections.abc import Mapping

from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Module, Symbol


def replace_by_stops(code: PtxCode, context: PassContext) -> PtxCode:
    """Replaces each symbol in `context.stopped` by its stop."""
    if not context.stopped:
        return code
    return code.edited((_with_stops(text, context.stopped) for text in code.texts), context.stopped.values())


def _with_stops(text: str, stopped: Mapping[str, Stop]) -> str:
    functions = {name for name, symbol in Module(text).symbols.items() if symbol.is_function}

    def new_text_of(symbol: Symbol) -> str:
        if symbol.is_function and not symbol.defined and symbol.name in stopped:
            return f"{symbol.prototype}\n{{\n{stopped[symbol.name].call}\n}}{symbol.text.partition(';')[2]}"
        variables = {name for name, _ in symbol.mentions if name in stopped and name not in functions}
        if not symbol.is_function or not variables:
            return symbol.text
        uses = (
            (each, name) for each in symbol.body.instructions for operand in each.operands for name in operand.names
        )
        return editing.changed(
            symbol, {use.span: stopped[name].call for use, name in uses if name in variables}.items()
        )

    return editing.with_symbols(text, new_text_of)
