"""Makes actions of the statements that numba-cuda-mlir's own lowering could not take, or would take otherwise.

In comes a function after all our other passes. Its C++ operations are actions (jit/lowering/actions.py) already, but
values of our types still meet in ordinary statements, where Numba would cast them or look up an implementation. Out
goes a function in which MLIR's lowering only moves such values about. Each other use gets an explicit cast, or is
lowered by numba-cuda.

numba-cuda also lowers these, as actions:

    iterators, and so loops     `zip` and lowering/indices.py work on its iterators
    slices, views and `len`     numba-cuda-mlir 0.6 gives wrong items for `m[::-1, 0]`, and the size for `len(m)`
    records of an array         its addresses in bytes cost a loop more instructions
    local and shared arrays     if they are of a C++ class, as numba-cuda-mlir has none of records
    the arguments of an entry   they arrive in numba-cuda's convention: see entries.py

MLIR's lowering takes blocks in the order of their labels, so they are numbered again.
"""

import inspect
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.core import cgutils
from numba.cuda import cudadecl
from numba.cuda.core import analysis

from cppyy_cuda.errors import Refusal
from cppyy_cuda.jit import refusals
from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends.backend import CUDA
from cppyy_cuda.jit.backends.numba_cuda_mlir.twins import Foreign, has_twins
from cppyy_cuda.jit.backends.protocols import CallSignature, IRNode, IRStmt, IRVar, TypingContext
from cppyy_cuda.jit.body import OPERATION, Body, is_kind, is_var, kind, value_of
from cppyy_cuda.jit.inference.meaning import function_of
from cppyy_cuda.jit.lowering.actions import Action, Place, Value
from cppyy_cuda.jit.lowering.emitter import Emitter

_ITERATORS = types.RangeIteratorType | types.ArrayIterator | types.UniTupleIter | types.EnumerateType | types.ZipType
_OF_ONE_VALUE = ("cast", "exhaust_iter", "getattr", "pair_first", "static_getitem", "getiter", "iternext")
# These fields of a node hold its operands, in the order of its signature.
_FIELDS = {
    "SetItem": ("target", "index", "value"),
    "StaticSetItem": ("target", "index_var", "value"),
    "SetAttr": ("target", "value"),
    "getattr": ("value",),
    "getitem": ("value", "index"),
    "static_getitem": ("value", "index_var"),
    "binop": ("lhs", "rhs"),
    "inplace_binop": ("lhs", "rhs"),
    "unary": ("value",),
}


class _Move(Action):
    """Yields its operand, which is then cast to the type of the target, as any action's value is."""

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        return operands[0]


@dataclass(repr=False)
class _Constant(Action):
    """Yields a global, a captured value or a literal."""

    type: types.Type
    value: object

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        return Value(self.type, emit.context.get_constant_generic(emit.builder, self.type, self.value))


@dataclass(repr=False)
class _Zero(Action):
    """Yields the value of a variable that has not been assigned yet. A pool reads the addresses in it."""

    type: types.Type

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        return Value(self.type, emit.context.get_value_type(self.type)(None))


@dataclass(repr=False)
class _Parameter(Action):
    """Yields an argument of a function that is called from outside MLIR."""

    type: types.Type
    parameter: int

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        return Value(self.type, emit.lower.fnargs[self.parameter])


@dataclass(repr=False)
class _Pack(Action):
    """Builds a tuple."""

    type: types.BaseTuple

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        items = [emit.cast(item.llvm, item.type, ty) for item, ty in zip(operands, self.type, strict=True)]
        return Value(self.type, emit.context.make_tuple(emit.builder, self.type, items))


@dataclass(repr=False)
class _Item(Action):
    """Yields one item of a tuple or of a pair."""

    type: types.Type
    index: int

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        return Value(self.type, emit.builder.extract_value(operands[0].llvm, self.index))


@dataclass(repr=False)
class _Unpack(Action):
    """Makes a tuple of the items of a C array, and stops unless there are `count` of them."""

    count: int

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        (array,), context, builder = operands, emit.context, emit.builder
        length = cgutils.unpack_tuple(builder, context.make_array(array.type)(context, builder, array.llvm).shape)[0]
        is_right = builder.icmp_signed("==", length, length.type(self.count))
        emit.stop_unless(is_right, ValueError, "the array has not as many items as there are names to unpack it into")
        item = array.type.dtype if array.type.ndim == 1 else array.type.copy(ndim=array.type.ndim - 1)
        get_item = context.get_function(operator.getitem, item(array.type, types.intp))
        items = [get_item(builder, [array.llvm, length.type(index)]) for index in range(self.count)]
        return Value(types.UniTuple(item, self.count), cgutils.pack_array(builder, items))


