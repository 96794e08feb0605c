"""Launches and caches the kernels of numba-cuda-mlir that use C++, and compiles one with no GPU.

Such a kernel has numba-cuda's parameters and code library (see entries.py), so the launch of numba-cuda takes it, with
all that jit/kernel/launch.py adds. numba-cuda-mlir's dispatcher still chooses and compiles the overload. Its own
launcher is never given that cubin, and a kernel with no C++ goes through it as before.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numba_cuda_mlir
from numba import cuda, types
from numba_cuda_mlir import caching as mlir_caching
from numba_cuda_mlir import cuda as mlir_cuda
from numba_cuda_mlir import descriptor, mlir_optimization
from numba_cuda_mlir.numba_cuda import args as mlir_args
from numba_cuda_mlir.numba_cuda.core import sigutils
from numba_cuda_mlir.numba_cuda.core.compiler_lock import global_compiler_lock
from numba_cuda_mlir.numba_cuda.cudadrv import devices
from numba_cuda_mlir.numba_cuda.typing.typeof import typeof, typeof_impl

from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit import references, values
from cppyy_cuda.jit.backends.numba_cuda import caching, kernels, offline
from cppyy_cuda.jit.backends.numba_cuda_mlir.entries import COMPANION, KERNEL
from cppyy_cuda.jit.backends.numba_cuda_mlir.twins import inward, outward
from cppyy_cuda.jit.backends.patching import Stock, patched, wrap_method
from cppyy_cuda.jit.backends.protocols import ComputeCapability, Dispatcher, JitOptions, NumbaKernel
from cppyy_cuda.jit.kernel import cache
from cppyy_cuda.jit.kernel.launch import host_arrays_among
from cppyy_cuda.launch import driver, streams

_BOUND = "cppyy_cuda_is_bound"  # This is a key of an overload's metadata.
_MAY_USE_CPP = "cppyy_cuda_may_use_cpp"  # This is an attribute of a dispatcher.


class _UsesCpp(Exception):
    """Ends a launch by numba-cuda-mlir's own launcher, which has asked for the cubin of a kernel that uses C++."""


def _withhold_cubin(stock: Stock, function: Dispatcher, *arguments: object) -> object:
    result: Any = stock(function, *arguments)
    if any(KERNEL in each.metadata and each.metadata["cubin"] is result[0] for each in _overloads(function)):
        raise _UsesCpp
    return result


def _overloads(function: Dispatcher) -> list[Any]:
    return [*function.overloads.values(), *function.launch_config_overloads.values()]


def _holds_cpp(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_cpp, value))
    return isinstance(value, values.DeviceCopy) or references.leads_to_cpp(value)


def _positional(function: Dispatcher, given: Sequence[object]) -> Sequence[object]:
    """Returns one argument for each parameter, with the defaults filled in and those for `*args` in a tuple."""
    code = function.py_func.__code__
    if len(given) != code.co_argcount or code.co_flags & inspect.CO_VARARGS:
        (bound := inspect.signature(function.py_func).bind(*given)).apply_defaults()
        given = list(bound.arguments.values())
    return [getattr(cuda, type(v).__name__)(v.value) if isinstance(v, mlir_args.ArgHint) else v for v in given]


def _overload_for(function: Dispatcher, arguments: Sequence[object]) -> Any:
    given = tuple(typeof(value.value if isinstance(value, cuda.args.ArgHint) else value) for value in arguments)
    if function._can_compile or given in function.overloads:
        return function.overloads.get(given) or function.compile(given)
    best, _ = function._resolve_overload(given)
    if len(best) != 1:
        raise TypeError(f"the kernel has {len(best) or 'no'} signatures that fit ({', '.join(map(str, given))}) best")
    return function.overloads[best[0]]


def _has(arguments: Sequence[object], kind: type) -> bool:
    return any(_has(each, kind) if isinstance(each, tuple) else isinstance(each, kind) for each in arguments)


def _current_stream(arguments: Sequence[object]) -> object:
    """Returns the stream for a launch that names none: as for numba-cuda-mlir, that of PyTorch's or CuPy's arrays."""
    if (torch := sys.modules.get("torch")) and _has(arguments, torch.Tensor):
        return torch.cuda.current_stream()
    if (cupy := sys.modules.get("cupy")) and _has(arguments, cupy.ndarray):
        return cupy.cuda.get_current_stream()
    return None


def _launch(stock: Stock, configured: Any, *given: object) -> object:
    function = configured._dispatcher
    if not getattr(function, _MAY_USE_CPP, False):
        try:
            return stock(configured, *given)
        except Exception as error:
            # Nothing has run in either case: its launcher takes no C++ object, and never gets the cubin.
            if not isinstance(error, _UsesCpp) and not _holds_cpp(given):
                raise
        configured._callbacks.clear()  # They would copy the arrays of the launch that did not take place back.
        setattr(function, _MAY_USE_CPP, True)
    return None if _launch_with_cpp(configured, given) else stock(configured, *given)


