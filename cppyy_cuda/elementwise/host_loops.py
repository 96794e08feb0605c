"""Compiles and runs the loop of a ufunc on the host, on one thread or on all cores.

An `ElementCall` and a `Geometry` come in, and a `HostLoop` goes out. For a C++ function the loop is C++, which Cling
compiles with the call inside it. For a Python function, or a call that passes one, Numba compiles it. Either does a
range of elements without the GIL, and comes back early at one that fails.
"""

import ctypes
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
from numba import types
from numba.np import numpy_support

from cppyy_cuda.abi_shim import host
from cppyy_cuda.arrays import views
from cppyy_cuda.arrays.views import DType, View
from cppyy_cuda.elementwise import loops
from cppyy_cuda.elementwise.callees import ElementCall
from cppyy_cuda.elementwise.loops import ElementFailed, Geometry, LoopSlot, PythonSource, Variant
from cppyy_cuda.elementwise.operands import ConstantOperand
from cppyy_cuda.elementwise.resolution import ElementFunction
from cppyy_cuda.errors import CompileError
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit import values as jit_values
from cppyy_cuda.jit.backends.backend import CPU
from cppyy_cuda.jit.inference.arguments import OperandSource
from cppyy_cuda.jit.lowering import fitting
from cppyy_cuda.jit.lowering.bounds import Interval, all_of
from cppyy_cuda.launch import graph_checks
from cppyy_cuda.libraries.host_program import pointer_maps
from cppyy_cuda.marshal.image import Image
from cppyy_cuda.marshal.per_thread import PerThread, unwrapped
from cppyy_cuda.reflect import calls, entities, proxies
from cppyy_cuda.reflect.calls import Call
from cppyy_cuda.reflect.expressions import Form, Placeholder
from cppyy_cuda.reflect.types import BY_CODE, Scalar

LONGEST_TURN = 0.05  # A thread comes back to Python after about so many seconds, where it sees Ctrl-C.
_FIRST_TURN = 256
_MESSAGE_BYTES = 1024
_Entry = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_long, ctypes.c_long, ctypes.c_char_p, ctypes.c_long)
# It does the elements from one number up to another, and gives the number and the message of the first that fails.
Turn = Callable[[int, int], tuple[int, str] | None]
Compiled = Callable[[list[Any], list[int]], Turn]  # It takes the slots' values and the numbers of a geometry.


def _dtype_of(slot: LoopSlot) -> DType:
    return numpy_support.as_dtype(slot.value) if slot.value else np.dtype(slot.dtype)


def _cpp_name(slot: LoopSlot) -> str:
    dtype = _dtype_of(slot)
    return BY_CODE[dtype.str[1:]].spelling if views.is_number(dtype) else "char"


def _abi_texts(placeholder: Placeholder, slot: LoopSlot) -> list[str]:
    """Spells a placeholder's ABI parameters. A slot's name stands for the address of its element, or for a number."""
    if placeholder.form in (Form.VALUE, Form.ANY_ENUM):
        value, first = f"(*({_cpp_name(slot)}*){slot.name})" if slot.dtype else slot.name, placeholder.abi_parameters[0]
        is_complex = len(placeholder.abi_parameters) == 2 and _cpp_name(slot).startswith("std::complex")
        parts = [f"{value}.real()", f"{value}.imag()"] if is_complex else [value, "0"]
        return [f"static_cast<{first.spelling}>({part})" for part in parts[: len(placeholder.abi_parameters)]]
    lengths = [f"{slot.name}_core{axis}" for axis in range(slot.core_rank)] or ["1L"]
    strides = loops.core_strides(slot) if slot.core_rank else ["0L"]
    parts = [f"(void*){slot.name}", *lengths[: placeholder.length_count], *strides[: placeholder.stride_count]]
    return parts + lengths[-1:] * bool(placeholder.row)