@dataclass(repr=False)
class _ByNumba(Action):
    """Applies numba-cuda's implementation of an operator, a built-in function or a step of a loop."""

    callee: object
    signature: CallSignature

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        pairs = zip(operands, self.signature.args, strict=False)
        arguments = [emit.cast(operand.llvm, operand.type, formal) for operand, formal in pairs]
        omitted = self.signature.args[len(operands) :]
        arguments += [emit.context.get_constant_generic(emit.builder, ty, ty.value) for ty in omitted]
        result = emit.context.get_function(self.callee, self.signature)(emit.builder, arguments)
        return Value(self.signature.return_type, emit.context.get_dummy_value() if result is None else result)


def _plain(ty: types.Type) -> types.Type:
    """Returns the type with the same values that MLIR's lowering knows, if there is one, and otherwise `ty`."""
    if isinstance(ty, types.BaseAnonymousTuple) and has_twins(ty):
        return types.BaseTuple.from_types([_plain(item) for item in ty])
    return ty if ty == ours.WIDE else ours.unlabelled(ty)


def is_kept_by_numba(ty: types.Type) -> bool:
    """Says whether this is an iterator or a slice that only numba-cuda's code looks into."""
    is_known = not any(isinstance(part, Foreign) for part in ours.parts(ty))
    return is_known and isinstance(ty, _ITERATORS | types.SliceType)


def _is_illegal(ty: types.Type) -> bool:
    return has_twins(ty) or any(map(is_kept_by_numba, ours.parts(ty)))


def _is_class_of(callee: types.Type, ty: types.BaseNamedTuple) -> bool:
    return getattr(callee, "instance_class", None) is ty.instance_class


def _is_sequence(body: Body, call: IRNode) -> bool:
    return any(isinstance(body.type_of(each), types.Array | types.RangeType) for each in call.args)


def _makes_view(statement: IRStmt, body: Body) -> bool:
    """Says whether a statement takes a row or a record of an array, or unpacks an array."""
    if not is_kind(value := value_of(statement), "getitem", "static_getitem", "exhaust_iter"):
        return False
    is_by_name = is_kind(value, "static_getitem") and isinstance(value.index, str)
    is_view = (
        isinstance(body.type_of(statement.target), types.Array | types.BaseTuple | types.Record) and not is_by_name
    )
    return is_view and isinstance(body.type_of(value.value), types.Array)