@public_errors
def _launch_with_cpp(configured: Any, given: Sequence[object]) -> bool:
    """Launches the overload for these arguments if it uses C++, and returns whether it does."""
    arguments, shape = _positional(configured._dispatcher, given), configured._available_launch_config
    metadata = _overload_for(configured._dispatcher, arguments).metadata
    if (kernel := metadata.get(KERNEL)) is None:
        return False
    if shape["cluster"] or configured._extensions:
        raise TypeError(
            "a kernel of numba-cuda-mlir that uses C++ cannot be launched with a cluster or with extensions"
        )
    if _BOUND not in metadata:
        with caching.compiler_lock:
            if _BOUND not in metadata:  # Another thread may have been first.
                kernel.bind()
                metadata[_BOUND] = True
    stream = _current_stream(arguments) if configured._launch_stream is None else configured._launch_stream
    extents = (*shape["grid"], *shape["block"], shape["sharedmem"] or 0)
    if (handle := streams.handle_of(stream) or 0) and any(host_arrays_among(arguments)):
        # numba-cuda can copy a NumPy array only in the default stream.
        driver.order_streams(handle, 0)
        kernels.launch(kernel, arguments, extents, 0)
        driver.order_streams(0, handle)
    else:
        kernels.launch(kernel, arguments, extents, handle)
    return True


def _request(store: Any, signature: object) -> caching.CacheRequest:
    # `inline` is for device functions, and by default is a function, whose text has an address in it.
    options = sorted((name, repr(value)) for name, value in store._targetoptions.items() if name != "inline")
    identity = store._impl.locator.get_source_stamp(), options, numba_cuda_mlir.__version__
    device = tuple(devices.get_context().device.compute_capability)
    return caching.CacheRequest(store._py_func, inward(sigutils.normalize_signature(signature)[0]), (*identity, device))


@public_errors
def _load_overload(stock: Stock, store: Any, signature: object, context: object) -> object:
    with caching.compiler_lock:
        kernel = cache.load(request := _request(store, signature))
    if kernel is None:
        return None if references.names_cpp(request.function) else stock(store, signature, context)
    metadata = {KERNEL: kernel, _BOUND: True, "func_name": kernel.entry_name, "cubin": kernel.library.get_cubin().code}
    return mlir_caching.CachedCompileResult(outward(types.none)(*outward(request.argument_types)), metadata)


@public_errors
def _save_overload(stock: Stock, store: Any, signature: object, compiled: Any) -> None:
    if KERNEL in compiled.metadata:
        with caching.compiler_lock:
            cache.save(_request(store, signature), compiled.metadata[KERNEL])
    elif COMPANION not in compiled.metadata:
        stock(store, signature, compiled)


def compile_offline(
    function: Dispatcher, signature: Sequence[object], cc: ComputeCapability, options: JitOptions
) -> tuple[bytes, NumbaKernel | None, Callable[[], str]]:
    """Compiles a dispatcher's function as a kernel for `cc`, with no GPU. The signature has either library's types.

    Returns the cubin, the kernel if it uses C++, and a function that gives the PTX of one that does not.
    """
    chip = "sm_" + "".join(map(str, cc))
    fresh = mlir_cuda.jit(function.py_func, **options, annotations_as_signatures=False)
    fresh.targetoptions |= function.targetoptions | {name: fresh.targetoptions[name] for name in options}
    fresh.targetoptions["chip"] = chip
    context = SimpleNamespace(device=SimpleNamespace(compute_capability=tuple(cc[:2])))
    with global_compiler_lock, offline.pretending_device(cc), patched(devices, "get_context", lambda *_: context):
        compiled = fresh.compile(outward(tuple(signature)))

    def own_ptx() -> str:
        has_lto = compiled.metadata["link_plan"].compile_new_inputs_as_ltoir
        return str(mlir_optimization.get_lto_ptx(compiled) if has_lto else compiled.ptx).rstrip("\0")

    return bytes(compiled.metadata["cubin"]), compiled.metadata.get(KERNEL), own_ptx


def register() -> None:
    """Installs the hooks of the launch and the cache."""
    typeof_impl.register(values.DeviceCopy, lambda copy, _: outward(copy._numba_type_))
    wrap_method(descriptor.MLIRDispatcher, "_compile_impl", _withhold_cubin)
    wrap_method(descriptor._ArgMarshaller, "_call_impl", _launch)
    wrap_method(mlir_caching.MLIRCache, "load_overload", _load_overload)
    wrap_method(mlir_caching.MLIRCache, "save_overload", _save_overload)
