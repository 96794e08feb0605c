"""Applies an exported ufunc to whole arrays of NumPy, CuPy, PyTorch or Numba. `cppyy_cuda.export` copied this file
here.

It broadcasts the arguments, makes the results in the library of the first array that is on the GPU, and launches a
kernel with a thread for each element, in that library's current stream. Numba compiles one for each rank that is used.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

Overload = dict[str, Any]  # An entry of the manifest's "functions".

_BLOCK = 256
_kernels: dict[tuple[object, ...], Any] = {}


class _DeviceArray(Protocol):
    """What this module uses of a device array, which may be of either back end."""

    ndim: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    gpu_data: object


class _Stream(Protocol):
    """What this module uses of a stream, likewise."""

    handle: object

    def synchronize(self) -> None: ...


class _Backend(Protocol):
    """What this module uses of the loader's `_PackageBackend`."""

    cuda: ModuleType
    types: ModuleType
    errors: ModuleType
    numpy: ModuleType

    def best(self, name: str, overloads: list[Overload], arguments: tuple[object, ...]) -> Overload: ...
    def call_of(self, overload: Overload, addresses: list[str], scope: dict[str, Any]) -> str: ...


def _library(value: object) -> str:
    """Names the library of an array on the GPU. For any other value it gives ""."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        if (
            value.requires_grad
            and torch.is_grad_enabled()
            or torch.autograd.forward_ad.unpack_dual(value).tangent is not None
        ):
            raise RuntimeError("an exported function has no gradient. Detach the tensor first.")
        return "torch" if value.is_cuda else ""
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return "cupy"
    return "numba" if hasattr(value, "__cuda_array_interface__") else ""


def _stream(cuda: ModuleType, library: str, array: Any) -> _Stream:
    if library in ("torch", "cupy"):
        module = sys.modules[library].cuda
        handle = (
            module.current_stream(array.device).cuda_stream if library == "torch" else module.get_current_stream().ptr
        )
    else:
        handle = array.__cuda_array_interface__.get("stream") if library else 0
    return cuda.external_stream(handle) if handle and handle != 1 else cuda.default_stream()


def _on_the_host(value: object) -> np.ndarray:
    if np.ma.isMaskedArray(value) or hasattr(value, "dims") or hasattr(value, "iloc"):
        raise TypeError(f"an exported function would lose the labels or the mask of a {type(value).__name__}")
    return np.asarray(value)


def _offsets(dtype: np.dtype, start: int = 0) -> Iterator[int]:
    """Gives where each number of an element is."""
    if dtype.subdtype:
        for at in range(math.prod(dtype.shape)):
            yield from _offsets(dtype.base, start + at * dtype.base.itemsize)
    elif dtype.names and dtype.fields:
        for name in dtype.names:
            yield from _offsets(dtype[name], start + dtype.fields[name][1])
    else:
        yield start


def _kernel(backend: _Backend, overload: Overload, results: Sequence[np.dtype], rank: int) -> Any:
    """The kernel takes the count, each argument broadcast, and each result as a flat array or as its address."""
    if (key := (overload["symbol"], rank)) not in _kernels:
        scope, count = {"cuda": backend.cuda}, len(overload["parameters"])
        lines = ["i0 = number = cuda.grid(1)", "if number >= count: return"]
        lines += [f"i{axis} = i0 % x0.shape[{axis}]; i0 //= x0.shape[{axis}]" for axis in range(rank - 1, 0, -1)]
        lines += [f"a{at} = x{at}[{', '.join(f'i{axis}' for axis in range(rank))}]" for at in range(count)]
        addresses = [
            f"y{at} + number * {each.itemsize} + {offset}"
            for at, each in enumerate(results)
            for offset in _offsets(each)
        ]
        call = backend.call_of(overload, [] if overload["is_returned"] else addresses, scope)
        lines.append(f"y0[number] = {call}" if overload["is_returned"] else call)
        names = ["count", *(f"x{at}" for at in range(count)), *(f"y{at}" for at in range(len(results)))]
        exec("\n    ".join([f"def elementwise({', '.join(names)}):", *lines]), scope)
        _kernels[key] = backend.cuda.jit(scope["elementwise"])
    return _kernels[key]


def _outer_shape(
    name: str, array: np.ndarray | _DeviceArray, core: Sequence[str], lengths: dict[str, int]
) -> tuple[int, ...]:
    count = array.ndim - len(core)
    wanted = [
        lengths.setdefault(each, int(each) if each.isdigit() else n)
        for each, n in zip(core, array.shape[count:], strict=False)
    ]
    if count < 0 or tuple(wanted) != array.shape[count:]:
        raise ValueError(f"{name} takes rows of the shape ({', '.join(core)}), and was given an array of {array.shape}")
    return array.shape[:count]


def _viewed(cuda: ModuleType, array: _DeviceArray, shape: tuple[int, ...], strides: Sequence[int]) -> _DeviceArray:
    return cuda.devicearray.DeviceNDArray(shape, tuple(strides), array.dtype, gpu_data=array.gpu_data)


def _broadcast(
    cuda: ModuleType, name: str, array: _DeviceArray, shape: tuple[int, ...], core_rank: int
) -> _DeviceArray:
    count = array.ndim - core_rank
    core = array.shape[count:]
    steps = [0 if length == 1 else step for length, step in zip(array.shape[:count], array.strides, strict=False)]
    dense = [array.dtype.itemsize * math.prod(core[axis + 1 :]) for axis in range(core_rank)]
    if any(
        length > 1 and step != wanted for length, step, wanted in zip(core, array.strides[count:], dense, strict=True)
    ):
        raise ValueError(f"{name} needs contiguous rows on the GPU. Pass a contiguous copy.")
    return _viewed(cuda, array, (*shape, *core), [*[0] * (len(shape) - count), *steps, *dense])


def _empty(cuda: ModuleType, library: str, like: Any, shape: tuple[int, ...], dtype: np.dtype, stream: _Stream) -> Any:
    shape, dtype = (*shape, *dtype.shape), dtype.base
    if library == "torch":
        if dtype.names:
            raise TypeError("a tensor cannot hold a struct. Pass arrays of CuPy or NumPy.")
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    return (
        sys.modules["cupy"].empty(shape, dtype)
        if library == "cupy"
        else cuda.device_array(shape or 1, dtype, stream=stream)
    )


def apply(
    backend: _Backend,
    name: str,
    overloads: list[Overload],
    arguments: Sequence[Any],
    dtype_of: Callable[[object], np.dtype],
) -> object:
    """Gives the result, or a tuple of them. Raises `TypeError` or `ValueError` for arguments that fit no overload."""
    cuda = backend.cuda
    if not cuda.is_available():
        raise RuntimeError(f"{name} needs a GPU, and none is available")
    libraries = [_library(each) for each in arguments]
    library, like = next(((each, array) for each, array in zip(libraries, arguments, strict=True) if each), ("", None))
    devices = {
        each.device.index if kind == "torch" else each.device.id
        for kind, each in zip(libraries, arguments, strict=True)
        if kind in ("torch", "cupy")
    }
    if len(devices) > 1:
        raise ValueError(f"the arrays of {name} are on different devices")
    with cuda.gpus[devices.pop() if devices else cuda.get_current_device().id]:
        stream, arrays = _stream(cuda, library, like), []
        others = [_stream(cuda, kind, each) for kind, each in zip(libraries, arguments, strict=True) if kind]
        others = [other for other in others if other.handle != stream.handle]
        for other in others:
            other.synchronize()
        for kind, each in zip(libraries, arguments, strict=True):
            each = each.detach().resolve_conj().resolve_neg() if hasattr(each, "resolve_neg") else each
            arrays.append(
                each
                if cuda.devicearray.is_cuda_ndarray(each)
                else cuda.as_cuda_array(each, sync=False)
                if kind
                else _on_the_host(each)
            )
        outputs = _launch(
            backend,
            name,
            overloads,
            arrays,
            dtype_of,
            stream,
            lambda shape, dtype: _empty(cuda, library, like, shape, dtype, stream),
        )
        if others or not all(libraries):  # Their memory must outlast the kernel.
            stream.synchronize()
        answers = [each if library else each.copy_to_host().reshape(shape)[()] for each, shape in outputs]
    return answers[0] if len(answers) == 1 else tuple(answers)


def _launch(
    backend: _Backend,
    name: str,
    overloads: list[Overload],
    arrays: list[np.ndarray | _DeviceArray],
    dtype_of: Callable[[object], np.dtype],
    stream: _Stream,
    empty: Callable[..., Any],
) -> list[tuple[Any, tuple[int, ...]]]:
    cuda, cores, lengths = backend.cuda, overloads[0]["cores"], dict[str, int]()
    if len(arrays) != len(cores):
        raise TypeError(f"{name} takes {len(cores)} arguments, and was given {len(arrays)}")
    elements = [backend.numpy.from_dtype(each.dtype.newbyteorder("=")) for each in arrays]
    given = tuple(
        backend.types.Array(ty, len(core), "C") if core else ty for ty, core in zip(elements, cores, strict=True)
    )
    try:
        overload = backend.best(name, overloads, given)
    except backend.errors.TypingError as error:
        raise TypeError(str(error)) from None
    shape = np.broadcast_shapes(
        *(_outer_shape(name, each, core, lengths) for each, core in zip(arrays, cores, strict=True))
    )
    results, count = [dtype_of(each) for each in overload["results"]], math.prod(shape)
    outputs, passed = [empty(shape, each) for each in results], []
    for array, core, parameter in zip(arrays, cores, overload["parameters"], strict=True) if count else ():
        wanted = dtype_of(parameter["dtype"])
        if wanted.kind in "iu" and not np.can_cast(array.dtype, wanted):
            if not isinstance(array, np.ndarray) or (array.astype(wanted) != array).any():
                raise ValueError(f"{name} takes {wanted}, which cannot hold the integers of an array of {array.dtype}")
        if isinstance(array, np.ndarray):
            flat = cuda.to_device(dense := np.ascontiguousarray(array, wanted).reshape(-1), stream=stream)
            array = _viewed(cuda, flat, array.shape, dense.reshape(array.shape).strides)
        passed.append(_broadcast(cuda, name, array, shape or (1,), len(core)))
    if count:
        addresses = [each.__cuda_array_interface__["data"][0] for each in outputs]
        if overload["is_returned"]:
            addresses = [_viewed(cuda, cuda.as_cuda_array(outputs[0], sync=False), (count,), (results[0].itemsize,))]
        blocks = max(-(-count // _BLOCK), 128)  # Numba warns of fewer.
        _kernel(backend, overload, results, len(shape) or 1)[blocks, _BLOCK, stream](count, *passed, *addresses)
    return [(output, (*shape, *each.shape)) for output, each in zip(outputs, results, strict=True)]
