"""Tells each call of C++ what is known of its integers, and checks those that Numba's own functions take as `int64`.

It runs on converted IR, with the intervals of bounds.py, so that a check that cannot fail is never emitted. fitting.py
then decides what each call of C++ checks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from numba import types

from cppyy_cuda.jit.backends.protocols import IRStmt, IRVar
from cppyy_cuda.jit.body import Body, action_of, is_kind, kind, value_of
from cppyy_cuda.jit.inference.integers import is_labelled
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Perform, Place, Value, lies_in
from cppyy_cuda.jit.lowering.bounds import INT64, Bounds
from cppyy_cuda.jit.lowering.emitter import Emitter
from cppyy_cuda.jit.lowering.fitting import Argument


@dataclass(repr=False)
class _FitsInt64(Action):
    """Stops unless an integer fits an `int64`."""

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        message = "an integer is too large for Numba's int64. Convert it first, as with float(x) or numba.uint64(x)."
        emit.stop_unless(lies_in(emit, *operands, INT64), OverflowError, message)
        return NOTHING


def _taken_as_int64(body: Body, statement: IRStmt) -> list[IRVar]:
    """Returns our integers among the operands that Numba casts to `int64`, for a function or an array's operator."""
    value = value_of(statement)
    if not is_kind(value, "call", "binop", "inplace_binop") or value not in body.calltypes:
        return []
    operands = value.args if kind(value) == "call" else [value.lhs, value.rhs]
    pairs = zip(operands, body.calltypes[value].args, strict=False)
    return [operand for operand, formal in pairs if formal == types.int64 and is_labelled(body.type_of(operand))]


def insert(body: Body) -> None:
    """Runs the pass over a function, in place."""
    bounds = Bounds(body)
    for block in body.blocks.values():
        for at, statement in reversed(list(enumerate(block.body))):
            if isinstance(action := action_of(statement), Perform):
                action.known = {
                    position: Argument(values, bounds.may_be_unsigned(operand))
                    for position, operand in enumerate(statement.value.args)
                    if (values := bounds.of(operand))
                }
            for operand in _taken_as_int64(body, statement):
                if not INT64.holds(bounds.of(operand) or INT64):
                    block.body.insert(at, body.act(None, _FitsInt64(), [operand], statement.loc))
