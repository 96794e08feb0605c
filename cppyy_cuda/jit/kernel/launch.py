"""Launches of kernels that have C++ arguments, globals or failures to report. Other kernels are left alone."""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from cuda.core import LaunchConfig, launch
from numba import cuda

from cppyy_cuda.jit import private, values
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.types import EntityType, InstanceType, parts
from cppyy_cuda.launch import runtime
from cppyy_cuda.launch.runtime import Loaded
from cppyy_cuda.marshal.image import Image
from cppyy_cuda.reflect import cling


class _Launcher:
    def __init__(self, kernel: Any) -> None:
        self.library, self.stock_launch = kernel.library, kernel.launch
        self.loaded: dict[int, Loaded] = {}
        self.current = threading.local()

    def _load(self) -> Loaded:
        function = self.library.get_cufunc()
        if id(function) not in self.loaded:
            module, device = function.module, cuda.current_context().device
            program = next(
                p for cc, p in link.programs(self.library).items() if cc[:2] == tuple(device.compute_capability)
            )

            def run(name: str, blocks: int, address: int) -> None:
                stream = private.core_stream(0)
                launch(stream, LaunchConfig(grid=blocks, block=1), module.get_function(name).kernel, address)
                cuda.synchronize()

            self.loaded[id(function)] = Loaded(program, lambda name: private.locate_global(module, name), run)
        return self.loaded[id(function)]

    def launch(self, args: Any, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0) -> None:
        loaded = self._load()
        loaded.update_globals()
        with ExitStack() as afterwards:
            self.current.launch = loaded, int(getattr(stream, "handle", stream)), afterwards
            try:
                self.stock_launch(args, griddim, blockdim, stream, sharedmem)
                loaded.fetch_device_variables()
            finally:
                if loaded.program.reports_failure:
                    loaded.raise_failure()

    def flattener(self, ty: InstanceType | EntityType) -> Callable[[Any], Sequence[Any]]:
        if isinstance(ty, EntityType):
            return lambda _: [0]
        if not _is_just_words(ty):
            return functools.partial(self._flatten, ty)
        data, padding = ctypes.c_char * ty.cls.size, bytes(-ty.cls.size % 8)
        as_words = struct.Struct(f"{values.word_count(ty)}q").unpack

        def quickly(value: Any) -> Sequence[Any]:
            if values.has_type(value, ty):
                return as_words(data.from_address(cling.instance_address(value)).raw + padding)
            return self._flatten(ty, value)

        return quickly

    def _flatten(self, ty: InstanceType, value: Any) -> Sequence[Any]:
        given: Image | runtime.Resident
        if isinstance(value, values.DeviceCopy):
            cls, image, given = value._numba_type_.cls, value._resident.image, value._resident
        else:
            cls, image = values.image_of(value)
            given = image
        if cls != ty.cls or not ty.schema.covers(image.schema):
            raise TypeError(f"the kernel was specialised for another kind of {ty.cls.name} than this {cls.name}")
        loaded, stream, afterwards = getattr(self.current, "launch", None) or (self._load(), 0, ExitStack())
        return loaded.words(given, stream, afterwards)


def _is_just_words(ty: InstanceType) -> bool:
    return values.is_plain(ty) and ty.cls.size <= runtime.MOST_BYTES_AS_WORDS


def _prepare(kernel: Any) -> None:
    arguments = [part for ty in kernel.argument_types for part in parts(ty)]
    programs = link.programs(kernel.library).values()
    special = [ty for ty in arguments if isinstance(ty, InstanceType | EntityType)]
    has_duties = any(program.has_duties for program in programs)
    if special or has_duties:
        launcher = _Launcher(kernel)
        if special:
            private.take_arguments(kernel, {ty: launcher.flattener(ty) for ty in special})
        if has_duties or any(isinstance(ty, InstanceType) and not _is_just_words(ty) for ty in special):
            kernel.launch = launcher.launch


def to_device(obj: Any) -> values.DeviceCopy:
    """Copy a C++ instance, and the memory that it owns, to the device once. Later changes to `obj` do not reach it."""
    if not isinstance(obj, cling.Instance):
        raise TypeError(f"to_device takes an instance of a C++ class, not {type(obj).__name__}")
    cuda.current_context()
    return values.DeviceCopy(obj)


def register() -> None:
    private.on_bind(_prepare)
