"""A function's typed IR, with the few ways in which our passes change it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numba import types

from cppyy_cuda.jit import refusals
from cppyy_cuda.jit.backends.backend import Backend

if TYPE_CHECKING:
    from cppyy_cuda.jit.lowering.actions import Action

OPERATION = "cppyy_cuda"
_LONG_BLOCK = 100
_serial = itertools.count()


def kind(node: Any) -> str:
    """The class of an IR node, or an expression's `op`. Names serve both copies of Numba's IR."""
    name = type(node).__name__
    return str(node.op) if name == "Expr" else name


def value_of(statement: Any) -> Any:
    return statement.value if kind(statement) == "Assign" else None


def action_of(statement: Any) -> "Action | None":
    return statement.value.action if kind(value_of(statement)) == OPERATION else None


def operands_of(statement: Any) -> list[Any]:
    value = value_of(statement)
    if value is None:
        return list(statement.list_vars())
    if kind(value) == "Var":
        return [value]
    return list(value.list_vars()) if hasattr(value, "op") or kind(value) == "Yield" else []


@dataclass
class Body:
    backend: Backend
    blocks: dict[int, Any]
    typemap: Any
    calltypes: Any

    def statements(self) -> Iterator[Any]:
        return (statement for block in self.blocks.values() for statement in block.body)

    def definitions(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for statement in self.statements():
            if kind(statement) == "Assign":
                found.setdefault(statement.target.name, []).append(statement)
        return found

    def type_of(self, variable: Any) -> types.Type:
        return self.typemap[variable.name]

    def variable(self, ty: types.Type | None, loc: Any, name: str = "$cppyy_cuda") -> Any:
        variable = next(iter(self.blocks.values())).scope.define(f"{name}_{next(_serial)}", loc)
        if ty is not None:
            self.typemap[variable.name] = ty
        return variable

    def assign(self, target: Any, value: Any, loc: Any) -> Any:
        return self.backend.ir.Assign(value, target, loc)

    def act(self, target: Any, action: "Action", operands: Sequence[Any], loc: Any) -> Any:
        """A statement that `action` lowers. With no `target`, its result is dropped."""
        target = target or self.variable(types.none, loc)
        value = self.backend.ir.Expr(OPERATION, loc, action=action, args=list(operands), type=self.type_of(target))
        return self.assign(target, value, loc)

    def split_long_blocks(self) -> None:
        """Numba's lowering takes time in the square of a block's length, and each C++ call is several statements."""
        for block in list(self.blocks.values()):
            while len(block.body) > 2 * _LONG_BLOCK:
                label, rest = max(self.blocks) + 1, self.backend.ir.Block(block.scope, block.loc)
                rest.body = block.body[_LONG_BLOCK:]
                block.body = [*block.body[:_LONG_BLOCK], self.backend.ir.Jump(label, rest.body[0].loc)]
                self.blocks[label] = block = rest

    def refuse(self, message: str, loc: Any) -> Exception:
        return refusals.error(self.backend, message, loc)
