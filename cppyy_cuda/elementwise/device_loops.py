"""Compiles and launches the kernels of a ufunc.

An `ElementCall` and a `Geometry` come in, and a `DeviceLoop` goes out, which launches for any arrays of that geometry.
The usual kernel has one thread for each element. Where the function is cheap and the arrays are large and contiguous,
the time goes to memory, so a second kernel moves 16 bytes of each array at once.

A thread that stops cannot say which element it had. So a kernel that can stop is given a flag for each element, all
set, and each thread clears its own when it has finished.
"""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda, types

from cppyy_cuda import settings
from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import View
from cppyy_cuda.elementwise import loops, operands
from cppyy_cuda.elementwise.callees import ElementCall
from cppyy_cuda.elementwise.loops import FLAG, ElementFailed, Geometry, LoopSlot, PythonSource, Variant
from cppyy_cuda.elementwise.resolution import ElementFunction
from cppyy_cuda.jit.backends.backend import CUDA
from cppyy_cuda.jit.kernel import direct, raw_arrays
from cppyy_cuda.jit.kernel.direct import DirectLaunch
from cppyy_cuda.jit.types import InstanceType
from cppyy_cuda.launch import context, driver
from cppyy_cuda.launch.context import Context, Memory
from cppyy_cuda.launch.host_ranges import NeedsAddressChecks
from cppyy_cuda.launch.stop_reports import Stopped
from cppyy_cuda.launch.variables import cannot_be_captured

BLOCK = 256  # So many threads fit in a block whatever registers they use.
VECTOR_BYTES = 16
LEAST_FOR_VECTORS = 1 << 20  # Fewer elements do not repay a second compile.
MOST_FOR_VECTORS = 250  # A kernel of more instructions is not bound by memory.
_KEPT_FLAGS = 1 << 20


def _one_for_each(source: PythonSource, rank: int, *, is_short: bool, is_retried: bool) -> tuple[list[str], list[str]]:
    """Gives the further parameters and the body of the usual kernel. It divides in 32 bits if it `is_short`.

    If it `is_retried`, it skips each element that an earlier launch has finished.
    """
    source.scope |= {"cuda": cuda, "unsigned": np.uint32 if is_short else np.uint64, "signed": np.int64}
    lines = ["number = cuda.grid(1) + first", "if number >= end: return", "i0 = unsigned(number)"]
    flag = source.array_at(LoopSlot("flags", FLAG), "flags + number")
    lines += [f"if flags and not {flag}: return"] * is_retried
    for axis in range(rank - 1, 0, -1):
        lines.append(f"n = unsigned(length{axis}); i{axis} = unsigned(i0 % n); i0 = unsigned(i0 // n)")
    lines += source.statements(
        lambda slot: " + ".join([slot.name, *(f"signed(i{axis}) * {slot.name}_step{axis}" for axis in range(rank))])
    )
    lines.append(f"if flags: {flag} = False")
    return ["flags", "first", "end", *loops.geometry_names(source.slots, rank)], lines


def _vectors_for_each(source: PythonSource, width: int) -> tuple[list[str], list[str]]:
    """Gives those of the kernel in which each thread has `width` elements."""
    source.scope["cuda"] = cuda
    arrays = [slot for slot in source.slots if slot.dtype]
    inputs, outputs = ([slot for slot in arrays if slot.name[0] == letter] for letter in "ab")
    address = {slot.name: f"{slot.name} + number * {width * slot.dtype.itemsize}" for slot in arrays if slot.dtype}
    for slot in arrays:
        make = raw_arrays.vector_load if slot in inputs else raw_arrays.vector_store
        source.scope[f"move_{slot.name}"] = make(operands.element_type(slot.dtype), width)
    lines = ["number = cuda.grid(1)", "if number >= end: return"]
    lines += [f"all_{slot.name} = move_{slot.name}({address[slot.name]})" for slot in inputs]
    lines += [f"r{k} = {source.call({slot.name: f'all_{slot.name}[{k}]' for slot in inputs})}" for k in range(width)]
    for slot, part in zip(outputs, source.element.parts, strict=True):
        results = "".join(f"r{k}{''.join(f'[{at}]' for at in part.path)}, " for k in range(width))
        lines.append(f"move_{slot.name}({address[slot.name]}, ({results}))")
    return ["end"], lines


def _launch_of(
    function: ElementFunction, element: ElementCall, variant: Variant, rank: int, is_short: bool, width: int
) -> DirectLaunch:
    """Gives a kernel in the current context. It moves vectors if it has a `width`."""
    key = variant, rank, is_short, width, context.current()
    with function.lock:
        if key not in element.loops:
            source = PythonSource(element, variant, CUDA)
            names, lines = (
                _vectors_for_each(source, width)
                if width
                else _one_for_each(source, rank, is_short=is_short, is_retried=bool(function.options.retries))
            )
            signature = (*(slot.value or types.int64 for slot in source.slots), *[types.int64] * len(names))
            kernel = source.define([*(slot.name for slot in source.slots), *names], lines)
            identity = [slot.dtype and slot.dtype.descr for slot in source.slots]
            element.loops[key] = DirectLaunch(direct.compiled(kernel, signature, dict(function.options.jit), identity))
    return element.loops[key]


@functools.lru_cache(maxsize=64)
def _kept_flags(owner: Context, thread: int) -> Memory:
    """A launch that uses flags is waited for, so each thread can use the same memory again."""
    return Memory(owner, _KEPT_FLAGS)


