"""Finds which objects each variable may refer to, and where each variable is live.

In comes a typed function with actions. Only its carriers count, the variables whose type can hold an address. Liveness
is the usual backward data-flow analysis. The points-to analysis is flow-insensitive and inclusion-based, as Andersen's,
with one abstract location for each allocation site. C++ is opaque to it: a call may return any address that it was
given, or store it in any operand whose class has pointers.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from numba import types

from cppyy_cuda import graphs
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.protocols import IRStmt
from cppyy_cuda.jit.body import Body, action_of, is_kind, operands_of, value_of
from cppyy_cuda.reflect import layout
from cppyy_cuda.reflect.types import Sized

_CARRIERS = ours.ObjectType | ours.MethodType | ours.AddressType | types.Array | types.Record | types.CPointer
_CARRIERS |= types.RawPointer | types.IteratorType | types.BoundFunction | ours.PrintedType


@dataclass(eq=False)
class Step:
    """One statement, with only the carriers among its variables. It is a site if it `creates` an object."""

    statement: IRStmt
    target: str | None
    operands: list[str]
    creates: Sized | None
    copies: bool  # The target is the very object of the first operand.
    calls: bool  # Code runs that we cannot see.
    live_before: frozenset[str] = frozenset()
    live_after: frozenset[str] = frozenset()
    before: list[IRStmt] = field(default_factory=list)  # The plan puts these statements around it.
    after: list[IRStmt] = field(default_factory=list)

    @property
    def ends_a_block(self) -> bool:
        """Whether it is a jump, a branch or a return, after which nothing can be put."""
        return bool(getattr(self.statement, "is_terminator", False))


def _union_of(sets: dict[str, set[Step]], names: Iterable[str]) -> set[Step]:
    return set().union(*(sets[name] for name in names))


def _can_carry_an_address(ty: types.Type) -> bool:
    return any(isinstance(part, _CARRIERS) for part in ours.parts(ty))


class Flow:
    """The steps of one function, and the results of both analyses, which run only if it has a site.

    A site stands for all the objects that it creates. `readers` and `writers` have the steps that use and that assign
    each carrier.
    """

    def __init__(self, body: Body) -> None:
        self.body = body
        self.carriers = {name for name, ty in body.typemap.items() if _can_carry_an_address(ty)}
        self.blocks = {label: [self._step(s) for s in block.body] for label, block in body.blocks.items()}
        self.steps = [step for steps in self.blocks.values() for step in steps]
        self.sites = [step for step in self.steps if step.creates]
        self.successors = {label: block.body[-1].get_targets() for label, block in body.blocks.items()}
        self.readers: dict[str, list[Step]] = defaultdict(list)
        self.writers: dict[str, list[Step]] = defaultdict(list)
        for step in self.steps:
            for name in step.operands:
                self.readers[name].append(step)
            if step.target:
                self.writers[step.target].append(step)
        self.position = {step: at for at, step in enumerate(self.steps)}
        # For each variable, these are the sites whose objects it may refer to: directly; through a pointer inside its
        # own object; and by an address in memory that those objects own.
        self.points_to: dict[str, set[Step]] = defaultdict(set)
        self.depends_on: dict[str, set[Step]] = defaultdict(set)
        self.inside: dict[str, set[Step]] = defaultdict(set)
        self.escaped: set[Step] = set()  # C++ may have kept their addresses.
        if self.sites:
            self._find_liveness()
            self._follow_references()

    def _step(self, statement: IRStmt) -> Step:
        action, value = action_of(statement), value_of(statement)
        target = None
        if value is not None and statement.target.name in self.carriers:
            target = statement.target.name
        operands = [variable.name for variable in operands_of(statement) if variable.name in self.carriers]
        between_objects = bool(target and operands) and all(
            self.is_object(name) for name in (target, *operands) if name
        )
        copies = between_objects and is_kind(value, "Var", "cast")
        if action:
            return Step(statement, target, operands, action.creates, copies, action.enters_cpp)
        return Step(statement, target, operands, None, copies, calls=is_kind(value, "call"))

    def is_object(self, name: str) -> bool:
        """Says whether a variable is an object itself, and not a tuple, a view or a pointer to a number."""
        return isinstance(self.body.typemap[name], ours.ObjectType)

    def may_point(self, name: str) -> bool:
        """Says whether what the variable refers to has pointers in it."""
        for part in ours.parts(self.body.typemap[name]):
            this = part.this if isinstance(part, ours.MethodType) else ours.as_object(part)
            if this and layout.may_point(this.ctype):
                return True
        return False

    def _find_liveness(self) -> None:
        entering: dict[int, frozenset[str]] = dict.fromkeys(self.blocks, frozenset())
        changed = True
        while changed:
            changed = False
            for label in sorted(self.blocks, reverse=True):
                live = frozenset().union(*(entering[following] for following in self.successors[label]))
                for step in reversed(self.blocks[label]):
                    step.live_after = live
                    step.live_before = live = (live - {step.target}).union(step.operands)
                changed |= live != entering[label]
                entering[label] = live

    def _count_facts(self) -> int:
        relations = (self.points_to, self.depends_on, self.inside)
        return len(self.escaped) + sum(len(sites) for relation in relations for sites in relation.values())

    def _follow_references(self) -> None:
        while True:
            known = self._count_facts()
            for step in self.steps:
                self._follow(step)
            if self._count_facts() == known:
                return

    def _follow(self, step: Step) -> None:
        """Adds what one step implies to the points-to sets."""
        given = _union_of(self.points_to, step.operands)
        holders = [name for name in step.operands if step.calls and self.may_point(name)]
        for holder in holders:
            self.escaped |= _union_of(self.points_to, set(step.operands) - {holder})
        if step.target is None:
            return
        if step.creates:
            self.points_to[step.target].add(step)
            if layout.may_point(step.creates):
                self.escaped |= given
                self.depends_on[step.target] |= given | _union_of(self.depends_on, step.operands)
            return
        self.points_to[step.target] |= given
        self.depends_on[step.target] |= _union_of(self.depends_on, step.operands)
        if holders:
            self.depends_on[step.target] |= self.escaped
        self.inside[step.target] |= _union_of(self.inside, step.operands) | _union_of(self.points_to, holders)

    def may_hold(self, name: str, site: Step) -> bool:
        """Says whether a variable may refer to an object of the site, directly or through a pointer in its object."""
        return site in self.points_to[name] or site in self.depends_on[name]

    def in_order(self, steps: Iterable[Step]) -> list[Step]:
        """Returns the steps without repeats, in the order of the function's text."""
        return sorted(set(steps), key=self.position.__getitem__)

    def steps_in_loops(self) -> set[Step]:
        """Returns the steps that may run more than once."""
        return {step for label in graphs.on_cycles(self.successors) for step in self.blocks[label]}

    def returns_only_its_own(self) -> bool:
        """Says whether all that the function returns is, behind any copies of the reference, created by it."""
        returned = [name for step in self.steps if is_kind(step.statement, "Return") for name in step.operands]
        aliases = graphs.reachable(returned, lambda name: (s.operands[0] for s in self.writers[name] if s.copies))
        return bool(aliases) and all(step.creates or step.copies for name in aliases for step in self.writers[name])

    def returned(self) -> list[Step]:
        """Returns the returns that may hand out an object of this frame."""
        returns = (step for step in self.steps if is_kind(step.statement, "Return"))
        return [step for step in returns if any(self.points_to[n] or self.depends_on[n] for n in step.operands)]
