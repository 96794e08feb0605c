"""Our steps in Numba's pipeline, which are the same for both targets. They leave a function with no C++ as it is.

before closures are compiled    inference/rewriting.py marks temporaries, lists and lambdas that go to C++
before type inference           that again, for what Numba has inlined since; inference/before_typing.py
during type inference           inference/typing.py answers Numba's questions about C++ operands
before lowering                 after_typing.py makes actions of the operations, and plans the storage
"""

import contextlib
import functools
from collections.abc import Iterator

from cppyy_cuda.jit import need_markers, references, refusals
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import CompilerState, FunctionLowering
from cppyy_cuda.jit.body import Body, is_kind
from cppyy_cuda.jit.inference import before_typing
from cppyy_cuda.jit.inference.origins import Origins
from cppyy_cuda.jit.inference.rewriting import Rewriter
from cppyy_cuda.jit.types import is_ours, record_class


@contextlib.contextmanager
def _before_closures_are_compiled(backend: Backend, state: CompilerState) -> Iterator[None]:
    body = Body(backend, state.func_ir.blocks, {}, {})
    if (origins := Origins(body, state.args)).has_cpp:
        Rewriter(body, origins, state.func_ir.func_id.func.__globals__).run()
        backend.refresh_definitions(state.func_ir)
    yield


@contextlib.contextmanager
def _around_typing(backend: Backend, state: CompilerState) -> Iterator[None]:
    body = Body(backend, state.func_ir.blocks, {}, {})
    before_typing.refuse_named_copies(body)
    if (origins := Origins(body, state.args)).has_cpp:
        # Numba has inlined functions since the first step, and their code has not been seen.
        Rewriter(body, origins, state.func_ir.func_id.func.__globals__).run()
        before_typing.announce_names(body)
        before_typing.adopt_instances(body, state.args)
        before_typing.widen_starting_literals(body)
        backend.refresh_definitions(state.func_ir)
    with refusals.shortened(backend):
        yield


@contextlib.contextmanager
def _before_partial_typing(backend: Backend, state: CompilerState) -> Iterator[None]:
    # Numba makes a constant of each variable that this finds to be a literal, even if it failed on another definition.
    if any(map(is_ours, state.args)):
        before_typing.adopt_instances(Body(backend, state.func_ir.blocks, {}, {}), state.args)
        backend.refresh_definitions(state.func_ir)
    yield


def _calls_helper_with_cpp(backend: Backend, state: CompilerState) -> bool:
    """Says whether the function calls a compiled Python function that has needs, and so uses C++."""
    calls = ((state.typemap[call.func.name], sig) for call, sig in state.calltypes.items() if is_kind(call, "call"))
    return any(
        need_markers.needs_of(library)
        for callee, signature in calls
        if isinstance(callee, backend.helper_types)
        for library in dispatchers.libraries_of(state.targetctx, callee, signature)
    )


def _uses_cpp(backend: Backend, state: CompilerState) -> bool:
    """Says whether the function has C++ values, or on the device calls a helper that has.

    A helper counts so that the loops around a call stay as fast when the call is moved into one.
    """
    return any(map(is_ours, set(state.typemap.values()))) or backend.is_cuda and _calls_helper_with_cpp(backend, state)


@contextlib.contextmanager
def _before_lowering(backend: Backend, state: CompilerState) -> Iterator[None]:
    if state.typemap and _uses_cpp(backend, state):
        from cppyy_cuda.jit import after_typing  # Importing it here keeps our own import quick.

        after_typing.prepare(backend, state)
    yield


def may_call_cpp(lowering: FunctionLowering) -> bool:
    """Says whether the function that is being lowered for the CPU may call C++, itself or through a helper."""
    elements = (getattr(ty, "dtype", ty) for ty in lowering.fndesc.typemap.values())
    has_values = any(is_ours(ty) or record_class(ty) for ty in elements)
    return has_values or references.names_cpp(lowering.func_ir.func_id.func)


def register(backend: Backend) -> None:
    """Installs the steps in one compiler, and the handling of its errors."""
    backend.around_pipeline(functools.partial(refusals.as_users_see_them, backend))
    for name, around in (
        ("untyped_passes.MakeFunctionToJitFunction", _before_closures_are_compiled),
        ("typed_passes.NopythonTypeInference", _around_typing),
        ("typed_passes.PartialTypeInference", _before_partial_typing),
        ("typed_passes.IRLegalization", _before_lowering),
    ):
        backend.around_pass(name, functools.partial(around, backend))