def _within(text: str, wanted: Interval) -> str:
    def literal(value: int) -> str:
        return f"__int128({value}UL)" if value >= 0 else f"-__int128({-value}UL)"

    wanted = wanted.within(Interval(-(2**63), 2**64 - 1))
    return f"{literal(wanted.least)} <= {text} && {text} <= {literal(wanted.greatest)}"


def _cpp_statement(element: ElementCall, slots: Sequence[LoopSlot]) -> str:
    """Gives the C++ for one element: the checks that its integers fit, the call, and the store of the result."""
    operation, by_name = element.operation, {slot.name: slot for slot in slots}
    assert operation and operation.call
    first_left_out = len(element.outputs) - len(element.left_out)
    names = [
        *(f"a{at}" for at in range(len(element.inputs))),
        *(f"b{at}" for at in itertools.islice(itertools.count(first_left_out), len(element.left_out))),
    ]
    operands = [names[source.operand - 1] for source in operation.sources if isinstance(source, OperandSource)]
    passed = [by_name.get(name) for name in operands]
    numbers = {f"a{at}": each.number for at, each in enumerate(element.inputs) if isinstance(each, ConstantOperand)}

    def statement(call: Call) -> str:
        fillings = [
            each.write(_abi_texts(each, slot) if slot else [f"long({numbers[name]})"])
            for each, slot, name in zip(call.expression.placeholders, passed, operands, strict=True)
        ]
        value = call.expression.fill(fillings)
        targets = [f"({_cpp_name(by_name[f'b{at}'])}*)b{at}" for at in range(first_left_out)]
        if not element.parts:
            return f"(void)({value});"
        if store := element.parts[0].store:
            return f"{store.spelling}({value}, {', '.join(targets)});"
        return f"*{targets[0]} = static_cast<{_cpp_name(by_name['b0'])}>({value});"

    known, texts = {}, {}
    for index, slot in enumerate(passed):
        ty = slot and (slot.value or (slot.dtype and slot.dtype.kind in "iu" and numba.from_dtype(slot.dtype)))
        if (
            slot
            and isinstance(ty, types.Integer)
            and not (slot.core_rank or slot.is_pointer)
            and isinstance(operation.call.given[index].type, Scalar)
        ):
            known[index] = fitting.KnownInteger(all_of(ty))
            texts[index] = f"*({_cpp_name(slot)}*){slot.name}" if slot.dtype else slot.name
    overloads = fitting.overloads(operation.call, known)
    tests = (" && ".join(_within(texts[at], room.values) for at, room in each.checks.items()) for each in overloads)
    branches = "".join(
        f"if ({test or 'true'}) {{ {statement(each.call)} }} else " for test, each in zip(tests, overloads, strict=True)
    )
    return f'{branches}cppyy_cuda::fail("{fitting.complaint(overloads[0].checks.values())}", "", 0);'


