"""Emits LLVM IR for the actions: calls of shims, casts, and room on the stack.

A shim has Numba's calling convention: it returns a status, and writes its result through its first parameter. On the
GPU it is an external function, which the link defines. For the CPU twin, Cling compiles it at once, and it is called by
its address.
"""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils

from cppyy_cuda.abi_shim import host
from cppyy_cuda.abi_shim.shim import Delivery, Shim
from cppyy_cuda.jit import need_markers
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import FunctionLowering, TargetContext
from cppyy_cuda.link.needs import CallSite, Need
from cppyy_cuda.reflect.expressions import Expression, Form, Placeholder
from cppyy_cuda.reflect.types import SCALARS, Pointer, Result, Scalar, Sized, Void, digest

BYTE, WORD = ir.IntType(8), ir.IntType(64)
POINTER = BYTE.as_pointer()
_TEXT, _LINE = Placeholder(Pointer(SCALARS["char"], const=True), Form.VALUE), Placeholder(SCALARS["int"], Form.VALUE)
# The place is an argument, so that one shim serves all stops, and a kernel whose lines move has the same C++.
_STOP = Shim(Expression("cppyy_cuda::fail($0$, $1$, $2$)", (_TEXT, _TEXT, _LINE)), Result(Void()), Delivery.NOTHING)


def in_whole_words(size: int) -> int:
    """Rounds a size in bytes up to a multiple of eight."""
    return math.ceil(size / 8) * 8


def abi_type(abi_parameter: Sized) -> types.Type:
    """Returns the Numba type in which a shim takes or returns a value: a number, or else an address."""
    return ours.number(abi_parameter) if isinstance(abi_parameter, Scalar) else types.voidptr


def string_literal(builder: ir.IRBuilder, text: str) -> ir.Value:
    """Returns the address of a C string on the device. It is named as NVRTC's are, by which the link knows it."""
    name, module = f"$str${digest(ascii(text))}", builder.module
    if name not in module.globals:
        contents = cgutils.make_bytearray(text.encode(errors="replace") + b"\0")
        variable = ir.GlobalVariable(module, contents.type, name, addrspace=1)
        variable.linkage, variable.global_constant, variable.initializer = "private", True, contents
    return builder.addrspacecast(module.globals[name].bitcast(BYTE.as_pointer(1)), POINTER)


def either(
    builder: ir.IRBuilder,
    test: ir.Value,
    usual: Callable[[], Sequence[ir.Value]],
    rare: Callable[[], Sequence[ir.Value]],
) -> list[ir.Value]:
    """Emits a branch, and returns the values of `usual()` where `test` holds and those of `rare()` elsewhere."""
    arms = []
    with builder.if_else(test, likely=True) as branches:
        for branch, compute in zip(branches, (usual, rare), strict=True):
            with branch:
                arms.append((compute(), builder.block))
    merged = [builder.phi(value.type) for value in arms[0][0]]
    for values, block in arms:
        for phi, value in zip(merged, values, strict=True):
            phi.add_incoming(value, block)
    return merged


@functools.lru_cache(maxsize=4096)
def _declared(shim: Shim) -> types.Callable:
    """Declares a shim to numba-cuda as a device function, which is linked from a marker of that shim."""
    signature = abi_type(shim.returns)(*(abi_type(abi_parameter) for abi_parameter, _ in shim.parameters))
    return cuda.declare_device(shim.name, signature, link=[need_markers.NeedMarker(shim)])


@dataclass(frozen=True)
class Emitter:
    """Writes LLVM IR at the current position in the function that Numba is lowering."""

    backend: Backend
    lower: FunctionLowering

    @property
    def builder(self) -> ir.IRBuilder:
        """llvmlite's builder, at the current position."""
        return self.lower.builder

    @property
    def context(self) -> TargetContext:
        """Numba's context for the target."""
        return self.lower.context

    def require(self, need: Need) -> None:
        """Asks something of the kernel's link. The CPU twin has no link, so there this does nothing."""
        if self.backend.is_cuda:
            need_markers.require(self.context, need)

    def cast(self, value: ir.Value, source: types.Type, target: types.Type) -> ir.Value:
        """Converts a value from one Numba type to another."""
        return self.context.cast(self.builder, value, source, target)

    def pointer(self, value: ir.Value, to: ir.Type = BYTE) -> ir.Value:
        """Casts a pointer to one to `to`, which by default is a byte."""
        return self.builder.bitcast(value, to.as_pointer())

    def variable(self, ty: ir.Type, initial: ir.Value | None = None, align: int | None = None) -> ir.Value:
        """Returns the address of a new stack variable. It is made, and gets any `initial` value, at the function's
        entry.
        """
        with self.builder.goto_block(self.lower.entry_block):
            place = self.builder.alloca(ty)
            place.align = align
            if initial is not None:
                self.builder.store(initial, place)
        return place

    def room(self, size: int, align: int) -> ir.Value:
        """Returns the address of `size` uninitialised bytes on the stack, which last for the whole function."""
        unit = min(align, 8)
        place = self.variable(ir.ArrayType(ir.IntType(8 * unit), math.ceil(size / unit)), align=align)
        with self.builder.goto_block(self.lower.entry_block):
            return self.pointer(place)

    def call_apart(self, name: str, fill: Callable[..., None], arguments: Sequence[ir.Value]) -> None:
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

    def call(self, shim: Shim, arguments: Sequence[ir.Value]) -> ir.Value:
        """Calls a shim with its ABI arguments, and returns its result. On the CPU, an exception of C++ is passed on."""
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

    def stop_unless(self, holds: ir.Value, error: type[Exception], message: str) -> None:
        """Emits a check. Where it fails, the CPU raises `error`, and a kernel stops with the user's file and line."""
        builder, loc = self.builder, self.lower.loc
        with builder.if_then(builder.not_(holds), likely=False):
            if self.backend.is_cuda:
                texts = [string_literal(builder, text) for text in (message, loc.filename)]
                self.call(_STOP, [*texts, WORD(loc.line)])
            else:
                self.context.call_conv.return_user_exc(builder, error, (message,))

    def _call_on_device(self, shim: Shim, signature: ir.FunctionType, arguments: list[ir.Value]) -> None:
        """Emits the call with no test of its status, which on the device is always 0.

        Numba's own call would test it, and NVVM takes time in the square of the number of such tests.
        """
        declared = _declared(shim)
        self.context.add_linking_libs(dispatchers.libraries_of(self.context, declared, declared.sig))
        self.require(CallSite(shim.name, self.lower.loc.filename, self.lower.loc.line))
        self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, shim.name), arguments)

    def _call_on_host(self, shim: Shim, signature: ir.FunctionType, arguments: list[ir.Value]) -> None:
        address = self.context.add_dynamic_addr(self.builder, host.address_of(shim), info=shim.name)
        status = self.builder.call(self.pointer(address, signature), arguments)
        with self.builder.if_then(self.builder.icmp_signed("!=", status, status.type(0)), likely=False):
            self.context.call_conv.return_exc(self.builder)
