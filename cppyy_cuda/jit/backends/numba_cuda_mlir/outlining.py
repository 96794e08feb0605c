"""Lowers a function's actions to LLVM IR, and extracts a function from each, for MLIR to call.

In comes the IR of legalisation.py. numba-cuda's context lowers its actions into one scratch function, each in a region
of its own, with a placeholder for each scalar of its operands. This is then code extraction, as in LLVM's
`CodeExtractor`: the values that a region uses and does not define are its function's parameters, and those that it
defines for others are its results. Stack variables stay with the caller. Out go an LLVM module of those functions, the
IR with an `OutlinedCall` in place of each action, and the `OutlinedFrame` that the calls expect.

Two more calls are added: a prologue that initialises the stack variables, and one before each `return` and `raise`
that destroys any objects left. Where numba-cuda's code would raise a Python exception, it stops the thread.
"""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace

from llvmlite import ir
from numba import types
from numba.cuda.core import callconv

from cppyy_cuda.jit.backends import numba_ir
from cppyy_cuda.jit.backends.protocols import CodeLibrary, FunctionLowering, IRLoc, IRStmt, IRVar, TargetContext
from cppyy_cuda.jit.body import OPERATION, Body, action_of, is_kind
from cppyy_cuda.jit.lowering.actions import Action
from cppyy_cuda.jit.lowering.emitter import POINTER, Emitter
from cppyy_cuda.link.needs import Anything

_AGGREGATES = ir.ArrayType | ir.BaseStructType
_serial = itertools.count()


@dataclass(repr=False, eq=False)
class OutlinedCall(Action):
    """The call of one extracted function. It names each scalar by the value that stood for it in the scratch function.

    With no `symbol` the action only passes scalars on, and nothing is called.
    """

    blocks: list[ir.Block]
    operands: list[tuple[IRVar, list[ir.Value]]] = field(default_factory=list)
    result: list[ir.Value] = field(default_factory=list)  # Each is an operand's, a constant, or one of `outputs`.
    symbol: str = ""
    inputs: list[ir.Value] = field(default_factory=list)
    outputs: list[ir.Value] = field(default_factory=list)


@dataclass(frozen=True)
class OutlinedFrame:
    """What the caller provides at its entry: its own parameters, and stack variables with their size and alignment."""

    parameters: list[ir.Value]
    variables: dict[ir.Value, tuple[int, int]]


def scalar_types(ty: ir.Type) -> list[ir.Type]:
    """Returns the types of the scalars that make up a value of an LLVM type, in order."""
    return [leaf for item in ty.elements for leaf in scalar_types(item)] if isinstance(ty, _AGGREGATES) else [ty]


def _in_a_call(ty: ir.Type) -> ir.Type:
    """Returns the type in which a scalar is passed. MLIR has only one type of pointer."""
    return POINTER if isinstance(ty, ir.PointerType) else ty


def _used_by(blocks: Sequence[ir.Block]) -> Iterator[ir.Value]:
    for instruction in (instruction for block in blocks for instruction in block.instructions):
        yield from instruction.operands
        yield from (value for value, _ in getattr(instruction, "incomings", ()))


def _is_plain_constant(value: ir.Value) -> bool:
    return type(value) is ir.Constant and isinstance(value.constant, int | float | None)


class _StoppingConvention(callconv.CUDACallConv):
    """Stops the thread where numba-cuda's code would raise, as for a None that is used as an object."""

    def __init__(self, context: TargetContext, outliner: "_Outliner") -> None:
        super().__init__(context)
        self._outliner = outliner

    def return_user_exc(
        self, builder: ir.IRBuilder, exc: type[Exception], exc_args: Sequence[object] | None = None, **_: object
    ) -> None:
        self._outliner.stop(builder, ": ".join([exc.__name__, *map(str, exc_args or ())]))

    def return_status_propagate(self, builder: ir.IRBuilder, status: object) -> None:
        self._outliner.stop(builder, "a built-in function of Python has raised an exception")


