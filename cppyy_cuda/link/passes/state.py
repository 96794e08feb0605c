"""What every PTX pass is given: the code that it transforms, and the facts about the kernel that it may consult."""

import functools
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from cppyy_cuda.link.analysis.publishing import Publishing
from cppyy_cuda.link.kernel import Kernel
from cppyy_cuda.link.own_objects import Planned
from cppyy_cuda.link.passes.stops import Stop
from cppyy_cuda.nvrtc.compiler import Target
from cppyy_cuda.ptx.symbol_graph import Module


@dataclass(frozen=True, eq=False)
class PtxCode:
    """The PTX of a whole kernel: one text after LTO, and otherwise one for each object.

    `stops` are those that passes have put in. They are neither declared nor defined until stop_definitions.py has run.
    """

    texts: tuple[str, ...]
    stops: frozenset[Stop] = frozenset()

    @functools.cached_property
    def module(self) -> Module:
        """The symbol graph of all the texts together."""
        return Module(*self.texts)

    def edited(self, texts: Iterable[str], new_stops: Iterable[Stop] = ()) -> "PtxCode":
        """Gives the code with other texts and more stops, or itself, which saves parsing again, if nothing differs."""
        code = PtxCode(tuple(texts), self.stops.union(new_stops))
        return self if (code.texts, code.stops) == (self.texts, self.stops) else code


@dataclass(frozen=True)
class PassContext:
    """The facts that no pass changes."""

    kernel: Kernel
    target: Target
    stopped: Mapping[str, Stop]  # These symbols exist only on the host, and are to become stops.
    # Each thread is to have a copy of these variables, which is known only after the checks. Each has its size, or 0
    # if its definition in the PTX tells.
    per_thread_sizes: Mapping[str, int] = field(default_factory=dict)
    indirect: frozenset[str] = frozenset()  # These captured instances are reached through cells: see indirect.py.
    shared_insertions: frozenset[tuple[str, int]] = frozenset()  # This is as in `Effects`.
    planned: tuple[Planned, ...] = ()  # Each thread begins by copying these.
    live: Set[str] | None = None  # This is as in `Effects`.
    publishing: Publishing = field(default_factory=Publishing)  # This too is known only after the analysis.
