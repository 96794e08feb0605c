"""Makes an exception on any thread of a `prange` loop raise, in an `@njit` function that uses C++.

Numba sets a worker's exception in a thread state that it then drops. So the body of such a loop hands its exception to
a `_Failures`, and the code after the loop raises it. Two runs of one loop that overlap in time share that record, so
both raise if either fails.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.parfors import parfor_lowering

from cppyy_cuda.jit.backends.patching import patched
from cppyy_cuda.jit.backends.protocols import FunctionLowering

_records: list["_Failures"] = []  # Compiled code has their addresses, and is never unloaded.


class _Failures:
    """How many times the body of one loop has failed, and how it did last. The GIL guards it."""

    def __init__(self) -> None:
        self.count = ctypes.c_int64()
        self._kind: type[BaseException] = RuntimeError
        self._arguments: tuple[object, ...] = ()

    def note(self, kind: type[BaseException], value: Any = ()) -> None:
        self._kind = kind
        self._arguments = value.args if isinstance(value, kind) else value if isinstance(value, tuple) else (value,)
        self.count.value += 1

    def raise_last(self) -> None:
        raise self._kind(*self._arguments)


def _call_method(context: Any, builder: ir.IRBuilder, failures: _Failures, name: str, *arguments: ir.Value) -> None:
    api = context.get_python_api(builder)
    record = builder.bitcast(context.add_dynamic_addr(builder, id(failures), info="failures"), api.pyobj)
    api.decref(api.call_method(record, name, arguments))


def raise_after_loops_if(applies: Callable[[FunctionLowering], bool]) -> None:
    """Installs the hook for the functions of which `applies` is true."""
    stock = parfor_lowering.call_parallel_gufunc

    def call_loop(lowering: Any, body: Any, *others: object) -> None:
        if not applies(lowering):
            return stock(lowering, body, *others)
        context, builder, failures = lowering.context, lowering.builder, _Failures()
        _records.append(failures)
        convention = type(body.target_context.call_conv)
        set_error = convention.raise_error

        def hand_over(self: Any, builder: ir.IRBuilder, api: Any, status: object) -> None:
            set_error(self, builder, api, status)
            places = [cgutils.alloca_once(builder, api.pyobj) for _ in range(3)]
            api.err_fetch(*places)
            parts = [builder.load(place) for place in places]
            _call_method(context, builder, failures, "note", *parts[:2])
            for part in parts:
                api.decref(part)

        count = context.add_dynamic_addr(builder, ctypes.addressof(failures.count), info="count")
        count = builder.bitcast(count, ir.IntType(64).as_pointer())
        before = builder.load_atomic(count, "acquire", 8)
        with patched(convention, "raise_error", hand_over):
            stock(lowering, body, *others)
        with builder.if_then(builder.icmp_signed("!=", builder.load_atomic(count, "acquire", 8), before), likely=False):
            api = context.get_python_api(builder)
            state = api.gil_ensure()
            _call_method(context, builder, failures, "raise_last")
            api.gil_release(state)
            context.call_conv.return_exc(builder)

    parfor_lowering.call_parallel_gufunc = call_loop
