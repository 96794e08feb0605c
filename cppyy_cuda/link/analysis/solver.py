"""The constraint solver of the points-to analysis. It knows nothing of PTX.

In come inclusion constraints between points-to sets, and rules that add more constraints for each target that a set
gains. Out comes the least solution, which is left in the sets. The algorithm is a worklist with difference propagation:
a rule is run only on the targets that it has not seen.

A set has at most one target for each region and uncertainty. Two offsets into one region are joined to a congruence,
"this offset plus any multiple of a stride". A stride can only shrink to one of its divisors, so each target changes a
bounded number of times, and the solver terminates.

In a large program thousands of registers point to all that the heap does. So the values of the sets are immutable and
hash-consed, and every operation on them is memoised. A constraint then costs the same however many targets go along it.
Partial pointers make the largest sets, and have no offsets to tell apart. Where a set has many, they are unified as in
Steensgaard's analysis: one region, the *summary*, then stands for all of them.
"""

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple


class Uncertainty(IntEnum):
    """How far a points-to target can be trusted.

    A write through a target with none is taken as a fact, and refuses the kernel. Any other is only a may-write, which
    the launch checks for.
    """

    NONE = 0  # It came along a path on which the analysis merged nothing.
    SOME = 1  # It came through memory or a call that other pointers go through too, so it may be spurious.
    PARTIAL = 2  # It is a part of a pointer, or went through an unknown instruction. Its offset is lost.


class Phase(IntEnum):
    """The order in which postponed actions run.

    An action that depends on what a set does *not* point to is not monotonic, so it waits until all else has settled.
    """

    READING = 0  # Constraints are made for a function or an initialiser that has been reached.
    CALLING = 1  # An indirect call is bound to its callees, or to every function if none is known.
    SUBTRACTING = 2  # A difference is taken for a pointer, unless its subtrahend is one too.
    STRAYING = 3  # A word of no pointer type is taken as it is, unless a pointer may be there instead, or be its base.


class Cells(NamedTuple):
    """The 8-byte word of a region that has this index, or with a stride also every word a multiple of that away."""

    word: int
    stride: int

    def overlaps(self, other: "Cells") -> bool:
        """Says whether the two have a word in common."""
        step = math.gcd(self.stride, other.stride)
        return (self.word - other.word) % step == 0 if step else self.word == other.word


EVERY_CELL = Cells(0, 1)


@dataclass
class Contents:
    """The points-to sets of what is stored in a region and of what is loaded from it, by the cells accessed.

    Each store flows to each load that it overlaps. Strided accesses are also listed, as a look-up cannot find them.
    """

    stored: dict[Cells, "PointsToSet"] = field(default_factory=dict)
    loaded: dict[Cells, "PointsToSet"] = field(default_factory=dict)
    strided_stores: list[Cells] = field(default_factory=list)
    strided_loads: list[Cells] = field(default_factory=list)


@dataclass(eq=False)
class Region:
    """A part of memory that the analysis tells apart from all others, such as a variable or the whole heap."""

    contents: Contents = field(default_factory=Contents)


