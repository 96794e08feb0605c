"""Finds which sites' objects each Python variable may hold before a step, whether or not it is used again.

Liveness is not enough for destructors: Python keeps an object until its variable is rebound. So this is a forward
may-analysis, like reaching definitions, over Python's variables. Numba splits a variable `x` into the versions `x`,
`x.1`, `x.2` and so on, and we call `x` their stem.
"""

from collections import defaultdict
from collections.abc import Iterable

from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.body import action_of, operands_of, value_of
from cppyy_cuda.jit.lowering.inline import Leave
from cppyy_cuda.jit.storage.flow import Flow, Step

_Held = dict[str, frozenset[Step]]


def stem_of(name: str) -> str:
    """Returns the Python variable that one of Numba's is a version of."""
    return name.partition(".")[0]


def rebound_stems(step: Step) -> list[str]:
    """Returns the Python variables that let go of what they held at this step.

    A copy from one version of a variable to another, which is what remains of a phi node, rebinds nothing.
    """
    statement = step.statement
    if isinstance(action := action_of(statement), Leave):
        return sorted(action.names)
    if value_of(statement) is None:
        return []
    stem = stem_of(statement.target.name)
    joins_versions = step.copies and any(stem_of(variable.name) == stem for variable in operands_of(statement))
    return [] if joins_versions else [stem]


class Bindings:
    """The result of the analysis. `stems_of` has the Python variables that may ever hold the objects of each site."""

    def __init__(self, flow: Flow, stems_of: dict[Step, set[str]]) -> None:
        self._flow, self._stems_of = flow, stems_of
        self._stems = set().union(*stems_of.values())
        self._before: dict[tuple[Step, str], frozenset[Step]] = {}
        entering: dict[int, _Held] = defaultdict(dict)
        is_changing = True
        while is_changing:
            is_changing = False
            for label in sorted(flow.blocks):
                leaving = self._through(flow.blocks[label], dict(entering[label]))
                for following in flow.successors[label]:
                    is_changing |= _merge(leaving, into=entering[following])

    def _through(self, steps: Iterable[Step], held: _Held) -> _Held:
        for step in steps:
            rebound = self._stems.intersection(rebound_stems(step))
            for stem in rebound.union(self._stems_of.get(step, ())):
                self._before[step, stem] = held.get(stem, frozenset())
            for stem in rebound:
                sites = self._flow.points_to[step.target] | self._flow.depends_on[step.target] if step.target else ()
                held[stem] = frozenset(sites)
        return held

    def before(self, step: Step, stem: str) -> frozenset[Step]:
        """Returns the sites whose objects a Python variable may hold just before a step.

        The step must rebind the variable, or be a site whose objects the variable may hold. Others are not recorded.
        """
        return self._before[step, stem]


def _merge(held: _Held, *, into: _Held) -> bool:
    """Adds one state to another, and says whether anything was new."""
    new = {stem: sites for stem, sites in held.items() if not sites <= into.get(stem, frozenset())}
    for stem, sites in new.items():
        into[stem] = into.get(stem, frozenset()) | sites
    return bool(new)


def current_versions(flow: Flow) -> dict[Step, frozenset[str]]:
    """Returns, for each site, the IR variables that on every path to it have their Python variable's present value.

    After `x.1 = a; x.2 = b`, only `x.2` does, though `x.1` may still be live. This is a forward must-analysis.
    """
    at_sites: dict[Step, frozenset[str]] = dict.fromkeys(flow.sites, frozenset())
    entering: dict[int, frozenset[str]] = {min(flow.blocks): frozenset()}
    pending = set(entering)
    while pending:
        pending.remove(label := min(pending))
        current = entering[label]
        for step in flow.blocks[label]:
            if step.creates:
                at_sites[step] = current
            current = _current_after(step, current)
        for following in flow.successors[label]:
            common = current & entering.get(following, current)
            if entering.get(following) != common:
                entering[following] = common
                pending.add(following)
    return at_sites


def _current_after(step: Step, current: frozenset[str]) -> frozenset[str]:
    if rebound := rebound_stems(step):
        kept = frozenset(name for name in current if stem_of(name) not in rebound)
        return kept | {step.target} if step.target and not numba_ir.is_temporary(step.target) else kept
    if step.target is None:
        return current
    # One version of a variable is copied to another, where paths join.
    return current | {step.target} if step.operands[0] in current else current - {step.target}
