"""Our three steps in Numba's pipeline, the same for both targets."""

import contextlib
import functools
from collections.abc import Iterator

from numba import types

from cppyy_cuda.jit import need_markers, refusals
from cppyy_cuda.jit.backends import dispatchers
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import CompilerState
from cppyy_cuda.jit.body import Body, is_kind
from cppyy_cuda.jit.inference import prepare
from cppyy_cuda.jit.inference.origins import Origins
from cppyy_cuda.jit.inference.rewriting import Rewriter
from cppyy_cuda.jit.types import is_ours


@contextlib.contextmanager
def _before_closures_are_compiled(backend: Backend, state: CompilerState) -> Iterator[None]:
    body = Body(backend, state.func_ir.blocks, None, None)
    if (origins := Origins(body, state.args)).has_cpp:
        Rewriter(body, origins, state.func_ir.func_id.func.__globals__).run()
        backend.refresh_definitions(state.func_ir)
    yield


@contextlib.contextmanager
def _around_typing(backend: Backend, state: CompilerState) -> Iterator[None]:
    body = Body(backend, state.func_ir.blocks, None, None)
    if (origins := Origins(body, state.args)).has_cpp:
        # Numba has inlined functions since the first step, and their code has not been seen.
        Rewriter(body, origins, state.func_ir.func_id.func.__globals__).run()
        prepare.announce_names(body)
        prepare.adopt_instances(body, state.args)
        prepare.widen_starting_literals(body)
        backend.refresh_definitions(state.func_ir)
    with refusals.shortened(backend):
        yield


def _calls_helper_with_cpp(state: CompilerState) -> bool:
    calls = ((state.typemap[call.func.name], sig) for call, sig in state.calltypes.items() if is_kind(call, "call"))
    return any(
        need_markers.needs_of(library)
        for callee, signature in calls
        if isinstance(callee, types.Dispatcher)
        for library in dispatchers.libraries_of(state.targetctx, callee, signature)
    )


def _uses_cpp(backend: Backend, state: CompilerState) -> bool:
    """Through a helper too, so that moving a call into one does not slow the loops around it."""
    return any(map(is_ours, set(state.typemap.values()))) or backend.is_cuda and _calls_helper_with_cpp(state)


@contextlib.contextmanager
def _before_lowering(backend: Backend, state: CompilerState) -> Iterator[None]:
    if state.typemap and _uses_cpp(backend, state):
        from cppyy_cuda.jit import steps  # It is imported here so that importing us stays quick.

        steps.prepare(backend, state)
    yield


def register(backend: Backend) -> None:
    backend.around_pipeline(functools.partial(refusals.as_users_see_them, backend))
    for name, around in (
        ("untyped_passes.MakeFunctionToJitFunction", _before_closures_are_compiled),
        ("typed_passes.NopythonTypeInference", _around_typing),
        ("typed_passes.IRLegalization", _before_lowering),
    ):
        backend.around_pass(name, functools.partial(around, backend))
