"""The pass that puts a write barrier before each store that may publish a pointer to the thread's heap.

The points-to analysis takes the heap as one region, so for it any number that was loaded from there may be a pointer.
The barrier in heap.h sees the value itself, and where it goes. So a thread that only writes its results gives all its
memory back when it ends, whatever it has left unfreed.
"""

from collections.abc import Iterator

from cppyy_cuda.link.analysis.publishing import stored_operands
from cppyy_cuda.link.passes.heap import NOTE_STORE
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.instructions import Instruction
from cppyy_cuda.ptx.symbol_graph import Symbol

_DECLARATION = f".extern .func {NOTE_STORE}(.param .b64 a, .param .b64 b, .param .b32 c, .param .b32 d);"
_OWN = "cppyy_cuda_barrier"  # The barrier's own names start so, as the store's operands must stay in sight.


def insert(code: PtxCode, context: PassContext) -> PtxCode:
    """Puts a barrier before each of the stores in `context.publishing`, which must be about this very code."""
    stores = context.publishing.stores
    if not stores or not context.kernel.can_use_the_pool:
        return code

    def new_text_of(symbol: Symbol) -> str:
        if symbol.name not in stores or symbol.text != code.module.symbols[symbol.name].text:
            return symbol.text
        own = stores[symbol.name]
        watched = (each for each in symbol.body.instructions if each.span in own)
        changes = [((each.span[0],) * 2, "".join(_barriers(each, is_partial=own[each.span]))) for each in watched]
        return editing.changed(symbol, changes)

    return code.edited(
        editing.declaring(editing.with_symbols(text, new_text_of), [_DECLARATION]) for text in code.texts
    )


def _barriers(store: Instruction, *, is_partial: bool) -> Iterator[str]:
    """Gives a call for each register that is stored. A store to shared memory and a shuffle have the address 0."""
    address = next((operand for operand in store.operands if operand.is_address), None)
    base = address.names[0] if address and store.space in ("", "global") else "0"
    offset = (address.number or 0) if address else 0
    may_be_encoded = is_partial and store.width == 8 and not store.is_float
    for register in (name for operand in stored_operands(store) for name in operand.names if name != "_"):
        # Only a store takes a register of any type and of any width from its own up. The assembler removes this one.
        yield f"""{{ .local .align 8 .b8 {_OWN}_bits[8]; .reg .b64 {_OWN}_word;
            .param .b64 {_OWN}_address; .param .b64 {_OWN}_value; .param .b32 {_OWN}_width; .param .b32 {_OWN}_encoded;
            st.local.b{8 * store.width} [{_OWN}_bits], {register};
            ld.local.u{8 * store.width} {_OWN}_word, [{_OWN}_bits];
            st.param.b64 [{_OWN}_value], {_OWN}_word;
            mov.u64 {_OWN}_word, {base}; add.s64 {_OWN}_word, {_OWN}_word, {offset};
            st.param.b64 [{_OWN}_address], {_OWN}_word;
            st.param.b32 [{_OWN}_width], {store.width}; st.param.b32 [{_OWN}_encoded], {int(may_be_encoded)};
            call {NOTE_STORE}, ({_OWN}_address, {_OWN}_value, {_OWN}_width, {_OWN}_encoded); }}\n"""
