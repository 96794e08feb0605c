"""Links the code that is called from outside MLIR: kernels, and the Python functions that C++ calls.

Each function that uses C++ has a `Companion`, a code library of numba-cuda with its outlined actions and its needs. A
kernel's companion is linked as numba-cuda links any kernel, together with the LTO-IR of the kernel's MLIR and of all
that it calls. So the link, the launch and the cache need to know nothing of MLIR.

A Python function that C++ calls is compiled here too, as an entry of its own with numba-cuda's parameters.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Self

from llvmlite import ir
from numba import cuda, types
from numba_cuda_mlir import cuda as mlir_cuda
from numba_cuda_mlir import mlir_compiler, mlir_optimization

from cppyy_cuda.errors import Refusal, public_errors
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.numba_cuda import kernels, linking
from cppyy_cuda.jit.backends.numba_cuda_mlir.outlining import OutlinedFrame
from cppyy_cuda.jit.backends.numba_cuda_mlir.twins import outward
from cppyy_cuda.jit.backends.protocols import CodeLibrary, JitOptions, TargetContext
from cppyy_cuda.jit.kernel import link, parameter_limit

COMPANION, KERNEL = "cppyy_cuda_companion", "cppyy_cuda_kernel"  # These are keys of a compiled function's metadata.
_CALLED_BY_CPP = "cppyy_cuda_called_by_cpp"  # This is a target option.
_CALLBACKS = ("setup_callback", "teardown_callback")
_NOT_SUPPORTED = {
    "needs_nrt": "allocate arrays",
    "has_runtime_sized_shared_memory": "have a shared array whose size is a variable",
}
_serial = itertools.count()


def is_entry(options: JitOptions) -> bool:
    """Says whether a function with these target options is called from outside MLIR."""
    return not options.get("device") or _CALLED_BY_CPP in options


@dataclass(eq=False)
class Companion:
    """The part of a function that is not MLIR, and what else must be linked with it."""

    backend: Backend
    library: CodeLibrary
    argument_types: tuple[types.Type, ...]
    frame: OutlinedFrame = field(default_factory=lambda: OutlinedFrame([], {}))
    callees: list["Companion"] = field(default_factory=list)
    callbacks: list[Any] = field(default_factory=list)  # These are compile results.
    files: list[object] = field(default_factory=list)  # These are the user's, as numba-cuda-mlir has them.

    def closure(self) -> Iterator["Companion"]:
        """Yields this companion and those of all that its function calls, each once."""
        seen, pending = set[Companion](), [self]
        while pending:
            if (companion := pending.pop()) not in seen:
                seen.add(companion)
                pending += [*companion.callees, *(each.metadata[COMPANION] for each in companion.callbacks)]
                yield companion


def _ltoir_of(compiled: Any, chip: str) -> bytes:
    """Returns the LTO-IR of a function's MLIR, which was perhaps first made for another architecture."""
    options = compiled.metadata["targetoptions"]
    if options["chip"] != chip:
        options["chip"] = chip
        del compiled.metadata["ltoir"]
    return bytes(mlir_optimization._get_ltoir(compiled, options))


def _as_numba_cudas(file: Any) -> object:
    """Returns a path or a piece of code from `link=` as numba-cuda takes it."""
    if not isinstance(file, mlir_cuda.LinkableCode):
        return file
    return getattr(cuda, type(file).__name__)(file.data, file.name, file.setup_callback, file.teardown_callback)


def _distinct(files: Iterable[object]) -> Iterable[object]:
    """Keeps one of the files that have the same code, as each call of a function that links one passes on a copy.

    A copy has lost its callbacks, so an original is preferred.
    """
    in_order = sorted(files, key=lambda file: any(getattr(file, name, None) for name in _CALLBACKS))
    return {file.data if isinstance(file, mlir_cuda.LinkableCode) else file: file for file in in_order}.values()


