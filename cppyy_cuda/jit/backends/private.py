"""Every use of a private name of Numba or numba-cuda. tests/test_assumptions.py states what each assumes."""

import contextlib
import functools
import importlib
import importlib.abc
import importlib.util
import inspect
import pickle
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import cuda, types
from numba.cuda import codegen, dispatcher, serialize
from numba.cuda.core import sigutils
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import driver, nvrtc, nvvm
from numba.cuda.np import numpy_support

_COMPILED = (".fatbin", ".o", "<unnamed-fatbin>", "<unnamed-object>")
_TEMPORARY = re.compile(r"^\$|__v(?:\d+[a-z]|const|phi)")  # inlining turns `$` into `_v`


@dataclass(frozen=True)
class Backend:
    """numba-cuda has its own copy of Numba's compiler; only the type classes are shared."""

    is_cuda: bool

    def module(self, cuda: str, cpu: str) -> ModuleType:
        return importlib.import_module(f"numba.cuda.{cuda}" if self.is_cuda else f"numba.{cpu}")

    def core(self, name: str) -> ModuleType:
        return self.module(f"core.{name}", f"core.{name}")

    @property
    def ir(self) -> ModuleType:
        return self.core("ir")

    @property
    def templates(self) -> ModuleType:
        return self.module("typing.templates", "core.typing.templates")

    @property
    def typeof_impl(self) -> Any:
        return self.module("typing.typeof", "core.typing.typeof").typeof_impl

    @property
    def models(self) -> ModuleType:
        return self.module("datamodel.models", "core.datamodel.models")

    @property
    def model_manager(self) -> Any:
        return getattr(
            self.module("models", "core.datamodel"), "cuda_data_manager" if self.is_cuda else "default_manager"
        )

    def around_pass(self, name: str, around: Callable[[Any], contextlib.AbstractContextManager[None]]) -> None:
        """Rewrites cannot add blocks, and do not run in every pipeline, so ours go around a pass."""
        module, _, name = name.partition(".")
        compiler_pass = getattr(self.core(module), name)
        original = compiler_pass.run_pass

        def run_pass(self: Any, state: Any) -> Any:
            with around(state):
                return original(self, state)

        compiler_pass.run_pass = run_pass

    def answer_first(self, question: str, answer: Callable[..., Any]) -> None:
        """Has `answer(context, stock, ...)` take the place of a method of every typing context."""
        context_class = self.module("typing.context", "core.typing.context").BaseContext
        stock = getattr(context_class, question)
        names = list(inspect.signature(stock).parameters)[1:]

        def method(context: Any, *args: Any, **kws: Any) -> Any:
            return answer(context, stock.__get__(context), *args, *(kws[name] for name in names[len(args) :]))

        setattr(context_class, question, method)

    def type_unpacking(self, unpacked: Callable[[Any, types.Type, int], types.Type | None]) -> None:
        """Numba unpacks only its own tuples into values of several types."""
        constraint = self.core("typeinfer").ExhaustIterConstraint
        original = constraint.__call__

        def call(self: Any, inferer: Any) -> None:
            found = [unpacked(inferer.context, ty, self.count) for ty in inferer.typevars[self.iterator.name].get()]
            if not any(ty is not None for ty in found):
                return original(self, inferer)
            inferer.add_type(self.target, found[0], loc=self.loc)

        constraint.__call__ = call

    def jit(self, function: Callable[..., Any]) -> Any:
        return _dispatcher_of(function, self.is_cuda)

    def refresh_definitions(self, func_ir: Any) -> None:
        func_ir._definitions = self.core("ir_utils").build_definitions(func_ir.blocks)


CUDA, CPU = Backend(is_cuda=True), Backend(is_cuda=False)


@functools.cache
def _dispatcher_of(function: Callable[..., Any], is_cuda: bool) -> Any:
    """Only compiled code calls it, so its result need not be one that Python can take."""
    if is_cuda:
        return cuda.jit(function, device=True)
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@contextlib.contextmanager
def _patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """unittest.mock is slow to import."""
    before = {name: vars(owner)[name]} if name in vars(owner) else {}
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before[name]) if before else delattr(owner, name)


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.search(name))


def starts_try(value: Any) -> bool:
    return getattr(value, "__name__", "") == "mark_try_block"


def expression_fields(expression: Any) -> dict[str, Any]:
    return expression._kws


def cuda_array_makers() -> tuple[Any, Any]:
    """Gives numba-cuda's own `carray` and `farray`."""
    return numpy_support.carray, numpy_support.farray


