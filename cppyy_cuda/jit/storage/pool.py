"""Emits the code for objects that stay where they were made, in a pool of stack slots for each site.

A site has one slot more than there are variables that may still hold its earlier objects, and takes one that none of
them points into. It is a small mark-and-sweep collector whose roots are those variables: a destructor runs once nothing
holds the object, and at the latest when the function ends. lifetimes.py decides the sizes and the places.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from llvmlite import ir

from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Build, Place, Value
from cppyy_cuda.jit.lowering.emitter import WORD, Emitter, in_whole_words
from cppyy_cuda.reflect.types import Sized

MOST_SLOTS = 64  # A set of slots is one word.
_FLAG = ir.IntType(1)


def _addresses(emit: Emitter, value: ir.Value) -> Iterator[ir.Value]:
    """Yields each pointer inside a value, as an integer."""
    if isinstance(value.type, ir.PointerType):
        yield emit.builder.ptrtoint(value, WORD)
    elif isinstance(value.type, ir.ArrayType | ir.BaseStructType):
        for i in range(len(value.type.elements)):
            yield from _addresses(emit, emit.builder.extract_value(value, i))


@dataclass(eq=False)
class Name:
    """The addresses that one Python variable holds at run time, at most `count` of them.

    They keep an object alive until the variable is rebound, which may be long after its last use.
    """

    count: int
    places: list[ir.Value] = field(default_factory=list)

    def open(self, emit: Emitter) -> list[ir.Value]:
        """Returns the stack variables for the addresses, which it makes at the first use."""
        if not self.places:
            self.places = [emit.variable(WORD, WORD(0)) for _ in range(self.count)]
        return self.places


@dataclass(eq=False)
class Pool:
    """The `count` slots for the objects of one site. A set of slots is a bit mask, as the variable `occupied` is."""

    ctype: Sized
    count: int
    names: list[Name]  # These may hold an earlier object when the next is made.
    destructor: Shim | None
    is_one_of_many: bool = False  # The function has many pools, so this one's destructor loop is kept out of line.
    start: ir.Value | None = None
    occupied: ir.Value | None = None

    @property
    def stride(self) -> int:
        """The distance in bytes from one slot to the next."""
        return in_whole_words(self.ctype.size)

    def _first(self, emit: Emitter, slots: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Returns the mask and the address of the first of these slots."""
        builder = emit.builder
        if self.count == 1:  # With a constant address, the object can stay in registers.
            return WORD(1), self.start
        index = builder.cttz(slots, _FLAG(0))
        return builder.shl(WORD(1), index), builder.gep(self.start, [builder.mul(index, WORD(self.stride))])

    def _slot_of(self, emit: Emitter, address: ir.Value) -> ir.Value:
        """Returns the mask of the slot that an address lies in, which is 0 for an address elsewhere."""
        builder = emit.builder
        index = builder.udiv(builder.sub(address, builder.ptrtoint(self.start, WORD)), WORD(self.stride))
        mask = builder.shl(WORD(1), builder.and_(index, WORD(MOST_SLOTS - 1)))
        return builder.select(builder.icmp_unsigned("<", index, WORD(self.count)), mask, WORD(0))

    def collect(self, emit: Emitter, held: Sequence[Value], names: Sequence[Name]) -> ir.Value:
        """Destroys the objects that neither `held` nor `names` point into, and returns the mask of those they do."""
        if self.start is None:
            self.start = emit.room(self.count * self.stride, max(self.ctype.align, 8))
            self.occupied = emit.variable(WORD, WORD(0))
        addresses = [address for value in held for address in _addresses(emit, value.llvm)]
        for name in names:
            addresses += [emit.builder.load(place) for place in name.open(emit)]
        slots = WORD(0)
        for address in addresses:
            slots = emit.builder.or_(slots, self._slot_of(emit, address))
        self.destroy(emit, slots)
        return slots

    def destroy(self, emit: Emitter, spared: ir.Value) -> None:
        """Runs the destructor of each occupied slot that is not spared."""
        if self.destructor is None or self.start is None:
            return
        if not (self.is_one_of_many and emit.backend.is_cuda):
            self._destroy_here(emit, spared)
            return

        def fill(inner: Emitter, start: ir.Value, occupied: ir.Value, spared: ir.Value) -> None:
            replace(self, start=start, occupied=occupied)._destroy_here(inner, spared)

        # With a loop for each of many pools, NVVM would take time in the cube of their number.
        emit.call_apart(f"{self.destructor.name}_in_{self.count}_slots", fill, [self.start, self.occupied, spared])

    def _destroy_here(self, emit: Emitter, spared: ir.Value) -> None:
        assert self.destructor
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

    def place(self, emit: Emitter, held: Sequence[Value], build: Build) -> ir.Value:
        """Builds a new object in a slot that nothing holds, and returns its address."""
        bit, address = self._first(emit, emit.builder.not_(self.collect(emit, held, self.names)))
        build(address)
        if self.destructor:  # A mask that nothing reads may last until NVVM weighs a loop for unrolling.
            emit.builder.store(emit.builder.or_(emit.builder.load(self.occupied), bit), self.occupied)
        return address


@dataclass(repr=False)
class Bind(Action):
    """Has a name hold the operand, or nothing if there is none."""

    name: Name

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        addresses = iter([address for value in operands for address in _addresses(emit, value.llvm)])
        for where in self.name.open(emit):
            emit.builder.store(next(addresses, WORD(0)), where)
        return NOTHING


@dataclass(repr=False)
class Collect(Action):
    """Destroys the objects of a pool that neither the operands nor a name hold."""

    pool: Pool
    names: list[Name]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        self.pool.collect(emit, operands, self.names)
        return NOTHING


@dataclass(repr=False)
class DestroyAtExits(Action):
    """Makes each exit of the function destroy the objects that are left, those of the last pool first."""

    pools: list[Pool]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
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