def _in_cpp(
    element: ElementCall, variant: Variant, rank: int, inner: Sequence[int | None], copied: Sequence[bool]
) -> Compiled:
    """Compiles the loop as C++. `inner` has each array's step along the last axis, if the compiler is to know it."""
    slots, last = loops.slots_of(element, variant), rank - 1
    arrays, names = [slot for slot in slots if slot.dtype], loops.geometry_names(slots, rank)
    is_number = [bool(slot.value) and not isinstance(slot.value, ours.InstanceType) for slot in slots]
    start, each = [f"const long {name} = words[{at}];" for at, name in enumerate(names, len(slots))], []
    for at, slot in enumerate(slots):
        if is_number[at]:
            start.append(f"const auto {slot.name} = *({_cpp_name(slot)}*)words[{at}];")
        else:
            start.append(f"char* const {slot.name}{'_start' if slot.dtype or copied[at] else ''} = (char*)words[{at}];")
        if copied[at] and isinstance(slot.value, ours.InstanceType):
            cls = slot.value.cls.spelling
            each.append(
                f"{cls} {slot.name}_own(*(const {cls}*){slot.name}_start); void* {slot.name} = "
                f"cppyy_cuda::address({slot.name}_own);"
            )
    row = [
        "long i0 = number;",
        *(f"const long i{axis} = i0 % length{axis}; i0 /= length{axis};" for axis in range(last, 0, -1)),
    ]
    for slot, step in zip(arrays, inner, strict=True):
        offset = " + ".join(f"i{axis} * {slot.name}_step{axis}" for axis in range(rank))
        row.append(f"char* const {slot.name}_row = {slot.name}_start + {offset};")
        each.append(
            f"char* const {slot.name} = {slot.name}_row + k * {f'{slot.name}_step{last}' if step is None else step};"
        )
    each.append(f"{'if (*mask) ' * variant.has_mask}{{ {_cpp_statement(element, slots)} }}")
    body = f"""{" ".join(start)} long k = 0;
        try {{
            for (; number < end; number += k) {{
                {" ".join(row)}
                const long count = length{last} - i{last} < end - number ? length{last} - i{last} : end - number;
                for (k = 0; k < count; ++k) {{ {" ".join(each)} }}
            }}
        }} catch (...) {{ return cppyy_cuda::host::describe(message, room), number + k; }}
        return end;"""
    entry = _Entry(
        host.define(
            "cppyy_cuda_loop", "long", "const long* words, long number, long end, char* message, long room", body
        )
    )
    dtypes = [_dtype_of(slot) if number else None for slot, number in zip(slots, is_number, strict=True)]

    def bind(values: list[Any], numbers: list[int]) -> Turn:
        kept = [np.array(value, dtype) if dtype else value for value, dtype in zip(values, dtypes, strict=True)]
        addresses = (
            x.ctypes.data if isinstance(x, np.ndarray) else x if isinstance(x, int) else proxies.instance_address(x)
            for x in kept
        )
        kept.append(words := np.array([*addresses, *numbers], np.int64))
        address = words.ctypes.data

        def turn(first: int, end: int, _: object = kept) -> tuple[int, str] | None:
            message = ctypes.create_string_buffer(_MESSAGE_BYTES)
            reached = entry(address, first, end, message, _MESSAGE_BYTES)
            return None if reached == end else (reached, message.value.decode(errors="replace"))

        return turn

    return bind


def _in_python(
    element: ElementCall, variant: Variant, rank: int, copied: Sequence[bool], *, fastmath: bool
) -> Compiled:
    """Compiles the loop with Numba."""
    source, last = PythonSource(element, variant, CPU), rank - 1
    copies = []
    for slot in itertools.compress(source.slots, copied):
        assert isinstance(slot.value, ours.InstanceType)
        source.scope[f"copy_{slot.name}"] = entities.Proxy(entities.TypeName(slot.value.cls))
        copies.append(slot.name)

    def address_of(slot: LoopSlot) -> str:
        terms = (f"i{axis} * {slot.name}_step{axis}" for axis in range(rank))
        return " + ".join([slot.name, *terms, f"k * {slot.name}_step{last}"])

    each = ["progress[0] = number + k", *(f"own_{name} = copy_{name}({name})" for name in copies)]
    each += source.statements(address_of, {name: f"own_{name}" for name in copies})
    row = ["i0 = number", *(f"i{axis} = i0 % length{axis}; i0 //= length{axis}" for axis in range(last, 0, -1))]
    row += [
        f"count = min(length{last} - i{last}, end - number)",
        "for k in range(count):",
        *loops.indented(each),
        "number += count",
    ]
    names = ["progress", "number", "end", *loops.geometry_names(source.slots, rank)]
    function = source.define(
        [*(slot.name for slot in source.slots), *names], ["while number < end:", *loops.indented(row)]
    )
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
    kinds = [
        None if isinstance(slot.value, ours.InstanceType | None) else _dtype_of(slot).type for slot in source.slots
    ]

    def bind(values: list[Any], numbers: list[int]) -> Turn:
        typed = [kind(value) if kind else value for kind, value in zip(kinds, values, strict=True)]
        compiled(*typed, np.zeros(1, np.int64), 0, 0, *numbers)  # An error of the compiler is no element's failure.

        def turn(first: int, end: int) -> tuple[int, str] | None:
            progress = np.zeros(1, np.int64)
            try:
                compiled(*typed, progress, first, end, *numbers)
            except Exception as error:
                return int(progress[0]), str(error) if type(
                    error
                ) is RuntimeError else f"{type(error).__name__}: {error}"
            return None

        return turn

    return bind