class DeviceLoop:
    """The kernels for one element function and one geometry, in the current context.

    It `is_repeatable` if an element may be computed twice, as nothing that it reads is written.
    """

    def __init__(self, function: ElementFunction, element: ElementCall, variant: Variant, geometry: Geometry) -> None:
        self._function, self._element, self._geometry, self._size = function, element, geometry, geometry.size
        self._launch = launch = _launch_of(function, element, variant, len(geometry.lengths), self._size < 1 << 31, 0)
        self.context, slots = launch.context, loops.slots_of(element, variant)
        self._instances = [at for at, slot in enumerate(slots) if isinstance(slot.value, InstanceType)]
        self._numbers = geometry.numbers(slots)
        self._whole, self._extents = [0, 0, self._size, *self._numbers], self._extents_for(self._size)
        self._may_raise = element.may_raise or bool(dict(function.options.jit).get("debug"))
        self._sizes = [(at, slot.dtype.itemsize) for at, slot in enumerate(slots) if slot.dtype]
        self._width = VECTOR_BYTES // max(size for _, size in self._sizes) if self._suits_vectors(slots) else 1
        self._vectors = _launch_of(function, element, variant, 1, False, self._width) if self._width > 1 else None
        self.never_fails = launch.is_bare and not self._may_raise
        self._is_bare = self.never_fails and not self._vectors

    @property
    def can_fail(self) -> bool:
        """Whether an element may fail. That becomes true once a launch has needed the checked build."""
        return self._launch.can_stop or self._may_raise

    @staticmethod
    def _extents_for(threads: int) -> tuple[int, ...]:
        return -(-threads // BLOCK), 1, 1, BLOCK, 1, 1, 0

    def _suits_vectors(self, slots: Sequence[LoopSlot]) -> bool:
        element = self._element
        if self._size < LEAST_FOR_VECTORS or not self._launch.is_bare or self.can_fail:
            return False
        if (
            element.written
            or element.left_out
            or not element.parts
            or self._launch.instruction_count > MOST_FOR_VECTORS
        ):
            return False
        arrays = zip((slot for slot in slots if slot.dtype), self._geometry.steps, strict=True)
        return all(
            slot.dtype
            and views.is_number(slot.dtype)
            and slot.dtype.kind != "c"
            and steps == [slot.dtype.itemsize]
            and not (slot.core_rank or slot.is_pointer or slot.name == "mask")
            for slot, steps in arrays
        )

    def run(self, stream: int, values: list[Any], *, is_repeatable: bool = False) -> View | None:
        """Launches the loop with a value for each slot.

        If an element fails, raises `ElementFailed`, or with `errors="nan"` gives the flags of those that did.
        """
        if self._is_bare:
            self._launch.start(self._extents, stream, values + self._whole)
        elif self._vectors and not any(values[at] % (size * self._width) for at, size in self._sizes):
            threads = self._size // self._width
            self._vectors.start(self._extents_for(threads), stream, [*values, threads])
            if threads * self._width < self._size:
                self._start(stream, values, 0, threads * self._width, self._size)
        elif self.can_fail and not driver.is_capturing(stream) and not self._is_to_trap():
            return self._run_watched(stream, values, is_repeatable=is_repeatable)
        elif self.can_fail and (self._function.options.errors == "nan" or self._may_raise):
            raise cannot_be_captured("it waits for the kernel, to see which elements have failed")
        else:
            try:
                self._start(stream, values, 0, 0, self._size)
            except NeedsAddressChecks:
                return self.run(stream, values, is_repeatable=is_repeatable)
        return None

    def _is_to_trap(self) -> bool:
        if is_to_trap := settings.current.on_throw == "trap" and self._launch.can_stop:
            if self._function.options.errors == "nan":
                raise ValueError('errors="nan" cannot fill an element that traps. Remove configure(on_throw="trap").')
        return is_to_trap and not self._may_raise

    def _start(self, stream: int, values: list[Any], flags: int, first: int, end: int) -> str | None:
        """Launches the usual kernel for a range of elements. With `flags` it waits, and gives a stop's message."""
        try:
            every = [*values, flags, first, end, *self._numbers]
            self._launch(
                self._extents_for(end - first),
                stream,
                every,
                self._instances,
                waits=bool(flags),
                may_stop=self.can_fail,
            )
        except Stopped as stop:
            if not flags:
                raise
            return str(stop)
        return None

    def _run_watched(self, stream: int, values: list[Any], *, is_repeatable: bool) -> View | None:
        size, owner = self._size, self.context
        memory = _kept_flags(owner, threading.get_ident()) if size <= _KEPT_FLAGS else Memory(owner, size)
        driver.set_bytes(memory.address, 1, size, stream)
        message = self._start(stream, values, memory.address, 0, size)
        for first_argument in self._function.options.retries:
            if message is not None or self._may_raise:
                message = self._start(stream, [first_argument, *values[1:]], memory.address, 0, size)
        if message is None and not self._may_raise:
            return None
        flags = self._geometry.flags(memory.address, int(cuda.get_current_device().id), memory)
        if message is not None and self._function.options.errors == "nan":
            return flags
        driver.wait_for_stream(stream)
        read = owner.read(memory.address, size)
        failed = self._geometry.flags(read.ctypes.data, views.HOST, read).as_numpy()
        if message is None and not failed.any():
            return None
        if self._function.options.errors == "nan":
            return flags
        index = tuple(map(int, np.unravel_index(np.argmax(failed), failed.shape)))
        if message is not None and (count := np.count_nonzero(failed)) > 1:  # The message is that of the quickest.
            number = sum(at * step for at, step in zip(index, flags.strides, strict=True))
            if is_repeatable:
                message = self._start(stream, values, memory.address, number, number + 1)
            else:
                message = f"it is the first of {count} elements that failed, and one of those with {message}"
        raise ElementFailed.at(self._function.name, index, message or "its Python raised an exception")
