"""Launches of kernels that have C++ arguments, globals or failures to report. Other kernels are left alone."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numba import cuda, types

from cppyy_cuda.jit import values
from cppyy_cuda.jit.backends import private
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.types import EntityType, InstanceType, parts
from cppyy_cuda.launch import arguments, driver
from cppyy_cuda.launch.resident import Resident
from cppyy_cuda.launch.runtime import Given, Loaded
from cppyy_cuda.link.program import Program
from cppyy_cuda.reflect import cling


def _given(ty: InstanceType, value: Any) -> Given:
    """A kernel that was specialised is launched with no look at the types of its arguments."""
    given: Given
    if isinstance(value, values.DeviceCopy):
        cls, is_writable, given = value._numba_type_.cls, value._numba_type_.is_writable, value._resident
    else:
        (cls, given), is_writable = values.root_of(value), False
    if (cls, is_writable) != (ty.cls, ty.is_writable):
        raise TypeError(f"the kernel was specialised for another kind of {ty.cls.name} than this {cls.name}")
    return given


def _instances(tys: Sequence[types.Type], given: Sequence[Any]) -> Iterator[Given]:
    for ty, value in zip(tys, given, strict=True):
        if isinstance(ty, InstanceType):
            yield _given(ty, value)
        elif isinstance(ty, types.BaseTuple):
            yield from _instances(ty.types, value)


class _Launcher:
    def __init__(self, kernel: Any) -> None:
        self.library, self.stock_launch, self.argument_types = kernel.library, kernel.launch, kernel.argument_types
        self.loaded: dict[int, Loaded] = {}
        self.loading = threading.Lock()
        self.current = threading.local()

    def _load(self) -> Loaded:
        function = self.library.get_cufunc()
        with self.loading:
            if id(function) not in self.loaded:
                self.loaded[id(function)] = self._load_from(function.module)
        return self.loaded[id(function)]

    def _load_from(self, module: Any) -> Loaded:
        capability = tuple(cuda.current_context().device.compute_capability)
        program = next(found for cc, found in link.programs(self.library).items() if cc[:2] == capability)

        def run(name: str, blocks: int, stream: int, address: int) -> None:
            driver.launch_single_threads(module.get_function(name).kernel, blocks, stream, address)

        cubin = bytes(self.library.get_cubin().code) if program.stack else b""
        return Loaded(program, lambda name: private.locate_global(module, name), run, cubin)

    def launch(self, args: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> None:
        def start(parameters: list[list[int]]) -> None:
            self.current.parameters = iter(parameters)
            self.stock_launch(args, griddim, blockdim, stream, sharedmem)

        self._load().launch(list(_instances(self.argument_types, args)), private.stream_handle(stream), start)

    def next_parameters(self, value: Any) -> Sequence[int]:
        return next(self.current.parameters)


def _words_of(ty: InstanceType) -> Callable[[Any], Sequence[int]]:
    """Gives the quickest way to the parameters of a small instance with no pointers."""
    data, padding = ctypes.c_char * ty.cls.size, bytes(-ty.cls.size % 8 + 8)
    as_words = struct.Struct(f"{arguments.word_count(ty.cls.size) + 1}q").unpack

    def words(value: Any) -> Sequence[int]:
        if values.has_type(value, ty):
            return as_words(data.from_address(cling.instance_address(value)).raw + padding)
        given = _given(ty, value)
        if isinstance(given, Resident):
            return as_words(given.segments.linked[given.image.offset_of(0) :][: ty.cls.size].tobytes() + padding)
        return as_words(data.from_address(given.address).raw + padding)

    return words


def _needs_only_words(program: Program, instances: Sequence[InstanceType]) -> bool:
    placement = program.placement
    may_overlap = placement.changed and len(instances) > 1
    are_small = all(values.is_plain(ty) and arguments.word_count(ty.cls.size) for ty in instances)
    return are_small and not (program.has_duties or placement.in_place or may_overlap)


def prepare(kernel: Any) -> None:
    every_part = [part for ty in kernel.argument_types for part in parts(ty)]
    instances = [ty for ty in every_part if isinstance(ty, InstanceType)]
    flatteners: dict[types.Type, Callable[[Any], Sequence[int]]] = {
        ty: lambda _: [0] for ty in every_part if isinstance(ty, EntityType)
    }
    programs = link.programs(kernel.library).values()
    # A grid-wide barrier finds its workspace in these registers, which only a cooperative launch sets.
    if any("%envreg" in text for program in programs for text in program.ptx):
        kernel.cooperative = True
    if not programs:  # It uses no C++, so it does not look at its instances.
        flatteners |= {ty: _unused(ty) for ty in instances}
    elif all(_needs_only_words(program, instances) for program in programs):
        flatteners |= {ty: _words_of(ty) for ty in instances}
    else:
        launcher = _Launcher(kernel)
        flatteners |= dict.fromkeys(instances, launcher.next_parameters)
        kernel.launch = launcher.launch
    if flatteners:
        private.take_arguments(kernel, flatteners)


def _unused(ty: InstanceType) -> Callable[[Any], Sequence[int]]:
    return lambda _: [0] * (arguments.word_count(ty.cls.size) + 1)
