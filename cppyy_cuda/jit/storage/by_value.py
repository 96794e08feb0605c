"""Keeps small objects in registers, even where a loop or a branch passes them from variable to variable.

An address that depends on the path taken forces an object into memory. So each variable of such a web gets a cell of
its own, and assignment copies the bytes. Python's aliasing is kept by identities: a cell records which object it
holds, and a change to it is copied to the other cells that hold the same one. Where nothing changes, or nothing is
aliased, the optimiser removes all of that.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir
from numba import types

from cppyy_cuda.jit.body import Body, action_of, kind, value_of
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Adopt, Build, Value
from cppyy_cuda.jit.lowering.emitter import WORD, Emitter
from cppyy_cuda.jit.storage.flow import Flow, Step
from cppyy_cuda.reflect import layout
from cppyy_cuda.reflect.types import Class, Sized

MOST_BYTES = 256
Pairs = frozenset[frozenset[str]]


@dataclass(eq=False)
class Cell:
    ctype: Sized
    counter: "Cell | None" = None  # the cell whose identity counts the objects of the web
    address: Any = None
    identity: Any = None
    saved: list[Any] = field(default_factory=list)

    def open(self, emit: Emitter) -> "Cell":
        if self.address is None:
            self.address = emit.room(-(-self.ctype.size // 8) * 8, max(self.ctype.align, 8))
            self.identity = emit.variable(WORD, WORD(0))
        return self

    def words(self, emit: Emitter) -> list[Any]:
        unit = min(self.ctype.align, 8)
        first = emit.pointer(self.open(emit).address, ir.IntType(8 * unit))
        return [emit.builder.gep(first, [WORD(i)]) for i in range(self.ctype.size // unit)]

    def place(self, emit: Emitter, held: Sequence[Value], build: Build) -> Any:
        assert self.counter
        builder, count = emit.builder, self.counter.open(emit).identity
        build(self.open(emit).address)
        builder.store(builder.add(builder.load(count), WORD(1)), count)
        builder.store(builder.load(count), self.identity)
        return self.address

    def is_same_as(self, emit: Emitter, other: "Cell") -> Any:
        return emit.builder.icmp_unsigned(
            "==", *(emit.builder.load(cell.open(emit).identity) for cell in (self, other))
        )


@dataclass(repr=False)
class _Assign(Action):
    target: Cell
    source: Cell

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        # Word by word, as a memcpy would stay in local memory.
        for to, word in zip(self.target.words(emit), self.source.words(emit), strict=True):
            emit.builder.store(emit.builder.load(word), to)
        emit.builder.store(emit.builder.load(self.source.identity), self.target.identity)
        return Value(operands[0].type, self.target.address)


@dataclass(repr=False)
class _Merge(Action):
    """Two operands that are one object must have one address."""

    cell: Cell
    others: list[Cell]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        address = self.cell.open(emit).address
        for other in reversed(self.others):
            address = emit.builder.select(self.cell.is_same_as(emit, other), other.address, address)
        return Value(operands[0].type, address)


@dataclass(repr=False)
class _Watch(Action):
    cell: Cell

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        self.cell.saved = [emit.builder.load(word) for word in self.cell.words(emit)]
        return NOTHING


@dataclass(repr=False)
class _Spread(Action):
    cell: Cell
    others: list[Cell]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        builder = emit.builder
        now = [builder.load(word) for word in self.cell.words(emit)]
        changed = functools.reduce(
            builder.or_, [builder.icmp_unsigned("!=", *pair) for pair in zip(now, self.cell.saved, strict=True)]
        )
        for other in self.others:
            affected = builder.and_(changed, self.cell.is_same_as(emit, other))
            for new, word in zip(now, other.words(emit), strict=True):
                builder.store(builder.select(affected, new, builder.load(word)), word)
        return NOTHING


def _can_move(site: Step, flow: Flow) -> bool:
    ctype, action = site.creates, action_of(site.statement)
    assert ctype
    if isinstance(ctype, Class) and (not ctype.trivially_destructible or layout.virtual_bases(ctype.spelling)):
        return False
    rooted = layout.may_point(ctype)
    if isinstance(action, Adopt):  # It is known whether anything points to an argument.
        ty = action.instance
        rooted = bool(ty.schema.self_pointers or ty.schema.entrances or ty.is_writable)
    return ctype.size <= MOST_BYTES and not rooted and site not in flow.escaped


def webs(flow: Flow) -> list[set[str]]:
    """The groups of variables that objects are assigned between, where some variable has several sources."""
    groups: dict[str, set[str]] = {}
    sources: dict[str, int] = defaultdict(int)
    for step in flow.steps:
        if step.target and flow.is_object(step.target):
            sources[step.target] += 1
            merged = groups.get(step.target, {step.target})
            if step.copies:
                merged = merged | groups.get(step.operands[0], {step.operands[0]})
            groups.update(dict.fromkeys(merged, merged))
    distinct = {id(group): group for group in groups.values()}.values()
    return [
        web for web in distinct if any(sources[name] > 1 for name in web) and any(flow.points_to[name] for name in web)
    ]


class Web:
    def __init__(self, flow: Flow, names: set[str]) -> None:
        self.flow, self.names = flow, names
        self.definitions = [step for step in flow.steps if step.target in names]
        self.sites = [step for step in self.definitions if step.creates]
        self.cells_of: dict[str, set[str]] = defaultdict(set, {name: {name} for name in names})
        derived = [step for step in flow.steps if step.target and step.target not in names and not step.creates]
        before = -1
        while before != (before := sum(map(len, self.cells_of.values()))):
            for step in derived:
                self.cells_of[step.target or ""] |= self._cells(step.operands)
        self.aliases = self._find_aliases()

    def _cells(self, names: Iterable[str]) -> set[str]:
        return set().union(*(self.cells_of[name] for name in names))

    def _find_aliases(self) -> dict[Step, Pairs]:
        """The pairs of cells that may hold one object before each step."""
        found: dict[Step, Pairs] = {}
        entering: dict[int, Pairs] = dict.fromkeys(self.flow.blocks, frozenset())
        pending = set(self.flow.blocks)
        while pending:
            pending.remove(label := min(pending))
            pairs = entering[label]
            for step in self.flow.blocks[label]:
                found[step] = pairs
                if step.target in self.names and step.operands != [step.target]:
                    same = {step.operands[0], *self._partners(step.operands[0], pairs)} if step.copies else set()
                    new = {frozenset((step.target, name)) for name in same - {step.target}}
                    live = self._cells(step.live_after)
                    pairs = frozenset(p for p in {p for p in pairs if step.target not in p} | new if p <= live)
            for following in self.flow.successors[label]:
                if not pairs <= entering[following]:
                    entering[following] |= pairs
                    pending.add(following)
        return found

    @staticmethod
    def _partners(name: str, pairs: Pairs) -> set[str]:
        return {other for pair in pairs if name in pair for other in pair} - {name}

    def _uses(self) -> list[Step]:
        return [
            step for step in self.flow.steps if not step.copies and self.aliases[step] and self._cells(step.operands)
        ]

    def is_possible(self) -> bool:
        unset = (step for step in self.definitions if not step.creates and not step.copies)
        if any(kind(value_of(step.statement)) not in ("null", "undef") for step in unset):
            return False
        if not all(_can_move(site, self.flow) for site in self.sites):
            return False
        for step in self.definitions:  # a reference into a cell must not outlast what is in it
            if step.target in self._cells((step.live_before | step.live_after) - self.names):
                return False
        for step in self._uses():  # only whole operands of our own statements can be given one address
            movable = (
                set(step.operands) & self.names if kind(value_of(step.statement)) in ("cppyy_cuda", "call") else set()
            )
            fixed = self._cells(set(step.operands) - movable)
            if any(pair <= fixed for pair in self.aliases[step]) and (step.calls or step.target is None):
                return False
        return True

    def apply(self, before: dict[Step, list[Any]], after: dict[Step, list[Any]]) -> None:
        body, ctype = self.flow.body, self.sites[0].creates
        assert ctype
        counter = Cell(ctype)
        cells = {name: Cell(ctype, counter) for name in self.names}
        for step in self._uses():
            loc, pairs, used = step.statement.loc, self.aliases[step], self._cells(step.operands)
            if step.calls:
                self._merge_operands(step, cells, before[step])
            for name in sorted(used) if step.calls or step.target is None else ():
                others = self._partners(name, pairs) & (self._cells(step.live_after) | used) - {step.target}
                if others and not step.statement.is_terminator if hasattr(step.statement, "is_terminator") else others:
                    before[step].append(body.act(None, _Watch(cells[name]), [], loc))
                    after[step].append(
                        body.act(None, _Spread(cells[name], [cells[n] for n in sorted(others)]), [], loc)
                    )
        for step in self.definitions:
            statement = step.statement
            if step.creates:
                statement.value.storage = cells[statement.target.name]
                if isinstance(action := action_of(statement), Adopt):
                    action.may_stay = False
            elif step.copies:
                source = statement.value if kind(statement.value) == "Var" else statement.value.value
                assign = _Assign(cells[statement.target.name], cells[source.name])
                statement.value = body.act(statement.target, assign, [source], statement.loc).value

    def _merge_operands(self, step: Step, cells: dict[str, Cell], before: list[Any]) -> None:
        body, call = self.flow.body, step.statement.value
        earlier = sorted(self._cells(set(step.operands) - self.names))
        merged: dict[str, Any] = {}
        for variable in {v.name: v for v in call.list_vars() if v.name in self.names}.values():
            if others := [cells[name] for name in earlier if frozenset((name, variable.name)) in self.aliases[step]]:
                merged[variable.name] = body.variable(body.type_of(variable), call.loc)
                before.append(
                    body.act(merged[variable.name], _Merge(cells[variable.name], others), [variable], call.loc)
                )
            earlier.append(variable.name)
        call.args = [merged.get(variable.name, variable) for variable in call.args]
        if kind(call) == "call":
            call.kws = [(name, merged.get(variable.name, variable)) for name, variable in dict(call.kws).items()]


def forward_tuple_items(body: Body) -> None:
    """Take objects straight from where a tuple was built, so that returning or swapping several keeps them in a web."""
    definitions = body.definitions()

    def builder_of(variable: Any) -> Any:
        found = definitions.get(variable.name, [])
        value: Any = found[0].value if len(found) == 1 else None
        if kind(value) in ("Var", "cast", "exhaust_iter"):
            return builder_of(value if kind(value) == "Var" else value.value)
        return found[0] if kind(value) == "build_tuple" else None

    for block in body.blocks.values():
        for statement in list(block.body):
            value = value_of(statement)
            if (
                kind(value) != "static_getitem"
                or not isinstance(value.index, int)
                or not (built := builder_of(value.value))
            ):
                continue
            if any(type(ty).__name__ == "ObjectType" for ty in body.type_of(built.target)):
                item = built.value.items[value.index]
                statement.value = body.variable(body.type_of(item), built.loc)
                home = next(b.body for b in body.blocks.values() if any(s is built for s in b.body))
                home.insert(
                    next(i for i, s in enumerate(home) if s is built), body.assign(statement.value, item, built.loc)
                )
    _drop_unused_tuples(body)


def _drop_unused_tuples(body: Body) -> None:
    dropped = True
    while dropped:
        used = {v.name for s in body.statements() for v in s.list_vars() if value_of(s) is None or v is not s.target}
        dropped = False
        for block in body.blocks.values():
            kept = [
                s
                for s in block.body
                if kind(value_of(s)) not in ("Var", "cast", "exhaust_iter", "build_tuple")
                or s.target.name in used
                or not (isinstance(body.type_of(s.target), types.BaseTuple) and s.target.name.startswith("$"))
            ]
            dropped |= len(kept) != len(block.body)
            block.body = kept
