"""Emits the code for objects that are kept by value: each variable has a cell, and assignment copies the bytes.

webs.py decides where this applies. Python's aliasing is kept by identities: a cell records a number for the object that
it holds, and a change to it is copied to the other cells with the same number. Where nothing changes, or nothing is
aliased, the optimiser removes all of that, and the cells become registers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from llvmlite import ir

from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Build, Place, Value
from cppyy_cuda.jit.lowering.emitter import WORD, Emitter, in_whole_words
from cppyy_cuda.reflect.types import Sized


@dataclass(eq=False)
class Cell:
    """The stack room of one variable of a web. `address` and `identity` are None until it is opened."""

    ctype: Sized
    counter: "Cell | None" = None  # The cells of a web share one, whose `identity` counts the objects made so far.
    address: ir.Value | None = None
    identity: ir.Value | None = None
    saved: list[ir.Value] = field(default_factory=list)

    def open(self, emit: Emitter) -> "Cell":
        """Makes room for the cell, the first time that it is used."""
        if self.address is None:
            self.address = emit.room(in_whole_words(self.ctype.size), max(self.ctype.align, 8))
            self.identity = emit.variable(WORD, WORD(0))
        return self

    def parts(self, emit: Emitter) -> list[ir.Value]:
        """Returns the addresses of the integers that make up the object's bytes."""
        unit = min(self.ctype.align, 8)
        first = emit.pointer(self.open(emit).address, ir.IntType(8 * unit))
        return [emit.builder.gep(first, [WORD(i)]) for i in range(self.ctype.size // unit)]

    def place(self, emit: Emitter, held: Sequence[Value], build: Build) -> ir.Value:
        """Builds a new object in the cell, with an identity of its own."""
        assert self.counter
        builder, count = emit.builder, self.counter.open(emit).identity
        build(self.open(emit).address)
        builder.store(builder.add(builder.load(count), WORD(1)), count)
        builder.store(builder.load(count), self.identity)
        return self.address

    def is_same_as(self, emit: Emitter, other: "Cell") -> ir.Value:
        """Emits the test of whether two cells hold the same object."""
        own = emit.builder.load(self.open(emit).identity)
        others = emit.builder.load(other.open(emit).identity)
        return emit.builder.icmp_unsigned("==", own, others)


@dataclass(repr=False)
class Assign(Action):
    """Makes the target hold the source's object."""

    target: Cell
    source: Cell

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        # A memcpy would keep both cells in local memory.
        for target, source in zip(self.target.parts(emit), self.source.parts(emit), strict=True):
            emit.builder.store(emit.builder.load(source), target)
        emit.builder.store(emit.builder.load(self.source.identity), self.target.identity)
        return Value(operands[0].type, self.target.address)


@dataclass(repr=False)
class Merge(Action):
    """Yields the address of the first of `others` that holds the same object as `cell`, or else the cell's own.

    So `f(a, b)` gets one address twice if `a is b`, as C++ may compare the two or write through both.
    """

    cell: Cell
    others: list[Cell]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        address = self.cell.open(emit).address
        for other in reversed(self.others):
            address = emit.builder.select(self.cell.is_same_as(emit, other), other.address, address)
        return Value(operands[0].type, address)


@dataclass(repr=False)
class SaveCell(Action):
    """Saves the bytes of a cell, for the `Spread` that follows."""

    cell: Cell

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        self.cell.saved = [emit.builder.load(part) for part in self.cell.parts(emit)]
        return NOTHING


@dataclass(repr=False)
class Spread(Action):
    """Copies what has changed in a cell to the others that hold the same object."""

    cell: Cell
    others: list[Cell]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder = emit.builder
        now = [builder.load(part) for part in self.cell.parts(emit)]
        changed = ir.IntType(1)(0)
        for new, old in zip(now, self.cell.saved, strict=True):
            changed = builder.or_(changed, builder.icmp_unsigned("!=", new, old))
        for other in self.others:
            affected = builder.and_(changed, self.cell.is_same_as(emit, other))
            for new, part in zip(now, other.parts(emit), strict=True):
                builder.store(builder.select(affected, new, builder.load(part)), part)
        return NOTHING
