"""The actions that take the place of C++ operations in Numba's IR, each with the LLVM IR that it emits.

In come the lowered operands of one statement, and out goes its value. The main action is `Perform`, which turns its
operands into a shim's ABI arguments and calls the shim. storage/ and the other modules here add actions of their own.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cppyy_cuda.abi_shim.shim import Delivery, Shim
from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.inference import containers, functors, markers
from cppyy_cuda.jit.inference.arguments import Captures, OperandSource
from cppyy_cuda.jit.inference.operation import Operation
from cppyy_cuda.jit.lowering import callbacks, fitting
from cppyy_cuda.jit.lowering.bounds import Interval, all_of
from cppyy_cuda.jit.lowering.emitter import BYTE, POINTER, WORD, Emitter, abi_type, either
from cppyy_cuda.launch.arguments import word_count
from cppyy_cuda.link.needs import Argument, Element
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.expressions import Placeholder

_GLOBAL_MEMORY = 1  # This is an address space.


class Value(NamedTuple):
    """A lowered value: its Numba type, and the LLVM value that represents it."""

    type: types.Type
    llvm: ir.Value


Build = Callable[[ir.Value], object]  # This emits the construction of an object at an address.
Place = Callable[[Build], ir.Value]  # This finds room for a new object, has it built there, and returns its address.


class Action:
    """The base of what `Body.act` puts in the IR.

    Storage planning reads two facts. `creates` is the type of the new object that the action needs room for, if any.
    `enters_cpp` says that it runs C++, which may write to its operands or keep their addresses. Interval analysis
    reads `function`, which is the Python operator that the action applies to integers, if that is what it does.
    """

    creates: cpp.Sized | None = None
    enters_cpp = False
    function: object = None

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        """Emits the action, and returns its value. An action that `creates` an object calls `place` for its room."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return type(self).__name__


NOTHING = Value(types.none, POINTER(None))


def _present(emit: Emitter, value: Value) -> Value:
    """Unwraps an optional value, with Numba's check that it is not None."""
    inner = ours.present(value.type)
    return Value(inner, emit.cast(value.llvm, value.type, inner))


def _pick(emit: Emitter, operands: Sequence[Value], source: OperandSource) -> Value:
    """Returns the operand, or the item inside it, that a source names."""
    value = _present(emit, operands[source.operand])
    for index in source.path:
        item = value.type.base_type if ours.vector_name(value.type) else value.type[index]
        value = _present(emit, Value(item, emit.builder.extract_value(value.llvm, index)))
    return value


def items_of(builder: ir.IRBuilder, value: Value) -> list[Value]:
    """Returns the items of a tuple, and any other value alone."""
    if isinstance(value.type, types.BaseTuple):
        return list(map(Value, value.type, cgutils.unpack_tuple(builder, value.llvm)))
    return [value]


def lies_in(emit: Emitter, number: Value, values: Interval) -> ir.Value:
    """Emits the test of whether an integer is in an interval."""
    ty = ours.present(number.type)
    value, (least, greatest) = emit.cast(number.llvm, number.type, ty), values.within(all_of(ty))
    if least > greatest:
        return cgutils.false_bit
    return emit.builder.icmp_unsigned("<=", emit.builder.sub(value, value.type(least)), value.type(greatest - least))


def _array_abi_arguments(emit: Emitter, placeholder: Placeholder, value: Value) -> list[ir.Value]:
    array = emit.context.make_array(value.type)(emit.context, emit.builder, value.llvm)
    shape, strides = (
        cgutils.unpack_tuple(emit.builder, axes, value.type.ndim) for axes in (array.shape, array.strides)
    )
    abi_parameters = [
        emit.pointer(array.data),
        *shape[: placeholder.length_count],
        *strides[: placeholder.stride_count],
    ]
    return [*abi_parameters, shape[-1]] if placeholder.row else abi_parameters


def _abi_arguments(emit: Emitter, placeholder: Placeholder, value: Value) -> list[ir.Value]:
    """Returns the arguments that a shim takes for one placeholder, and has the link check an element's layout."""
    ty, builder = value.type, emit.builder
    if not placeholder.abi_parameters:
        return []
    cls = (
        placeholder.type
        if placeholder.is_borrowed
        else ours.record_class(ty.dtype if isinstance(ty, types.Array) else ty)
    )
    if isinstance(cls, cpp.Class) and not cls.cuda_only:
        emit.require(Element(cls))
    if isinstance(ty, types.Array):
        return _array_abi_arguments(emit, placeholder, value)
    if not isinstance(placeholder.abi_parameters[0], cpp.Scalar):
        return [emit.pointer(value.llvm)]
    if isinstance(ty, types.Complex):
        return [builder.extract_value(value.llvm, part) for part in range(2)]
    if isinstance(placeholder.type, cpp.Scalar) and placeholder.type.kind in "hH":
        return [builder.zext(value.llvm, WORD)]
    return [emit.cast(value.llvm, ty, abi_type(placeholder.abi_parameters[0]))]


