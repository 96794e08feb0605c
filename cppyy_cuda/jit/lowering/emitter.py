"""Emits LLVM IR for a call of a shim: linked late on the GPU, and by its address in Cling for the CPU twin."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils

from cppyy_cuda.abi_shim import host
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.jit import need_markers
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.link.needs import CallSite, Need
from cppyy_cuda.reflect.types import Scalar, Sized

BYTE, WORD = ir.IntType(8), ir.IntType(64)
POINTER = BYTE.as_pointer()


def in_whole_words(size: int) -> int:
    """Rounds a size in bytes up to a multiple of eight."""
    return math.ceil(size / 8) * 8


def abi_type(abi_parameter: Sized) -> types.Type:
    return ours.number(abi_parameter) if isinstance(abi_parameter, Scalar) else types.voidptr


@functools.cache
def _declared(shim: Shim) -> Any:
    signature = abi_type(shim.returns)(*(abi_type(abi_parameter) for abi_parameter, _ in shim.parameters))
    return cuda.declare_device(shim.name, signature, link=[need_markers.NeedMarker(shim)])


@dataclass(frozen=True)
class Emitter:
    backend: Backend
    lower: Any

    @property
    def builder(self) -> Any:
        return self.lower.builder

    @property
    def context(self) -> Any:
        return self.lower.context

    @property
    def debug(self) -> bool:
        flags = self.lower.flags
        return bool(flags.debuginfo and not flags.dbg_directives_only)

    def require(self, need: Need) -> None:
        if self.backend.is_cuda:
            need_markers.require(self.context, need)

    def cast(self, value: Any, source: types.Type, target: types.Type) -> Any:
        return self.context.cast(self.builder, value, source, target)

    def pointer(self, value: Any, to: Any = BYTE) -> Any:
        return self.builder.bitcast(value, to.as_pointer())

    def variable(self, ty: Any, initial: Any = None, align: int | None = None) -> Any:
        """Room on the stack, for the whole function."""
        with self.builder.goto_block(self.lower.entry_block):
            place = self.builder.alloca(ty)
            place.align = align
            if initial is not None:
                self.builder.store(initial, place)
        return place

    def room(self, size: int, align: int) -> Any:
        unit = min(align, 8)
        place = self.variable(ir.ArrayType(ir.IntType(8 * unit), math.ceil(size / unit)), align=align)
        with self.builder.goto_block(self.lower.entry_block):
            return self.pointer(place)

    def call_apart(self, name: str, fill: Callable[..., None], arguments: Sequence[Any]) -> None:
        """Calls a function that is never inlined. The first use of a name has `fill(emit, *parameters)` write it."""
        module = self.builder.module
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(ir.VoidType(), [value.type for value in arguments]), name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            entry, body = function.append_basic_block("entry"), function.append_basic_block("body")
            ir.IRBuilder(entry).branch(body)
            inner = copy.copy(self.lower)
            inner.builder, inner.entry_block = ir.IRBuilder(body), entry
            fill(Emitter(self.backend, inner), *function.args)
            inner.builder.ret_void()
        self.builder.call(module.globals[name], arguments)

    def call(self, shim: Shim, arguments: Sequence[Any]) -> Any:
        abi_parameters = (shim.returns, *(abi_parameter for abi_parameter, _ in shim.parameters))
        returned, *parameters = (
            self.context.get_value_type(abi_type(abi_parameter)) for abi_parameter in abi_parameters
        )
        signature = ir.FunctionType(ir.IntType(32), [returned.as_pointer(), *parameters])
        result = self.variable(returned)
        if self.backend.is_cuda:
            self._call_on_device(shim, signature, [result, *arguments])
        else:
            self._call_on_host(shim, signature, [result, *arguments])
        return self.builder.load(result)

    def _call_on_device(self, shim: Shim, signature: Any, arguments: list[Any]) -> None:
        """The status is always 0 here. Numba's own call tests it, and NVVM takes time in the square of such tests."""
        declared = _declared(shim)
        self.context.add_linking_libs(dispatchers.libraries_of(self.context, declared, declared.sig))
        self.require(CallSite(shim.name, self.lower.loc.filename, self.lower.loc.line))
        self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, shim.name), arguments)

    def _call_on_host(self, shim: Shim, signature: Any, arguments: list[Any]) -> None:
        address = self.context.add_dynamic_addr(self.builder, host.address_of(shim), info=shim.name)
        status = self.builder.call(self.pointer(address, signature), arguments)
        with self.builder.if_then(self.builder.icmp_signed("!=", status, status.type(0)), likely=False):
            self.context.call_conv.return_exc(self.builder)
