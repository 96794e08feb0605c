"""The pass that gives the kernel of `kernel(f)` the `__cluster_dims__` of the `__global__` function that it calls."""

from cppyy_cuda.link.needs import Launched
from cppyy_cuda.link.passes.state import PassContext, PtxCode
from cppyy_cuda.ptx import editing
from cppyy_cuda.ptx.symbol_graph import Symbol


def declare(code: PtxCode, context: PassContext) -> PtxCode:
    """Puts the directives before the entry's body."""
    if not (shape := next((need.cluster for need in context.kernel.needs_of(Launched)), ())):
        return code
    directives = f"\n.explicitcluster\n.reqnctapercluster {', '.join(map(str, shape))}\n{{"

    def edited(symbol: Symbol) -> str:
        return symbol.text.replace("{", directives, 1) if symbol.name == context.kernel.entry else symbol.text

    return code.edited(editing.with_symbols(text, edited) for text in code.texts)
