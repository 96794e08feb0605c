"""One copy of Numba's compiler, and the hooks by which our passes and our typing rules get into it.

Numba's extension API types one function at a time, from its argument types alone, and its rewrites cannot add blocks.
We need more, so the hooks here wrap methods of the compiler itself. Each is installed once, at import.
"""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

import numba
from llvmlite import ir as llvm_ir
from numba import cuda, types

from cppyy_cuda.jit.backends.protocols import (
    CompilerState,
    Dispatcher,
    FunctionIR,
    JitOptions,
    TargetContext,
    TypingContext,
)

Around = Callable[[CompilerState], contextlib.AbstractContextManager[None]]


@dataclass(frozen=True)
class Backend:
    """The compiler of one target: `CUDA` for `cuda.jit`, or `CPU` for `njit`.

    numba-cuda has its own copy of Numba's compiler, and only the type classes are shared. So IR nodes, errors and
    registries must come from the right copy, and the properties here give them. numba_cuda_mlir/ derives a third.
    """

    is_cuda: bool
    # A caller is prepared as one that uses C++ if a callee of these types does.
    helper_types: ClassVar[Any] = types.Dispatcher
    helper_options: ClassVar[JitOptions] = {}  # `jit` gives these to `cuda.jit`.

    def module(self, cuda: str, cpu: str) -> ModuleType:
        """Imports `numba.cuda.<cuda>` or `numba.<cpu>`, whichever is this compiler's."""
        return importlib.import_module(f"numba.cuda.{cuda}" if self.is_cuda else f"numba.{cpu}")

    def core(self, name: str) -> ModuleType:
        """Imports a module of this compiler's `core` package."""
        return self.module(f"core.{name}", f"core.{name}")

    @property
    def ir(self) -> ModuleType:
        """The module with the classes of IR nodes."""
        return self.core("ir")

    @property
    def cuda(self) -> ModuleType:
        """The module in which this compiler's kernels find `grid`, `shared` and `atomic`."""
        return cuda

    @property
    def dispatcher_class(self) -> type:
        """The class of what this compiler's decorator returns."""
        return cuda.dispatcher.CUDADispatcher if self.is_cuda else self.core("dispatcher").Dispatcher

    @property
    def for_actions(self) -> "Backend":
        """The back end whose target context lowers this one's actions."""
        return self

    def as_its_own(self, value: object) -> object:
        """Returns a type or a signature, of Numba's types and ours, as this compiler takes it."""
        return value

    def as_numbas(self, value: Any) -> Any:
        """Is the inverse of `as_its_own`."""
        return value

    @property
    def templates(self) -> ModuleType:
        """The module with `Signature` and `fold_arguments`."""
        return self.module("typing.templates", "core.typing.templates")

    @property
    def typing_error(self) -> Any:
        """This compiler's class `TypingError`."""
        return self.core("errors").TypingError

    @property
    def typeof_impl(self) -> Any:
        """The single-dispatch function that gives the Numba type of a Python value."""
        return self.module("typing.typeof", "core.typing.typeof").typeof_impl

    @property
    def models(self) -> ModuleType:
        """The module with the data models, which say how a type is represented in LLVM IR."""
        return self.module("datamodel.models", "core.datamodel.models")

    @property
    def model_manager(self) -> Any:
        """The registry of each type's data model."""
        return getattr(
            self.module("models", "core.datamodel"), "cuda_data_manager" if self.is_cuda else "default_manager"
        )

    def around_pass(self, name: str, around: Around) -> None:
        """Runs each later run of a compiler pass inside `with around(state)`.

        `name` is a module of `core` and a class, as in "typed_passes.IRLegalization". Numba's own rewrites would not
        do, as they cannot add blocks and do not run in every pipeline.
        """
        module, _, name = name.partition(".")
        compiler_pass = getattr(self.core(module), name)
        original = compiler_pass.run_pass

        def run_pass(self: object, state: CompilerState) -> bool:
            with around(state):
                return original(self, state)

        compiler_pass.run_pass = run_pass

    def around_pipeline(self, around: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        """Runs each later pipeline of passes inside `with around()`, which sees errors as Numba has left them."""
        manager = self.core("compiler_machinery").PassManager
        original = manager.run

        @functools.wraps(original)
        def run(self: object, state: CompilerState) -> None:
            with around():
                original(self, state)

        manager.run = run

    def answer_first(self, question: str, answer: Callable[..., object]) -> None:
        """Replaces the method `question` of every typing context by `answer(context, stock, *arguments)`.

        `stock` is Numba's own method, bound to the context. The arguments are passed by position, however Numba did.
        """
        context_class = self.module("typing.context", "core.typing.context").BaseContext
        stock = getattr(context_class, question)
        names = list(inspect.signature(stock).parameters)[1:]

        def method(context: TypingContext, *args: object, **kws: object) -> object:
            return answer(context, stock.__get__(context), *args, *(kws[name] for name in names[len(args) :]))

        setattr(context_class, question, method)

    def type_unpacking(self, unpacked: Callable[[TypingContext, types.Type, int], types.Type | None]) -> None:
        """Has `unpacked(context, type, count)` give the tuple type for `a, b = value`, or None to leave it to Numba.

        Numba itself unpacks only its own tuples into values of several types.
        """
        constraint = self.core("typeinfer").ExhaustIterConstraint
        original = constraint.__call__

        def call(self: Any, inferer: Any) -> None:
            tuples = [unpacked(inferer.context, ty, self.count) for ty in inferer.typevars[self.iterator.name].get()]
            if not any(ty is not None for ty in tuples):
                return original(self, inferer)
            inferer.add_type(self.target, tuples[0], loc=self.loc)

        constraint.__call__ = call

    def jit(self, function: Callable[..., object]) -> Dispatcher:
        """Returns a dispatcher for a function that only compiled code calls, so its result may be a C++ object."""
        return _dispatcher_of(function, self)

    def call_python(
        self,
        context: TargetContext,
        builder: llvm_ir.IRBuilder,
        function: Callable[..., object],
        argument_types: tuple[types.Type, ...],
        arguments: Sequence[llvm_ir.Value],
    ) -> llvm_ir.Value:
        """Compiles a function with no result, emits a call of it, and returns the flag that says whether it raised.

        Unlike Numba's own way, this works in a function that does not have Numba's calling convention.
        """
        if self.is_cuda:
            compiled = cuda.jit(function, device=True).compile_device(argument_types)
            callee, convention = compiled.fndesc.declare_function(builder.module), compiled.fndesc.call_conv
        else:
            (compiled,) = numba.njit(types.none(*argument_types))(function).overloads.values()
            callee, convention = context.declare_function(builder.module, compiled.fndesc), context.call_conv
        context.add_linking_libs([compiled.library])
        return convention.call_function(builder, callee, compiled.fndesc.restype, argument_types, arguments)[0].is_error

    def hand_over(self, state: CompilerState) -> None:
        """Readies a function for this compiler's lowering, after all our passes. Numba's own needs nothing more."""

    def has_c_abi(self, state: CompilerState) -> bool:
        """Says whether the function in a pipeline is a device function for C or C++ to call."""
        return self.is_cuda and isinstance(getattr(state, "call_conv", None), self.core("callconv").CUDACABICallConv)

    def refresh_definitions(self, func_ir: FunctionIR) -> None:
        """Rebuilds Numba's table of each variable's definitions, which its passes expect after any change to the IR."""
        func_ir._definitions = self.core("ir_utils").build_definitions(func_ir.blocks)


CUDA, CPU = Backend(is_cuda=True), Backend(is_cuda=False)


# Numba's type of a dispatcher holds it weakly, so this cache also keeps it alive while its caller is compiled.
@functools.lru_cache(maxsize=4096)
def _dispatcher_of(function: Callable[..., object], backend: Backend) -> Dispatcher:
    if backend.is_cuda:
        return backend.cuda.jit(function, device=True, **backend.helper_options)
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True)
