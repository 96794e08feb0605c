"""Emits the C function through which C++ calls a Python function, for one `Callback` of inference/functors.py.

The C function loads its arguments from their addresses, and calls a wrapper that Numba compiles. The wrapper calls the
user's function, and has C++ construct the result in the room that the caller gave.
"""

from collections.abc import Callable
from typing import cast

from llvmlite import ir
from numba import types

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.inference.functors import Callback, captures_of, dispatcher_type
from cppyy_cuda.jit.lowering.emitter import POINTER, Emitter
from cppyy_cuda.reflect import entities
from cppyy_cuda.reflect import types as cpp

_ROOM = ours.AddressType(cpp.Pointer(cpp.Void()))
_DELIVER = entities.Proxy(entities.Function(entities.Namespace("cppyy_cuda"), "deliver"))


def _wrapper(callback: Callback) -> Callable[..., object]:
    """Makes `callback(room, [captures,] *arguments)`, which calls the user's function and delivers its result.

    As it is Python, Numba sees to defaults and conversions, and our own passes to the lifetime of the result.
    """
    names = passed = "".join(f"a{i}, " for i in range(len(callback.given)))
    if captures_of(callback.function):
        names, passed = f"captures, {names}", f"captures, ({names})"
    elif not isinstance(callback.function, types.Dispatcher):
        passed = f"(), ({names})"
    # C++ will read a `long`, so a wide integer that does not fit one must stop, and not be delivered as another type.
    deliver = 'deliver["long"]' if callback.result == cpp.SCALARS["long"] else "deliver"
    body = f"function({passed})" if callback.result == cpp.Void() else f"{deliver}(room, function({passed}))"
    function = dispatcher_type(callback.function).dispatcher
    scope, code = {"function": function, "deliver": _DELIVER, "__name__": __name__}, function.py_func.__code__
    # It gets the place of the user's function, which is the one that a stop names.
    exec(
        compile("\n" * (code.co_firstlineno - 1) + f"def callback(room, {names}): {body}", code.co_filename, "exec"),
        scope,
    )
    return cast(Callable[..., object], scope["callback"])


def address_of(emit: Emitter, callback: Callback) -> ir.Value:
    """Returns the address of a callback's C function, which it first defines in the current module if need be.

    The CPU twin calls through the address. The device calls by name, but NVVM would drop a function that nothing uses.
    """
    module, context = emit.builder.module, emit.context
    if callback.name not in module.globals:
        signature = ir.FunctionType(ir.IntType(32), [POINTER] * callback.pointer_count)
        function = ir.Function(module, signature, callback.name)
        function.linkage = "weak_odr" if emit.backend.is_cuda else "internal"
        builder = ir.IRBuilder(function.append_basic_block())
        room, *addresses = function.args
        captured = []
        if captures := captures_of(callback.function):
            place = builder.bitcast(addresses.pop(0), context.get_value_type(captures).as_pointer())
            captured.append(builder.load(place, align=8))
        arguments = [
            address
            if isinstance(ctype, cpp.Class)
            else context.unpack_value(builder, ty, builder.bitcast(address, context.get_data_type(ty).as_pointer()))
            for ctype, ty, address in zip(callback.given, callback.argument_types, addresses, strict=True)
        ]
        given = (_ROOM, *([captures] if captures else []), *callback.argument_types)
        raised = emit.backend.call_python(context, builder, _wrapper(callback), given, [room, *captured, *arguments])
        builder.ret(builder.zext(raised, signature.return_type))
    return emit.pointer(module.globals[callback.name])