class _Legaliser:
    """One run of the pass. Its methods yield the statements that replace one, and none if it stays as it is."""

    def __init__(self, body: Body, context: TypingContext, parameters: Sequence[types.Type] | None) -> None:
        self.body, self.context, self.parameters = body, context, parameters

    def statement(self, statement: IRStmt) -> Iterator[IRStmt]:
        body, value = self.body, value_of(statement)
        if is_kind(value, "Arg"):
            if self.parameters is not None:
                yield self._act(statement, _Parameter(self.parameters[value.index], value.index), [])
        elif is_kind(value, "Const") and inspect.iscode(value.value):  # It is left of a lambda that went to C++.
            yield body.assign(body.variable(types.none, value.loc), body.backend.ir.Const(None, value.loc), value.loc)
        elif is_kind(value, "null") and isinstance(body.type_of(statement.target), types.BaseTuple):
            yield self._act(statement, _Zero(body.type_of(statement.target)), [])
        elif is_kind(value, "call") and ours.record_class(getattr(body.type_of(statement.target), "dtype", None)):
            yield from self._array_of_objects(statement, value)
        elif is_kind(value, "call") and function_of(body.type_of(value.func)) is len and _is_sequence(body, value):
            yield self._by_numba(statement, len, value.args)
        elif not is_kind(value, OPERATION):
            if _makes_view(statement, body) or any(_is_illegal(body.type_of(each)) for each in statement.list_vars()):
                yield from self._effect(statement) if value is None else self._assignment(statement, value)

    def _act(self, statement: IRStmt, action: Action, operands: Sequence[IRVar]) -> IRStmt:
        return self.body.act(statement.target if value_of(statement) else None, action, operands, statement.loc)

    def _effect(self, statement: IRStmt) -> Iterator[IRStmt]:
        match kind(statement):
            case "SetItem" | "StaticSetItem":
                if isinstance(self.body.type_of(statement.value), types.Array):
                    raise Refusal("a kernel that uses C++ cannot assign an array to a part of another. Write a loop.")
                yield from self._operation(statement, operator.setitem, _operands(statement))
            case "SetAttr":
                yield from self._with_casts(statement, _operands(statement))
            case "Print":
                signature = types.none(*map(self.body.type_of, statement.args))
                yield self._act(statement, _ByNumba(print, signature), statement.args)

    def _assignment(self, statement: IRStmt, value: IRNode) -> Iterator[IRStmt]:
        type_of, ty = self.body.type_of, self.body.type_of(statement.target)
        source: Any = value if is_var(value) else value.value if is_kind(value, *_OF_ONE_VALUE) else None
        given: types.Type = source and type_of(source)
        match kind(value):
            case "Const" | "Global" | "FreeVar":
                yield self._act(statement, _Constant(ty, value.value), [])
            case "null":
                yield self._act(statement, _Zero(ty), [])
            case "exhaust_iter" if isinstance(given, types.Array):
                yield self._act(statement, _Unpack(value.count), [source])
            case "Var" | "cast" | "exhaust_iter":
                if given != ty:
                    yield self._act(statement, _Move(), [source])
            case "build_tuple" if ours.marker_of(ty) is ours.Marker.ZIP:
                yield self._act(statement, _Pack(ty), value.items)
            case "build_tuple":
                yield from self._with_casts(statement, value.items, list(ty))
            case "getattr" if isinstance(given, Foreign) and hasattr(given, "pymod"):
                yield self._act(statement, _Constant(ty, getattr(given.pymod, value.attr)), [])
            case "getattr" if isinstance(given, types.BaseNamedTuple) and value.attr in given.fields:
                yield from self._item(statement, source, given.types, given.fields.index(value.attr))
            case "getattr":
                yield from self._with_casts(statement, [source])
            case "pair_first":
                yield from self._item(statement, source, [given.first_type], 0)
            case "static_getitem" if isinstance(given, types.BaseTuple):
                if isinstance(value.index, int):
                    yield from self._item(statement, source, given.types, value.index % len(given))
            case "static_getitem" | "getitem":
                yield from self._operation(statement, operator.getitem, _operands(value))
            case "binop" | "inplace_binop" | "unary":
                yield from self._operation(statement, value.fn, _operands(value))
            case "getiter" | "iternext":
                yield self._by_numba(statement, value.op, [source])
            case "call":
                yield from self._call(statement, value)

    def _item(self, statement: IRStmt, whole: IRVar, items: Sequence[types.Type], index: int) -> Iterator[IRStmt]:
        ty = self.body.type_of(statement.target)
        if items[index] != ty or ours.marker_of(self.body.type_of(whole)) is ours.Marker.ZIP:
            yield self._act(statement, _Item(items[index], index), [whole])

    def _call(self, statement: IRStmt, call: IRNode) -> Iterator[IRStmt]:
        body, callee = self.body, self.body.type_of(call.func)
        if call.vararg:
            items = [body.variable(ty, call.loc) for ty in body.type_of(call.vararg)]
            for index, item in enumerate(items):
                yield body.act(item, _Item(body.type_of(item), index), [call.vararg], call.loc)
            call.args, call.vararg = [*call.args, *items], None
        function = function_of(callee)
        if isinstance(callee, types.Dispatcher | types.RecursiveCall):
            yield from self._with_casts(statement, [], natural=body.calltypes[call].return_type)
        elif isinstance(ty := body.type_of(statement.target), types.BaseNamedTuple) and _is_class_of(callee, ty):
            given = dict(zip(ty.fields, call.args, strict=False)) | dict(call.kws)
            yield self._act(statement, _Pack(ty), [given[name] for name in ty.fields])
        elif getattr(function, "__module__", "") in ("builtins", "_operator") and not call.kws:
            yield from self._operation(statement, function, call.args)
        elif any(hasattr(template, "_overload_func") for template in getattr(callee, "templates", ())) and not call.kws:
            signature = body.calltypes[call]
            pairs = zip(map(body.type_of, call.args), signature.args, strict=False)
            formals = [formal if has_twins(ty) else ty for ty, formal in pairs]
            yield from self._with_casts(statement, call.args, formals, signature.return_type)
        else:
            yield from self._with_casts(statement, [*call.args, *dict(call.kws).values()])

    def _array_of_objects(self, statement: IRStmt, call: IRNode) -> Iterator[IRStmt]:
        """Has numba-cuda make a local or a shared array of a class, as numba-cuda-mlir has none of records."""
        theirs, function = self.body.backend.cuda, function_of(self.body.type_of(call.func))
        maker = {theirs.local.array: cudadecl.Cuda_local_array, theirs.shared.array: cudadecl.Cuda_shared_array}.get(
            function
        )
        if maker is None:
            yield from self._call(statement, call)
        else:
            given = dict(zip(("shape", "dtype", "alignment"), call.args, strict=False)) | dict(call.kws)
            yield self._by_numba(
                statement,
                types.Function(maker),
                [given[name] for name in ("shape", "dtype", "alignment") if name in given],
            )

    def _formals(self, statement: IRStmt, operands: Sequence[IRVar]) -> list[types.Type]:
        """Returns the plain types as which a statement is to take its operands."""
        given = list(map(self.body.type_of, operands))
        node = value_of(statement) or statement
        signature = None if is_kind(node, "call") and node.kws else self.body.calltypes.get(node)
        chosen = signature.args if signature and len(signature.args) == len(given) else given
        return [_plain(formal) if has_twins(ty) else ty for ty, formal in zip(given, chosen, strict=True)]

    def _operation(self, statement: IRStmt, function: object, operands: Sequence[IRVar]) -> Iterator[IRStmt]:
        """Leaves an operator or a built-in function to MLIR if it is over plain values, and else to numba-cuda."""
        body, value = self.body, value_of(statement)
        result = body.type_of(statement.target) if value else types.none
        is_whole = isinstance(body.type_of(operands[0]), ours.ArrayType | types.BaseTuple)
        gives_numbas = _makes_view(statement, body) or any(map(is_kept_by_numba, ours.parts(result)))
        if is_whole or gives_numbas or any(map(_is_illegal, self._formals(statement, operands))):
            yield self._by_numba(statement, function, operands)
        else:
            signature = body.calltypes.get(value) if value else None
            yield from self._with_casts(statement, operands, natural=signature and signature.return_type)

    def _by_numba(self, statement: IRStmt, function: object, operands: Sequence[IRVar]) -> IRStmt:
        given = list(map(self.body.type_of, operands))
        callee = function if isinstance(function, str | types.Type) else self.context.resolve_value_type(function)
        try:
            signature = self.context.resolve_function_type(callee, given, {})
        except CUDA.typing_error:
            signature = None
        if signature is None:
            name = getattr(function, "__name__", function)
            raise Refusal(f"{name} cannot take ({', '.join(map(str, given))}) under numba-cuda-mlir")
        return self._act(statement, _ByNumba(callee, signature), operands)

    def _with_casts(
        self,
        statement: IRStmt,
        operands: Sequence[IRVar],
        formals: Sequence[types.Type] | None = None,
        natural: types.Type | None = None,
    ) -> Iterator[IRStmt]:
        """Keeps a statement, with its operands cast to `formals` and its result from `natural`, by default plain."""
        body, loc, value = self.body, statement.loc, value_of(statement)
        if formals is None:
            formals = self._formals(statement, operands)
            if illegal := next(filter(_is_illegal, formals), None):
                raise Refusal(f"this function of numba-cuda-mlir cannot take a {illegal}")
            if value is not None and natural is None:
                natural = _plain(body.type_of(statement.target))
        casts = []
        for operand, formal in zip(operands, formals, strict=True):
            casts.append(operand if formal == body.type_of(operand) else body.variable(formal, loc))
            if casts[-1] is not operand:
                yield body.act(casts[-1], _Move(), [operand], loc)
        _replace_operands(statement, casts)
        if natural is None or natural == body.type_of(statement.target):
            yield statement
        else:
            yield body.assign(result := body.variable(natural, loc), statement.value, loc)
            yield body.act(statement.target, _Move(), [result], loc)


