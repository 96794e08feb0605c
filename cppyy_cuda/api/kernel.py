"""`kernel`: launches a `__global__` function.

A C++ function comes in, and a launcher goes out. The function is compiled as a device function, and what is launched
is a kernel of Numba's that does nothing but call it, so its arguments are typed as those of any other kernel are. That
kernel gets the function's launch bounds and cluster. A launch with only device arrays, numbers and instances skips
Numba, unless the kernel is cooperative or has `debug`, and one like an earlier launch skips the typing too.
"""

import functools
import math
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, types

from cppyy_cuda.api import arguments, public
from cppyy_cuda.arrays import libraries, outlining
from cppyy_cuda.arrays.libraries import ArrayLibrary
from cppyy_cuda.arrays.views import HOST, View
from cppyy_cuda.errors import as_public
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.numba_cuda import kernels
from cppyy_cuda.jit.backends.protocols import NumbaKernel
from cppyy_cuda.jit.kernel import direct, global_heads
from cppyy_cuda.jit.kernel.direct import DirectLaunch
from cppyy_cuda.jit.need_markers import NeedMarker
from cppyy_cuda.launch import context, driver, streams
from cppyy_cuda.link.needs import Launched
from cppyy_cuda.reflect import proxies
from cppyy_cuda.reflect.entities import Function
from cppyy_cuda.reflect.journal import journal
from cppyy_cuda.reflect.session import session

_SHARED_WITHOUT_ASKING = 48 << 10
_MOST_KEPT = 1024


class _Repeat(NamedTuple):
    """How to launch again for arguments with the same outline.

    `parameters` has gaps at `places`, for the arguments' values. The stream is that of the array at `leader`, if any.
    """

    launch: DirectLaunch
    parameters: list[Any]
    places: list[int]
    instances: list[int]
    leader: int | None
    library: ArrayLibrary


def _extents(lengths: Any, what: str) -> tuple[int, ...]:
    given = tuple(lengths) if isinstance(lengths, tuple | list) else (lengths,)
    if not 1 <= len(given) <= 3 or not all(
        isinstance(length, int | np.integer) and 0 < length < 1 << 31 for length in given
    ):
        raise ValueError(f"the {what} must be one to three positive integers, not {lengths!r}")
    return (*map(int, given), 1, 1)[:3]


def _is_on_a_device(value: object) -> bool:
    return bool(libraries.of_class(type(value)) or libraries.of(value) is not libraries.NUMPY) and not isinstance(
        value, np.ndarray
    )


def _as_numbas(array: View) -> object:
    start, end = array.span
    return kernels.array_at(array.address, end - start, array.owner, array.shape, array.strides, array.dtype)


def _words(array: View) -> list[int]:
    """Gives the parameters in which a kernel takes an array."""
    return [0, 0, math.prod(array.shape), array.dtype.itemsize, array.address, *array.shape, *array.strides]


