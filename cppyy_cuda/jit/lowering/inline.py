"""Inlines the Python functions whose objects must live in their caller's frame."""

import copy
from dataclasses import dataclass
from typing import Any

from numba import types

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.backends import dispatchers, numba_ir
from cppyy_cuda.jit.body import Body, kind, value_of
from cppyy_cuda.jit.lowering.actions import NOTHING, Action, Value

_ATTRIBUTE = "cppyy_cuda_body"


@dataclass(repr=False)
class Offer(Action):
    """Leaves a copy of the function's IR with its code library, where callers find it."""

    body: Body

    def lower(self, emit: Any, operands: Any, place: Any) -> Value:
        setattr(emit.lower.library, _ATTRIBUTE, self.body)
        return NOTHING


@dataclass(repr=False)
class Leave(Action):
    """The end of an inlined function, whose variables stop holding their objects."""

    names: frozenset[str]

    def lower(self, emit: Any, operands: Any, place: Any) -> Value:
        return NOTHING


class _Copier:
    """Copies statements from one body into another, under new names."""

    def __init__(self, source: Body, target: Body) -> None:
        self.source, self.target = source, target
        self.variables: dict[str, Any] = {}
        self.stems: dict[str, str] = {}

    def stem(self, name: str, loc: Any) -> str:
        if name not in self.stems:
            is_snapshot = self.source.blocks is self.target.blocks
            self.stems[name] = name if is_snapshot else self.target.variable(None, loc, name).name
        return self.stems[name]

    def _variable(self, variable: Any) -> Any:
        if variable.name not in self.variables:
            stem, dot, version = variable.name.partition(".")
            name = self.stem(stem, variable.loc) + dot + version
            self.variables[variable.name] = self.target.backend.ir.Var(variable.scope, name, variable.loc)
            self.target.typemap.setdefault(name, self.source.typemap[variable.name])
        return self.variables[variable.name]

    def copy(self, node: Any, loc: Any) -> Any:
        if kind(node) == "Var":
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

    def blocks(self, shift: int) -> dict[int, Any]:
        """Gives copies of all blocks, with `shift` added to their labels."""
        copies = {}
        for label, block in self.source.blocks.items():
            copies[label + shift] = twin = self.target.backend.ir.Block(block.scope, block.loc)
            twin.body = [self.copy(statement, statement.loc) for statement in block.body]
            last = twin.body[-1]
            if kind(last) == "Jump":
                last.target += shift
            elif kind(last) == "Branch":
                last.truebr += shift
                last.falsebr += shift
        return copies


def snapshot(body: Body) -> Body:
    twin = Body(body.backend, body.blocks, {}, {})
    twin.blocks = _Copier(body, twin).blocks(0)
    return twin


def _offered(body: Body, context: Any, statement: Any) -> Body | None:
    call = value_of(statement)
    if kind(call) != "call" or call not in body.calltypes:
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


def _arguments(body: Body, call: Any, before: list[Any]) -> list[Any]:
    """Gives one variable for each of the callee's parameters. `before` gets the statements that make them."""
    ir, signature, loc = body.backend.ir, body.calltypes[call], call.loc

    def made(ty: types.Type, value: Any) -> Any:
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
            if kind(value_of(assignment)) == "Arg":
                given = arguments[assignment.value.index]
                assignment.value = given if kind(given) == "Var" else ir.Const(given, loc)
            elif kind(value_of(assignment)) == "cast":
                assignment.value = assignment.value.value
        if kind(inner.body[-1]) == "Return":
            inner.body[-1:] = [body.assign(result, inner.body[-1].value, loc), ir.Jump(after, loc)]
    block.body = [*head, ir.Jump(min(blocks), loc)]
    blocks[after] = ir.Block(block.scope, loc)
    leave = body.act(None, Leave(frozenset(copier.stems.values())), [], loc)
    blocks[after].body = [leave, body.assign(statement.target, result, loc), *rest]
    body.blocks.update(blocks)
    return after


def inline_calls(body: Body, context: Any) -> None:
    pending = list(body.blocks)
    while pending:
        label = pending.pop()
        for at, statement in enumerate(body.blocks[label].body):
            if callee := _offered(body, context, statement):
                pending.append(_splice(body, label, at, callee))
                break
