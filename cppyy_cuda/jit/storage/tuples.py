"""Forwards the items of tuples: after `t = (a, b)`, it replaces `x = t[0]` by a copy of `a`.

This is scalar replacement, for tuples that have objects. It lets webs.py see `a, b = b, a`, or an inlined `return a,
b`, as plain assignments between variables, so that those objects can stay in registers.
"""

from collections import defaultdict

from numba import types

from cppyy_cuda.jit.backends.protocols import IRStmt, IRVar
from cppyy_cuda.jit.body import Body, is_kind, kind, operands_of, value_of
from cppyy_cuda.jit.types import ObjectType

_WITHOUT_EFFECT = ("Var", "cast", "exhaust_iter", "build_tuple")


def _building_statement(variable: IRVar, definitions: dict[str, list[IRStmt]]) -> IRStmt | None:
    """Returns the one `build_tuple` that a variable's value comes from, if there is one."""
    assignments = definitions.get(variable.name, [])
    if len(assignments) != 1:
        return None
    value = assignments[0].value
    match kind(value):
        case "Var":
            return _building_statement(value, definitions)
        case "cast" | "exhaust_iter":
            return _building_statement(value.value, definitions)
        case "build_tuple":
            return assignments[0]
    return None


def _is_temporary_tuple(body: Body, statement: IRStmt) -> bool:
    if kind(value_of(statement)) not in _WITHOUT_EFFECT:
        return False
    return isinstance(body.type_of(statement.target), types.BaseTuple) and statement.target.name.startswith("$")


def _drop_unused_tuples(body: Body) -> None:
    while True:
        used = {variable.name for statement in body.statements() for variable in operands_of(statement)}
        unused = {
            id(statement)
            for statement in body.statements()
            if _is_temporary_tuple(body, statement) and statement.target.name not in used
        }
        if not unused:
            return
        for block in body.blocks.values():
            block.body = [statement for statement in block.body if id(statement) not in unused]


def forward_items(body: Body) -> None:
    """Forwards the items in a typed function, in place, and removes the temporary tuples that are then unused."""
    definitions = body.definitions()
    copies_before = defaultdict(list)
    for statement in body.statements():
        value = value_of(statement)
        if not is_kind(value, "static_getitem") or not isinstance(value.index, int):
            continue
        built = _building_statement(value.value, definitions)
        if built and any(isinstance(ty, ObjectType) for ty in body.type_of(built.target)):
            # The item's variable may be rebound before the tuple is read, so it is copied where the tuple is built.
            item = built.value.items[value.index]
            statement.value = body.variable(body.type_of(item), built.loc)
            copies_before[id(built)].append(body.assign(statement.value, item, built.loc))
    for block in body.blocks.values():
        statements, block.body = block.body, []
        for statement in statements:
            block.body += [*copies_before[id(statement)], statement]
    _drop_unused_tuples(body)
