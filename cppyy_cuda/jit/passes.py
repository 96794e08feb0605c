"""Our two steps in Numba's pipeline, the same for both targets."""

import functools
from typing import Any

from numba import types

from cppyy_cuda.jit import private
from cppyy_cuda.jit.body import Body, kind
from cppyy_cuda.jit.inference import prepare, typing
from cppyy_cuda.jit.kernel import link
from cppyy_cuda.jit.private import Flavour
from cppyy_cuda.jit.types import is_ours


@functools.cache
def _install(flavour: Flavour, typing_context: Any) -> None:
    """Put off until something is compiled, since Numba's contexts are slow to set up."""
    typing.install(flavour, typing_context)


def before_typing(flavour: Flavour, state: Any) -> None:
    _install(flavour, state.typingctx)
    body = Body(flavour, state.func_ir.blocks, None, None)
    if prepare.uses_cpp(body, state.args):
        prepare.announce_names(body)
        prepare.adopt_instances(body, state.args)
        prepare.widen_starting_literals(body)
        flavour.refresh_definitions(state.func_ir)


def _calls_helper_with_cpp(state: Any) -> bool:
    calls = ((state.typemap[call.func.name], sig) for call, sig in state.calltypes.items() if kind(call) == "call")
    return any(
        link.needs_of(library)
        for callee, signature in calls
        if isinstance(callee, types.Dispatcher)
        for library in private.libraries_of(state.targetctx, callee, signature)
    )


def _uses_cpp(flavour: Flavour, state: Any) -> bool:
    """Through a helper too, so that moving a call into one does not slow the loops around it."""
    return any(map(is_ours, set(state.typemap.values()))) or flavour.is_cuda and _calls_helper_with_cpp(state)


def before_lowering(flavour: Flavour, state: Any) -> None:
    if not state.typemap or not _uses_cpp(flavour, state):
        return
    from cppyy_cuda.jit.lowering import steps  # here, so that importing us stays quick

    steps.prepare(flavour, state)


def register(flavour: Flavour) -> None:
    flavour.before_pass("NopythonTypeInference", functools.partial(before_typing, flavour))
    flavour.before_pass("IRLegalization", functools.partial(before_lowering, flavour))
