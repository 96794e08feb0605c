"""Connects Numba's launch of a compiled kernel with launch/, which gives the kernel its C++ state.

`prepare` looks at each kernel once, and takes the cheapest of three ways. A kernel with no state that cannot stop keeps
Numba's own launch, and at most has its instances flattened into parameters. One that can also stop is wrapped, to
choose at each launch whether a stop raises or traps. Any other goes through `Loaded.launch`, which sends its variables
and the object graphs of its instances.
"""

import ctypes
import math
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numba import cuda, types

from cppyy_cuda import settings
from cppyy_cuda.jit import values
from cppyy_cuda.jit.backends.numba_cuda import caching, contiguity, kernels
from cppyy_cuda.jit.backends.protocols import ComputeCapability
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.types import EntityType, InstanceType, parts
from cppyy_cuda.launch import arguments, driver
from cppyy_cuda.launch.host_arrays import HostArray, ViewedArray
from cppyy_cuda.launch.host_ranges import NeedsAddressChecks
from cppyy_cuda.launch.resident import Resident
from cppyy_cuda.launch.runtime import Given, Loaded
from cppyy_cuda.link.program import Program
from cppyy_cuda.marshal.per_thread import PerThread, unwrapped
from cppyy_cuda.marshal.walker import Root
from cppyy_cuda.nvrtc import symbols
from cppyy_cuda.reflect import proxies

if TYPE_CHECKING:
    from cuda.core import Stream
    from numba.cuda.cudadrv.driver import Module
    from numba.cuda.dispatcher import _Kernel

_Flattener = Callable[[object], Sequence[int]]  # It gives the kernel parameters of one argument.
_Dimensions = tuple[int, int, int]
_LAUNCHER = "cppyy_cuda_launcher"
_MAY_HOLD_HOST_ARRAYS = (np.ndarray, np.void, tuple, cuda.Out, cuda.InOut)


def prepare(kernel: "_Kernel") -> None:
    """Changes how a newly compiled kernel is launched, as far as its C++ needs that."""
    every_part = [part for ty in kernel.argument_types for part in parts(ty)]
    instances = [ty for ty in every_part if isinstance(ty, InstanceType)]
    flatteners: dict[types.Type, _Flattener] = {ty: lambda _: [0] for ty in every_part if isinstance(ty, EntityType)}
    programs = link.programs(kernel.library).values()
    # A grid-wide barrier finds its workspace in these registers, which only a cooperative launch sets.
    if any("%envreg" in text for program in programs for text in program.ptx):
        kernel.cooperative = True
    if not programs:  # It uses no C++, so it does not look at its instances.
        flatteners |= {ty: zeros_for(ty) for ty in instances}
    elif all(needs_only_words(program, instances) for program in programs):
        flatteners |= {ty: words_of(ty) for ty in instances}
        if any(program.reports_failure for program in programs):
            kernels.take_launches(kernel, launcher_of(kernel).launch_without_state)
    else:
        launcher = launcher_of(kernel)
        flatteners |= dict.fromkeys(instances, launcher.next_parameters)
        kernels.take_launches(kernel, launcher.launch)
    if flatteners:
        kernels.take_arguments(kernel, flatteners)
    if programs:
        contiguity.check_at_launch(kernel, every_part)
        kernels.skip_device_search(kernel, driver.current_context)


