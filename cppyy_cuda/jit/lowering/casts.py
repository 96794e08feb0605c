"""Lowers the conversions between our types and Numba's, and the instances that a function names as constants.

The types in jit/types.py say which conversions exist, and Numba emits one wherever a value is assigned or passed as
another type. It finds the code in the registry that this module fills.
"""

import functools

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cppyy_cuda.jit import need_markers, values
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.numba_cuda import device_builtins
from cppyy_cuda.jit.backends.protocols import TargetContext
from cppyy_cuda.jit.lowering import integers
from cppyy_cuda.jit.lowering.actions import array_at
from cppyy_cuda.jit.lowering.emitter import POINTER, WORD
from cppyy_cuda.jit.types import (
    AddressType,
    ArrayType,
    BoolType,
    EitherType,
    Held,
    LabelledInteger,
    ObjectType,
    PrintedType,
    WideInteger,
)
from cppyy_cuda.link.needs import Captured
from cppyy_cuda.marshal.per_thread import PerThread, unwrapped
from cppyy_cuda.reflect import proxies
from cppyy_cuda.reflect.types import Class

_POSITION = ir.IntType(32)
# This is a registry. CPU code has the addresses of these instances and is never unloaded, so they must stay alive.
_captured_by_twins: dict[int, object] = {}


def _reinterpret(
    context: TargetContext, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: ir.Value
) -> ir.Value:
    return builder.bitcast(value, context.get_value_type(target))


def _as_float(
    context: TargetContext, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: ir.Value
) -> ir.Value:
    return context.cast(builder, integers.to_double(builder, value), types.float64, target)


def _as_vector(
    context: TargetContext, builder: ir.IRBuilder, source: types.Type, target: types.Type, value: ir.Value
) -> ir.Value:
    return builder.load(builder.bitcast(value, context.get_value_type(target).as_pointer()))


def _as_array(
    context: TargetContext, builder: ir.IRBuilder, source: types.Type, target: types.Array, value: ir.Value
) -> ir.Value:
    """Makes an array of length 0 at a pointer, for an atomic operation.

    With no length to count back from, a negative index is one before the pointer, as in C++.
    """
    return array_at(context, builder, target, value, [WORD(0)])


def _as_either(
    context: TargetContext, builder: ir.IRBuilder, source: types.Type, target: EitherType, value: ir.Value
) -> ir.Value:
    """Tags an address with the position of its class, or renumbers the tag of a narrower `EitherType`."""
    if not isinstance(source, EitherType):
        return cgutils.make_anonymous_struct(builder, [value, _POSITION(target.position_of(source))])
    old, new = builder.extract_value(value, 1), _POSITION(0)
    for position, member in enumerate(source.members):
        is_member = builder.icmp_unsigned("==", old, _POSITION(position))
        new = builder.select(is_member, _POSITION(target.position_of(member)), new)
    return builder.insert_value(value, new, 1)


def _captured_on_device(
    context: TargetContext, builder: ir.IRBuilder, ty: ObjectType, instance: proxies.Instance
) -> ir.Value:
    """Declares a device variable for a global or captured instance, which each launch fills from the host's."""
    assert isinstance(ty.ctype, Class)
    symbol = f"cppyy_cuda_captured_{proxies.instance_address(unwrapped(instance)):x}_{ty.ctype.size}"
    symbol += "_own" if isinstance(instance, PerThread) else ""
    variable = builder.module.globals.get(symbol)
    if variable is None:
        variable = ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), ty.ctype.size), symbol, addrspace=1)
        variable.align = ty.ctype.align
    need_markers.require(context, Captured(symbol, ty.ctype, instance))
    return builder.addrspacecast(variable, POINTER)


def _captured_on_host(
    context: TargetContext, builder: ir.IRBuilder, ty: ObjectType, instance: proxies.Instance
) -> ir.Value:
    _captured_by_twins[id(instance)] = instance
    return context.add_dynamic_addr(builder, values.address_on_the_cpu(instance), info=ty.name)


@functools.lru_cache(maxsize=8)
def registry(backend: Backend) -> object:
    """Returns the registry of casts and constants, for a target context of this back end to install."""
    made = backend.core("imputils").Registry()
    for source, target in (
        (ObjectType, ObjectType),
        (types.Record, ObjectType),
        (AddressType, types.CPointer),
        (AddressType, types.RawPointer),
        (ArrayType, types.Array),
        (BoolType, types.Boolean),
        (types.Boolean, BoolType),
        (types.BooleanLiteral, BoolType),
    ):
        made.lower_cast(source, target)(_reinterpret)
    made.lower_cast(WideInteger, types.Float)(_as_float)
    made.lower_cast(Held, EitherType)(_as_either)
    made.lower_cast(AddressType, types.Array)(_as_array)
    made.lower_constant(ObjectType)(_captured_on_device if backend.is_cuda else _captured_on_host)
    if backend.is_cuda:
        made.lower_cast(ObjectType, backend.module("vector_types", "").VectorType)(_as_vector)
        device_builtins.print_with(PrintedType, lambda ty, context, builder, address: ("%s", [address]))
        device_builtins.print_with(LabelledInteger, integers.printed)
    return made
