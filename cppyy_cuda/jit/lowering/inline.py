"""Inlines the Python functions whose objects must live in their caller's frame.

Objects live on the stack, so a helper cannot return one that it made. Storage planning has such a helper leave a copy
of its typed and converted IR on its code library (`Offer`). Each caller splices that in place of the call, under new
variable names, before its own storage is planned. Numba's inliner would not do, as it runs before types are known.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers, numba_ir
from cppyy_cuda.jit.backends.protocols import IRBlock, IRLoc, IRNode, IRStmt, IRVar, TargetContext
from cppyy_cuda.jit.body import Body, is_kind, is_var, value_of
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Place, Value
from cppyy_cuda.jit.lowering.emitter import Emitter

_ATTRIBUTE = "cppyy_cuda_body"


@dataclass(repr=False)
class Offer(Action):
    """Leaves a copy of the function's IR with its code library, where callers find it."""

    body: Body

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        setattr(emit.lower.library, _ATTRIBUTE, self.body)
        return NOTHING


@dataclass(repr=False)
class Leave(Action):
    """Marks the end of an inlined function, where its Python variables, `names`, stop holding their objects."""

    names: frozenset[str]

    def lower(self, emit: Emitter, operands: Sequence[Value], place: Place) -> Value:
        return NOTHING


class _Copier:
    """Copies statements from one body into another, under new names."""

    def __init__(self, source: Body, target: Body) -> None:
        self.source, self.target = source, target
        self.variables: dict[str, IRVar] = {}
        self.stems: dict[str, str] = {}

    def stem(self, name: str, loc: IRLoc) -> str:
        """Returns the new name of a Python variable. All its versions share that, and a snapshot keeps the old one."""
        if name not in self.stems:
            is_snapshot = self.source.blocks is self.target.blocks
            self.stems[name] = name if is_snapshot else self.target.variable(None, loc, name).name
        return self.stems[name]

    def _variable(self, variable: IRVar) -> IRVar:
        if variable.name not in self.variables:
            stem, dot, version = variable.name.partition(".")
            name = self.stem(stem, variable.loc) + dot + version
            self.variables[variable.name] = self.target.backend.ir.Var(variable.scope, name, variable.loc)
            self.target.typemap.setdefault(name, self.source.typemap[variable.name])
        return self.variables[variable.name]

    def copy(self, node: Any, loc: IRLoc) -> Any:
        """Copies a node, or any field of one, with its variables renamed and its signature noted in the target."""
        if is_var(node):
            return self._variable(node)
        if type(node) in (list, tuple):
            return type(node)(self.copy(item, loc) for item in node)
        if isinstance(node, Leave):
            return Leave(frozenset(self.stem(name, loc) for name in node.names))
        if not hasattr(node, "list_vars"):
            return node
        if hasattr(node, "op"):
            twin = type(node)(node.op, node.loc)
            fields, twins_fields = numba_ir.expression_fields(node), numba_ir.expression_fields(twin)
        else:
            twin = copy.copy(node)
            fields, twins_fields = vars(node), vars(twin)
        twins_fields.update({name: self.copy(field, loc) for name, field in fields.items()})
        if node in self.source.calltypes:
            self.target.calltypes[twin] = self.source.calltypes[node]
        return twin

    def blocks(self, shift: int) -> dict[int, IRBlock]:
        """Returns copies of all blocks, with `shift` added to their labels."""
        copies = {}
        for label, block in self.source.blocks.items():
            copies[label + shift] = twin = self.target.backend.ir.Block(block.scope, block.loc)
            twin.body = [self.copy(statement, statement.loc) for statement in block.body]
            last = twin.body[-1]
            if is_kind(last, "Jump"):
                last.target += shift
            elif is_kind(last, "Branch"):
                last.truebr += shift
                last.falsebr += shift
        return copies


def snapshot(body: Body) -> Body:
    """Returns a copy of a body, which later passes over the original do not change."""
    twin = Body(body.backend, body.blocks, {}, {})
    twin.blocks = _Copier(body, twin).blocks(0)
    return twin


