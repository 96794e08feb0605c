"""Estimates how large the functions of a program become when their calls are inlined, and where to stop that.

In comes PTX in which nothing has been inlined. A function's size is the number of its instructions that do more than to
move values or to call, as those go away with inlining. Its expanded size adds that of a callee for each call, bottom-up
over the call graph. A call that closes a cycle is not expanded.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator

from cppyy_cuda.ptx.symbol_graph import Module

_WORK = re.compile(r"^\s+(?!(?:ld|st)\.param|mov\.|cvta\.|call|ret;|bra\.uni|param\d)[a-z@].*;", re.MULTILINE)
_CALLEE = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\),\s*)?([\w$]+)")


class CallTree:
    """The functions that some roots reach, with the size of each and the number of its calls of each other."""

    def __init__(self, module: Module, roots: Iterable[str]) -> None:
        reached = (module.symbols[name] for name in module.search(roots))
        texts = {symbol.name: symbol.text for symbol in reached if symbol.is_function and symbol.defined}
        self.sizes = {name: len(_WORK.findall(text)) for name, text in texts.items()}
        self.calls = {
            name: Counter(each for each in _CALLEE.findall(text) if each in texts) for name, text in texts.items()
        }
        self.bottom_up = list(self._post_order())

    def _post_order(self) -> Iterator[str]:
        """Gives each function after its callees, and drops from `calls` those that close a cycle."""
        is_finished: dict[str, bool] = {}
        for root in self.calls:
            stack = [] if root in is_finished else [(root, list(self.calls[root]))]
            is_finished.setdefault(root, False)
            while stack:
                name, waiting = stack[-1]
                if not waiting:
                    is_finished[stack.pop()[0]] = True
                    yield name
                elif (callee := waiting.pop()) not in is_finished:
                    is_finished[callee] = False
                    stack.append((callee, list(self.calls[callee])))
                elif not is_finished[callee]:
                    del self.calls[name][callee]

    def call_sites(self, is_a_wrapper: Callable[[str], bool]) -> dict[str, int]:
        """Counts the calls of each function. A call in a wrapper, which is always inlined, counts for each copy."""
        sites: dict[str, int] = defaultdict(int)
        for name in reversed(self.bottom_up):
            copies = max(sites[name], 1) if is_a_wrapper(name) else 1
            for callee, count in self.calls[name].items():
                sites[callee] += copies * count
        return sites

    def expanded(self, stays_apart: Callable[[str, int], bool]) -> tuple[dict[str, int], int]:
        """Gives each function's expanded size, and the size of the program.

        `stays_apart(name, size)` says whether a function of that expanded size is called, and not inlined.
        """
        sizes: dict[str, int] = {}
        apart: set[str] = set()
        for name in self.bottom_up:
            inlined = (count * (1 if each in apart else sizes[each]) for each, count in self.calls[name].items())
            sizes[name] = self.sizes[name] + sum(inlined)
            if stays_apart(name, sizes[name]):
                apart.add(name)
        called = set[str]().union(*self.calls.values())
        return sizes, sum(size for name, size in sizes.items() if name in apart or name not in called)
