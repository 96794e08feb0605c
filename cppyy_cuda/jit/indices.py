"""Spares array accesses their test for a negative index, where the index is a loop's or a thread's.

Numba advances a range under a condition, which hides from the optimiser that the index only grows. Here it is a plain
counted loop. The count of turns is still Numba's own, so the loop means the same.
"""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from cppyy_cuda.jit.actions import NOTHING, Action, Value
from cppyy_cuda.jit.body import Body, kind, value_of
from cppyy_cuda.jit.emitter import Emitter


class _Advance(Action):
    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        builder, (iterator,) = emit.builder, operands
        state = emit.context.make_helper(builder, iterator.type, iterator.llvm)
        index, left = builder.load(state.iter), builder.load(state.count)
        # A sum that overflows comes after the last turn, and is never used.
        builder.store(builder.add(index, state.step, flags=["nsw"] * iterator.type.yield_type.signed), state.iter)
        builder.store(builder.sub(left, left.type(1)), state.count)
        pair = cgutils.make_anonymous_struct(builder, [index, builder.icmp_signed(">", left, left.type(0))])
        return Value(types.Pair(iterator.type.yield_type, types.boolean), pair)


class _NotNegative(Action):
    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        builder, (index,) = emit.builder, operands
        axes = cgutils.unpack_tuple(builder, index.llvm) if isinstance(index.type, types.UniTuple) else [index.llvm]
        for axis in axes:
            builder.assume(builder.icmp_signed(">=", axis, axis.type(0)))
        return NOTHING


def mark_thread_indices(body: Body) -> None:
    def is_index(value: Any) -> bool:
        if kind(value) == "call":
            return getattr(body.type_of(value.func), "name", "").startswith("Function(<intrinsic grid")
        return kind(value) == "getattr" and str(body.type_of(value.value)) == "Dim3"

    for block in body.blocks.values():
        for at, statement in reversed(list(enumerate(block.body))):
            if is_index(value_of(statement)):
                block.body.insert(at + 1, body.act(None, _NotNegative(), [statement.target], statement.loc))


def count_loops(body: Body) -> None:
    """Only loops that make their own iterator, so that none is advanced again after its end."""
    definitions = body.definitions()

    def is_fresh_range(variable: Any) -> bool:
        values = [statement.value for statement in definitions.get(variable.name, [])]
        if len(values) == 1 and kind(values[0]) == "Var":
            return is_fresh_range(values[0])
        return (
            len(values) == 1
            and kind(values[0]) == "getiter"
            and isinstance(body.type_of(values[0].value), types.RangeType)
        )

    for statement in list(body.statements()):
        if kind(value := value_of(statement)) == "iternext" and is_fresh_range(value.value):
            statement.value = body.act(statement.target, _Advance(), [value.value], value.loc).value
