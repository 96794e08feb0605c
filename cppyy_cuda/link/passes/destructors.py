"""The pass that stops a thread which destroys one of the host's objects through a virtual destructor.

Such an object has the vtable of a class that vtables.h derives from its own, and that class's destructor silently ends
the thread. So each of those destructors that the points-to analysis finds can run is made to begin with a stop.
"""

from cppyy_cuda.link.passes import stop_definitions
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Symbol
from cppyy_cuda.rewrite.generated import ADDRESS_TABLE_KERNEL

_STOP = Stop(
    "an object from the host cannot be destroyed through a virtual destructor. Call release() on its unique_ptr, "
    "or make the object in the kernel",
    "delete",
)


def forbid(code: PtxCode, context: PassContext) -> PtxCode:
    """Makes a stop of each such destructor in `context.live`, unless the address table is filled by calling it."""
    module = code.module
    if ADDRESS_TABLE_KERNEL not in module.symbols:
        return code
    live = (name for name in context.live or module.symbols if name in module.symbols and "5Dying" in name)
    names = {name for name in live if "::~Dying(" in symbols.readable(name)}
    if not (names := names - module.always_called(ADDRESS_TABLE_KERNEL)):
        return code

    def new_text_of(symbol: Symbol) -> str:
        is_one = symbol.name in names and symbol.defined
        return editing.changed(symbol, [editing.at_start(symbol, _STOP.call)]) if is_one else symbol.text

    texts = (editing.with_symbols(text, new_text_of) for text in code.texts)
    return stop_definitions.with_stops(code.edited(texts, [_STOP]), [_STOP], context.target)