class Link:
    """Takes the place of numba-cuda-mlir's linker for a function with a companion, and links only a kernel."""

    def __init__(self, lower: Any, symbol: str) -> None:
        self._metadata, self._options, self._symbol = lower.metadata, lower.targetoptions, symbol
        self._function = lower.func_ir.func_id.func
        self.companion: Companion = lower.metadata[COMPANION]
        self.companion.files += [*lower._linked_external_link_items, *map(mlir_cuda.LTOIR, lower._linked_ltoirs)]

    def recreate_with_lto(self, kernel_ltoir: bytes) -> Self:
        """Is called by numba-cuda-mlir's `optimize` with the LTO-IR, which the metadata has too."""
        return self

    @public_errors
    def complete(self) -> SimpleNamespace:
        """Links, and gives an object whose `code` is the cubin. It leaves numba-cuda's kernel in the metadata."""
        if self._options.get("device"):
            return SimpleNamespace(code=b"")
        for feature, what in _NOT_SUPPORTED.items():
            if self._metadata.get(feature):
                raise Refusal(f"a kernel of numba-cuda-mlir that uses C++ cannot {what}")
        parameter_limit.explain(self._function, self.companion.argument_types)
        library, (own, *others) = self.companion.library, self.companion.closure()
        codes = [self._metadata["ltoir"], *(linking.ltoir_of_library(other.library) for other in others)]
        codes += [_ltoir_of(each, self._options["chip"]) for part in (own, *others) for each in part.callbacks]
        needs = [marker for other in others for marker in linking.linked_files(other.library)]
        files = _distinct(file for part in (own, *others) for file in part.files)
        for file in (*needs, *map(_as_numba_cudas, files)):
            library.add_linking_file(file)
        linking.add_own_ltoir(library, codes)
        self._metadata[KERNEL] = kernels.around_library(
            library,
            self._symbol,
            own.argument_types,
            is_cooperative=bool(self._metadata.get("use_cooperative")),
            carveout=self._options.get("shared_memory_carveout"),
        )
        cubin, (program,) = bytes(library.get_cubin().code), link.programs(library).values()
        self._metadata["ptx"] = self._metadata["lto_ptx"] = "\n".join(program.ptx)
        return SimpleNamespace(code=cubin)


def _reporting(function: Callable[..., object], count: int) -> Callable[..., object]:
    """Wraps a function in one that returns True. numba-cuda-mlir inlines it, and makes any `raise` return zero."""
    names, code = ", ".join(f"a{number}" for number in range(count)), function.__code__
    scope: dict[str, Any] = {"function": mlir_cuda.jit(function, device=True), "__name__": __name__}
    source = "\n" * (code.co_firstlineno - 1) + f"def entry({names}): function({names}); return True"
    exec(compile(source, code.co_filename, "exec"), scope)
    return scope["entry"]


def call_python(
    companion: Companion,
    context: TargetContext,
    builder: ir.IRBuilder,
    function: Callable[..., object],
    argument_types: tuple[types.Type, ...],
    arguments: Sequence[ir.Value],
) -> ir.Value:
    """Compiles a Python function for a companion's LLVM IR to call, emits the call, and returns whether it raised."""
    entry, symbol = _reporting(function, len(arguments)), f"cppyy_cuda_python_{next(_serial)}"
    options = mlir_cuda.jit(entry, device=True).targetoptions | {_CALLED_BY_CPP: True, "abi_info": {"abi_name": symbol}}
    compiled = mlir_compiler.compile_mlir(entry, outward(types.int32), outward(argument_types), options)
    mlir_optimization.optimize(compiled)
    companion.callbacks.append(compiled)
    pointer, flattened = ir.IntType(8).as_pointer(), context.get_arg_packer(argument_types)
    scalars = [
        builder.bitcast(value, pointer) if isinstance(value.type, ir.PointerType) else value
        for value in flattened.as_arguments(builder, arguments)
    ]
    callee = ir.Function(builder.module, ir.FunctionType(ir.IntType(32), [value.type for value in scalars]), symbol)
    return builder.icmp_unsigned("==", builder.call(callee, scalars), ir.IntType(32)(0))
