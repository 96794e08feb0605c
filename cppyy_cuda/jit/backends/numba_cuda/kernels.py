"""The hooks in the life of a numba-cuda kernel: before it is compiled, once it is linked, and at each launch.

The hooks for launches are set on single kernels, so that a kernel with no C++ launches at no extra cost.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from cuda.bindings import nvvm
from cuda.core import Stream
from numba import cuda, types
from numba.cuda import args, codegen, dispatcher
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv.driver import MemoryPointer
from numba.cuda.descriptor import cuda_target
from numba.cuda.typing import typeof

from cppyy_cuda.errors import public_errors
from cppyy_cuda.jit.backends.numba_cuda.linking import arch_of
from cppyy_cuda.jit.backends.protocols import CodeLibrary, ComputeCapability, Dispatcher, NumbaKernel


def around_compiling(
    prepare: Callable[[Callable[..., object], Sequence[types.Type], Callable[[], str]], AbstractContextManager[object]],
) -> None:
    """Compiles each kernel's Python in the context `prepare(function, argument_types, get_arch)`.

    `get_arch()` may ask the driver.
    """
    original = dispatcher._Kernel.__init__

    @functools.wraps(original)
    def initialise(
        kernel: NumbaKernel,
        py_func: Callable[..., object],
        argtypes: Sequence[types.Type],
        *args: object,
        **kws: object,
    ) -> None:
        with ExitStack() as stack:
            context = prepare(py_func, argtypes, lambda: arch_of(codegen.CUDACodeLibrary._ensure_cc(None, None)))
            public_errors(stack.enter_context)(context)
            original(kernel, py_func, argtypes, *args, **kws)

    dispatcher._Kernel.__init__ = initialise


def load_registries() -> None:
    """Has numba-cuda import and install its implementations now, as it otherwise does in the middle of a compile."""
    with global_compiler_lock:
        cuda_target.typing_context.refresh()
        cuda_target.target_context.refresh()


def on_nvvm_failure(explain: Callable[[Callable[..., object], Sequence[types.Type]], None]) -> None:
    """Calls `explain(function, argument_types)` when NVVM rejects a kernel. It may raise an error that says more."""
    original, explain = dispatcher._Kernel.__init__, public_errors(explain)

    @functools.wraps(original)
    def initialise(kernel: NumbaKernel, py_func: Callable[..., object], *args: object, **kws: object) -> None:
        try:
            original(kernel, py_func, *args, **kws)
        except nvvm.nvvmError:
            explain(py_func, kernel.argtypes)  # type: ignore[attr-defined]
            raise

    dispatcher._Kernel.__init__ = initialise


def around_library(
    library: CodeLibrary, entry: str, argument_types: Sequence[types.Type], *, is_cooperative: bool, carveout: object
) -> NumbaKernel:
    """Returns an unbound kernel for code that numba-cuda has not compiled, but that has its parameters."""
    library._entry_name, library.needs_cudadevrt = entry, is_cooperative
    share = None if carveout is None else dispatcher._Kernel._parse_carveout(None, carveout)
    signature = types.none(*argument_types)
    return dispatcher._Kernel._rebuild(is_cooperative, entry, signature, library, False, False, None, [], share)


def with_cubin(kernel: NumbaKernel, cc: ComputeCapability, cubin: object) -> NumbaKernel:
    """Returns an unbound kernel with the entry, the parameters and the options of this one, and other code."""
    library = cuda_target.target_context.codegen().create_library(kernel.entry_name, entry_name=kernel.entry_name)
    library._cubin_cache[cc] = cubin
    return dispatcher._Kernel._rebuild(**dispatcher._Kernel._reduce_states(kernel) | {"codelibrary": library})


def limits_of(kernel: Any) -> tuple[int, int]:
    """Returns a kernel's largest block on the current device, and the registers of each of its threads."""
    return int(kernel.max_threads_per_block), int(kernel.regs_per_thread)


def parameters_of(ty: types.Type) -> list[tuple[int, int]]:
    """Returns the size and the alignment of each kernel parameter that an argument of this type is passed in."""
    context = cuda_target.target_context
    flattened = context.get_arg_packer([ty]).argument_types
    return [(context.get_abi_sizeof(part), context.get_abi_alignment(part)) for part in flattened]


