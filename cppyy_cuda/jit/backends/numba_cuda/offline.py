"""Compiles kernels and device functions for a given compute capability, with no GPU and without loading them.

It also has the hook in numba-cuda's own `compile`, `compile_ptx` and `compile_all`, which do the same for users.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.cuda import codegen, dispatcher
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvrtc

from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit.backends.backend import CUDA
from cppyy_cuda.jit.backends.patching import patched
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability, JitOptions, NumbaKernel


def lowest_cc() -> tuple[int, int]:
    """Returns the lowest compute capability that the toolkit compiles for."""
    return nvrtc.get_lowest_supported_cc()


@contextlib.contextmanager
def pretending_device(cc: ComputeCapability) -> Iterator[None]:
    """Makes numba-cuda compile for `cc` without asking the driver, which it otherwise does in three places.

    It holds Numba's compiler lock, so that no other thread compiles for the pretended device.
    """
    device = SimpleNamespace(compute_capability=tuple(cc[:2]))
    with (
        global_compiler_lock,
        patched(dispatcher, "get_current_device", lambda: device),
        patched(CUDA.module("compiler", ""), "get_current_device", lambda: device),
        patched(codegen.CUDACodeLibrary, "_ensure_cc", lambda _, given: given or cc),
    ):
        yield


def unbound_kernel(
    function: Callable[..., object], argument_types: tuple[types.Type, ...], options: JitOptions
) -> NumbaKernel:
    """Compiles a Python function as a kernel, which is neither linked nor loaded yet."""
    return dispatcher._Kernel(function, argument_types, **options)


def device_library(
    function: Callable[..., object],
    signature: tuple[types.Type, ...],
    cc: ComputeCapability,
    name: str,
    options: JitOptions,
) -> tuple[CodeLibrary, types.Type]:
    """Compiles a Python function as the device function `name`, with the C ABI.

    Returns its code library, whose C++ is yet to be linked, and the type of its result.
    """
    compile_function = inspect.unwrap(CUDA.module("compiler", "")._compile_pyfunc_with_fixup)
    with pretending_device(cc):
        return compile_function(function, signature, cc=cc, abi="c", abi_info={"abi_name": name}, lto=True, **options)


@dataclass
class CompletedLibrary:
    """Takes the place of a code library in numba-cuda's `compile` functions, with code that has its C++ in it.

    Each form is made when it is asked for. `_linking_files` are the user's own files, which are still to be linked.
    """

    ptx: Callable[[], str]
    ltoir: Callable[[], bytes]
    _linking_files: set[object]

    @public_errors
    def get_asm_strs(self, cc: ComputeCapability) -> list[str]:
        return [self.ptx()]

    @public_errors
    def get_ltoir(self, cc: ComputeCapability) -> bytes:
        return self.ltoir()


def on_compile_functions(
    complete: Callable[[CodeLibrary, str, ComputeCapability, bool], CompletedLibrary | None],
) -> None:
    """Has `complete(library, name, cc, is_kernel)` give the code for numba-cuda's `compile` functions.

    Where it returns None, they use the library as it is.
    """
    module: Any = CUDA.module("compiler", "")
    original = module._compile_pyfunc_with_fixup

    @functools.wraps(original)
    def compile_function(function: object, signature: object, **options: object) -> tuple[object, types.Type]:
        library, result = original(function, signature, **options)
        name = next(defined.name for defined in library._module.functions if defined.blocks)
        cc = module._default_cc(options["cc"])
        return complete(library, name, cc, not options["device"]) or library, result

    module._compile_pyfunc_with_fixup = compile_function
