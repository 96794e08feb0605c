"""Which regions of memory each value may point into. The order of instructions plays no part.

A value has one aim for each region and certainty, and an aim can only widen a few times. So each rule runs a bounded
number of times for each region that reaches it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Uncertainty(IntEnum):
    NONE = 0
    SOME = 1  # It came through memory or a call that other pointers go through too.
    PIECE = 2  # It was taken apart, or went through an instruction that is not known.


class Phase(IntEnum):
    """The later phases ask what a value does not point to."""

    READING = 0
    CALLING = 1
    SUBTRACTING = 2


class Cells(NamedTuple):
    """The machine word with this index, or with a stride every such word."""

    word: int
    stride: int

    def overlaps(self, other: "Cells") -> bool:
        step = math.gcd(self.stride, other.stride)
        return (self.word - other.word) % step == 0 if step else self.word == other.word


EVERY_CELL = Cells(0, 1)


@dataclass
class Contents:
    """What is stored in some memory, and what is loaded from it."""

    stored: dict[Cells, "PointsToSet"] = field(default_factory=dict)
    loaded: dict[Cells, "PointsToSet"] = field(default_factory=dict)
    strided_stores: list[Cells] = field(default_factory=list)
    strided_loads: list[Cells] = field(default_factory=list)


@dataclass(eq=False)
class Region:
    contents: Contents = field(default_factory=Contents)


class PointsToTarget(NamedTuple):
    """An offset in a region, plus any multiple of the stride."""

    region: Region
    doubt: Uncertainty
    offset: int = 0
    stride: int = 0

    def moved(self, by: int, stride: int = 0) -> "PointsToTarget":
        return PointsToTarget(self.region, self.doubt, self.offset + by, math.gcd(self.stride, stride))

    def doubted(self, doubt: Uncertainty) -> "PointsToTarget":
        if doubt <= self.doubt:
            return self
        return PointsToTarget(self.region, doubt, 0, 1) if doubt is Uncertainty.PIECE else self._replace(doubt=doubt)

    def cells(self, width: int) -> list[Cells]:
        if self.stride % 8:
            return [EVERY_CELL]
        stride = self.stride // 8
        indices = range(self.offset // 8, (self.offset + width - 1) // 8 + 1)
        return [Cells(index % stride if stride else index, stride) for index in indices]


class PointsToSet:
    __slots__ = ("aims", "news", "rules")

    def __init__(self) -> None:
        self.aims: dict[tuple[Region, Uncertainty], PointsToTarget] = {}
        self.news: dict[tuple[Region, Uncertainty], PointsToTarget] = {}  # Its rules have not seen these aims yet.
        self.rules: list[Callable[[Iterable[PointsToTarget]], object]] = []


class Solver:
    def __init__(self) -> None:
        self._changed: deque[PointsToSet] = deque()
        self._new_rules: list[tuple[PointsToSet, Callable[[Iterable[PointsToTarget]], object]]] = []
        self._flows: set[tuple[PointsToSet, PointsToSet, Uncertainty]] = set()
        self._postponed: dict[Phase, list[Callable[[], object]]] = {}

    def add(self, value: PointsToSet, aim: PointsToTarget) -> None:
        key = aim.region, aim.doubt
        if known := value.aims.get(key):
            stride = math.gcd(known.stride, aim.stride, aim.offset - known.offset)
            if stride == known.stride:
                return
            aim = known._replace(stride=stride)
        if not value.news:
            self._changed.append(value)
        value.aims[key] = value.news[key] = aim

    def for_each(self, value: PointsToSet, rule: Callable[[PointsToTarget], object]) -> None:
        """Runs the rule for each aim that the value has or gets."""

        def run(aims: Iterable[PointsToTarget]) -> None:
            for aim in aims:
                rule(aim)

        self._new_rules.append((value, run))

    def flow(self, source: PointsToSet, target: PointsToSet, doubt: Uncertainty = Uncertainty.NONE) -> None:
        def run(aims: Iterable[PointsToTarget]) -> None:
            for aim in aims:
                self.add(target, aim.doubted(doubt))

        if (source, target, doubt) not in self._flows:
            self._flows.add((source, target, doubt))
            self._new_rules.append((source, run))

    def postpone(self, phase: Phase, action: Callable[[], object]) -> None:
        """Runs an action once no rule, and nothing of an earlier phase, is left."""
        self._postponed.setdefault(phase, []).append(action)

    def solve(self) -> None:
        while self._new_rules or self._changed or self._postponed:
            if self._new_rules:
                value, rule = self._new_rules.pop()
                value.rules.append(rule)
                rule([aim for key, aim in value.aims.items() if key not in value.news])
            elif self._changed:
                # The oldest change goes first, so an aim that widens several times is passed on once.
                value = self._changed.popleft()
                news, value.news = value.news, {}
                for rule in value.rules:
                    rule(news.values())
            else:
                for action in self._postponed.pop(min(self._postponed)):
                    action()

    def stored_at(self, region: Region, cells: Cells) -> PointsToSet:
        contents = region.contents
        if cells not in contents.stored:
            contents.stored[cells] = PointsToSet()
            for load in _overlapping(cells, contents.loaded, contents.strided_loads):
                self._connect(contents, cells, load)
            if cells.stride:
                contents.strided_stores.append(cells)
        return contents.stored[cells]

    def loaded_from(self, region: Region, cells: Cells) -> PointsToSet:
        contents = region.contents
        if cells not in contents.loaded:
            contents.loaded[cells] = PointsToSet()
            for store in _overlapping(cells, contents.stored, contents.strided_stores):
                self._connect(contents, store, cells)
            if cells.stride:
                contents.strided_loads.append(cells)
        return contents.loaded[cells]

    def _connect(self, contents: Contents, store: Cells, load: Cells) -> None:
        doubt = Uncertainty.SOME if store.stride or load.stride else Uncertainty.NONE
        self.flow(contents.stored[store], contents.loaded[load], doubt)


def _overlapping(cells: Cells, known: dict[Cells, PointsToSet], strided: list[Cells]) -> list[Cells]:
    candidates = known if cells.stride else [*strided, cells]
    return [other for other in candidates if other in known and cells.overlaps(other)]
