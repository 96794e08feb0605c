"""The `Backend` of numba-cuda-mlir, through which our passes and typing rules get into its compiler.

Its front end is a copy of numba-cuda's, so the hooks are the same but for the types, which are translated on the way in
and out. After our passes, the function is legalised and outlined, and gets its companion.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar, cast

from llvmlite import ir
from numba import types
from numba.core.target_extension import target_override
from numba.cuda.descriptor import cuda_target
from numba_cuda_mlir import cuda, descriptor, mlir_compiler
from numba_cuda_mlir.numba_cuda.core.compiler_lock import global_compiler_lock
from numba_cuda_mlir.numba_cuda.typing import typeof

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import CUDA, Around, Backend
from cppyy_cuda.jit.backends.numba_cuda import caching, linking
from cppyy_cuda.jit.backends.numba_cuda_mlir import entries, legalisation, outlining, twins
from cppyy_cuda.jit.backends.numba_cuda_mlir.entries import COMPANION, Companion
from cppyy_cuda.jit.backends.numba_cuda_mlir.twins import inward, outward
from cppyy_cuda.jit.backends.patching import Stock, wrap_method
from cppyy_cuda.jit.backends.protocols import (
    CallSignature,
    CompilerState,
    JitOptions,
    TargetContext,
    TypingContext,
)
from cppyy_cuda.jit.body import Body
from cppyy_cuda.marshal.per_thread import unwrapped
from cppyy_cuda.reflect.proxies import Instance, Scope
from cppyy_cuda.reflect.session import hold_across_forks

hold_across_forks(global_compiler_lock)  # A compile takes this lock first, and numba-cuda's inside it.


def _refreshed_context() -> Any:
    """Returns numba-cuda's target context with all registries loaded, as it would be in a compile of its own."""
    with target_override("cuda"):
        cuda_target.typing_context.refresh()
        cuda_target.target_context.refresh()
    return cuda_target.target_context


class _Target:
    """The target context that our passes see: numba-cuda's, with the typing and the callees of numba-cuda-mlir."""

    def __init__(self, typing_context: object) -> None:
        self.typing_context = twins.TypingTwin(typing_context)

    def __getattr__(self, name: str) -> object:
        return getattr(cuda_target.target_context, name)

    def install_registry(self, registry: object) -> None:
        """Installs a registry after numba-cuda's own.

        numba-cuda puts each intrinsic's lowering into its first registry, and loads only its own again.
        """
        with caching.compiler_lock:
            _refreshed_context().install_registry(registry)

    def get_function(self, function: types.Type, signature: CallSignature) -> object:
        """Stands for the implementation of a call, as far as `libs` has the library of the callee's companion."""
        if isinstance(function, types.Dispatcher):
            callees = [function.dispatcher]
        else:  # Each template of an overloaded function keeps the dispatchers that it has made.
            caches = [getattr(template, "_impl_cache", {}) for template in getattr(function, "templates", ())]
            callees = [
                entry[0] for cache in caches for entry in cache.values() if isinstance(entry, tuple) and entry[0]
            ]
        compiled = filter(None, (callee.overloads.get(outward(signature.args)) for callee in callees))
        return SimpleNamespace(
            libs=[each.metadata[COMPANION].library for each in compiled if COMPANION in each.metadata]
        )


class _State:
    """A compiler state with Numba's types. Each member is translated when it is first read."""

    def __init__(self, theirs: Any) -> None:
        self.theirs, self.func_ir, self.targetctx = theirs, theirs.func_ir, _Target(theirs.typingctx)

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = translated = inward(getattr(self.theirs, name))
        return translated


def _holds_instances(value: object) -> bool:
    return any(map(_holds_instances, value)) if isinstance(value, tuple) else isinstance(unwrapped(value), Instance)


def _type_of_global(stock: Stock, context: object, value: object) -> object:
    """Types a global instance or class as a constant. numba-cuda-mlir types each global as if it were an argument."""
    is_ours = isinstance(value, Scope) or _holds_instances(value)
    return typeof.typeof(value, typeof.Purpose.constant) if is_ours else stock(context, value)


def _refuse_options(options: dict[str, object]) -> None:
    if options.get("debug"):
        raise Refusal(
            "a kernel of numba-cuda-mlir that uses C++ cannot have debug=True. Debug it under numba.cuda.jit."
        )
    if options.get("_compile_output"):
        raise Refusal("the compile functions of numba-cuda-mlir would leave out the C++. Use cppyy_cuda.compile.")