def _copy_of_captures(emit: Emitter, captures: Value) -> ir.Value:
    room = emit.room(8 * functors.word_count(captures.type), 8)
    emit.builder.store(captures.llvm, emit.pointer(room, captures.llvm.type), align=8)
    return room


def array_at(
    context: ir.Value, builder: ir.Value, ty: types.Array, address: ir.Value, shape: Sequence[ir.Value]
) -> ir.Value:
    """Returns a contiguous Numba array of this shape, over memory that it does not own."""
    array = context.make_array(ty)(context, builder)
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(ty.dtype)))
    innermost_first = shape if ty.layout == "F" else shape[::-1]
    strides = list(itertools.accumulate(innermost_first, builder.mul, initial=itemsize))[:-1]
    context.populate_array(
        array,
        data=builder.bitcast(address, array.data.type),
        shape=list(shape),
        strides=strides if ty.layout == "F" else strides[::-1],
        itemsize=itemsize,
        meminfo=None,
    )
    return array._getvalue()


@dataclass(repr=False)
class Perform(Action):
    """Carries out an `Operation`. Raises `Refusal` if its branches would make objects of different classes.

    `known` has what checks.py knows of the integers among the operands, by their positions.
    """

    operation: Operation
    known: dict[int, fitting.KnownInteger] = field(default_factory=dict)

    def __post_init__(self) -> None:
        leaves = self.operation.leaves
        made = {leaf.result_type.ctype if leaf.makes_object else None for leaf in leaves}
        if len(made) > 1:
            raise Refusal("the class of this result depends on the class of its operand: write it once for each class")
        self.creates = made.pop()
        self.enters_cpp = any(leaf.call or leaf.prepared for leaf in leaves)

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        operation, ty, given = self.operation, self.operation.type, operands
        if operation.branches:
            return self._choose(emit, operands, place)
        operands = list(operands)
        for position, step in operation.prepared:
            operands[position] = Perform(step).lower(emit, [operands[position]], place)
        if operation.folded:
            emit.require(operation.folded)
        if operation.is_first_operand and operation.call:
            self._invoke(emit, operation.call, operands)
            return _as_type(emit, given[0], ty)
        if operation.is_first_operand:
            return _as_type(emit, operands[0], ty)
        if operation.call is None and operation.constant is None:
            return Value(ty, emit.context.get_dummy_value())
        if operation.call is None:
            return Value(ty, emit.context.get_constant_generic(emit.builder, types.unliteral(ty), operation.constant))
        if operation.only_if is None:
            return Value(ty, self._call(emit, operation.call, operands, place))
        result = emit.variable(emit.context.get_value_type(operation.result_type))
        more = emit.call(Shim.of(operation.only_if), self._arguments(emit, operation.only_if, operands))
        more = cgutils.is_not_null(emit.builder, more)
        emit.builder.store(result.type.pointee(None), result)
        with emit.builder.if_then(more):
            emit.builder.store(self._call(emit, operation.call, operands, place), result)
        return Value(ty, cgutils.make_anonymous_struct(emit.builder, [emit.builder.load(result), more]))

    def _choose(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        """Emits each branch under a test of the tag of the operand that chooses."""
        operation, builder = self.operation, emit.builder
        either = _present(emit, operands[operation.chooser])
        address, position = (builder.extract_value(either.llvm, part) for part in range(2))
        result = emit.variable(emit.context.get_value_type(operation.type))
        for index, (member, branch) in enumerate(zip(either.type.members, operation.branches, strict=True)):
            chosen = [*operands[: operation.chooser], Value(member, address), *operands[operation.chooser + 1 :]]
            with builder.if_then(builder.icmp_unsigned("==", position, position.type(index))):
                value = Perform(branch, self.known).lower(emit, chosen, place)
                builder.store(emit.cast(value.llvm, value.type, operation.type), result)
        return Value(operation.type, builder.load(result))

    def _arguments(self, emit: Emitter, call: Call, operands: Sequence[Value]) -> list[ir.Value]:
        abi_parameters = []
        for placeholder, source in zip(call.expression.placeholders, self.operation.sources, strict=True):
            if isinstance(source, OperandSource):
                abi_parameters += _abi_arguments(emit, placeholder, _pick(emit, operands, source))
            elif isinstance(source, Captures):
                abi_parameters.append(_copy_of_captures(emit, _pick(emit, operands, source.source)))
            else:
                abi_parameters.append(callbacks.address_of(emit, source))
        return abi_parameters

    def _overloads(self, emit: Emitter, call: Call, operands: Sequence[Value]) -> list[tuple[Call, ir.Value]]:
        """Emits the checks that the integers fit. Returns the calls to try in turn, each with its test."""
        builder, numbers, known = emit.builder, {}, {}
        for index, source in enumerate(() if self.operation.wraps else self.operation.sources):
            if isinstance(source, OperandSource) and isinstance(call.given[index].type, cpp.Scalar | cpp.Enum):
                numbers[index] = number = _pick(emit, operands, source)
                if isinstance(number.type, types.Integer):
                    whole = fitting.KnownInteger(all_of(number.type))
                    known[index] = whole if source.path else self.known.get(source.operand, whole)
        overloads, tests = fitting.overloads(call, known), []
        for overload in overloads:
            fits = (lies_in(emit, numbers[index], room.values) for index, room in overload.checks.items())
            tests.append(functools.reduce(builder.and_, fits, cgutils.true_bit))
        if overloads[-1].checks:
            message = fitting.complaint(overloads[0].checks.values())
            emit.stop_unless(functools.reduce(builder.or_, tests), ValueError, message)
        return [(overload.call, test) for overload, test in zip(overloads, tests, strict=True)]

    def _invoke(self, emit: Emitter, call: Call, operands: Sequence[Value], *slot: ir.Value) -> ir.Value:
        """Emits the checks of a call and the call of its shim, which builds its result in any `slot`."""
        overloads = self._overloads(emit, call, operands)
        if guard := self.operation.has_index:
            has_index = emit.call(Shim.of(guard), self._arguments(emit, guard, operands))
            emit.stop_unless(cgutils.is_not_null(emit.builder, has_index), IndexError, "index out of range")

        def first_of(rest: list[tuple[Call, ir.Value]]) -> list[ir.Value]:
            chosen, fits = rest[0]
            if len(rest) > 1:
                return either(emit.builder, fits, lambda: first_of(rest[:1]), lambda: first_of(rest[1:]))
            shim = Shim.of(chosen, Delivery.IN_SLOT if slot else None)
            return [emit.call(shim, [*self._arguments(emit, chosen, operands), *slot])]

        return first_of(overloads)[0]

    def _call(self, emit: Emitter, call: Call, operands: Sequence[Value], place: Place) -> ir.Value:
        ty, shim = self.operation.result_type, Shim.of(call)
        if self.creates:
            return place(lambda slot: self._invoke(emit, call, operands, slot))
        if shim.delivery is Delivery.IN_SLOT:  # This is a complex number or a half.
            slot = emit.variable(emit.context.get_value_type(ty))
            self._invoke(emit, call, operands, emit.pointer(slot))
            return emit.builder.load(slot)
        result = self._invoke(emit, call, operands)
        if isinstance(ty, types.Array) and isinstance(call.result.type, cpp.Array):
            return array_at(emit.context, emit.builder, ty, result, list(map(WORD, call.result.type.shape)))
        if isinstance(ty, types.Number | types.Boolean):
            return emit.cast(result, abi_type(shim.returns), ty)
        return NOTHING.llvm if ty == types.none else result


def _as_type(emit: Emitter, value: Value, ty: types.Type) -> Value:
    """Converts a number, or reinterprets an address, as another type."""
    value = _present(emit, value)
    if isinstance(ty, types.Number | types.Boolean):
        return Value(ty, emit.cast(value.llvm, value.type, ty))
    return Value(ty, emit.builder.bitcast(value.llvm, emit.context.get_value_type(ty)))


@dataclass(repr=False)
class ArrayOver(Action):
    """Makes an array from a pointer and a shape."""

    type: types.Array

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        pointer, shape = operands
        if isinstance(cls := ours.record_class(self.type.dtype), cpp.Class):
            emit.require(Element(cls))
        return Value(self.type, array_at(emit.context, emit.builder, self.type, pointer.llvm, _integers(emit, shape)))


def _integers(emit: Emitter, value: Value) -> list[ir.Value]:
    """Returns an integer, or the items of a tuple, as machine words."""
    items = [value]
    if isinstance(value.type, types.BaseTuple):
        items = [_pick(emit, [value], OperandSource(0, (i,))) for i in range(len(value.type))]
    return [emit.cast(item.llvm, item.type, types.intp) for item in items]


class AdvanceTogether(Action):
    """One step of a `zip`. It advances each iterator in turn, and stops at the first that has no more items."""

    enters_cpp = True

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        builder, (zipped,) = emit.builder, operands
        ty = markers.item_of(zipped.type)
        items, more = emit.variable(emit.context.get_value_type(ty)), emit.variable(cgutils.bool_t)
        builder.store(items.type.pointee(None), items)
        builder.store(cgutils.true_bit, more)
        for index in range(len(ty)):
            with builder.if_then(builder.load(more)):
                pair = self._advance(emit, _pick(emit, operands, OperandSource(0, (1 + index,))), place)
                builder.store(builder.extract_value(pair, 0), cgutils.gep_inbounds(builder, items, 0, index))
                builder.store(builder.extract_value(pair, 1), more)
        pair = cgutils.make_anonymous_struct(builder, [builder.load(items), builder.load(more)])
        return Value(types.Pair(ty, types.boolean), pair)

    def _advance(self, emit: Emitter, iterator: Value, place: Place) -> ir.Value:
        if ours.marker_of(iterator.type):
            return self.lower(emit, [iterator], place).llvm
        if step := containers.advance(iterator.type):
            return Perform(step).lower(emit, [iterator], place).llvm
        signature = types.Pair(iterator.type.yield_type, types.boolean)(iterator.type)
        return emit.context.get_function("iternext", signature)(emit.builder, [iterator.llvm])


@dataclass(repr=False)
class ElementAddress(Action):
    """Computes the address of `array[index]`, for a reference parameter or an assignment."""

    type: types.Type

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        whole, index = (_present(emit, operand) for operand in operands)
        indices = _integers(emit, index)
        array = emit.context.make_array(whole.type)(emit.context, emit.builder, whole.llvm)
        address = cgutils.get_item_pointer(emit.context, emit.builder, whole.type, array, indices, wraparound=True)
        return Value(self.type, emit.builder.bitcast(address, emit.context.get_value_type(self.type)))


@dataclass(repr=False)
class Adopt(Action):
    """Makes an object of an instance that is an argument. On the CPU that is the host's own object.

    On the device it is either a copy for the thread, or the one in global memory. The link decides, once it knows
    whether the kernel writes the object, by defining a function that returns a constant. `number` counts the kernel's
    instances, and `first_parameter` its parameters. Storage planning clears `may_stay` if the object must be a copy.
    """

    instance: ours.InstanceType
    number: int
    first_parameter: int
    on_device: bool
    may_stay: bool = True

    def __post_init__(self) -> None:
        self.creates = self.instance.cls if self.on_device else None

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        ty, builder, (given,) = self.instance, emit.builder, operands
        if not self.on_device:
            return Value(ours.ObjectType(ty.cls), given.llvm)
        count = word_count(ty.cls.size)
        need = Argument(self.number, self.first_parameter, count, ty.schema, ty.is_writable, self.may_stay)
        emit.require(need)
        *words, address = (builder.extract_value(given.llvm, i) for i in range(count + 1))
        switch = cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), need.switch)
        stays = cgutils.is_not_null(builder, builder.call(switch, []))
        in_place = builder.addrspacecast(builder.inttoptr(address, BYTE.as_pointer(_GLOBAL_MEMORY)), POINTER)

        def fill(slot: ir.Value) -> None:
            with builder.if_then(builder.not_(stays)):
                self._copy(emit, slot, words, address)

        return Value(ours.ObjectType(ty.cls), builder.select(stays, in_place, place(fill)))

    def _copy(self, emit: Emitter, slot: ir.Value, words: Sequence[ir.Value], address: ir.Value) -> None:
        """Fills `slot` from the parameters, or a large object from `address`, and relocates its pointers to itself."""
        builder, first = emit.builder, emit.pointer(slot, WORD)
        for i, word in enumerate(words):
            builder.store(word, builder.gep(first, [WORD(i)]))
        if not words:
            source = builder.inttoptr(address, first.type)
            cgutils.memcpy(builder, first, source, WORD(-(-self.instance.cls.size // 8)))
        # In the parameters, a pointer into the instance itself is an offset.
        origin = WORD(0) if words else address
        for offset in self.instance.schema.self_pointers:
            word = builder.gep(first, [WORD(offset // 8)])
            inside = builder.gep(slot, [builder.sub(builder.load(word), origin)])
            builder.store(inside, emit.pointer(word, POINTER))
