"""Our two steps in Numba's pipeline, the same for both targets."""

import functools
from typing import Any

from cppyy_cuda.device.needs import Anything
from cppyy_cuda.jit import convert, indices, inline, prepare, private, storage, typing, values
from cppyy_cuda.jit.actions import Value
from cppyy_cuda.jit.body import OPERATION, Body
from cppyy_cuda.jit.emitter import Emitter
from cppyy_cuda.jit.private import Flavour
from cppyy_cuda.jit.types import is_ours


@functools.cache
def _install(flavour: Flavour, typing_context: Any) -> None:
    """Put off until something is compiled, since Numba's contexts are slow to set up."""
    typing.install(flavour, typing_context)


_lowering_registry = functools.cache(values.lowering_registry)


def _lower(flavour: Flavour, lower: Any, expression: Any) -> Any:
    emit, fields = Emitter(flavour, lower), private.expression_fields(expression)

    emit.require(Anything())

    def load(variables: list[Any]) -> list[Value]:
        return [Value(lower.typeof(variable.name), lower.loadvar(variable.name)) for variable in variables]

    def place(build: Any) -> Any:
        return fields["storage"].place(emit, load(fields.get("holders", [])), build)

    result = expression.action.lower(emit, load(expression.args), place)
    return emit.cast(result.llvm, result.type, expression.type)


def before_typing(flavour: Flavour, state: Any) -> None:
    _install(flavour, state.typingctx)
    body = Body(flavour, state.func_ir.blocks, None, None)
    if prepare.uses_cpp(body, state.args):
        prepare.announce_names(body)
        prepare.adopt_instances(body, state.args)
        prepare.widen_starting_literals(body)
        flavour.refresh_definitions(state.func_ir)


def before_lowering(flavour: Flavour, state: Any) -> None:
    if not state.typemap or not any(map(is_ours, set(state.typemap.values()))):
        return
    state.targetctx.install_registry(_lowering_registry(flavour))
    state.targetctx.special_ops[OPERATION] = functools.partial(_lower, flavour)
    body = Body(flavour, state.func_ir.blocks, state.typemap, state.calltypes)
    convert.Converter(body, state.targetctx, state.args).run()
    indices.count_loops(body)
    indices.mark_thread_indices(body)
    inline.inline_calls(body, state.targetctx)
    storage.plan(body)
    body.split_long_blocks()
    flavour.refresh_definitions(state.func_ir)


def register(flavour: Flavour) -> None:
    flavour.before_pass("NopythonTypeInference", functools.partial(before_typing, flavour))
    flavour.before_pass("IRLegalization", functools.partial(before_lowering, flavour))
