"""The statements that we put in Numba's IR, each with its lowering."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cppyy_cuda.abi_shim.shim import Delivery, Shim
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.inference.arguments import Source
from cppyy_cuda.jit.inference.operations import Operation
from cppyy_cuda.jit.lowering.emitter import BYTE, POINTER, WORD, Emitter, wire_type
from cppyy_cuda.launch.arguments import word_count
from cppyy_cuda.link.needs import Argument, Element
from cppyy_cuda.reflect import types as cpp
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.holes import Hole

_GLOBAL_MEMORY = 1  # This is an address space.


class Value(NamedTuple):
    type: types.Type
    llvm: Any


Build = Callable[[Any], None]
Place = Callable[[Build], Any]  # finds room for a new object, has it built there, and gives its address


class Action:
    creates: cpp.Sized | None = None  # the type of the new object that it needs a place for
    enters_cpp = False

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        raise NotImplementedError

    def __repr__(self) -> str:
        return type(self).__name__


NOTHING = Value(types.none, POINTER(None))


def _present(emit: Emitter, value: Value) -> Value:
    inner = ours.present(value.type)
    return Value(inner, emit.cast(value.llvm, value.type, inner))


def _pick(emit: Emitter, operands: Sequence[Value], source: Source) -> Value:
    value = _present(emit, operands[source.operand])
    for index in source.path:
        item = value.type.base_type if ours.vector_name(value.type) else value.type[index]
        value = _present(emit, Value(item, emit.builder.extract_value(value.llvm, index)))
    return value


def _wires(emit: Emitter, hole: Hole, value: Value) -> list[Any]:
    ty, builder = value.type, emit.builder
    if cls := ours.record_class(ty.dtype if isinstance(ty, types.Array) else ty):
        emit.require(Element(cls))
    if isinstance(ty, types.Array):
        array = emit.context.make_array(ty)(emit.context, builder, value.llvm)
        return [emit.pointer(array.data), *cgutils.unpack_tuple(builder, array.shape, ty.ndim)][: len(hole.wires)]
    if not isinstance(hole.wires[0], cpp.Scalar):
        return [emit.pointer(value.llvm)]
    if isinstance(ty, types.Complex):
        return [builder.extract_value(value.llvm, part) for part in range(2)]
    if isinstance(hole.type, cpp.Scalar) and hole.type.kind in "hH":
        return [builder.zext(value.llvm, WORD)]
    return [emit.cast(value.llvm, ty, wire_type(hole.wires[0]))]


def _array_at(emit: Emitter, ty: types.Array, ctype: cpp.Array, address: Any) -> Any:
    array = emit.context.make_array(ty)(emit.context, emit.builder)
    item = ctype.innermost.size
    strides = [item * math.prod(ctype.shape[axis + 1 :]) for axis in range(ty.ndim)]
    emit.context.populate_array(
        array,
        data=emit.builder.bitcast(address, array.data.type),
        shape=list(map(WORD, ctype.shape)),
        strides=list(map(WORD, strides)),
        itemsize=WORD(item),
        meminfo=None,
    )
    return array._getvalue()


@dataclass(repr=False)
class Perform(Action):
    operation: Operation

    def __post_init__(self) -> None:
        call, ty = self.operation.call, self.result_type
        if call and isinstance(ty, ours.ObjectType) and not ty.nullable and not call.result.reference:
            self.creates = None if self.operation.is_first_operand else ty.ctype
        self.enters_cpp = call is not None

    @property
    def result_type(self) -> types.Type:
        return self.operation.type.first_type if self.operation.only_if else self.operation.type

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        operation, ty = self.operation, self.operation.type
        if operation.folded:
            emit.require(operation.folded)
        if operation.is_first_operand and not operation.call:
            return Value(ty, emit.pointer(_present(emit, operands[0]).llvm))
        if operation.call is None and operation.constant is None:
            return Value(ty, emit.context.get_dummy_value())
        if operation.call is None:
            return Value(ty, emit.context.get_constant_generic(emit.builder, types.unliteral(ty), operation.constant))
        if operation.only_if is None:
            return Value(ty, self._call(emit, operation.call, operands, place))
        result = emit.variable(emit.context.get_value_type(self.result_type))
        more = emit.call(Shim.of(operation.only_if), self._arguments(emit, operation.only_if, operands))
        more = cgutils.is_not_null(emit.builder, more)
        emit.builder.store(result.type.pointee(None), result)
        with emit.builder.if_then(more):
            emit.builder.store(self._call(emit, operation.call, operands, place), result)
        return Value(ty, cgutils.make_anonymous_struct(emit.builder, [emit.builder.load(result), more]))

    def _arguments(self, emit: Emitter, call: Call, operands: Sequence[Value]) -> list[Any]:
        pairs = zip(call.expression.holes, self.operation.sources, strict=True)
        wires = (
            _wires(emit, hole, _pick(emit, operands, source)) if isinstance(source, Source) else [source.address(emit)]
            for hole, source in pairs
        )
        return [wire for group in wires for wire in group]

    def _call(self, emit: Emitter, call: Call, operands: Sequence[Value], place: Place) -> Any:
        ty, arguments = self.result_type, self._arguments(emit, call, operands)
        shim = Shim.of(call, Delivery.IN_SLOT if self.creates else None, debug=emit.debug)
        if self.creates:
            return place(lambda slot: emit.call(shim, [*arguments, slot]))
        if shim.delivery is Delivery.IN_SLOT:  # a complex number or a half
            slot = emit.variable(emit.context.get_value_type(ty))
            emit.call(shim, [*arguments, emit.pointer(slot)])
            return emit.builder.load(slot)
        result = emit.call(shim, arguments)
        if isinstance(ty, types.Array) and isinstance(call.result.type, cpp.Array):
            return _array_at(emit, ty, call.result.type, result)
        if isinstance(ty, types.Number | types.Boolean):
            return emit.cast(result, wire_type(shim.returns), ty)
        return NOTHING.llvm if ty == types.none else result


@dataclass(repr=False)
class ElementAddress(Action):
    """Of `array[index]`, for a reference parameter or an assignment."""

    type: types.Type

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        whole, index = (_present(emit, operand) for operand in operands)
        items = [index]
        if isinstance(index.type, types.BaseTuple):
            items = [_pick(emit, [index], Source(0, (i,))) for i in range(len(index.type))]
        indices = [emit.cast(item.llvm, item.type, types.intp) for item in items]
        array = emit.context.make_array(whole.type)(emit.context, emit.builder, whole.llvm)
        address = cgutils.get_item_pointer(emit.context, emit.builder, whole.type, array, indices, wraparound=True)
        return Value(self.type, emit.builder.bitcast(address, emit.context.get_value_type(self.type)))


@dataclass(repr=False)
class Adopt(Action):
    """Makes an argument an object. On the GPU the link decides whether that is the thread's own copy."""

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

        def fill(slot: Any) -> None:
            with builder.if_then(builder.not_(stays)):
                self._copy(emit, slot, words, address)

        return Value(ours.ObjectType(ty.cls), builder.select(stays, in_place, place(fill)))

    def _copy(self, emit: Emitter, slot: Any, words: Sequence[Any], address: Any) -> None:
        builder, first = emit.builder, emit.pointer(slot, WORD)
        for i, word in enumerate(words):
            builder.store(word, builder.gep(first, [WORD(i)]))
        if not words:
            source = builder.inttoptr(address, first.type)
            cgutils.memcpy(builder, first, source, WORD(-(-self.instance.cls.size // 8)))
        # The words have a pointer into the instance itself as an offset.
        origin = WORD(0) if words else address
        for offset in self.instance.schema.self_pointers:
            word = builder.gep(first, [WORD(offset // 8)])
            inside = builder.gep(slot, [builder.sub(builder.load(word), origin)])
            builder.store(inside, emit.pointer(word, POINTER))
