"""The pass that lets code reach a captured instance through a pointer, where a variable of its size is not enough.

The compiled Python takes each captured instance for a global variable. If the kernel may reach past such an object, as
it does with the first element of an array, the object has to stay among its neighbours in an image. Each use of the
variable's address then becomes a load from a *cell*, another variable, to which a launch writes the object's address.
"""

from collections.abc import Iterator, Set

from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.marshal.mirrors import cell_of
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Symbol

_LOADED = "cppyy_cuda_from_cell"


def _changes(function: Symbol, variables: Set[str]) -> Iterator[editing.Change]:
    for instruction in function.body.instructions:
        if names := {name for operand in instruction.operands for name in operand.names} & variables:
            text, loads = function.text[slice(*instruction.span)], ""
            for number, name in enumerate(sorted(names)):
                register = f"{_LOADED}_{number}"
                text = editing.renamed(text, name, register)
                loads += f".reg .b64 {register}; ld.global.u64 {register}, [{cell_of(name)}]; "
            yield instruction.span, f"{{ {loads}{text} }}"


def load_addresses(code: PtxCode, context: PassContext) -> PtxCode:
    """Replaces the address of each variable in `context.indirect` by the value of its cell."""
    if not (variables := context.indirect):
        return code

    def new_text_of(symbol: Symbol) -> str:
        uses_one = symbol.is_function and any(name in variables for name, _ in symbol.mentions)
        return editing.changed(symbol, _changes(symbol, variables)) if uses_one else symbol.text

    cells = [f".extern .global .align 8 .b8 {cell_of(name)}[8];" for name in sorted(variables)]
    return code.edited(editing.declaring(editing.with_symbols(text, new_text_of), cells) for text in code.texts)
