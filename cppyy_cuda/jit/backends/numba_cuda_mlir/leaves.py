"""Takes MLIR's values apart into scalars, and puts them together again, in the order of numba-cuda's representation.

The functions that outlining.py extracts take and return only scalars: the leaves of the LLVM values that numba-cuda
would have. This module knows how MLIR's lowering holds a value of each type. A tuple is a Python tuple there, an array
a memref whose strides count elements, and a twin is one LLVM struct of its leaves, or its only leaf.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from llvmlite import ir as llvm_ir
from numba import types
from numba.cuda.descriptor import cuda_target
from numba_cuda_mlir import lowering_utilities as utilities
from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import arith, builtin, llvm, memref, vector
from numba_cuda_mlir._mlir.dialects import complex as complex_numbers
from numba_cuda_mlir.array_storage import ArrayStorageLayout
from numba_cuda_mlir.models import mlir_data_manager

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.numba_cuda_mlir.legalisation import is_kept_by_numba
from cppyy_cuda.jit.backends.numba_cuda_mlir.outlining import scalar_types
from cppyy_cuda.jit.backends.numba_cuda_mlir.twins import Twin, outward

_WORD = llvm_ir.IntType(64)
_POINTER = llvm_ir.IntType(8).as_pointer()
_ONE_SCALAR = types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta | types.EnumMember
_ONE_SCALAR |= types.CPointer | types.RawPointer | types.Record


def mlir_type(scalar: llvm_ir.Type) -> ir.Type:
    """Returns MLIR's type for a scalar type of LLVM."""
    name = "!llvm.ptr" if isinstance(scalar, llvm_ir.PointerType) else str(scalar)
    return ir.Type.parse({"float": "f32", "double": "f64"}.get(name, name))


def constant(value: llvm_ir.Constant) -> ir.Value:
    """Emits a number or a null pointer of LLVM."""
    if isinstance(value.type, llvm_ir.PointerType):
        return llvm.mlir_zero(res=mlir_type(value.type))
    if not isinstance(value.type, llvm_ir.IntType):
        return arith.constant(mlir_type(value.type), float(value.constant or 0))
    bits = int(value.constant or 0) % (1 << value.type.width)
    return arith.ConstantOp(mlir_type(value.type), ir.Attribute.parse(f"{bits} : {value.type}")).result


def _leaf_types(ty: types.Type) -> list[llvm_ir.Type]:
    return scalar_types(cuda_target.target_context.get_value_type(ty))


def packed_type(ty: types.Type) -> ir.Type:
    """Returns MLIR's type for the values of a twin."""
    leaves = list(map(mlir_type, _leaf_types(ty)))
    return leaves[0] if len(leaves) == 1 else llvm.StructType.get_literal(leaves)


def _is_packed(ty: types.Type) -> bool:
    return is_kept_by_numba(ty) or isinstance(outward(ty), Twin) and not isinstance(ty, types.Array)


def _value_type(ty: types.Type) -> ir.Type:
    return mlir_data_manager.lookup(outward(ty)).get_value_type()


def fields(struct: ir.Value) -> list[ir.Value]:
    """Returns the fields of an LLVM struct, and any other value alone."""
    if not isinstance(struct.type, llvm.StructType):
        return [struct]
    return [llvm.extractvalue(ty, struct, [index]) for index, ty in enumerate(struct.type.body)]


def _struct(ty: ir.Type, items: Sequence[ir.Value]) -> ir.Value:
    whole = llvm.mlir_undef(res=ty)
    for index, item in enumerate(items):
        whole = llvm.insertvalue(whole, item, [index])
    return whole


def _word(value: int) -> ir.Value:
    return constant(_WORD(value))


def _layout_of(ty: types.Array) -> ArrayStorageLayout:
    """Returns how MLIR stores an array. Raises `Refusal` if numba-cuda would take its items to have another size."""
    layout, context = ArrayStorageLayout(outward(ours.unlabelled(ty))), cuda_target.target_context
    if layout.itemsize != context.get_abi_sizeof(context.get_data_type(ty.dtype)):
        raise Refusal(f"an array of {ty.dtype} cannot be used with C++ under numba-cuda-mlir")
    return layout


def _opaque(stride: ir.Value) -> ir.Value:
    """Hides a stride's factors from strength reduction, which would give each unrolled turn a pointer of its own."""
    return llvm.inline_asm(stride.type, [stride], "mov.b64 $0, $1;", "=l,l")


def _of_array(ty: types.Array, array: ir.Value) -> list[ir.Value]:
    layout = _layout_of(ty)
    axes = list(map(utilities.i64_of, memref.extract_strided_metadata(array)[2:]))
    shape, strides = axes[: ty.ndim], [arith.muli(stride, _word(layout.unit_bytes)) for stride in axes[ty.ndim :]]
    if ty.layout == "A":
        strides = list(map(_opaque, strides))
    null, size = constant(_POINTER(None)), functools.reduce(arith.muli, shape, _word(1))
    data = utilities.memref_data_pointer(array, unit_bytes=layout.unit_bytes)
    return [null, null, size, _word(layout.itemsize), data, *shape, *strides]