def _demand_deep_copies(value: PerThread) -> None:
    """A copy constructor is all that the host has to copy an object with, and it may share what pointers lead to."""
    cls, root = jit_values.root_of(value.instance)
    if not calls.exactly([f"cppyy_cuda::Type<{cls.spelling}>($0$)"], (Placeholder(cls, Form.OBJECT, const=True),)):
        raise CompileError(f"On the CPU, per_thread needs a copy constructor, which {cls.name} lacks.")
    if not pointer_maps.has_pointers(root.type_name):
        return
    original = Image([root], pointer_maps)
    is_safe = not original.findings.uncopied
    if is_safe:
        make: Any = type(value.instance)
        copy = make(value.instance)
        is_safe = not graph_checks.overlap(
            original.blocks(), Image([jit_values.root_of(copy)[1]], pointer_maps).blocks()
        )
        copy.__python_owns__ = is_safe  # Its destructor might free what the two share.
    if not is_safe:
        raise CompileError(
            f"On the CPU, per_thread copies a {cls.name} with its copy constructor, which shares the memory that its "
            'pointers lead to. Pass the object itself with target="cpu", which runs on one thread.'
        )


def contents_of(instances: Sequence[proxies.Instance]) -> list[bytes]:
    """Gives the bytes of some instances and of the memory that they own."""
    if all(map(jit_values.plain_type_of, instances)):
        return [
            ctypes.string_at(proxies.instance_address(each), entities.class_of(type(each)).size) for each in instances
        ]
    images = (Image([jit_values.root_of(each)[1]], pointer_maps, follow_raw=False) for each in instances)
    return [ctypes.string_at(start, end - start) for image in images for start, end in image.blocks().tolist()]


@dataclass
class _Progress:
    """What the threads of one run share. They take ranges of elements from `next` on, until that reaches `end`."""

    end: int
    next: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    flags: np.ndarray | None = None
    first_failure: tuple[tuple[int, ...], str] | None = None

    def ranges(self, most: int) -> Iterator[tuple[int, int]]:
        """Yields ranges to one thread, which grow while they take little time."""
        size = min(_FIRST_TURN, most)
        while True:
            with self.lock:
                first, self.next = self.next, min(self.next + size, self.end)
                end = self.next
            if first >= end:
                return
            started = time.perf_counter()
            yield first, end
            size = max(1, min(most, int(size * min(64, LONGEST_TURN / (time.perf_counter() - started)))))


