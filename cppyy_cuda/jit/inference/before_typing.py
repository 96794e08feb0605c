"""Small passes over the IR of a function that may use C++, which run just before type inference."""

from numba import types

from cppyy_cuda.jit.backends.protocols import IRVar
from cppyy_cuda.jit.body import Body, is_kind, is_var, value_of
from cppyy_cuda.jit.types import InstanceType, Marker, UnsignedLong, parts
from cppyy_cuda.jit.values import DeviceCopy
from cppyy_cuda.reflect import probe
from cppyy_cuda.reflect.session import session


def refuse_named_copies(body: Body) -> None:
    """Raises `TypingError` if a global or a free variable is a `to_device` copy, which only a launch can send."""
    for value in map(value_of, body.statements()):
        if is_kind(value, "Global", "FreeVar") and isinstance(value.value, DeviceCopy):
            raise body.refuse(f"{value.name} is a to_device copy, so pass it to the kernel as an argument.", value.loc)


def announce_names(body: Body) -> None:
    """Tells NVRTC's side of reflection all the attribute names in a function, so that it can look them up at once."""
    if session.cuda_chunks:
        probe.cuda_oracle().expect(
            value.attr for value in map(value_of, body.statements()) if is_kind(value, "getattr")
        )


def _has_instances(ty: types.Type) -> bool:
    return any(isinstance(part, InstanceType) for part in parts(ty))


def adopt_instances(body: Body, arguments: tuple[types.Type, ...]) -> None:
    """Replaces `x = arg(0)` by `x = ADOPT(arg(0))` for each argument with instances, to make objects of them."""
    ir = body.backend.ir
    if any(is_kind(value, "Global") and value.value is Marker.ADOPT for value in map(value_of, body.statements())):
        return  # It is done already.
    for block in body.blocks.values():
        for at, statement in reversed(list(enumerate(block.body))):
            argument, loc = value_of(statement), statement.loc
            if is_kind(argument, "Arg") and _has_instances(arguments[argument.index]):
                given, function = body.variable(None, loc), body.variable(None, loc)
                block.body[at : at + 1] = [
                    body.assign(given, argument, loc),
                    body.assign(function, ir.Global("adopt", Marker.ADOPT, loc), loc),
                    body.assign(statement.target, ir.Expr.call(function, [given], (), loc), loc),
                ]


def widen_starting_literals(body: Body) -> None:
    """Gives the integer constants that flow into a phi node the type `int64`, in place of a literal's.

    Otherwise `n = 0` before a loop would first be typed as an `int` literal, and templates be deduced for that. One
    that is too large for `int64`, such as the start of a hash, is an `unsigned long`, on which arithmetic is Python's.
    """
    definitions = body.definitions()

    def integer(variable: IRVar) -> int | None:
        values = [statement.value for statement in definitions.get(getattr(variable, "name", ""), [])]
        if len(values) == 1 and is_var(values[0]):
            return integer(values[0])
        is_constant = len(values) == 1 and is_kind(values[0], "Const", "Global", "FreeVar")
        return values[0].value if is_constant and type(values[0].value) is int else None

    for phi in [node for node in map(value_of, body.statements()) if is_kind(node, "phi")]:
        for i, (incoming, label) in enumerate(zip(phi.incoming_values, phi.incoming_blocks, strict=True)):
            if (value := integer(incoming)) is not None:
                phi.incoming_values[i] = wide = body.variable(None, phi.loc)
                constant = body.backend.ir.Const(value, phi.loc, use_literal_type=False)
                if types.int64.maxval < value <= types.uint64.maxval:
                    constant = body.backend.ir.Global("constant", UnsignedLong(value), phi.loc)
                body.blocks[label].insert_before_terminator(body.assign(wide, constant, phi.loc))