@dataclass(frozen=True)
class MlirBackend(Backend):
    """The compiler of `numba_cuda_mlir.cuda.jit`."""

    helper_types = types.Dispatcher | types.Function
    helper_options: ClassVar[JitOptions] = {"annotations_as_signatures": False}

    def module(self, cuda: str, cpu: str) -> ModuleType:
        return importlib.import_module(f"numba_cuda_mlir.numba_cuda.{cuda}")

    @property
    def cuda(self) -> ModuleType:
        return cuda

    @property
    def templates(self) -> ModuleType:
        return CUDA.templates

    @property
    def dispatcher_class(self) -> type:
        return descriptor.MLIRDispatcher

    @property
    def for_actions(self) -> Backend:
        return CUDA

    def as_its_own(self, value: object) -> object:
        return outward(value)

    def as_numbas(self, value: object) -> Any:
        return inward(value)

    def around_pass(self, name: str, around: Around) -> None:
        def run_pass(stock: Stock, compiler_pass: object, state: object) -> object:
            with around(cast(CompilerState, _State(state))):
                return stock(compiler_pass, state)

        module, _, name = name.partition(".")
        kind = mlir_compiler.MLIRTypeInference if name == "NopythonTypeInference" else getattr(self.core(module), name)
        wrap_method(kind, "run_pass", run_pass)

    def answer_first(self, question: str, answer: Callable[..., object]) -> None:
        def translated(context: object, stock: Stock, *arguments: object) -> object:
            if not ours.are_any_ours(own := inward(arguments)):
                return stock(*arguments)
            return outward(answer(twins.TypingTwin(context), twins.with_own_types(stock), *own))

        super().answer_first(question, translated)

    def type_unpacking(self, unpacked: Callable[[TypingContext, types.Type, int], types.Type | None]) -> None:
        super().type_unpacking(
            lambda context, ty, count: outward(unpacked(twins.TypingTwin(context), inward(ty), count))
        )

    def has_c_abi(self, state: CompilerState) -> bool:
        return False

    def call_python(
        self,
        context: TargetContext,
        builder: ir.IRBuilder,
        function: Callable[..., object],
        argument_types: tuple[types.Type, ...],
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        companion = getattr(context.active_code_library, COMPANION)
        return entries.call_python(companion, context, builder, function, argument_types, arguments)

    def hand_over(self, state: CompilerState) -> None:
        assert isinstance(state, _State)
        theirs = state.theirs
        _refuse_options(options := theirs.metadata["targetoptions"])
        body = Body(self, state.func_ir.blocks, state.typemap, state.calltypes)
        parameters = state.args if entries.is_entry(options) else None
        with caching.compiler_lock, target_override("cuda"):
            context = _refreshed_context()
            library = linking.new_library(state.func_ir.func_id.func_qualname, options)
            theirs.metadata[COMPANION] = companion = Companion(self, library, state.args)
            setattr(library, COMPANION, companion)
            legalisation.legalise(body, context.typing_context, parameters)
            companion.frame = outlining.outline(body, context, library, parameters)
            library.finalize()
        typemap = {name: _variable_type(ty, theirs.typemap.get(name)) for name, ty in body.typemap.items()}
        theirs.typemap, theirs.calltypes = typemap, {**outward(dict(body.calltypes)), **theirs.calltypes}


def _variable_type(ty: types.Type, inferred: object) -> object:
    """Returns the type that MLIR's lowering is to see for a variable, to which inference may have given one."""
    if legalisation.is_kept_by_numba(ty):
        return twins.Twin(ty)
    if isinstance(ty, types.BaseAnonymousTuple) and any(map(legalisation.is_kept_by_numba, ty)):
        is_zip = ours.marker_of(ty) is ours.Marker.ZIP
        return outward(ty) if is_zip else twins.mlir_types.Tuple([_variable_type(item, None) for item in ty])
    return inferred if inward(inferred) == ty else outward(ty)


MLIR = MlirBackend(is_cuda=True)


def register() -> None:
    """Installs the one hook of typing that the other compilers do not need."""
    wrap_method(descriptor.MLIRTypingContext, "resolve_value_type", _type_of_global)