def _as_array(ty: types.Array, leaves: Sequence[ir.Value]) -> ir.Value:
    """Builds a memref. The strides of a contiguous array come from its shape, so that the last is a constant."""
    layout = _layout_of(ty)
    data, shape, strides = leaves[4], leaves[5 : 5 + ty.ndim], leaves[5 + ty.ndim :]
    if ty.layout == "A":
        strides = [arith.divsi(stride, _word(layout.unit_bytes)) for stride in strides]
    else:
        order = -1 if ty.layout == "C" else 1
        steps = itertools.accumulate(shape[::order], arith.muli, initial=_word(layout.itemsize // layout.unit_bytes))
        strides = list(steps)[:-1][::order]
    whole = llvm.mlir_zero(res=utilities.memref_descriptor_type(ty.ndim))
    for member in (0, 1):
        whole = llvm.insertvalue(whole, data, [member])
    for axis in range(ty.ndim):
        whole = llvm.insertvalue(llvm.insertvalue(whole, shape[axis], [3, axis]), strides[axis], [4, axis])
    return builtin.unrealized_conversion_cast([layout.memref_type()], [whole])


def _same_bits(value: ir.Value, ty: ir.Type) -> ir.Value:
    """numba-cuda holds a half in an integer, and MLIR in a float."""
    return value if value.type == ty else arith.bitcast(ty, value)


def take_apart(ty: types.Type, value: Any) -> list[ir.Value]:
    """Returns the leaves of a value as MLIR's lowering holds it. They are null if the type alone tells the value."""
    value = value.result if isinstance(value, ir.OpView) else value
    if _is_packed(ty) and not isinstance(ty, _ONE_SCALAR):
        return fields(value)
    if isinstance(ty, types.BaseTuple):
        return [leaf for item, part in zip(ty, value, strict=True) for leaf in take_apart(item, part)]
    if isinstance(ty, types.Array):
        return _of_array(ty, value)
    if isinstance(ty, types.Complex):
        value = utilities.convert(value, _value_type(ty))
        return [complex_numbers.re(value), complex_numbers.im(value)]
    if isinstance(ty, _ONE_SCALAR):
        value = utilities.convert(value, _value_type(ty), signed=getattr(ty, "signed", None))
        return [_same_bits(value, mlir_type(*_leaf_types(ty)))]
    if isinstance(ty, types.Pair):
        return [*take_apart(ty.first_type, value.value), value.is_valid]
    if isinstance(ty, types.Optional):
        inner, is_there = fields(value)
        return [*take_apart(ty.type, inner), is_there]
    if isinstance(ty, types.RangeType):
        return [leaf for part in (value.start, value.stop, value.step) for leaf in take_apart(ty.dtype, part)]
    if ours.vector_name(ty):
        return [vector.extract(value, [], [index]) for index in range(ty.num_elements)]
    if isinstance(ty, types.Dummy):
        return [constant(leaf(None)) for leaf in _leaf_types(ty)]
    raise Refusal(f"a {ty} cannot be used with C++ under numba-cuda-mlir")


def put_together(ty: types.Type, leaves: Iterator[ir.Value]) -> object:
    """Takes the leaves of one value from `leaves`, and returns the value as MLIR's lowering holds it."""
    if isinstance(ty, types.BaseTuple) and not _is_packed(ty):
        return tuple(put_together(item, leaves) for item in ty)
    if isinstance(ty, types.Pair):
        return utilities.IterResult(put_together(ty.first_type, leaves), next(leaves))
    if isinstance(ty, types.Optional):
        return _struct(_value_type(ty), [put_together(ty.type, leaves), next(leaves)])
    own = [next(leaves) for _ in _leaf_types(ty)]
    if _is_packed(ty):
        return own[0] if len(own) == 1 else _struct(packed_type(ty), own)
    if isinstance(ty, types.Array):
        return _as_array(ty, own)
    if isinstance(ty, types.Complex):
        return complex_numbers.create_(_value_type(ty), *own)
    if isinstance(ty, _ONE_SCALAR):
        return _same_bits(own[0], _value_type(ty))
    if ours.vector_name(ty):
        return vector.from_elements(_value_type(ty), own)
    return _known_value(ty)


def _known_value(ty: types.Type) -> object:
    """Returns the Python value by which MLIR's lowering holds a type that has only one value."""
    if ty == types.none:
        return ir.NoneType.get()
    if isinstance(ty, types.DTypeSpec):
        return outward(ty.dtype)
    for attribute in ("literal_value", "dispatcher", "typing_key", "pymod"):
        if hasattr(ty, attribute) and not isinstance(ty, types.BoundFunction):
            return getattr(ty, attribute)
    raise Refusal(f"a {ty} cannot be used with C++ under numba-cuda-mlir")
