"""Makes an array inside device code from plain numbers, which are cheap to pass and which every back end can pass."""

import functools
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cuda import extending, typing

from cppyy_cuda.jit.backends.protocols import CallSignature, TargetContext

_GLOBAL_SPACE = 1


@functools.lru_cache(maxsize=256)
def maker(ty: types.Array, *, is_global: bool = False) -> object:
    """Returns an intrinsic `make(address, (*shape, *strides))`, which device code calls to get an array of type `ty`.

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
        else:
            data = builder.inttoptr(arguments[0], array.data.type)
        shape, strides = numbers[: ty.ndim], numbers[ty.ndim :]
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return extending.intrinsic(lambda context, address, numbers: (typing.signature(ty, address, numbers), lower))