def print_as_text(kind: type) -> None:
    """Has the device's `print` take the values of a type as the addresses of C strings."""
    CUDA.module("printimpl", "").print_item.register(kind)(lambda ty, context, builder, value: ("%s", [value]))


class _WithRowStack(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "numba.cuda.np.arrayobj":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        lend = _patched(np, "row_stack", lambda arrays: np.vstack(arrays))
        spec.loader.exec_module = lend(spec.loader.exec_module)
        return spec


def keep_numpy_2_5_working() -> None:
    """numba-cuda 0.30.4 reads `np.row_stack`, which NumPy 2.5 removed, when it first compiles."""
    if not hasattr(np, "row_stack"):
        sys.meta_path.insert(0, _WithRowStack())


def libraries_of(context: Any, function: types.Type, signature: Any) -> Sequence[Any]:
    """The code libraries behind a call of a compiled Python function."""
    try:
        return getattr(context.get_function(function, signature), "libs", ())
    except NotImplementedError:
        return ()


@dataclass(frozen=True)
class LinkRequest:
    """One link of a kernel's code library, before anything is added to it."""

    library: Any
    linker: Any
    cc: tuple[Any, ...]
    has_other_code: bool  # the user's own linked files, or the device runtime
    add_own_code: Callable[[Any, bool], None]

    @property
    def arch(self) -> str:
        return arch_of(self.cc)

    @property
    def entry(self) -> str:
        return str(self.library._entry_name)

    @property
    def nvvm_options(self) -> dict[str, Any]:
        return self.library._nvvm_options

    @property
    def has_line_info(self) -> bool:
        return "llvm.dbg.cu" in self.library._module.namedmetadata

    def ptx_with(self, objects: Sequence[bytes]) -> list[str]:
        if not self.linker.lto:
            return [*self.library.get_asm_strs(cc=self.cc), *(code.decode("latin-1") for code in objects)]
        # NVRTC merges this flag by another rule than Numba, and the linker wants them equal.
        flag = 'i32 {}, !"Debug Info Version"'
        self.library._llvm_strs = [text.replace(flag.format(2), flag.format(1)) for text in self.library.llvm_strs]
        linker = driver._Linker(cc=self.cc, lto=True, lineinfo=self.has_line_info)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of files that cannot take part
            self.add_own_code(linker, True)
        for code in objects:
            linker.add_ltoir(code)
        return [linker.get_linked_ptx().decode("latin-1").rstrip("\0")]


def on_link(marker: type, supply: Callable[[LinkRequest, list[Any], bool], None]) -> None:
    """Have `supply(link, markers, for_ptx)` fill the linker of a library that has markers among its linked files."""
    original = codegen.CUDACodeLibrary._link_all

    def link_all(library: Any, linker: Any, cc: Any, ignore_nonlto: bool = False) -> None:
        files = library._linking_files
        markers = [file for file in files if isinstance(file, marker)]
        if not markers:
            return original(library, linker, cc, ignore_nonlto)
        others = frozenset(files).difference(markers)

        def add_own_code(to: Any, ignoring: bool) -> None:
            # numba-cuda would need cuobjdump to tell whether a compiled file can take part in a link to PTX.
            kinds = {file: str(getattr(file, "default_name", file)) for file in others}
            files = {file for file in others if not (ignoring and kinds[file].endswith(_COMPILED))}
            with _patched(library, "_linking_files", files):
                original(library, to, cc, ignoring)

        with global_compiler_lock:
            link = LinkRequest(library, linker, cc, bool(others or library.needs_cudadevrt), add_own_code)
            supply(link, markers, ignore_nonlto)

    codegen.CUDACodeLibrary._link_all = link_all


def has_fastmath(library: Any) -> bool:
    return bool(library._nvvm_options.get("fastmath"))


def linked_ptx(objects: Sequence[bytes], cc: tuple[Any, ...]) -> str:
    linker = driver._Linker(cc=cc, lto=True)
    for code in objects:
        linker.add_ltoir(code)
    return str(linker.get_linked_ptx().decode("latin-1").rstrip("\0"))


def empty_module() -> Any:
    return codegen.JITCUDACodegen("cppyy_cuda")._create_empty_module("cppyy_cuda")


def ltoir_of(text: str, arch: str) -> bytes:
    return bytes(nvvm.compile_ir(text, arch=f"compute_{arch}", **{"gen-lto": None}))


def device_library(
    function: Any, signature: tuple[types.Type, ...], cc: tuple[int, ...], name: str, options: Mapping[str, Any]
) -> tuple[Any, types.Type]:
    """Gives the code library and the result type of a function with the C ABI, with its C++ yet to be linked."""
    compile_function = inspect.unwrap(CUDA.module("compiler", "")._compile_pyfunc_with_fixup)
    with pretending_device(cc):
        return compile_function(function, signature, cc=cc, abi="c", abi_info={"abi_name": name}, lto=True, **options)


@dataclass
class Completed:
    """Stands for a code library in numba-cuda's `compile`, `compile_ptx` and `compile_all`."""

    ptx: Callable[[], str]
    ltoir: Callable[[], bytes]
    _linking_files: set[Any]

    def get_asm_strs(self, cc: Any) -> list[str]:
        return [self.ptx()]

    def get_ltoir(self, cc: Any) -> bytes:
        return self.ltoir()


def on_compile_functions(complete: Callable[[Any, str, tuple[Any, ...], bool], Completed | None]) -> None:
    """Has `complete(library, name, cc, is_kernel)` give the code for those functions, or None to leave it."""
    module: Any = CUDA.module("compiler", "")
    original = module._compile_pyfunc_with_fixup

    @functools.wraps(original)
    def compile_function(function: Any, signature: Any, **options: Any) -> tuple[Any, types.Type]:
        library, result = original(function, signature, **options)
        name = next(found.name for found in library._module.functions if found.blocks)
        cc = module._default_cc(options["cc"])
        return complete(library, name, cc, not options["device"]) or library, result

    module._compile_pyfunc_with_fixup = compile_function


def is_grid_group(ty: types.Type) -> bool:
    return isinstance(ty, CUDA.module("types", "").GridGroup)


def linked_files(library: Any) -> set[Any]:
    return library._linking_files


def before_compiling(prepare: Callable[[Any, Callable[[], str]], None]) -> None:
    """Calls `prepare(function, get_arch)` before a kernel's Python is compiled."""
    original = dispatcher._Kernel.__init__

    @functools.wraps(original)
    def initialise(kernel: Any, py_func: Any, *args: Any, **kws: Any) -> None:
        prepare(py_func, lambda: arch_of(codegen.CUDACodeLibrary._ensure_cc(None, None)))
        original(kernel, py_func, *args, **kws)

    dispatcher._Kernel.__init__ = initialise


def arch_of(cc: tuple[Any, ...]) -> str:
    return str(nvrtc.get_arch_option(*cc)).removeprefix("compute_")


def on_bind(prepare: Callable[[Any], None]) -> None:
    """Call `prepare(kernel)` once a kernel is compiled. Kernels that it leaves alone launch at no extra cost."""
    original = dispatcher._Kernel.bind

    @functools.wraps(original)
    def bind(kernel: Any) -> None:
        original(kernel)
        prepare(kernel)

    dispatcher._Kernel.bind = bind


def recompile_device_functions_if(is_outdated: Callable[[Any], object]) -> None:
    original = dispatcher.CUDADispatcher.compile_device

    def compile_device(function: Any, args: Any, return_type: Any = None) -> Any:
        compiled = function.overloads.get(args)
        if compiled is not None and not isinstance(compiled, dispatcher._Kernel) and is_outdated(compiled.library):
            del function.overloads[args]
        return original(function, args, return_type)

    dispatcher.CUDADispatcher.compile_device = compile_device


@dataclass(frozen=True)
class CacheRequest:
    function: Any
    argument_types: tuple[types.Type, ...]
    identity: tuple[object, ...]  # the source file's state, the options and the device


def on_cache(
    load: Callable[[CacheRequest], Any], save: Callable[[CacheRequest, Any], bool], is_ours: Callable[[Any], bool]
) -> None:
    """Ask `load` first for a kernel with `cache=True`; `save` says whether it has dealt with one."""
    cache_class, dispatcher_class = dispatcher.CUDACache, dispatcher.CUDADispatcher
    stock_load, stock_save = cache_class.load_overload, cache_class.save_overload
    stock_enable = dispatcher_class.enable_caching

    def enable_caching(function: Any) -> None:
        stock_enable(function)
        function._cache.cppyy_cuda_options = function.targetoptions

    def request(cache: Any, signature: Any) -> CacheRequest:
        options = sorted(getattr(cache, "cppyy_cuda_options", {}).items())
        identity = cache._impl.locator.get_source_stamp(), options, cache._launch_config_key
        device = tuple(dispatcher.get_current_device().compute_capability)
        return CacheRequest(cache._py_func, tuple(sigutils.normalize_signature(signature)[0]), (*identity, device))

    def load_overload(cache: Any, signature: Any, context: Any) -> Any:
        kernel = load(request(cache, signature))
        return kernel if kernel or is_ours(cache._py_func) else stock_load(cache, signature, context)

    def save_overload(cache: Any, signature: Any, kernel: Any) -> None:
        if not save(request(cache, signature), kernel):
            stock_save(cache, signature, kernel)

    cache_class.load_overload, cache_class.save_overload = load_overload, save_overload
    dispatcher_class.enable_caching = enable_caching


def kernel_as_bytes(kernel: Any, marker: type) -> bytes:
    """With its cubin, and without the markers, which would make numba-cuda refuse."""
    library = kernel.library
    with _patched(library, "_linking_files", {f for f in library._linking_files if not isinstance(f, marker)}):
        return bytes(serialize.dumps(kernel._reduce_states() | {"signature": None}))


def kernel_from_bytes(data: bytes, argument_types: tuple[types.Type, ...]) -> Any:
    return dispatcher._Kernel._rebuild(**pickle.loads(data) | {"signature": types.none(*argument_types)})


def is_cpu_dispatcher(value: Any) -> bool:
    return isinstance(value, CPU.core("dispatcher").Dispatcher)


def forget_overloads(function: Any) -> None:
    if function._can_compile:
        function._reset_overloads()


def _rebuild(kind: Any, states: dict[str, Any]) -> Any:
    return kind._rebuild(**states)


def reduce_dispatcher(value: Any) -> tuple[Any, ...] | None:
    """Numba's own way would hand the function to a pickler of its own."""
    if isinstance(value, dispatcher.CUDADispatcher) or is_cpu_dispatcher(value):
        return _rebuild, (type(value), value._reduce_states())
    return None


def on_pickle(reduce: Callable[[Any], tuple[Any, ...] | None]) -> None:
    for kind in (dispatcher.CUDADispatcher, CPU.core("dispatcher").Dispatcher):
        kind.__reduce__ = lambda function, stock=kind.__reduce__: reduce(function) or stock(function)


def take_arguments(kernel: Any, flatteners: Mapping[types.Type, Callable[[Any], Sequence[Any]]]) -> None:
    """Let `flatteners` give the kernel parameters for arguments of their types."""
    original = kernel._prepare_args
    by_identity = {id(ty): flatten for ty, flatten in flatteners.items()}  # types are unique, and slow to hash

    def prepare(ty: types.Type, value: Any, stream: Any, write_backs: Any, parameters: list[Any]) -> None:
        if flatten := by_identity.get(id(ty)):
            parameters += flatten(value)
        else:
            original(ty, value, stream, write_backs, parameters)

    kernel._prepare_args = prepare


@contextlib.contextmanager
def pretending_device(cc: tuple[int, ...]) -> Iterator[None]:
    """numba-cuda asks the driver for the compute capability in three places."""
    device = SimpleNamespace(compute_capability=tuple(cc[:2]))
    with (
        global_compiler_lock,
        _patched(dispatcher, "get_current_device", lambda: device),
        _patched(CUDA.module("compiler", ""), "get_current_device", lambda: device),
        _patched(codegen.CUDACodeLibrary, "_ensure_cc", lambda _, given: given or cc),
    ):
        yield


def unbound_kernel(function: Any, argument_types: tuple[types.Type, ...], options: dict[str, Any]) -> Any:
    return dispatcher._Kernel(function, argument_types, **options)


def lowest_cc() -> tuple[int, int]:
    return nvrtc.get_lowest_supported_cc()


def stream_handle(stream: Any) -> int:
    """A configured launch has turned whatever it was given into a stream of cuda.core."""
    return int(getattr(stream, "handle", stream))


def locate_global(module: Any, name: str) -> tuple[int, int]:
    """Its address and size."""
    memory, size = module.get_global_symbol(name)
    return int(memory.device_pointer_value), int(size)


def call_compiled(context: Any, builder: Any, function: Any, arguments: Sequence[Any]) -> Any:
    """Call the one overload of a dispatcher, from a function that is not Numba's. Gives whether it raised."""
    (compiled,) = function.overloads.values()
    context.add_linking_libs([compiled.library])
    description = compiled.fndesc
    if hasattr(description, "declare_function"):
        callee, convention = description.declare_function(builder.module), description.call_conv
    else:
        callee, convention = context.declare_function(builder.module, description), context.call_conv
    return convention.call_function(builder, callee, description.restype, description.argtypes, arguments)[0].is_error


def declared_signatures(function: Any) -> list[Any]:
    return [] if function._can_compile else list(function.nopython_signatures)
