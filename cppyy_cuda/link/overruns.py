"""Explains a link that was stopped at its limit of memory or time.

The link's cost grows with the code after inlining. So the call graph is made without LTO, and each function is weighed
by its own instructions and those of the copies that inlining could put into it. The heaviest of the user's are named,
with the calls that lead to them.
"""

from collections.abc import Sequence

from cppyy_cuda.errors import CompileError
from cppyy_cuda.frontend.outline.model import Kind
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.obstacles import Cause, Obstacle
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.ptx.expansion import CallTree
from cppyy_cuda.ptx.symbol_graph import Module
from cppyy_cuda.workers import Overrun

_MOST_NAMED = 5
_ADVICE = (
    "If no thread calls one of them, name it in cppyy_cuda.configure(stop=[...]). Otherwise split the kernel, or mark "
    "what they call most often with __attribute__((noinline))."
)


def of_link(overrun: Overrun, explainer: Explainer) -> list[Obstacle]:
    """Gives an obstacle for each of the largest functions. The first also says which limit was reached."""
    weights, obstacles = CallTree(explainer.graph, explainer.roots).expanded(lambda *_: False)[0], list[Obstacle]()
    own = {each.name for unit in explainer.selected.units for each in unit.kept if each.kind == Kind.FUNCTION}
    by_weight = sorted((name for name in weights if symbols.base_name(name) in own), key=lambda name: -weights[name])
    for symbol in by_weight[:_MOST_NAMED]:
        subject = f"{symbols.short(symbol)}, of about {weights[symbol]:,} instructions with all that it calls"
        sentence = f"{overrun}. The largest function is {subject}."
        obstacles.append(explainer.reaching({symbol}, Obstacle(Cause.TOO_LARGE, sentence, (), _ADVICE, subject)))
    return obstacles or [Obstacle(Cause.TOO_LARGE, f"{overrun}.")]


def of_assembly(overrun: Overrun, ptx: Sequence[str], entry: str) -> CompileError:
    """Gives the error for the last link, which makes the cubin. The functions left after inlining are known by then."""
    module, lines = Module(*ptx), [f"{overrun}. The largest functions, with the calls that lead to them, are:"]
    reached = module.search([entry])
    sizes = {name: module.symbols[name].text.count(";") for name in reached if module.symbols[name].is_function}
    for name in sorted(sizes, key=lambda name: -sizes[name])[:_MOST_NAMED]:
        route = ["the kernel", *(symbols.short(symbol.name) for symbol, _ in module.route_in(reached, name)[1:])]
        lines.append(f"  {' -> '.join(route)}: {sizes[name]:,} instructions")
    return CompileError("\n".join([*lines, _ADVICE]))
