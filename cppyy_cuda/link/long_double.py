"""The check that a kernel does no arithmetic in `long double`, which the device would do at a double's precision.

In come the compiled units. Those that may get the type (rewrite/long_double_uses.py) are compiled again so that each
operation on it is a call (rewrite/quad_precision.py), and the kernel is refused if the call graph leads to one. It may
still hold such a number, and convert it from and to `double`, as that loses nothing. A constant expression is no
operation: NVRTC folds it.
"""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace

from cppyy_cuda import dump
from cppyy_cuda.cxx.locations import Place
from cppyy_cuda.link import inlining
from cppyy_cuda.link.explain import Explainer
from cppyy_cuda.link.obstacles import Cause, Obstacle
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.nvrtc.compiler import Output
from cppyy_cuda.ptx.symbol_graph import Module, Symbol
from cppyy_cuda.rewrite import long_double_uses, quad_precision
from cppyy_cuda.rewrite.translation import Translation
from cppyy_cuda.workers import Overrun

_EXACT = ("fabs", "fabsl", "__builtin_fabsl")  # Dropping a sign gives the same double before rounding as after.


class PrecisionCheck:
    """Checks one kernel for `long double` arithmetic. It may start speculatively in `pool`, beside the last link."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._begun: tuple[tuple[bytes, ...], Future[list[Obstacle]]] | None = None

    def begin(self, explainer: Explainer, unoptimised: Module) -> None:
        """Starts on the units of a round that is likely to be the last, given their link with no optimisation."""
        if not self._begun:
            suspects = _suspects(explainer, lambda: unoptimised)
            obstacles = self._pool.submit(lambda: list(_arithmetic(replace(explainer), suspects)))
            self._begun = explainer.compiled.objects, obstacles

    def obstacles(self, explainer: Explainer) -> list[Obstacle]:
        """Gives an obstacle if the kernel reaches an operation on a `long double`, unless the user accepts that."""
        objects = explainer.compiled.objects
        if self._begun and self._begun[0] == objects and not self._begun[1].result():
            return []
        suspects = _suspects(explainer, functools.partial(inlining.unoptimised, explainer.kernel, objects))
        return list(_arithmetic(explainer, suspects))


def _suspects(explainer: Explainer, link_unoptimised: Callable[[], Module]) -> list[Translation]:
    """Gives the units that name the type, or none if the kernel plainly reaches no place that gets it."""
    naming = {each: uses for each in explainer.compiled.translations if (uses := long_double_uses.of(each.unit))}
    if any(uses.functions is None for uses in naming.values()):
        return list(naming)
    if not (marked := [each for each, uses in naming.items() if uses.functions]):
        return []
    if not marked[0].target.lto or explainer.kernel.has_other_code:
        return list(naming)
    module = link_unoptimised()
    # Another kernel may reuse the units, so every shim counts, even one whose call this Python has dropped.
    is_whole, reached = module.symbols.keys() >= set(explainer.shims), module.search(explainer.roots)
    is_clear = is_whole and not any(long_double_uses.marker_of(each.unit) in reached for each in marked)
    return [] if is_clear else list(naming)


def _arithmetic(explainer: Explainer, suspects: Sequence[Translation]) -> Iterator[Obstacle]:
    if not suspects:
        return
    with dump.stage("look for long double"), ThreadPoolExecutor(os.cpu_count()) as pool:
        outputs = list(pool.map(_in_quad_precision, suspects))
        for translation, output in zip(suspects, outputs, strict=True):
            if output.code is None:
                uses = long_double_uses.of(translation.unit)
                where = f" at {uses.place.file}:{uses.place.line}" if uses else ""
                sentence = f"The C++ has a long double{where}, which the GPU does not have, and may compute in it."
                yield Obstacle(Cause.LONG_DOUBLE, sentence, log=output.log)
                return
        texts = [output.code.decode("latin-1") for output in outputs if output.code]
        graph = _without_the_librarys_own(Module(*texts), explainer)
        operations = {name for name in graph.symbols if _is_operation(name)}
        others = (symbol for symbol in graph.symbols.values() if symbol.name not in operations)
        if not any(name in operations for symbol in others for name, _ in symbol.mentions):
            return
        # The other units cost a compile each, and are needed only to tell whether the kernel gets there.
        texts += pool.map(lambda part: part.call_graph_ptx(), set(explainer.compiled.parts) - set(suspects))
    explainer = replace(explainer)
    explainer.graph = _without_the_librarys_own(Module(*texts), explainer)
    if not operations.isdisjoint(explainer.graph.search(explainer.roots)):
        sentence = "The kernel computes in long double, which the GPU does not have."
        obstacle = explainer.reaching(operations, Obstacle(Cause.LONG_DOUBLE, sentence, subject="the first operation"))
        yield replace(obstacle, goals=frozenset())  # Only this graph has the operations.


def _in_quad_precision(translation: Translation) -> Output:
    try:
        return translation.in_quad_precision()
    except Overrun as overrun:
        return Output(None, str(overrun))


def _names_the_type(symbol: str) -> bool:
    return "g" in symbol and "__float128" in symbols.readable(symbol)  # The Itanium ABI has this letter for the type.


def _is_operation(symbol: str) -> bool:
    """Says whether a function is a support routine, or one of the math library for `long double`."""
    if quad_precision.is_operation(symbol):
        return True
    if not _names_the_type(symbol) and "__builtin_" not in symbol:
        return False
    if (name := symbols.short(symbol)) in _EXACT:
        return False
    return name in quad_precision.WIDE_FUNCTIONS or name in quad_precision.MATH_FUNCTIONS and _names_the_type(symbol)


def _without_the_librarys_own(graph: Module, explainer: Explainer) -> Module:
    """Takes out of a graph the operations that the standard library does for functions of other types.

    `generate_canonical<double>`, for one, has the engine's range in a `long double`, for fear that it overflows an
    integer. A double gives the same result. `accumulate<long double>` computes for the user, and stays. So does any
    template that does not spell the type, as it can only have got it from the user's code.
    """
    operations, shims = {name for name in graph.symbols if _is_operation(name)}, set(explainer.shims)

    @functools.cache
    def spells_it(place: Place) -> bool:
        """Says whether the standard library has the type between the start of a template and this line of it."""
        files = (translation.unit.library.file for translation in explainer.compiled.translations)
        spans = ((file.code, end) for file in files for _, end in file.lines_at(place))
        return any(any(quad_precision.types_in(code[code.rfind("template", 0, end) : end])) for code, end in spans)

    def pruned(symbol: Symbol) -> Symbol:
        calls = [(name, place) for name, place in symbol.mentions if name in operations and name != symbol.name]
        own = {call for call in calls if call[1] and not explainer.line_at(call[1]) and spells_it(call[1])}
        if not own or symbol.name in shims or _names_the_type(symbol.name):
            return symbol
        return replace(symbol, mentions=tuple(mention for mention in symbol.mentions if mention not in own))

    graph.symbols = {name: pruned(symbol) for name, symbol in graph.symbols.items()}
    return graph
