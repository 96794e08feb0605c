"""Emits LLVM IR for a call of a shim: linked late on the GPU, and by its address in Cling for the CPU twin."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import cuda, types

from cppyy_cuda.abi_shim import host
from cppyy_cuda.abi_shim.shim import Shim
from cppyy_cuda.device.needs import CallSite, Need
from cppyy_cuda.jit import link
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.private import Flavour
from cppyy_cuda.reflect.types import Scalar, Sized

BYTE, WORD = ir.IntType(8), ir.IntType(64)
POINTER = BYTE.as_pointer()


def wire_type(wire: Sized) -> types.Type:
    return ours.number(wire) if isinstance(wire, Scalar) else types.voidptr


@functools.cache
def _declared(shim: Shim) -> Any:
    signature = wire_type(shim.returns)(*(wire_type(wire) for wire, _ in shim.parameters))
    return cuda.declare_device(shim.name, signature, link=[link.Marker(shim)])


@dataclass(frozen=True)
class Emitter:
    flavour: Flavour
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
        if self.flavour.is_cuda:
            link.require(self.context, need)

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
        place = self.variable(ir.ArrayType(ir.IntType(8 * unit), -(-size // unit)), align=align)
        with self.builder.goto_block(self.lower.entry_block):
            return self.pointer(place)

    def call(self, shim: Shim, arguments: Sequence[Any]) -> Any:
        if self.flavour.is_cuda:
            function = _declared(shim)
            self.require(CallSite(shim.name, self.lower.loc.filename, self.lower.loc.line))
            return self.context.get_function(function, function.sig)(self.builder, arguments)
        result = self.variable(self.context.get_value_type(wire_type(shim.returns)))
        signature = ir.FunctionType(ir.IntType(32), [value.type for value in (result, *arguments)])
        address = self.context.add_dynamic_addr(self.builder, host.address_of(shim), info=shim.name)
        status = self.builder.call(self.pointer(address, signature), [result, *arguments])
        with self.builder.if_then(self.builder.icmp_signed("!=", status, status.type(0)), likely=False):
            self.context.call_conv.return_exc(self.builder)
        return self.builder.load(result)
