"""What each of Python's variables may hold before a step, whether or not it is used again."""

from collections import defaultdict
from collections.abc import Iterable

from cppyy_cuda.jit.body import action_of, operands_of, value_of
from cppyy_cuda.jit.lowering.inline import Leave
from cppyy_cuda.jit.storage.flow import Flow, Step

_Held = dict[str, frozenset[Step]]


def stem_of(name: str) -> str:
    """Gives the Python variable that one of Numba's is a version of."""
    return name.partition(".")[0]


def rebound_stems(step: Step) -> list[str]:
    """Gives the Python variables that let go of what they held."""
    statement = step.statement
    if isinstance(action := action_of(statement), Leave):
        return sorted(action.names)
    if value_of(statement) is None:
        return []
    stem = stem_of(statement.target.name)
    joins_versions = step.copies and any(stem_of(variable.name) == stem for variable in operands_of(statement))
    return [] if joins_versions else [stem]


class Bindings:
    """`stems_of` has the variables that may ever hold the objects of each site."""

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
        """Gives the sites whose objects a variable may hold, where it is rebound or where one of them makes another."""
        return self._before[step, stem]


def _merge(held: _Held, *, into: _Held) -> bool:
    """Says whether anything was new."""
    new = {stem: sites for stem, sites in held.items() if not sites <= into.get(stem, frozenset())}
    for stem, sites in new.items():
        into[stem] = into.get(stem, frozenset()) | sites
    return bool(new)