def _offered(body: Body, context: TargetContext, statement: IRStmt) -> Body | None:
    """Returns the body of a statement's callee, if objects pass through the call and the callee has offered it."""
    call = value_of(statement)
    if not is_kind(call, "call") or call not in body.calltypes:
        return None
    signature, callee = body.calltypes[call], body.type_of(call.func)
    passed = [part for ty in (signature.return_type, *signature.args) for part in ours.parts(ty)]
    if not any(map(ours.as_object, passed)):
        return None
    if isinstance(callee, types.RecursiveCall):
        if any(isinstance(part, ours.ObjectType) for part in ours.parts(signature.return_type)):
            raise body.refuse("a recursive Python function cannot return a C++ object. Write it in C++.", call.loc)
        return None
    libraries = dispatchers.libraries_of(context, callee, signature)
    return next((getattr(library, _ATTRIBUTE) for library in libraries if hasattr(library, _ATTRIBUTE)), None)


def _arguments(body: Body, call: IRNode, before: list[IRStmt]) -> list[IRVar]:
    """Returns a variable, or a default value, for each parameter of the callee. New statements go to `before`."""
    ir, signature, loc = body.backend.ir, body.calltypes[call], call.loc

    def made(ty: types.Type, value: IRNode) -> IRVar:
        before.append(body.assign(body.variable(ty, loc), value, loc))
        return before[-1].target

    positional = list(call.args)
    if call.vararg:
        positional += [
            made(ty, ir.Expr.static_getitem(call.vararg, i, None, loc))
            for i, ty in enumerate(body.type_of(call.vararg))
        ]
    if signature.recvr:
        return [made(signature.recvr, call.func), *positional]
    if signature.pysig is None:
        return positional
    return list(
        body.backend.templates.fold_arguments(
            signature.pysig,
            positional,
            dict(call.kws),
            lambda index, parameter, variable: variable,
            lambda index, parameter, default: default,
            lambda index, parameter, items: made(signature.args[index], ir.Expr.build_tuple(list(items), loc)),
        )
    )


def _splice(body: Body, label: int, at: int, callee: Body) -> int:
    """Puts `callee` in place of a call, and gives the label of what follows it."""
    ir, block = body.backend.ir, body.blocks[label]
    statement, loc = block.body[at], block.body[at].loc
    copier = _Copier(callee, body)
    blocks = copier.blocks(max(body.blocks) + 1 - min(callee.blocks))
    after = max(blocks) + 1
    head, rest = block.body[:at], block.body[at + 1 :]
    arguments = _arguments(body, statement.value, head)
    result = body.variable(body.calltypes[statement.value].return_type, loc)
    for inner in blocks.values():
        inner.scope = block.scope
        for assignment in inner.body:
            if is_kind(value_of(assignment), "Arg"):
                given = arguments[assignment.value.index]
                assignment.value = given if is_var(given) else ir.Const(given, loc)
            elif is_kind(value_of(assignment), "cast"):
                assignment.value = assignment.value.value
        if is_kind(inner.body[-1], "Return"):
            inner.body[-1:] = [body.assign(result, inner.body[-1].value, loc), ir.Jump(after, loc)]
    block.body = [*head, ir.Jump(min(blocks), loc)]
    blocks[after] = ir.Block(block.scope, loc)
    leave = body.act(None, Leave(frozenset(copier.stems.values())), [], loc)
    blocks[after].body = [leave, body.assign(statement.target, result, loc), *rest]
    body.blocks.update(blocks)
    return after


def inline_calls(body: Body, context: TargetContext) -> None:
    """Inlines each call of a function that offers its body. Refuses a recursive one that returns an object."""
    pending = list(body.blocks)
    while pending:
        label = pending.pop()
        for at, statement in enumerate(body.blocks[label].body):
            if callee := _offered(body, context, statement):
                pending.append(_splice(body, label, at, callee))
                break
