"""The passes between type inference and lowering, in order, and the hook that lowers what they leave in the IR.

In comes typed IR in which C++ values are operands of Numba's ordinary statements. Out goes IR in which each such
statement is an action, and each new object has its storage.
"""

from llvmlite import ir

from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import CompilerState, FunctionLowering, IRNode, IRVar
from cppyy_cuda.jit.body import OPERATION, Body, is_kind
from cppyy_cuda.jit.lowering import casts, checks, convert, indices, inline
from cppyy_cuda.jit.lowering.actions import Build, Value
from cppyy_cuda.jit.lowering.emitter import Emitter
from cppyy_cuda.jit.storage import planning
from cppyy_cuda.jit.types import unlabelled
from cppyy_cuda.link.needs import Anything


def _lower(lower: FunctionLowering, expression: IRNode) -> ir.Value:
    """Lowers one `OPERATION` expression. Storage planning has set `storage` and `holders` if it makes an object."""
    emit, fields = Emitter(expression.backend, lower), numba_ir.expression_fields(expression)

    emit.require(Anything())

    def load(variables: list[IRVar]) -> list[Value]:
        return [Value(lower.typeof(variable.name), lower.loadvar(variable.name)) for variable in variables]

    def place(build: Build) -> ir.Value:
        return fields["storage"].place(emit, load(fields.get("holders", [])), build)

    result = expression.action.lower(emit, load(expression.args), place)
    return emit.cast(result.llvm, result.type, expression.type)


def _return_plain_type(body: Body, state: CompilerState) -> None:
    """Takes the label off a function's result, for a caller that knows only Numba's own types."""
    state.return_type = unlabelled(state.return_type)
    for statement in body.statements():
        if is_kind(statement, "Return"):  # Its variable is assigned by a cast.
            del body.typemap[statement.value.name]
            body.typemap[statement.value.name] = state.return_type


def prepare(backend: Backend, state: CompilerState) -> None:
    """Runs the passes on a typed function that uses C++, and teaches its target to lower the result."""
    state.targetctx.install_registry(casts.registry(backend.for_actions))
    state.targetctx.special_ops[OPERATION] = _lower
    body = Body(backend, state.func_ir.blocks, state.typemap, state.calltypes)
    if backend.has_c_abi(state):
        _return_plain_type(body, state)
    convert.Converter(body, state.targetctx, state.args).run()
    checks.insert(body)
    indices.simplify(body)
    inline.inline_calls(body, state.targetctx)
    planning.plan(body, state.func_ir.func_id.func, state.args)
    body.split_long_blocks()
    backend.hand_over(state)
    backend.refresh_definitions(state.func_ir)