def _operands(node: IRNode) -> list[IRVar]:
    return [getattr(node, field) for field in _FIELDS[kind(node)]]


def _replace_operands(statement: IRStmt, operands: Sequence[IRVar]) -> None:
    """Gives a statement other operands, in the order in which `_Legaliser` lists them."""
    node = value_of(statement) or statement
    if is_kind(node, "build_tuple"):
        node.items = list(operands)
    elif is_kind(node, "call") and operands:
        count = len(node.args)
        node.args, node.kws = list(operands[:count]), list(zip(dict(node.kws), operands[count:], strict=True))
    elif operands:
        for field, operand in zip(_FIELDS[kind(node)], operands, strict=True):
            setattr(node, field, operand)


def _renumber(body: Body) -> None:
    """Labels the blocks in topological order, since MLIR's lowering must meet each definition before its uses."""
    order = analysis.compute_cfg_from_blocks(body.blocks).topo_order()
    labels, blocks = {old: new for new, old in enumerate(order)}, dict(body.blocks)
    body.blocks.clear()
    for old in order:
        body.blocks[labels[old]] = block = blocks[old]
        for field in {"Jump": ["target"], "Branch": ["truebr", "falsebr"]}.get(kind(block.terminator), ()):
            setattr(block.terminator, field, labels[getattr(block.terminator, field)])


def legalise(body: Body, context: TypingContext, parameters: Sequence[types.Type] | None) -> None:
    """Runs the pass in place. `context` is numba-cuda's. `parameters` are given for a function called from outside."""
    _renumber(body)
    legaliser = _Legaliser(body, context, parameters)
    for block in body.blocks.values():
        statements = []
        for statement in block.body:
            with refusals.as_typing_errors(body.backend, statement.loc):
                statements += list(legaliser.statement(statement)) or [statement]
        block.body = statements