def recompile_device_functions_if(is_outdated: Callable[[CodeLibrary], object]) -> None:
    """Drops a compiled device function when a new caller needs it and `is_outdated(library)` is true."""
    original = dispatcher.CUDADispatcher.compile_device

    def compile_device(function: Dispatcher, args: tuple[types.Type, ...], return_type: object = None) -> object:
        compiled = function.overloads.get(args)
        if compiled is not None and not isinstance(compiled, dispatcher._Kernel) and is_outdated(compiled.library):
            del function.overloads[args]
        return original(function, args, return_type)

    dispatcher.CUDADispatcher.compile_device = compile_device


def on_bind(prepare: Callable[[NumbaKernel], None]) -> None:
    """Calls `prepare(kernel)` once a kernel is compiled, linked and loaded, and before its first launch."""
    original, prepare = dispatcher._Kernel.bind, public_errors(prepare)

    @functools.wraps(original)
    def bind(kernel: NumbaKernel) -> None:
        original(kernel)
        prepare(kernel)

    dispatcher._Kernel.bind = bind


def take_launches(kernel: NumbaKernel, launch: Callable[..., None]) -> None:
    """Has `launch(args, griddim, blockdim, stream, sharedmem)` carry out each launch of one kernel."""
    kernel.launch = public_errors(launch)


def take_arguments(kernel: NumbaKernel, flatteners: Mapping[types.Type, Callable[[Any], Sequence[object]]]) -> None:
    """Has `flatteners[type](value)` give the kernel parameters for each argument of these types, in one kernel."""
    original = kernel._prepare_args
    # Types are interned, and slow to hash.
    by_identity = {id(ty): public_errors(flatten) for ty, flatten in flatteners.items()}

    def prepare(ty: types.Type, value: object, stream: object, write_backs: object, parameters: list[object]) -> None:
        if flatten := by_identity.get(id(ty)):
            parameters += flatten(value)
        else:
            original(ty, value, stream, write_backs, parameters)

    kernel._prepare_args = prepare


def skip_device_search(kernel: NumbaKernel, current_context: Callable[[], int]) -> None:
    """Memoises a kernel's loaded function by context handle, so that a launch skips numba-cuda's device lookup."""
    search, functions = kernel.library.get_cufunc, dict[int, Any]()

    def get_cufunc() -> Any:
        if (function := functions.get(current_context())) is None:
            function = search()  # This makes a context current, if none is.
            functions[current_context()] = function
        return function

    kernel.library.get_cufunc = get_cufunc  # type: ignore[method-assign]


def handle_of(kernel: NumbaKernel) -> int:
    """Loads a kernel into the current context if need be, and returns the driver's handle for it."""
    return int(kernel.library.get_cufunc().handle)


def type_of(argument: object) -> types.Type:
    """Returns the type that a kernel has for an argument."""
    return typeof.typeof(argument.value if isinstance(argument, args.ArgHint) else argument, typeof.Purpose.argument)


def array_at(address: int, size: int, owner: object, *layout: object) -> object:
    """Returns an array of Numba's over memory on the device, with this shape, strides and dtype. It waits for none."""
    memory = MemoryPointer(cuda.current_context(), address, size, owner=owner)
    return cuda.devicearray.DeviceNDArray(*layout, gpu_data=memory)


@functools.cache
def _default_stream() -> Stream:
    return Stream.from_handle(0)


def launch(kernel: NumbaKernel, arguments: Sequence[object], extents: Sequence[int], stream: int) -> None:
    """Launches a kernel as its dispatcher would. `extents` are as for `driver.KernelParameters`."""
    wrapped = Stream.from_handle(stream) if stream else _default_stream()
    kernel.launch(arguments, tuple(extents[:3]), tuple(extents[3:6]), wrapped, extents[6])


def stream_handle(stream: Any) -> int:
    """Returns the driver's handle of a launch's stream, which numba-cuda has made either 0 or a stream of cuda.core."""
    return int(getattr(stream, "handle", stream))


def locate_global(module: Any, name: str) -> tuple[int, int]:
    """Returns the device address and the size of a variable in a loaded module."""
    memory, size = module.get_global_symbol(name)
    return int(memory.device_pointer_value), int(size)
