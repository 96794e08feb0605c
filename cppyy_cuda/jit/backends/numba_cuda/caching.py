"""The hook in numba-cuda's `cache=True`, and a compiled kernel as bytes.

numba-cuda's own cache knows only the Python source, and refuses a kernel that links other files. jit/kernel/cache.py
keeps such kernels instead.
"""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from numba import types
from numba.cuda import dispatcher, serialize
from numba.cuda.core import sigutils
from numba.cuda.core.compiler_lock import global_compiler_lock

from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit.backends.patching import patched
from cppyy_cuda.jit.backends.protocols import Dispatcher, NumbaKernel, TargetContext

compiler_lock = global_compiler_lock  # A load and the save that follows it must hold this.


@dataclass(frozen=True)
class CacheRequest:
    """Names one overload of a kernel. `identity` has the source file's time and size, the options and the device."""

    function: FunctionType
    argument_types: tuple[types.Type, ...]
    identity: tuple[object, ...]


def on_cache(
    load: Callable[[CacheRequest], NumbaKernel | None],
    save: Callable[[CacheRequest, NumbaKernel], bool],
    is_ours: Callable[[FunctionType], bool],
) -> None:
    """Puts another cache in front of numba-cuda's, for kernels with `cache=True`.

    `load` is asked first. If it returns None, numba-cuda's cache is asked, unless `is_ours(function)`. `save` returns
    whether it has dealt with a kernel, and otherwise numba-cuda saves it.
    """
    cache_class, dispatcher_class = dispatcher.CUDACache, dispatcher.CUDADispatcher
    stock_load, stock_save = cache_class.load_overload, cache_class.save_overload
    stock_enable = dispatcher_class.enable_caching

    def enable_caching(function: Dispatcher) -> None:
        stock_enable(function)
        function._cache.cppyy_cuda_options = function.targetoptions

    def request(cache: Any, signature: object) -> CacheRequest:
        options = sorted(getattr(cache, "cppyy_cuda_options", {}).items())
        identity = cache._impl.locator.get_source_stamp(), options, cache._launch_config_key
        device = tuple(dispatcher.get_current_device().compute_capability)
        return CacheRequest(cache._py_func, tuple(sigutils.normalize_signature(signature)[0]), (*identity, device))

    @public_errors
    def load_overload(cache: Any, signature: object, context: TargetContext) -> NumbaKernel | None:
        kernel = load(request(cache, signature))
        return kernel if kernel or is_ours(cache._py_func) else stock_load(cache, signature, context)

    @public_errors
    def save_overload(cache: object, signature: object, kernel: NumbaKernel) -> None:
        if not save(request(cache, signature), kernel):
            stock_save(cache, signature, kernel)

    cache_class.load_overload, cache_class.save_overload = load_overload, save_overload
    dispatcher_class.enable_caching = enable_caching


def kernel_as_bytes(kernel: NumbaKernel, marker: type) -> bytes:
    """Pickles a kernel with its cubin. Linked files of the class `marker` are left out, or numba-cuda would refuse."""
    library = kernel.library
    with patched(library, "_linking_files", {f for f in library._linking_files if not isinstance(f, marker)}):
        return bytes(serialize.dumps(kernel._reduce_states() | {"signature": None}))


def kernel_from_bytes(data: bytes, argument_types: tuple[types.Type, ...]) -> NumbaKernel:
    """Rebuilds a kernel from `kernel_as_bytes`, with this process's argument types. It is not bound yet."""
    return dispatcher._Kernel._rebuild(**pickle.loads(data) | {"signature": types.none(*argument_types)})