class HostLoop:
    """The loop for one element function and one geometry."""

    def __init__(self, function: ElementFunction, element: ElementCall, variant: Variant, geometry: Geometry) -> None:
        self._function, self._element, self._variant, self._geometry = function, element, variant, geometry
        self._slots, self._retries = loops.slots_of(element, variant), list[Turn]()

    def _compiled(self, copied: tuple[bool, ...]) -> Compiled:
        element, variant, rank, operation = (
            self._element,
            self._variant,
            len(self._geometry.lengths),
            self._element.operation,
        )
        is_cpp = (
            operation
            and not (operation.prepared or operation.branches)
            and all(isinstance(each, OperandSource) for each in operation.sources)
        )
        sizes = (slot.dtype.itemsize for slot in self._slots if slot.dtype)
        inner = tuple(
            steps[-1] if is_cpp and steps[-1] in (0, size) else None
            for steps, size in zip(self._geometry.steps, sizes, strict=True)
        )
        with self._function.lock:
            if (key := (variant, rank, inner, copied)) not in element.loops:
                if operation and operation.call and operation.call.expression.edition_in_use:
                    raise CompileError(f"{element.name} uses code from cudadef, so its ufunc runs only on a GPU")
                fastmath = bool(dict(self._function.options.jit).get("fastmath"))
                element.loops[key] = (
                    _in_cpp(element, variant, rank, inner, copied)
                    if is_cpp
                    else _in_python(element, variant, rank, copied, fastmath=fastmath)
                )
        return element.loops[key]

    def run(self, stream: int, values: list[Any], *, is_repeatable: bool = False) -> View | None:
        """Runs the loop with a value for each slot, as `DeviceLoop.run` does."""
        for value in values:
            if isinstance(value, PerThread):
                _demand_deep_copies(value)
        compiled = self._compiled(tuple(isinstance(value, PerThread) for value in values))
        bare, numbers = [unwrapped(value) for value in values], self._geometry.numbers(self._slots)
        turn = compiled(bare, numbers)
        self._retries = [compiled([each, *bare[1:]], numbers) for each in self._function.options.retries]
        progress = _Progress(self._geometry.size)
        threads = len(os.sched_getaffinity(0)) if self._function.options.target == "parallel" else 1
        if threads == 1:
            self._work(turn, progress, progress.end)
        else:
            self._work_together(
                turn, progress, threads, [each for each in values if isinstance(each, proxies.Instance)]
            )
        if progress.first_failure:
            raise ElementFailed.at(self._function.name, *progress.first_failure)
        return (
            None
            if progress.flags is None
            else self._geometry.flags(progress.flags.ctypes.data, views.HOST, progress.flags)
        )

    def _work_together(self, turn: Turn, progress: _Progress, threads: int, shared: Sequence[proxies.Instance]) -> None:
        before, most = contents_of(shared), max(1, progress.end // (4 * threads))
        self._finish(turn, progress, 0, 1)  # What changes an object usually does so at once, before there is a race.
        progress.next = 1
        if contents_of(shared) == before:
            with ThreadPoolExecutor(threads - 1) as pool:
                others = [pool.submit(self._work, turn, progress, most) for _ in range(threads - 1)]
                try:
                    self._work(turn, progress, most)
                finally:
                    progress.end = 0
                for other in others:
                    other.result()
        if contents_of(shared) != before:
            raise RuntimeError(
                f'{self._function.name} changes an object that all threads share under target="parallel". Use '
                'per_thread(obj) to give each element its own copy, or target="cpu".'
            )

    def _work(self, turn: Turn, progress: _Progress, most: int) -> None:
        for first, end in progress.ranges(most):
            self._finish(turn, progress, first, end)

    def _finish(self, turn: Turn, progress: _Progress, first: int, end: int) -> None:
        """Does a range of elements, and goes on after each failure for as long as more is to be learnt."""
        geometry, row = self._geometry, self._geometry.shape[self._geometry.order[-1]] if self._geometry.shape else 1
        while first < end and (failure := turn(first, end)):
            number, message = failure
            if any(retry(number, number + 1) is None for retry in self._retries):
                first = number + 1
                continue
            with progress.lock:
                if self._function.options.errors == "nan":
                    progress.flags = np.zeros(geometry.size, bool) if progress.flags is None else progress.flags
                    progress.flags[number], first = True, number + 1
                    continue
                failed = geometry.index_of(number), message
                progress.first_failure = min(progress.first_failure or failed, failed)
                # An element with a lower index can be only in a later row, and only if the axes are out of order.
                first = number - number % row + row
                if geometry.order == sorted(geometry.order):
                    progress.end = first = end = 0
