"""After type inference: C++ operations become actions, objects get their storage, and both are lowered."""

import functools
from typing import Any

from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.body import OPERATION, Body
from cppyy_cuda.jit.lowering import casts, convert, indices, inline
from cppyy_cuda.jit.lowering.actions import Value
from cppyy_cuda.jit.lowering.emitter import Emitter
from cppyy_cuda.jit.storage import planning
from cppyy_cuda.link.needs import Anything


def _lower(backend: Backend, lower: Any, expression: Any) -> Any:
    emit, fields = Emitter(backend, lower), numba_ir.expression_fields(expression)

    emit.require(Anything())

    def load(variables: list[Any]) -> list[Value]:
        return [Value(lower.typeof(variable.name), lower.loadvar(variable.name)) for variable in variables]

    def place(build: Any) -> Any:
        return fields["storage"].place(emit, load(fields.get("holders", [])), build)

    result = expression.action.lower(emit, load(expression.args), place)
    return emit.cast(result.llvm, result.type, expression.type)


def prepare(backend: Backend, state: Any) -> None:
    state.targetctx.install_registry(casts.registry(backend))
    state.targetctx.special_ops[OPERATION] = functools.partial(_lower, backend)
    body = Body(backend, state.func_ir.blocks, state.typemap, state.calltypes)
    convert.Converter(body, state.targetctx, state.args).run()
    indices.simplify(body)
    inline.inline_calls(body, state.targetctx)
    planning.plan(body)
    body.split_long_blocks()
    backend.refresh_definitions(state.func_ir)
