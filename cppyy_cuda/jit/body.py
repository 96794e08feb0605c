"""A function's IR, and the few ways in which our passes read and change it.

Numba's IR is a dictionary of basic blocks, each a list of statements, most of them assignments of one expression to a
variable. Numba and numba-cuda each have their own classes for these, so nodes are told apart by name, with `kind`. We
add one kind of expression, `OPERATION`, which carries an action: an object that knows how to lower itself.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeGuard

from numba import types

from cppyy_cuda.jit import refusals
from cppyy_cuda.jit.backends.backend import Backend
from cppyy_cuda.jit.backends.protocols import CallSignature, IRBlock, IRLoc, IRNode, IRStmt, IRVar
from cppyy_cuda.reflect.types import Sized

OPERATION = "cppyy_cuda"
_LONG_BLOCK = 100
_serial = itertools.count()


class PlannedAction(Protocol):
    """What the passes before lowering may know of an action. `lowering.actions.Action` has the rest."""

    creates: Sized | None
    enters_cpp: bool


def kind(node: object) -> str:
    """Returns the `op` of an expression, such as "call", and the class name of any other node, such as "Assign"."""
    name = type(node).__name__
    return str(vars(node)["op"]) if name == "Expr" else name


def is_kind(node: object, *kinds: str) -> TypeGuard[IRNode]:
    """Says whether `node`, which may be None, is an IR node of one of these kinds."""
    return kind(node) in kinds


def is_var(node: object) -> TypeGuard[IRVar]:
    """Says whether `node` is a variable, as the right-hand side of a plain copy is."""
    return type(node).__name__ == "Var"


def value_of(statement: IRStmt | None) -> IRNode | None:
    """Returns the right-hand side of an assignment, and None for anything else."""
    return statement.value if is_kind(statement, "Assign") else None


def action_of(statement: IRStmt) -> PlannedAction | None:
    """Returns the action of a statement that `Body.act` made, and None for any other."""
    return statement.value.action if is_kind(value_of(statement), OPERATION) else None


def operands_of(statement: IRStmt) -> list[IRVar]:
    """Returns the variables that a statement reads."""
    value = value_of(statement)
    if value is None:
        return list(statement.list_vars())
    if is_var(value):
        return [value]
    return list(value.list_vars()) if hasattr(value, "op") or is_kind(value, "Yield") else []


@dataclass
class Body:
    """The basic blocks of one function, by their labels, with the types of its variables and the signatures of its
    calls.

    These are Numba's own dictionaries, so changes take effect in place. Before type inference the last two are empty.
    """

    backend: Backend
    blocks: dict[int, IRBlock]
    typemap: dict[str, types.Type]
    calltypes: dict[IRNode, CallSignature]

    def statements(self) -> Iterator[IRStmt]:
        """Yields all statements, block by block."""
        return (statement for block in self.blocks.values() for statement in block.body)

    def definitions(self) -> dict[str, list[IRStmt]]:
        """Returns the assignments to each variable, by its name."""
        assignments: dict[str, list[IRStmt]] = {}
        for statement in self.statements():
            if is_kind(statement, "Assign"):
                assignments.setdefault(statement.target.name, []).append(statement)
        return assignments

    def type_of(self, variable: IRVar) -> types.Type:
        """Returns the type that inference has given a variable."""
        return self.typemap[variable.name]

    def variable(self, ty: types.Type | None, loc: IRLoc, name: str = "$cppyy_cuda") -> IRVar:
        """Makes a new variable, whose name starts with `name`. Before type inference, `ty` is None."""
        variable = next(iter(self.blocks.values())).scope.define(f"{name}_{next(_serial)}", loc)
        if ty is not None:
            self.typemap[variable.name] = ty
        return variable

    def assign(self, target: IRVar, value: IRNode | IRVar, loc: IRLoc) -> IRStmt:
        """Makes the statement `target = value`, which the caller puts in a block."""
        return self.backend.ir.Assign(value, target, loc)

    def act(self, target: IRVar | None, action: PlannedAction, operands: Sequence[IRVar], loc: IRLoc) -> IRStmt:
        """Makes a statement that `action` lowers, from these operands. With no `target`, its result is dropped."""
        target = target or self.variable(types.none, loc)
        fields = {"action": action, "args": list(operands), "type": self.type_of(target), "backend": self.backend}
        return self.assign(target, self.backend.ir.Expr(OPERATION, loc, **fields), loc)

    def split_long_blocks(self) -> None:
        """Cuts long blocks into short ones, which jumps join.

        Numba's lowering takes time in the square of a block's length, and each C++ call is several statements.
        """
        for block in list(self.blocks.values()):
            while len(block.body) > 2 * _LONG_BLOCK:
                label, rest = max(self.blocks) + 1, self.backend.ir.Block(block.scope, block.loc)
                rest.body = block.body[_LONG_BLOCK:]
                block.body = [*block.body[:_LONG_BLOCK], self.backend.ir.Jump(label, rest.body[0].loc)]
                self.blocks[label] = block = rest

    def refuse(self, message: str, loc: IRLoc) -> Exception:
        """Returns the `TypingError` to raise for the user's statement at `loc`."""
        return refusals.error(self.backend, message, loc)
