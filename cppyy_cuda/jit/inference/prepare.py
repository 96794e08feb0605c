"""Changes to a function's IR before type inference. They touch only functions that use C++."""

from typing import Any

from numba import types

from cppyy_cuda.jit.body import Body, kind, value_of
from cppyy_cuda.jit.types import InstanceType, Marker, parts
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.session import session


def announce_names(body: Body) -> None:
    if session.cuda_chunks:
        probe.cuda_oracle().expect(value.attr for value in map(value_of, body.statements()) if kind(value) == "getattr")


def adopt_instances(body: Body, arguments: tuple[types.Type, ...]) -> None:
    ir = body.backend.ir
    for block in body.blocks.values():
        for at, statement in reversed(list(enumerate(block.body))):
            argument, loc = value_of(statement), statement.loc
            held = parts(arguments[argument.index]) if kind(argument) == "Arg" else []
            if any(isinstance(part, InstanceType) for part in held):
                given, function = body.variable(None, loc), body.variable(None, loc)
                block.body[at : at + 1] = [
                    body.assign(given, argument, loc),
                    body.assign(function, ir.Global("adopt", Marker.ADOPT, loc), loc),
                    body.assign(statement.target, ir.Expr.call(function, [given], (), loc), loc),
                ]


def widen_starting_literals(body: Body) -> None:
    """`n = 0` before a loop would first be typed as an `int` literal, and templates deduced for that."""
    definitions = body.definitions()

    def integer(variable: Any) -> int | None:
        values = [statement.value for statement in definitions.get(getattr(variable, "name", ""), [])]
        if len(values) == 1 and kind(values[0]) == "Var":
            return integer(values[0])
        is_constant = len(values) == 1 and kind(values[0]) in ("Const", "Global", "FreeVar")
        return values[0].value if is_constant and type(values[0].value) is int else None

    for phi in [value for value in map(value_of, body.statements()) if kind(value) == "phi"]:
        for i, (incoming, label) in enumerate(zip(phi.incoming_values, phi.incoming_blocks, strict=True)):
            if (value := integer(incoming)) is not None:
                phi.incoming_values[i] = wide = body.variable(None, phi.loc)
                constant = body.backend.ir.Const(value, phi.loc, use_literal_type=False)
                body.blocks[label].insert_before_terminator(body.assign(wide, constant, phi.loc))