class _Outliner(FunctionLowering):
    """Writes the scratch function. It stands for Numba's `Lower`, as far as `Emitter` and the actions use that."""

    def __init__(self, body: Body, context: TargetContext, library: CodeLibrary) -> None:
        self.body, self.library, self.module = body, library, context.create_module("actions")
        self.flags = self.fndesc = self.func_ir = None  # No action reads these.
        self.context = context.subtarget(fndesc=SimpleNamespace(call_conv=_StoppingConvention(context, self)))
        self.scratch = ir.Function(self.module, ir.FunctionType(ir.IntType(32), []), "scratch")
        self.entry_block = self.scratch.append_basic_block("frame")
        self.builder = ir.IRBuilder(self.entry_block)
        self.post_lower: Callable[[], None] = _nothing
        self.loc: IRLoc = body.blocks[0].loc
        self.fnargs: dict[int, ir.Value] = {}
        self.operands: list[tuple[IRVar, list[ir.Value]]] = []  # The current action has loaded these.

    def typeof(self, name: str) -> types.Type:
        return self.body.typemap[name]

    def loadvar(self, name: str) -> ir.Value:
        ty = self.context.get_value_type(self.typeof(name))
        scalars = list(map(self.placeholder, scalar_types(ty)))
        self.operands.append((self.body.backend.ir.Var(None, name, self.loc), scalars))
        return self._assembled(ty, iter(scalars))

    def stop(self, builder: ir.IRBuilder, message: str) -> None:
        """Ends the current block of `builder` with a stop of the thread."""
        here = copy.copy(self)
        here.builder = builder
        Emitter(self.body.backend, here).stop_unless(ir.IntType(1)(0), RuntimeError, message)
        builder.unreachable()

    def placeholder(self, ty: ir.Type) -> ir.Value:
        return ir.Argument(self.scratch, ty)

    def _assembled(self, ty: ir.Type, scalars: Iterator[ir.Value]) -> ir.Value:
        if not isinstance(ty, _AGGREGATES):
            return next(scalars)
        whole = ty(None)
        for index, item in enumerate(ty.elements):
            whole = self.builder.insert_value(whole, self._assembled(item, scalars), index)
        return whole

    def _item(self, whole: ir.Value, index: int) -> ir.Value:
        """Returns an item of an aggregate, with no instruction if it can be seen what was put there."""
        while isinstance(whole, ir.InsertValue) and len(whole.indices) == 1:
            if whole.indices[0] == index:
                return whole.value
            whole = whole.aggregate
        if type(whole) is ir.Constant and whole.constant is None:
            return whole.type.elements[index](None)
        return self.builder.extract_value(whole, index)

    def _scalars(self, value: ir.Value) -> list[ir.Value]:
        if isinstance(value, ir.ExtractValue) and isinstance(value.aggregate, ir.InsertValue):
            value = self._item(value.aggregate, *value.indices) if len(value.indices) == 1 else value
        if not isinstance(value.type, _AGGREGATES):
            return [value]
        return [leaf for index in range(len(value.type.elements)) for leaf in self._scalars(self._item(value, index))]

    def region(self, emit: Callable[[], ir.Value | None]) -> OutlinedCall:
        """Emits code into new blocks, the last of which is left open."""
        first, self.operands = len(self.scratch.blocks), []
        self.builder.position_at_end(self.scratch.append_basic_block("action"))
        value = emit()
        result = [] if value is None else self._scalars(value)
        last, others = self.builder.block, self.scratch.blocks[first:]
        if last is not others[-1]:
            others.append(end := self.scratch.append_basic_block("end"))
            self.builder.branch(end)
        return OutlinedCall(others, self.operands, result)

    def exit(self) -> None:
        """Emits what actions have left for the exits of the function. They look for its `ret` to do that."""
        self.builder.ret(ir.IntType(32)(0))
        self.post_lower()
        (last,) = (block for block in self.scratch.blocks if isinstance(block.terminator, ir.Ret))
        last.instructions.pop()
        last.terminator = None
        self.builder.position_at_end(last)

    def extract(self, call: OutlinedCall, used_elsewhere: set[int]) -> None:
        """Makes a function of a region, and fills in its call."""
        own = {id(each): each for block in call.blocks for each in block.instructions}
        computed = [value for value in call.result if id(value) in own or not _is_forwarded(value)]
        call.outputs = list({id(v): v for v in (*computed, *(own[i] for i in own if i in used_elsewhere))}.values())
        if not call.outputs and all(isinstance(each, ir.InsertValue | ir.ExtractValue) for each in own.values()):
            return
        builder, returned = self.builder, [_in_a_call(value.type) for value in call.outputs]
        builder.position_at_end(call.blocks[-1])
        scalars = (builder.bitcast(value, ty) for value, ty in zip(call.outputs, returned, strict=True))
        result = ir.LiteralStructType(returned) if len(returned) > 1 else returned[0] if returned else ir.VoidType()
        builder.ret(self._assembled(result, iter(list(scalars)))) if returned else builder.ret_void()
        inside = {id(each) for block in call.blocks for each in block.instructions}
        used = {id(value): value for value in _used_by(call.blocks) if isinstance(value, ir.Instruction | ir.Argument)}
        call.inputs = [value for key, value in used.items() if key not in inside]
        call.symbol = f"cppyy_cuda_action_{next(_serial)}"
        signature = ir.FunctionType(result, [_in_a_call(value.type) for value in call.inputs])
        function = ir.Function(self.module, signature, call.symbol)
        function.attributes.add("alwaysinline")
        # llvmlite prints a use by its value's name, so a parameter of that name takes the value's place.
        function.scope = type(function.scope)()
        builder = ir.IRBuilder(function.append_basic_block("inputs"))
        for parameter, value in zip(function.args, call.inputs, strict=True):
            parameter.name = value.name if value.type == parameter.type else f"{value.name}.bytes"
            builder.bitcast(parameter, value.type, value.name)
        builder.branch(call.blocks[0])
        function.blocks += call.blocks


