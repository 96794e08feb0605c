"""Spares array accesses their test for a negative index, where the index is a loop's or a thread's.

Numba advances a range under a condition, which hides from the optimiser that the index only grows. Here it is a plain
counted loop. The count of turns is still Numba's own, so the loop means the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.core import cgutils

from cppyy_cuda.jit.body import Body, kind, value_of
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Value
from cppyy_cuda.jit.lowering.emitter import Emitter


@dataclass(repr=False)
class _Advance(Action):
    cannot_wrap: bool

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Any) -> Value:
        builder, (iterator,) = emit.builder, operands
        state = emit.context.make_helper(builder, iterator.type, iterator.llvm)
        index, left = builder.load(state.iter), builder.load(state.count)
        builder.store(builder.add(index, state.step, flags=["nsw"] * self.cannot_wrap), state.iter)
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

    def origin(variable: Any) -> Any:
        values = [statement.value for statement in definitions.get(variable.name, [])]
        return None if len(values) != 1 else origin(values[0]) if kind(values[0]) == "Var" else values[0]

    def cannot_wrap(call: Any, index: types.Integer) -> bool:
        """Numba's count wraps where stop - start does, and the index then runs past the integers' end."""
        if kind(call) != "call" or call.vararg or getattr(body.type_of(call.func), "typing_key", None) is not range:
            return False
        known = [getattr(body.type_of(bound), "literal_value", None) for bound in call.args[::2]]
        small = index.bitwidth == 64 and all(isinstance(bound, int) and abs(bound) < 1 << 16 for bound in known)
        return index.signed and (len(call.args) == 1 or small)

    for statement in list(body.statements()):
        start: Any = origin(statement.value.value) if kind(value_of(statement)) == "iternext" else None
        if kind(start) == "getiter" and isinstance(body.type_of(start.value), types.RangeType):
            advance = _Advance(cannot_wrap(origin(start.value), body.type_of(start.value).dtype))
            statement.value = body.act(statement.target, advance, [statement.value.value], statement.loc).value
