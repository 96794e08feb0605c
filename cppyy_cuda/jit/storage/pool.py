"""Storage for objects that stay where they were made.

A site has one slot more than there are variables that may still hold its earlier objects, and takes one that none of
them points into. A destructor runs once nothing holds the object, and at the latest when the function ends.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir
from numba import types

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.jit import private
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.body import action_of, operands_of, value_of
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Adopt, Build, Value
from cppyy_cuda.jit.lowering.emitter import WORD, Emitter
from cppyy_cuda.jit.lowering.inline import Leave
from cppyy_cuda.jit.storage.flow import Flow, Step
from cppyy_cuda.reflect import calls, layout
from cppyy_cuda.reflect.holes import Form, Hole
from cppyy_cuda.reflect.types import Class, Sized

MOST_SLOTS = 64
_FLAG = ir.IntType(1)


def _addresses(emit: Emitter, value: Any) -> Iterator[Any]:
    if isinstance(value.type, ir.PointerType):
        yield emit.builder.ptrtoint(value, WORD)
    elif isinstance(value.type, ir.ArrayType | ir.BaseStructType):
        for i in range(len(value.type.elements)):
            yield from _addresses(emit, emit.builder.extract_value(value, i))


def _most_addresses(ty: Any) -> int:
    """How many objects a value can refer to."""
    return sum(not isinstance(part, types.BaseTuple) for part in ours.parts(ty))


@dataclass(eq=False)
class Name:
    """What a Python variable holds, which keeps an object alive after Numba is done with it."""

    count: int
    places: list[Any] = field(default_factory=list)

    def open(self, emit: Emitter) -> list[Any]:
        self.places = self.places or [emit.variable(WORD, WORD(0)) for _ in range(self.count)]
        return self.places


@dataclass(eq=False)
class Pool:
    """Sets of slots are bit masks."""

    ctype: Sized
    count: int
    names: list[Name]
    destructor: Shim | None
    start: Any = None
    occupied: Any = None

    @property
    def stride(self) -> int:
        return -(-self.ctype.size // 8) * 8

    def _first(self, emit: Emitter, slots: Any) -> tuple[Any, Any]:
        """The mask and the address of the first of these slots."""
        if self.count == 1:  # a constant address, so that the object can stay in registers
            return WORD(1), self.start
        index = emit.builder.cttz(slots, _FLAG(0))
        return emit.builder.shl(WORD(1), index), emit.builder.gep(
            self.start, [emit.builder.mul(index, WORD(self.stride))]
        )

    def collect(self, emit: Emitter, held: Sequence[Value]) -> Any:
        """Destroy what nothing holds, and give the slots that are held."""
        builder, slots = emit.builder, WORD(0)
        if self.start is None:
            self.start = emit.room(self.count * self.stride, max(self.ctype.align, 8))
            self.occupied = emit.variable(WORD, WORD(0))
        addresses = [address for value in held for address in _addresses(emit, value.llvm)]
        for address in addresses + [builder.load(place) for name in self.names for place in name.open(emit)]:
            index = builder.udiv(builder.sub(address, builder.ptrtoint(self.start, WORD)), WORD(self.stride))
            bit = builder.shl(WORD(1), builder.and_(index, WORD(MOST_SLOTS - 1)))
            slots = builder.or_(
                slots, builder.select(builder.icmp_unsigned("<", index, WORD(self.count)), bit, WORD(0))
            )
        self.destroy(emit, slots)
        return slots

    def destroy(self, emit: Emitter, spared: Any) -> None:
        if self.destructor is None or self.start is None:
            return
        builder = emit.builder
        test, body, done = (builder.append_basic_block(f"destroy.{name}") for name in ("test", "body", "done"))
        builder.branch(test)
        builder.position_at_end(test)
        occupied = builder.load(self.occupied)
        due = builder.and_(occupied, builder.not_(spared))
        builder.cbranch(builder.icmp_unsigned("!=", due, WORD(0)), body, done)
        builder.position_at_end(body)
        bit, address = self._first(emit, due)
        builder.store(builder.xor(occupied, bit), self.occupied)
        emit.call(self.destructor, [address])
        builder.branch(test if self.count > 1 else done)
        builder.position_at_end(done)

    def place(self, emit: Emitter, held: Sequence[Value], build: Build) -> Any:
        bit, address = self._first(emit, emit.builder.not_(self.collect(emit, held)))
        build(address)
        emit.builder.store(emit.builder.or_(emit.builder.load(self.occupied), bit), self.occupied)
        return address


@dataclass(repr=False)
class _Bind(Action):
    name: Name

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        addresses = [a for value in operands for a in _addresses(emit, value.llvm)][: self.name.count]
        for i, where in enumerate(self.name.open(emit)):
            emit.builder.store(addresses[i] if i < len(addresses) else WORD(0), where)
        return NOTHING


@dataclass(repr=False)
class _Collect(Action):
    pool: Pool

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        self.pool.collect(emit, operands)
        return NOTHING


@dataclass(repr=False)
class _DestroyAtExits(Action):
    pools: list[Pool]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        finish = emit.lower.post_lower

        def post_lower() -> None:
            # Only now do all the exits exist, those of errors too.
            builder = emit.builder
            exits = [block for block in builder.function.blocks if isinstance(block.terminator, ir.Ret)]
            last = builder.append_basic_block("destroy.all")
            builder.position_at_end(last)
            status = builder.phi(builder.function.ftype.return_type)
            for pool in reversed(self.pools):
                pool.destroy(emit, WORD(0))
            builder.ret(status)
            for block in exits:
                status.add_incoming(block.instructions.pop().operands[0], block)
                block.terminator = None
                builder.position_at_end(block)
                builder.branch(last)
            finish()

        emit.lower.post_lower = post_lower
        return NOTHING


def _destructor(site: Step) -> Shim | None:
    ctype = site.creates
    # An argument is a copy of bytes, whose original the host destroys.
    if not isinstance(ctype, Class) or ctype.trivially_destructible or isinstance(action_of(site.statement), Adopt):
        return None
    call = calls.exactly(["cppyy_cuda::destroy($0$)"], (Hole(ctype, Form.OBJECT),))
    return Shim.of(call) if call else None


def _stem(name: str) -> str:
    return name.partition(".")[0]


class Planner:
    def __init__(self, flow: Flow, before: dict[Step, list[Any]], after: dict[Step, list[Any]]) -> None:
        self.flow, self.body, self.before, self.after = flow, flow.body, before, after
        self.variables = {v.name: v for step in flow.steps for v in step.statement.list_vars()}
        self.names: dict[str, Name] = {}
        self.pools: dict[Step, Pool] = {}

    def _holders(self, live: frozenset[str], site: Step) -> list[Any]:
        """Also those that a `Name` follows: in a swap, a variable's old value is live after it is rebound."""
        return [self.variables[name] for name in sorted(live) if self.flow.may_hold(name, site)]

    def _last_uses(self, site: Step) -> set[Step]:
        """Where a new object may be dropped without ever getting a name."""
        unnamed, steps = {site.target} if private.is_temporary(site.target or "") else set(), self.flow.steps
        before = -1
        while before != (before := len(unnamed)):
            unnamed |= {
                s.target for s in steps if s.target and private.is_temporary(s.target) and unnamed & set(s.operands)
            }
        handed_on = {
            s for s in steps if s.target in s.live_after and not s.calls or s.copies and s.target not in unnamed
        }
        return {s for s in steps if unnamed & {*s.operands, s.target} - s.live_after} - handed_on

    def _repeats(self, site: Step) -> bool:
        home = next(label for label, steps in self.flow.blocks.items() if site in steps)
        seen, pending = set(), list(self.flow.successors[home])
        while pending:
            if (label := pending.pop()) not in seen:
                seen.add(label)
                pending += self.flow.successors[label]
        return home in seen

    def add(self, site: Step) -> None:
        flow, destructor, repeats = self.flow, _destructor(site), self._repeats(site)
        assert site.creates
        if (
            repeats
            and destructor
            and layout.may_point(site.creates)
            and any(site in flow.inside[n] for n in site.live_before)
        ):
            raise self.body.refuse(
                f"a reference into an earlier {site.creates.name} is still in use when the loop makes the next one. "
                "Keep the object itself in a variable instead.",
                site.statement.loc,
            )
        # Whether Python would still hold an object shows only in its destructor, or through a pointer kept in C++.
        named = [n for n in self.variables if site in flow.points_to[n] and not private.is_temporary(n)]
        stems = sorted({_stem(name) for name in named}) if destructor or repeats and site in flow.escaped else []
        for stem in stems:
            versions = [
                self.body.typemap[name] for name in self.variables if _stem(name) == stem and name in flow.carriers
            ]
            self.names.setdefault(stem, Name(max(self._pointer_count(ty) for ty in versions)))
        holders = self._holders(site.live_before, site) if repeats else []
        counts = [_most_addresses(self.body.type_of(v)) for v in holders] + [
            self.names[s].count for s in stems
        ] * repeats
        if sum(counts) >= MOST_SLOTS:
            message = f"more than {MOST_SLOTS - 1} variables may hold the objects made here. Use an array of them."
            raise self.body.refuse(message, site.statement.loc)
        pool = Pool(site.creates, 1 + sum(counts), [self.names[stem] for stem in stems], destructor)
        site.statement.value.storage, site.statement.value.holders = pool, holders
        self.pools[site] = pool

    @staticmethod
    def _pointer_count(ty: Any) -> int:
        return sum(
            3 if isinstance(part, types.Array) else not isinstance(part, types.BaseTuple) for part in ours.parts(ty)
        )

    def finish(self) -> None:
        body, flow = self.body, self.flow
        mortal = {site: pool for site, pool in self.pools.items() if pool.destructor}
        last_uses = {site: self._last_uses(site) for site in mortal}
        for step in flow.steps:
            statement, action, loc = step.statement, action_of(step.statement), step.statement.loc
            stem = _stem(statement.target.name) if value_of(statement) is not None else ""
            rebound = [
                self.names[s] for s in sorted(action.names if isinstance(action, Leave) else [stem]) if s in self.names
            ]
            is_phi = stem in [_stem(variable.name) for variable in operands_of(statement)] and step.copies
            for name in rebound if not is_phi else ():
                self.after[step].append(body.act(None, _Bind(name), [statement.target] * bool(step.target), loc))
            for site, pool in reversed(mortal.items()) if not getattr(statement, "is_terminator", False) else ():
                relied_on = any(site in flow.depends_on[name] or site in flow.inside[name] for name in step.live_after)
                if (
                    step in last_uses[site] or not is_phi and any(name in pool.names for name in rebound)
                ) and not relied_on:
                    self.after[step].append(body.act(None, _Collect(pool), self._holders(step.live_after, site), loc))
        if mortal:
            first = flow.blocks[min(flow.blocks)][0]
            self.before[first].insert(
                0, body.act(None, _DestroyAtExits(list(mortal.values())), [], first.statement.loc)
            )