def _nothing() -> None:
    pass


def _is_forwarded(value: ir.Value) -> bool:
    """Says whether the caller has a scalar without the help of the region that yields it."""
    return isinstance(value, ir.Instruction | ir.Argument) or _is_plain_constant(value)


def _replace(statement: IRStmt, call: OutlinedCall) -> None:
    numba_ir.expression_fields(statement.value).update(action=call)


def outline(
    body: Body, context: TargetContext, library: CodeLibrary, parameters: Sequence[types.Type] | None
) -> OutlinedFrame:
    """Runs the pass in place, and gives `library` the module and the needs. `context` is numba-cuda's.

    `parameters` are given for a function that is called from outside MLIR. It gets those that numba-cuda would give it.
    """
    outliner, calls = _Outliner(body, context, library), list[OutlinedCall]()
    packers = [context.get_arg_packer([ty]) for ty in parameters or ()]
    given = [list(map(outliner.placeholder, packer.argument_types)) for packer in packers]

    def lower(statement: IRStmt) -> ir.Value:
        if (index := getattr(action_of(statement), "parameter", None)) is not None:
            (outliner.fnargs[index],) = packers[index].from_arguments(outliner.builder, given[index])
        return context.special_ops[OPERATION](outliner, statement.value)

    with context.push_code_library(library):
        Emitter(body.backend, outliner).require(Anything())
        for statement in (statement for statement in body.statements() if action_of(statement)):
            outliner.loc = statement.loc
            calls.append(outliner.region(functools.partial(lower, statement)))
            _replace(statement, calls[-1])
        if outliner.post_lower is not _nothing:
            calls.append(at_exit := outliner.region(outliner.exit))
            for block in body.blocks.values():
                if is_kind(block.terminator, "Return", "StaticRaise"):
                    block.insert_before_terminator(body.act(None, at_exit, [], block.terminator.loc))
    frame = outliner.entry_block
    variables = [each for each in frame.instructions if isinstance(each, ir.AllocaInstr)]
    frame.instructions = [each for each in frame.instructions if not isinstance(each, ir.AllocaInstr)]
    calls.append(prologue := OutlinedCall([frame]))
    body.blocks[0].body.insert(0, body.act(None, prologue, [], body.blocks[0].loc))
    owners = {id(each): call for call in calls for block in call.blocks for each in block.instructions}
    uses = ((call, value) for call in calls for value in (*_used_by(call.blocks), *call.result))
    used_elsewhere = {id(value) for call, value in uses if owners.get(id(value), call) is not call}
    for call in calls:
        outliner.extract(call, used_elsewhere)
    del outliner.module.globals[outliner.scratch.name]
    library.add_ir_module(outliner.module)
    sizes = {}
    for variable in variables:
        ty, count = variable.type.pointee, variable.operands[0].constant if variable.operands else 1
        sizes[variable] = count * context.get_abi_sizeof(ty), variable.align or context.get_abi_alignment(ty)
    return OutlinedFrame([value for values in given for value in values], sizes)
