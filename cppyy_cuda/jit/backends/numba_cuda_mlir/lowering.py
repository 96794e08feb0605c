"""The hooks in numba-cuda-mlir's lowering, which emit the calls of outlined actions and hand the result to our link.

In comes a function in which each action is an `OutlinedCall` (see outlining.py). Its companion's `OutlinedFrame` says
which parameters and stack variables the calls expect. A function with no companion is lowered and linked as it always
is.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir as llvm_ir
from numba import types
from numba.cuda.datamodel import models as cuda_models
from numba_cuda_mlir import lowering_utilities as utilities
from numba_cuda_mlir import mlir_compiler, models
from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import func, llvm
from numba_cuda_mlir.mlir_lowering import GPULower

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import refusals
from cppyy_cuda.jit.backends.backend import CUDA
from cppyy_cuda.jit.backends.numba_cuda_mlir import entries, leaves, twins
from cppyy_cuda.jit.backends.numba_cuda_mlir.entries import COMPANION
from cppyy_cuda.jit.backends.numba_cuda_mlir.outlining import OutlinedCall
from cppyy_cuda.jit.backends.numba_cuda_mlir.twins import inward, outward
from cppyy_cuda.jit.backends.patching import Stock, wrap_method
from cppyy_cuda.jit.backends.protocols import IRStmt
from cppyy_cuda.jit.body import action_of, is_kind

_FLOATS = {"float": types.float32, "double": types.float64}


def _parameter_type(scalar: llvm_ir.Type) -> types.Type:
    if isinstance(scalar, llvm_ir.PointerType):
        return types.voidptr
    return _FLOATS.get(str(scalar)) or types.Integer.from_bitwidth(scalar.width)


def _create_lowerer(stock: Stock, backend_pass: object, state: Any, description: Any) -> object:
    """Gives a function that is called from outside the parameters of numba-cuda's convention."""
    if (companion := state.metadata.get(COMPANION)) and entries.is_entry(state.metadata["targetoptions"]):
        description.argtypes = tuple(outward(_parameter_type(value.type)) for value in companion.frame.parameters)
    return stock(backend_pass, state, description)


def _allocate_variables(stock: Stock, lower: Any, assignment_counts: dict[str, int]) -> None:
    """Sets up the frame. Each item of a tuple gets a slot, as the one memref that it would get cannot hold pointers."""
    if not (companion := lower.metadata.get(COMPANION)):
        return stock(lower, assignment_counts)
    others = dict(assignment_counts)
    for name, count in assignment_counts.items():
        if count > 1 and isinstance(ty := inward(lower.get_numba_type(name)), types.UniTuple):
            lower.varmap[name] = lower._allocate_stack_slot_for_type(outward(ty))
            del others[name]
    stock(lower, others)
    given = zip(companion.frame.parameters, lower.mlir_funcOp.entry_block.arguments, strict=False)
    lower.cppyy_cuda_declared = set()
    lower.cppyy_cuda_values = {id(parameter): argument for parameter, argument in given}
    for variable, (size, align) in companion.frame.variables.items():
        unit = min(align, 8)
        ty = ir.Type.parse(f"!llvm.array<{-(-size // unit)} x i{8 * unit}>")
        place = llvm.alloca(llvm.PointerType.get(), utilities.i64_of(1), ty, alignment=align)
        lower.cppyy_cuda_values[id(variable)] = place


