"""Makes an array inside device code from plain numbers, which are cheap to pass and which every back end can."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cuda import extending, typing

_GLOBAL_SPACE = 1


@functools.cache
def maker(ty: types.Array, *, is_global: bool = False) -> Any:
    """Gives a device function from an address, and a tuple of the shape and the strides, to an array."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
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
