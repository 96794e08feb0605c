"""Makes `for ... in range(...)` a plain counted loop, and spares array accesses their test for a negative index.

Numba counts a range's turns with a division, and advances it under a condition, which hides from the optimiser that the
index only grows. Here a loop runs while some of the distance to its stop is left, which gives the same turns. Where
bounds.py shows that a loop's or a thread's index is not negative, an `llvm.assume` says so.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from numba import types
from numba.core import cgutils

from cppyy_cuda.jit.backends.protocols import IRBlock, IRVar
from cppyy_cuda.jit.body import Body, action_of, is_kind, kind, value_of
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Perform, Place, Value
from cppyy_cuda.jit.lowering.bounds import Bounds
from cppyy_cuda.jit.lowering.emitter import Emitter
from cppyy_cuda.jit.types import ArrayType


@dataclass(repr=False)
class _Advance(Action):
    """Replaces the `iternext` of a range. With `cannot_wrap`, its addition is marked as not overflowing."""

    cannot_wrap: bool

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder, (iterator,) = emit.builder, operands
        state = emit.context.make_helper(builder, iterator.type, iterator.llvm)
        index, zero = builder.load(state.iter), state.step.type(0)
        flags = ["nsw"] if self.cannot_wrap else []
        builder.store(builder.add(index, state.step, flags=flags), state.iter)
        left = builder.sub(state.stop, index)  # It wraps round where Numba's own does.
        # Numba's division by -1 leaves the least integer negative, so that there is no turn.
        turned = builder.icmp_signed("==", state.step, zero.type(-1))
        ahead = builder.select(turned, builder.neg(left), left)
        is_upward = builder.or_(turned, builder.icmp_signed(">", state.step, zero))
        more = builder.select(is_upward, builder.icmp_signed(">", ahead, zero), builder.icmp_signed("<", ahead, zero))
        pair = cgutils.make_anonymous_struct(builder, [index, more])
        return Value(types.Pair(iterator.type.yield_type, types.boolean), pair)


@dataclass(repr=False)
class _AtLeast(Action):
    """Tells the optimiser that an integer, or each in a tuple, is not below `least`."""

    least: int

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder, (index,) = emit.builder, operands
        axes = cgutils.unpack_tuple(builder, index.llvm) if isinstance(index.type, types.UniTuple) else [index.llvm]
        for axis in axes:
            builder.assume(builder.icmp_signed(">=", axis, axis.type(self.least)))
        return NOTHING


class _BelowStop(Action):
    """Tells the optimiser that a loop's index is below its stop, so that a check against the same length is dropped."""

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder, (index, iterator) = emit.builder, operands
        stop = emit.context.make_helper(builder, iterator.type, iterator.llvm).stop
        builder.assume(builder.icmp_signed("<", index.llvm, stop))
        return NOTHING


def _mark_index(body: Body, header: IRBlock, fact: Action, *others: IRVar) -> None:
    """States a fact about a loop's index at the start of each turn. In the header it may be one past the last."""
    parts = {kind(statement.value): statement.target for statement in header.body if is_kind(statement, "Assign")}
    index, more, branch = parts.get("pair_first"), parts.get("pair_second"), header.terminator
    if index is not None and more is not None and is_kind(branch, "Branch") and branch.cond.name == more.name:
        body.blocks[branch.truebr].body.insert(0, body.act(None, fact, [index, *others], index.loc))


def simplify(body: Body) -> None:
    """Rewrites the `range` loops and the thread indices of a typed function, in place."""
    bounds = Bounds(body)
    placed = [(block, statement) for block in body.blocks.values() for statement in block.body]
    loops = [(block, statement, loop) for block, statement in placed if (loop := bounds.loop(value_of(statement)))]
    for block in body.blocks.values():
        for at, statement in reversed(list(enumerate(block.body))):
            if values := bounds.of_threads(value_of(statement)):
                block.body.insert(at + 1, body.act(None, _AtLeast(values.least), [statement.target], statement.loc))
    performed = [action for action in map(action_of, body.statements()) if isinstance(action, Perform)]
    checks_indices = any(leaf.has_index for action in performed for leaf in action.operation.leaves)
    checks_indices |= any(isinstance(ty, ArrayType) for ty in body.typemap.values())
    for header, statement, loop in loops:
        advance, iterator = _Advance(loop.cannot_wrap), statement.value.value
        statement.value = body.act(statement.target, advance, [iterator], statement.loc).value
        if loop.stays_below_stop and checks_indices:
            _mark_index(body, header, _BelowStop(), iterator)
        if loop.values and loop.values.least >= 0:
            _mark_index(body, header, _AtLeast(0))