def _emit_call(lower: Any, statement: IRStmt, call: OutlinedCall) -> None:
    values, wanted = lower.cppyy_cuda_values, set(map(id, (*call.inputs, *call.result)))
    for variable, placeholders in call.operands:
        if not wanted.isdisjoint(map(id, placeholders)):
            scalars = leaves.take_apart(inward(lower.get_numba_type(variable)), lower.load_var(variable))
            values.update(zip(map(id, placeholders), scalars, strict=True))
    if call.symbol:
        arguments, results = (
            [values[id(value)] for value in call.inputs],
            [leaves.mlir_type(v.type) for v in call.outputs],
        )
        results = [llvm.StructType.get_literal(results)] if len(results) > 1 else results
        if call.symbol not in lower.cppyy_cuda_declared:
            lower.cppyy_cuda_declared.add(call.symbol)
            signature = ir.FunctionType.get([argument.type for argument in arguments], results)
            utilities.declare_external_function(call.symbol, signature, ir.InsertionPoint(_body_of_module(lower)))
        returned = func.CallOp(results, call.symbol, arguments).results
        values.update(zip(map(id, call.outputs), leaves.fields(returned[0]) if results else [], strict=True))
    scalars = [values[id(value)] if id(value) in values else leaves.constant(value) for value in call.result]
    ty = inward(lower.get_numba_type(statement.target))
    lower.store_var(statement.target, leaves.put_together(ty, iter(scalars)) if scalars or ty != types.none else None)


def _body_of_module(lower: Any) -> ir.Block:
    return lower.mlir_gpu_module.regions[0].blocks[0]


def _lower_assignment(stock: Stock, lower: Any, statement: IRStmt) -> None:
    if isinstance(call := action_of(statement), OutlinedCall):
        with refusals.as_typing_errors(lower.metadata[COMPANION].backend, statement.loc):
            return _emit_call(lower, statement, call)
    if COMPANION in lower.metadata and is_kind(statement.value, "Arg"):
        # It looks the argument's type up under the name of the target, which our passes may have changed.
        lower.fndesc.typemap[f"arg.{statement.target.name}"] = lower.fndesc.argtypes[statement.value.index]
    stock(lower, statement)


def _note_callee(stock: Stock, lower: Any, linker: object) -> None:
    if not isinstance(linker, entries.Link):
        return stock(lower, linker)
    if COMPANION not in lower.metadata:
        raise Refusal("under numba-cuda-mlir, an overload can use C++ only in a function that itself does")
    lower.metadata[COMPANION].callees.append(linker.companion)


def _create_linker(stock: Stock, lower: Any) -> object:
    if COMPANION not in lower.metadata:
        return stock(lower)
    lower.metadata["link_plan"] = SimpleNamespace(compile_new_inputs_as_ltoir=True)
    symbol = lower.mlir_funcOp.attributes["sym_name"].value
    if entries.is_entry(lower.targetoptions):
        # Each entry has its own copies of the helpers that it calls, and several entries may be linked together.
        for function in _body_of_module(lower):
            if isinstance(function, func.FuncOp) and not function.is_external and function.name.value != symbol:
                function.attributes["sym_visibility"] = ir.StringAttr.get("private")
                function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    return entries.Link(lower, symbol)


def _register_models() -> None:
    """Says how MLIR represents each twin, and how numba-cuda represents each foreign type, which has no value there."""

    def packed(manager: object, twin: twins.Twin) -> object:
        return models.PrimitiveModel(manager, twin, leaves.packed_type(twin.own))

    def array(manager: object, twin: twins.Twin) -> object:
        return models.ArrayModel(manager, outward(twin.own.plain))

    for twin, model in {
        twins.Twin: packed,
        twins.CallableTwin: packed,
        twins.IntegerTwin: models.IntegerModel,
        twins.BoolTwin: models.BooleanModel,
        twins.ArrayTwin: array,
    }.items():
        models.mlir_data_manager.register(twin, model)
    for _, foreign in twins.FOREIGN:
        CUDA.model_manager.register(foreign, cuda_models.OpaqueModel)


def register() -> None:
    """Installs the hooks."""
    _register_models()
    wrap_method(mlir_compiler.MLIRBackend, "create_lowerer", _create_lowerer)
    wrap_method(GPULower, "allocate_stack_space_for_vars_with_multiple_assigns", _allocate_variables)
    wrap_method(GPULower, "lower_assign", _lower_assignment)
    wrap_method(GPULower, "_record_ltoirs_from_linker", _note_callee)
    wrap_method(GPULower, "_create_resolved_linker", _create_linker)