class PointsToTarget(NamedTuple):
    """A place that a pointer may point to: an offset in a region, plus any multiple of the stride."""

    region: Region
    uncertainty: Uncertainty
    offset: int = 0
    stride: int = 0

    def moved(self, by: int, stride: int = 0) -> "PointsToTarget":
        """Gives the target after adding `by` and an unknown multiple of `stride` to the pointer."""
        offset, stride = self.offset + by, math.gcd(self.stride, stride)
        return PointsToTarget(self.region, self.uncertainty, offset % stride if stride else offset, stride)

    def with_uncertainty(self, uncertainty: Uncertainty) -> "PointsToTarget":
        """Gives the target with at least this uncertainty. A partial pointer may be anywhere in its region."""
        if uncertainty <= self.uncertainty:
            return self
        return (
            PointsToTarget(self.region, uncertainty, 0, 1)
            if uncertainty is Uncertainty.PARTIAL
            else self._replace(uncertainty=uncertainty)
        )

    def cells(self, width: int) -> list[Cells]:
        """Gives the words that an access of `width` bytes at this target may touch."""
        if self.stride % 8:
            return [EVERY_CELL]
        stride = self.stride // 8
        indices = range(self.offset // 8, (self.offset + width - 1) // 8 + 1)
        return [Cells(index % stride if stride else index, stride) for index in indices]


_ByKey = dict[tuple[Region, Uncertainty], PointsToTarget]


class Targets:
    """Some targets, at most one for each region and uncertainty. A solver has one object for each such value."""

    __slots__ = ("by_key",)

    def __init__(self, by_key: _ByKey) -> None:
        self.by_key = by_key

    def __iter__(self) -> Iterator[PointsToTarget]:
        return iter(self.by_key.values())


MOST_PARTIAL_POINTERS = 48
_NOTHING = Targets({})
Rule = Callable[[Targets], object]


class PointsToSet:
    """The targets that one register or memory cell may point to, and the rules that depend on them."""

    __slots__ = ("arriving", "rules", "targets")

    def __init__(self) -> None:
        self.targets = _NOTHING
        self.arriving: list[Targets] = []  # These are yet to be joined with its own.
        self.rules: list[Rule] = []


class Solver:
    """Collects constraints, and propagates targets along them when `solve` is called. Rules may add more meanwhile."""

    def __init__(self, never_summarised: Iterable[Region] = ()) -> None:
        self.summary = PointsToTarget(Region(), Uncertainty.PARTIAL, 0, 1)
        self.summarised = PointsToSet()  # The summary stands for these targets.
        self._summarised_regions: set[Region] = set()
        self._never_summarised = never_summarised
        self._changed: deque[PointsToSet] = deque()
        self._new_rules: list[tuple[PointsToSet, Rule]] = []
        self.flows: set[tuple[PointsToSet, PointsToSet, Uncertainty]] = set()
        self._postponed: dict[Phase, list[Callable[[], object]]] = {}
        self._values: dict[frozenset[PointsToTarget], Targets] = {frozenset(): _NOTHING}
        self._joins: dict[tuple[Targets, frozenset[Targets]], tuple[Targets, Targets]] = {}
        self._images: dict[tuple[Targets, Hashable], Targets] = {}

    def _joined(self, old: Targets, new: Iterable[PointsToTarget]) -> tuple[Targets, Targets]:
        """Gives the join, and those of its targets that are new or have widened."""
        changes: _ByKey = {}
        for target in new:
            key = target.region, target.uncertainty
            if known := changes.get(key) or old.by_key.get(key):
                stride = math.gcd(known.stride, target.stride, target.offset - known.offset)
                if stride == known.stride:
                    continue
                target = known.moved(0, stride)
            changes[key] = target
        if not changes:
            return old, _NOTHING
        joined = old.by_key | changes
        if len(joined) > MOST_PARTIAL_POINTERS or self.summary[:2] in joined:
            joined = self._with_summary(joined)
            changes = {key: target for key, target in joined.items() if old.by_key.get(key) != target}
        return (self._interned(joined), self._interned(changes)) if changes else (old, _NOTHING)

    def _with_summary(self, by_key: _ByKey) -> _ByKey:
        """Puts the summary in the place of many partial pointers, and of any uncertain target that it covers."""
        partial = {key: each for key, each in by_key.items() if key[1] is Uncertainty.PARTIAL}
        if len(partial) <= MOST_PARTIAL_POINTERS and self.summary[:2] not in partial:
            return by_key
        regions, exempt = self._summarised_regions, (self.summary.region, *self._never_summarised)
        new = {key: each for key, each in partial.items() if key[0] not in regions and key[0] not in exempt}
        regions.update(region for region, _ in new)
        self.include(self.summarised, self._interned(new))
        left = {key: each for key, each in by_key.items() if not key[1] or key[0] not in regions}
        return left | {self.summary[:2]: self.summary}

    def expanded(self, targets: Targets) -> list[PointsToTarget]:
        """Gives the targets, with those that the summary stands for so far in its place."""
        if self.summary[:2] not in targets.by_key:
            return list(targets)
        return [*(target for target in targets if target != self.summary), *self.summarised.targets]

    def _interned(self, by_key: _ByKey) -> Targets:
        return self._values.setdefault(frozenset(by_key.values()), Targets(by_key))

    def image(
        self, targets: Targets, key: Hashable, change: Callable[[PointsToTarget], PointsToTarget | None]
    ) -> Targets:
        """Gives what `change` makes of each target, less any None. Equal keys must stand for the same function."""
        if (image := self._images.get((targets, key))) is None:
            image = self._images[targets, key] = self._joined(_NOTHING, filter(None, map(change, targets)))[0]
        return image

    def include(self, value: PointsToSet, targets: Targets) -> None:
        """Adds targets to a set, joining each with the one that the set has for that region and uncertainty."""
        if targets is not _NOTHING and targets is not value.targets:
            if not value.arriving:
                self._changed.append(value)
            value.arriving.append(targets)

    def add(self, value: PointsToSet, target: PointsToTarget) -> None:
        """Does as `include` for one target."""
        self.include(value, self._interned({(target.region, target.uncertainty): target}))

    def on_change(self, value: PointsToSet, rule: Rule) -> None:
        """Has a rule run for the targets that the set has, and then for those that it gains or that widen."""
        self._new_rules.append((value, rule))

    def for_each(self, value: PointsToSet, rule: Callable[[PointsToTarget], object]) -> None:
        """Does as `on_change` with a rule for one target. That is not memoised, so it suits the rarer constraints."""

        def run(targets: Targets) -> None:
            for target in targets:
                self.for_each(self.summarised, rule) if target.region is self.summary.region else rule(target)

        self.on_change(value, run)

    def flow(self, source: PointsToSet, destination: PointsToSet, uncertainty: Uncertainty = Uncertainty.NONE) -> None:
        """Adds the constraint that `destination` includes `source`, whose targets get at least this uncertainty."""

        def blur(targets: Targets) -> None:
            self.include(destination, self.image(targets, uncertainty, lambda each: each.with_uncertainty(uncertainty)))

        if (source, destination, uncertainty) not in self.flows:
            self.flows.add((source, destination, uncertainty))
            self.on_change(source, blur if uncertainty else functools.partial(self.include, destination))

    def postpone(self, phase: Phase, action: Callable[[], object]) -> None:
        """Runs an action once no rule, and nothing of an earlier phase, is left."""
        self._postponed.setdefault(phase, []).append(action)

    def solve(self) -> None:
        """Runs rules and postponed actions until no set changes."""
        while self._new_rules or self._changed or self._postponed:
            if self._new_rules:
                value, rule = self._new_rules.pop()
                value.rules.append(rule)
                if value.targets is not _NOTHING:
                    rule(value.targets)
            elif self._changed:
                # The oldest change goes first, so a target that widens several times is passed on once.
                value = self._changed.popleft()
                key, value.arriving = (value.targets, frozenset(value.arriving)), []
                if value is self.summarised:  # Its targets are all distinct, and must stay as they are.
                    news = Targets({key: each for part in key[1] for key, each in part.by_key.items()})
                    self._joins[key] = Targets(value.targets.by_key | news.by_key), news
                elif key not in self._joins:
                    self._joins[key] = self._joined(key[0], itertools.chain(*key[1]))
                value.targets, news = self._joins[key]
                for rule in value.rules if news is not _NOTHING else ():
                    rule(news)
            else:
                for action in self._postponed.pop(min(self._postponed)):
                    action()

    def stored_at(self, region: Region, cells: Cells) -> PointsToSet:
        """Gives the set of all that is stored in these cells. A store is a flow into it."""
        contents = region.contents
        if cells not in contents.stored:
            contents.stored[cells] = PointsToSet()
            for load in _overlapping(cells, contents.loaded, contents.strided_loads):
                self._connect(contents, cells, load)
            if cells.stride:
                contents.strided_stores.append(cells)
        return contents.stored[cells]

    def loaded_from(self, region: Region, cells: Cells) -> PointsToSet:
        """Gives the set of all that a load from these cells may give."""
        contents = region.contents
        if cells not in contents.loaded:
            contents.loaded[cells] = PointsToSet()
            for store in _overlapping(cells, contents.stored, contents.strided_stores):
                self._connect(contents, store, cells)
            if cells.stride:
                contents.strided_loads.append(cells)
        return contents.loaded[cells]

    def _connect(self, contents: Contents, store: Cells, load: Cells) -> None:
        uncertainty = Uncertainty.SOME if store.stride or load.stride else Uncertainty.NONE
        self.flow(contents.stored[store], contents.loaded[load], uncertainty)


def _overlapping(cells: Cells, known: dict[Cells, PointsToSet], strided: list[Cells]) -> list[Cells]:
    candidates = known if cells.stride else [*strided, cells]
    return [other for other in candidates if other in known and cells.overlaps(other)]