class Launcher:
    """Takes the place of a kernel's `launch` method, and calls that in turn. It keeps a `Loaded` for each device."""

    def __init__(self, kernel: "_Kernel") -> None:
        self._library, self._argument_types = kernel.library, kernel.argument_types
        self._kernel, self._numbas_launch = kernel, kernel.launch
        self._checked: dict[ComputeCapability, _Kernel] = {}
        self._always_raises = settings.current.on_throw == "raise" or bool(kernel.debug)
        self._loaded: dict[int, Loaded] = {}
        self._last: Loaded | None = None
        self._loading = threading.Lock()
        self._current = threading.local()  # This has the parameters of the launch that a thread is starting.

    def load(self) -> Loaded:
        """Gives the program as it is loaded in the current context."""
        # Numba's own search for the current device is slow, so it is not done twice.
        if (last := self._last) and last.context.is_current:
            return last
        function = self._library.get_cufunc()
        with self._loading:
            if id(function) not in self._loaded:
                self._loaded[id(function)] = self._load_from(function.module)
            loaded = self._last = self._loaded[id(function)]
        return loaded

    def checked_build(self, shared_bytes: int) -> "_Kernel":
        """Gives the kernel to launch after `NeedsAddressChecks`, with this much dynamic shared memory."""
        with caching.compiler_lock:
            if (cc := self._current_capability()) not in self._checked:
                self._checked[cc] = link.checked_build(self._kernel, cc)
        if shared_bytes:
            driver.allow_shared_memory(kernels.handle_of(self._checked[cc]), shared_bytes)
        return self._checked[cc]

    def _current_capability(self) -> ComputeCapability:
        capability = tuple(cuda.current_context().device.compute_capability)
        return next(cc for cc in link.programs(self._library) if cc[:2] == capability)

    def _load_from(self, module: "Module") -> Loaded:
        program = link.programs(self._library)[self._current_capability()]

        def run(name: str, blocks: int, stream: int, address: int) -> None:
            driver.launch_single_threads(module.get_function(name).kernel, blocks, stream, address)

        def locate(name: str) -> tuple[int, int]:
            return kernels.locate_global(module, name)

        cubin = bytes(self._library.get_cubin().code) if program.stack else b""
        return Loaded(
            program, symbols.base_name(self._kernel.entry_name), locate, run, cubin, always_raises=self._always_raises
        )

    def launch(
        self,
        args: Sequence[object],
        griddim: _Dimensions,
        blockdim: _Dimensions,
        stream: "Stream | int" = 0,
        sharedmem: int = 0,
    ) -> None:
        def start(parameters: list[list[int]], viewed: Sequence[ViewedArray]) -> None:
            self._current.parameters = iter(parameters)
            views = {id(each.array): cuda.as_cuda_array(each, sync=False) for each in viewed}
            self._numbas_launch(_replaced(args, views) if views else args, griddim, blockdim, stream, sharedmem)

        loaded, handle = self.load(), kernels.stream_handle(stream)
        waits = loaded.program.reports_failure and _is_copied_back(args, handle)
        given = list(_instances(self._argument_types, args))
        threads = math.prod(griddim) * math.prod(blockdim)
        with suppress(NeedsAddressChecks):
            return loaded.launch(
                given, list(host_arrays_among(args)), handle, start, threads=threads, waits_anyway=waits
            )
        self.checked_build(sharedmem).launch(args, griddim, blockdim, stream, sharedmem)

    def launch_without_state(
        self,
        args: Sequence[object],
        griddim: _Dimensions,
        blockdim: _Dimensions,
        stream: "Stream | int" = 0,
        sharedmem: int = 0,
    ) -> None:
        def start() -> None:
            self._numbas_launch(args, griddim, blockdim, stream, sharedmem)

        handle = kernels.stream_handle(stream)
        self.load().launch_without_state(handle, start, waits_anyway=_is_copied_back(args, handle))

    def next_parameters(self, value: object) -> Sequence[int]:
        """Is the flattener of every instance. Numba asks for them in order, inside `start`."""
        return next(self._current.parameters)


def launcher_of(kernel: "_Kernel") -> Launcher:
    """Gives a kernel's one launcher, which knows what each of its modules has been sent."""
    return vars(kernel).get(_LAUNCHER) or vars(kernel).setdefault(_LAUNCHER, Launcher(kernel))


