"""Tells each call of C++ what is known of its integers, and checks those in the statements that Numba lowers.

The latter are the integers that Numba's own functions take as `int64`, and the indices and new items of C arrays. The
pass runs on converted IR, with the intervals of bounds.py, so that a check that cannot fail is never emitted.
fitting.py then decides what each call of C++ checks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numba import types
from numba.core import cgutils

from cppyy_cuda.jit.backends.protocols import IRStmt, IRVar
from cppyy_cuda.jit.body import Body, action_of, is_kind, kind, value_of
from cppyy_cuda.jit.inference.integers import is_labelled
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Perform, Place, Value, items_of, lies_in
from cppyy_cuda.jit.lowering.bounds import INT64, Bounds, Interval, all_of
from cppyy_cuda.jit.lowering.emitter import Emitter
from cppyy_cuda.jit.lowering.fitting import Capacity, KnownInteger, complaint
from cppyy_cuda.jit.lowering.integers import Compute
from cppyy_cuda.jit.types import WIDE, ArrayType, IntegerType

_BEYOND_INT64 = "an integer is too large for Numba's int64. Convert it first, as with float(x) or numpy.uint64(x)."


@dataclass(repr=False)
class _Fits(Action):
    """Stops unless an integer is one of `values`."""

    values: Interval
    error: type[Exception]
    message: str

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        emit.stop_unless(lies_in(emit, operands[0], self.values), self.error, self.message)
        return NOTHING


class _HasIndex(Action):
    """Stops unless an array has an item at an index, or at each integer of a tuple of indices and slices."""

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder, (array, index) = emit.builder, operands
        shape = cgutils.unpack_tuple(
            builder, emit.context.make_array(array.type)(emit.context, builder, array.llvm).shape
        )
        for axis, length in zip(items_of(builder, index), shape, strict=False):
            if isinstance(axis.type, types.Integer):
                width = types.int64 if INT64.holds(all_of(axis.type)) else WIDE
                at, end = emit.cast(axis.llvm, axis.type, width), emit.cast(length, types.intp, width)
                is_inside = builder.and_(
                    builder.icmp_signed("<", at, end), builder.icmp_signed(">=", at, builder.neg(end))
                )
                emit.stop_unless(is_inside, IndexError, "index out of range")
            elif not isinstance(axis.type, types.SliceType):
                break
        return NOTHING


def _item_of(body: Body, statement: IRStmt) -> list[IRVar]:
    """Returns the array and the index, if a statement reads or writes an item of a C array, and otherwise nothing."""
    node = value_of(statement) or statement
    if not is_kind(node, "getitem", "static_getitem", "SetItem", "StaticSetItem"):
        return []
    array = node.value if node is not statement else node.target
    index = node.index if is_kind(node, "getitem", "SetItem") else node.index_var
    return [array, index] if index is not None and isinstance(body.type_of(array), ArrayType) else []


def _taken_as_int64(body: Body, statement: IRStmt) -> list[IRVar]:
    """Returns our integers among the operands that Numba casts to `int64`, for a function or an array's operator."""
    value = value_of(statement)
    if not is_kind(value, "call", "binop", "inplace_binop") or value not in body.calltypes:
        return []
    operands = value.args if kind(value) == "call" else [value.lhs, value.rhs]
    pairs = zip(operands, body.calltypes[value].args, strict=False)
    return [operand for operand, formal in pairs if formal == types.int64 and is_labelled(body.type_of(operand))]


def _checks_before(body: Body, bounds: Bounds, statement: IRStmt) -> Iterator[IRStmt]:
    wanted = [(operand, _Fits(INT64, OverflowError, _BEYOND_INT64)) for operand in _taken_as_int64(body, statement)]
    if item := _item_of(body, statement):
        yield body.act(None, _HasIndex(), item, statement.loc)
        element = body.type_of(item[0]).dtype
        is_store = is_kind(statement, "SetItem", "StaticSetItem") and isinstance(element, IntegerType)
        if is_store and isinstance(body.type_of(statement.value), types.Integer):
            room = Capacity(all_of(element), element.ctype.name)
            if not (room.is_for_hashes and bounds.may_be_unsigned(statement.value)):
                wanted.append((statement.value, _Fits(room.values, ValueError, complaint([room]))))
    for operand, check in wanted:
        if (values := bounds.of(operand)) and not check.values.holds(values):
            yield body.act(None, check, [operand], statement.loc)


def insert(body: Body) -> None:
    """Runs the pass over a function, in place."""
    bounds = Bounds(body)
    for block in body.blocks.values():
        for at, statement in reversed(list(enumerate(block.body))):
            if isinstance(action := action_of(statement), Perform):
                action.known = {
                    position: KnownInteger(values, bounds.may_be_unsigned(operand))
                    for position, operand in enumerate(statement.value.args)
                    if (values := bounds.of(operand))
                }
            elif isinstance(action, Compute):
                are_integers = all(isinstance(body.type_of(operand), types.Integer) for operand in statement.value.args)
                intervals = map(bounds.of, statement.value.args)
                action.fits_words = are_integers and all(values and INT64.holds(values) for values in intervals)
            block.body[at:at] = _checks_before(body, bounds, statement)