class GlobalKernel:
    """Launches a `__global__` function."""

    def __init__(self, function: Function, options: tuple[tuple[str, Any], ...]) -> None:
        self._function, self._options, self._attributes = function, dict(options), global_heads.attributes_of(function)
        if self._attributes.cluster and self._options.get("link"):
            raise TypeError(f"{function.name} has __cluster_dims__, which a kernel with link= cannot be given")
        self._lock = threading.RLock()
        self._kernels: dict[Hashable, tuple[NumbaKernel, DirectLaunch | None]] = {}
        self._repeats: dict[Hashable, _Repeat] = {}
        self._shared: dict[int, int] = {}  # The kernel of each handle may have so much dynamic shared memory.

    def __repr__(self) -> str:
        return f"<the kernel {self._function.name}>"

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError("a launch takes [grid, block], and may add a stream and bytes of dynamic shared memory")
        grid, block, stream, shared = (*configuration, 0, 0)[:4]
        if type(grid) is type(block) is type(shared) is int and 0 < grid < 1 << 31 and 0 < block <= 1024:
            return functools.partial(self._launch, (grid, 1, 1, block, 1, 1, shared), stream)
        return functools.partial(
            self._launch, (*_extents(grid, "grid"), *_extents(block, "block"), operator.index(shared)), stream
        )

    def _launch(self, extents: tuple[int, ...], stream: object, *given: object) -> None:
        try:
            found = outlining.outline(given, extents[3:])
            repeat = found and self._repeats.get(found[0])
            if not (found and repeat and repeat.launch.context.is_current):
                return self._launch_anew(extents, streams.handle_of(stream), given, found and found[0])
            own = None if repeat.leader is None else repeat.library.stream(given[repeat.leader])
            if (handle := None if stream == 0 else streams.handle_of(stream)) is not None and own not in (
                None,
                handle,
            ):
                return self._launch_anew(extents, handle, given, None)
            parameters = repeat.parameters.copy()
            for place, value in zip(repeat.places, found[1]):  # noqa: B905
                parameters[place] = value
            if repeat.launch.is_bare:
                return repeat.launch.start(extents, handle or own or 0, parameters)
            repeat.launch(extents, handle or own or 0, parameters, repeat.instances, waits=False)
        except Exception as error:
            if (shown := as_public(error)) is error:
                raise
            raise shown from None

    def _launch_anew(
        self, extents: tuple[int, ...], stream: int | None, given: Sequence[object], key: Hashable
    ) -> None:
        if not cuda.is_available():
            raise RuntimeError(f"{self._function.name} needs a GPU, and none is available")
        owners = {at: libraries.of(each) for at, each in enumerate(given) if _is_on_a_device(each)}
        arrays = {at: library.view(given[at]) for at, library in owners.items()}
        if on_host := [at for at, array in arrays.items() if array.device == HOST]:
            raise TypeError(f"argument {on_host[0] + 1} of {self._function.name} is on the CPU. Move it to the GPU.")
        streams = [library.stream(given[at]) for at, library in owners.items()]
        chosen = stream if stream is not None else next((each for each in streams if each is not None), 0)
        with libraries.working_on(libraries.common_device(list(arrays.values())), chosen, streams):
            signature = tuple(
                outlining.array_type(arrays[at]) if at in arrays else kernels.type_of(each)
                for at, each in enumerate(given)
            )
            kernel, launch = self._compiled(signature, math.prod(extents[3:6]))
            self._allow_shared(kernel, extents[6])
            if not launch or any(isinstance(ty, types.Array) and at not in arrays for at, ty in enumerate(signature)):
                passed = [_as_numbas(arrays[at]) if at in arrays else each for at, each in enumerate(given)]
                return kernels.launch(kernel, passed, extents, chosen)
            parameters, places = list[Any](), []
            for at, each in enumerate(given):
                places.append(len(parameters) + direct.ADDRESS_WORD * (at in arrays))
                parameters += _words(arrays[at]) if at in arrays else [each]
            instances = [
                place for place, ty in zip(places, signature, strict=True) if isinstance(ty, ours.InstanceType)
            ]
            launch(extents, chosen, parameters, instances, waits=False)
        if key and len(set(owners.values())) <= 1 and len(set(streams)) <= 1:
            if len(self._repeats) >= _MOST_KEPT:
                self._repeats.clear()
            blanks = [None if place in places else each for place, each in enumerate(parameters)]
            leader = next(iter(owners), None)
            self._repeats[key] = _Repeat(
                launch, blanks, places, instances, leader, next(iter(owners.values()), libraries.NUMPY)
            )

    def _compiled(self, signature: tuple[types.Type, ...], threads: int) -> tuple[NumbaKernel, DirectLaunch | None]:
        # Bounds that cannot be worked out must at least let this block run.
        bounds = threads if self._attributes.bounds is None else self._attributes.bounds or None
        with self._lock:
            if (key := (signature, bounds, context.current())) not in self._kernels:
                caller = arguments.forwarder(self._function, len(signature), returns=False)
                need = Launched(self._function.unqualified, self._attributes.cluster)
                kernel = direct.compiled(
                    caller, signature, {"launch_bounds": bounds, **self._options}, need, [NeedMarker(need)]
                )
                is_direct = (
                    all(map(direct.can_pass, signature)) and not kernel.cooperative and not self._options.get("debug")
                )
                self._kernels[key] = kernel, DirectLaunch(kernel) if is_direct else None
        return self._kernels[key]

    def _allow_shared(self, kernel: NumbaKernel, size: int) -> None:
        """CUDA wants to be asked for more than 48 KiB, of which the kernel's own variables take a part."""
        handle = kernels.handle_of(kernel)
        with self._lock:
            if size > self._shared.get(handle, 0) and size + kernel.shared_mem_per_block > _SHARED_WITHOUT_ASKING:
                if not driver.allow_shared_memory(handle, size):
                    raise ValueError(
                        f"this GPU cannot give a block of {self._function.name} {size} bytes of dynamic shared memory"
                    )
                self._shared[handle] = size


_kernels = functools.lru_cache(maxsize=256)(lambda function, options, generation: GlobalKernel(function, options))


@public
def kernel(f: object, **jit_options: object) -> GlobalKernel:
    """Returns what launches a `__global__` function or template, as in `kernel(f)[grid, block, stream, shared](...)`.

    `f` comes from `cppyy.gbl`, and may have been defined by `cppdef`, `cudadef` or an added `.cu` file. The stream may
    be Numba's, CuPy's or PyTorch's. With none, or 0, it is the current one of the first array's library. `jit_options`
    are those of `cuda.jit`.

    Raises `TypeError` if `f` is no `__global__` function. A launch raises `ValueError` for a wrong configuration,
    `RuntimeError` if there is no GPU, and what compiling a kernel does.
    """
    if not (function := (arguments.function_or_method if proxies.object_of(f) is None else arguments.cpp_function)(f)):
        raise TypeError(f"kernel takes a __global__ function of C++, not {f!r}")
    options = arguments.kernel_options(jit_options, "kernel")
    return _kernels(function, options, (journal.redefinitions(function.name), session.cuda_edition))