def _is_copied_back(args: Sequence[object], stream: int) -> bool:
    """Says whether Numba waits for the kernel, to copy one of these arguments back to the host."""
    for value in args:
        if not isinstance(value, _MAY_HOLD_HOST_ARRAYS):
            continue
        if isinstance(value, np.ndarray | np.void):
            # A mapped or managed array is not copied, and a stream's copy to pinned memory is asynchronous.
            is_on_host = not hasattr(value, "__cuda_array_interface__")
            if is_on_host and not (stream and driver.is_pinned(value.__array_interface__["data"][0])):
                return True
        elif _is_copied_back(value if isinstance(value, tuple) else [value.value], stream):
            return True
    return False


def _unwrapped(argument: object) -> object:
    return argument.value if isinstance(argument, cuda.In | cuda.Out | cuda.InOut) else argument


def host_arrays_among(args: Sequence[object]) -> Iterator[HostArray]:
    """Gives the arrays among the arguments that Numba would copy to the device, with those inside tuples."""
    for argument, value in zip(args, map(_unwrapped, args), strict=True):
        if isinstance(value, np.ndarray) and not hasattr(value, "__cuda_array_interface__"):
            yield HostArray(value, is_read_back=not isinstance(argument, cuda.In))
        elif isinstance(value, tuple):
            yield from host_arrays_among(value)


def _replaced(args: Sequence[object], by_identity: Mapping[int, object]) -> tuple[object, ...]:
    return tuple(
        _replaced(v, by_identity) if isinstance(v, tuple) else by_identity.get(id(_unwrapped(v)), v) for v in args
    )


def as_given(ty: InstanceType, value: object) -> Given:
    """Gives an instance as launch/ takes it. The type is checked, as Numba does not for a specialised kernel."""
    given: Given
    if isinstance(value, values.DeviceCopy):
        cls, is_writable, given = value._numba_type_.cls, value._numba_type_.is_writable, value._resident
    else:
        (cls, given), is_writable = values.root_of(unwrapped(value)), False
    is_a_part = ty.schema.is_whole and isinstance(given, Root) and not given.is_whole
    if (cls, is_writable, isinstance(value, PerThread)) != (
        ty.cls,
        ty.is_writable,
        ty.schema.is_per_thread,
    ) or is_a_part:
        raise TypeError(f"the kernel was specialised for another kind of {ty.cls.name} than this {cls.name}")
    return given


def _instances(tys: Sequence[types.Type], args: Sequence[object]) -> Iterator[Given]:
    """Gives the instances among the arguments, with those inside tuples, in the order of their parameters."""
    for ty, value in zip(tys, args, strict=True):
        if isinstance(ty, InstanceType):
            yield as_given(ty, value)
        elif isinstance(ty, types.BaseTuple) and isinstance(value, Sequence):
            yield from _instances(ty.types, value)


def needs_only_words(program: Program, instances: Sequence[InstanceType]) -> bool:
    """Says whether the bytes of the instances, passed as parameters, are all that a launch has to send."""
    placement = program.placement
    may_overlap = placement.changed and len(instances) > 1
    are_small = all(values.is_plain(ty) and arguments.word_count(ty.cls.size) for ty in instances)
    return are_small and not (program.has_duties or placement.in_place or program.effects.strays or may_overlap)


def words_of(ty: InstanceType) -> _Flattener:
    """Gives the quickest flattener for a small instance with no pointers."""
    data, padding = ctypes.c_char * ty.cls.size, bytes(-ty.cls.size % 8 + 8)
    as_words = struct.Struct(f"{arguments.word_count(ty.cls.size) + 1}q").unpack

    def words(value: object) -> Sequence[int]:
        if values.plain_type_of(value) is ty:
            return as_words(data.from_address(proxies.instance_address(value)).raw + padding)
        given = as_given(ty, value)
        if isinstance(given, Resident):
            return as_words(given.segments.linked[given.image.offset_of(0) :][: ty.cls.size].tobytes() + padding)
        return as_words(data.from_address(given.address).raw + padding)

    return words


def zeros_for(ty: InstanceType) -> _Flattener:
    """Gives the flattener for an instance that the kernel does not look at."""
    return lambda _: [0] * (arguments.word_count(ty.cls.size) + 1)
