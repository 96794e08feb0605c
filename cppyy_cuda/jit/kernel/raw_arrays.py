"""Intrinsics by which compiled code uses memory at a plain address, which is cheap to pass and which every back end can
pass.
"""

import functools
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cppyy_cuda.jit.backends.backend import CUDA, Backend
from cppyy_cuda.jit.backends.protocols import CallSignature, TargetContext

_GLOBAL_SPACE = 1


@functools.lru_cache(maxsize=256)
def maker(ty: types.Array, backend: Backend = CUDA, *, is_global: bool = False) -> object:
    """Returns an intrinsic `make(address, (*shape, *strides))`, which gives an array of type `ty`.

    With `is_global`, the compiler is told that the address is in global memory.
    """

    def lower(
        context: TargetContext, builder: ir.IRBuilder, signature: CallSignature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        array, numbers = context.make_array(ty)(context, builder), cgutils.unpack_tuple(builder, arguments[1])
        size = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(ty.dtype)))
        if is_global:
            in_global_memory = builder.inttoptr(arguments[0], ir.PointerType(array.data.type.pointee, _GLOBAL_SPACE))
            data = builder.addrspacecast(in_global_memory, array.data.type)
        elif isinstance(arguments[0].type, ir.PointerType):
            data = builder.bitcast(arguments[0], array.data.type)
        else:
            data = builder.inttoptr(arguments[0], array.data.type)
        shape, strides = numbers[: ty.ndim], numbers[ty.ndim :]
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    intrinsic, signature = backend.module("extending", "extending").intrinsic, backend.templates.signature
    return intrinsic(lambda context, address, numbers: (signature(ty, address, numbers), lower))


@functools.lru_cache(maxsize=256)
def on_the_stack(size: int, backend: Backend) -> object:
    """Returns an intrinsic that gives the address of so many zero bytes, which last until its caller returns."""

    def lower(
        context: TargetContext, builder: ir.IRBuilder, signature: CallSignature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        room = cgutils.alloca_once(builder, ty := ir.ArrayType(ir.IntType(64), -(-size // 8)))
        room.align = 16
        builder.store(ty(None), room)
        return builder.bitcast(room, cgutils.voidptr_t)

    intrinsic, signature = backend.module("extending", "extending").intrinsic, backend.templates.signature
    return intrinsic(lambda context: (signature(types.voidptr), lower))


def _vector_at(
    context: TargetContext, builder: ir.IRBuilder, address: ir.Value, element: types.Type, width: int
) -> tuple[ir.Value, int]:
    """Gives a pointer to a vector in global memory, and the vector's size."""
    item = context.get_data_type(element)
    return builder.inttoptr(
        address, ir.PointerType(ir.VectorType(item, width), _GLOBAL_SPACE)
    ), width * context.get_abi_sizeof(item)


@functools.lru_cache(maxsize=256)
def vector_load(element: types.Type, width: int) -> object:
    """Returns an intrinsic `load(address)`, which reads a tuple of numbers at once. It must be aligned to its size."""
    ty = types.UniTuple(element, width)

    def lower(
        context: TargetContext, builder: ir.IRBuilder, signature: CallSignature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        pointer, size = _vector_at(context, builder, arguments[0], element, width)
        vector, model = builder.load(pointer, align=size), context.data_model_manager[element]
        items = (builder.extract_element(vector, cgutils.int32_t(at)) for at in range(width))
        return context.make_tuple(builder, ty, [model.from_data(builder, item) for item in items])

    return CUDA.module("extending", "").intrinsic(
        lambda context, address: (CUDA.templates.signature(ty, address), lower)
    )


@functools.lru_cache(maxsize=256)
def vector_store(element: types.Type, width: int) -> object:
    """Returns an intrinsic `store(address, numbers)`, which converts a tuple's numbers and writes them at once."""

    def lower(
        context: TargetContext, builder: ir.IRBuilder, signature: CallSignature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        pointer, size = _vector_at(context, builder, arguments[0], element, width)
        vector, model = pointer.type.pointee(ir.Undefined), context.data_model_manager[element]
        for at, (item, ty) in enumerate(
            zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
        ):
            stored = model.as_data(builder, context.cast(builder, item, ty, element))
            vector = builder.insert_element(vector, stored, cgutils.int32_t(at))
        builder.store(vector, pointer, align=size)
        return context.get_dummy_value()

    signature = CUDA.templates.signature
    return CUDA.module("extending", "").intrinsic(
        lambda context, address, numbers: (signature(types.none, address, numbers), lower)
    )
