"""Decides where each object of a function lives."""

from collections import defaultdict
from typing import Any

from numba import types

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.body import Body, kind, value_of
from cppyy_cuda.jit.lowering import inline
from cppyy_cuda.jit.storage import by_value, pool
from cppyy_cuda.jit.storage.flow import Flow, Step

_CONTAINERS = types.List | types.Set | types.ListType | types.DictType


def _refuse_unsupported(flow: Flow) -> None:
    body = flow.body
    for statement in body.statements():
        if kind(value_of(statement)) == "Yield" and flow.sites:
            raise body.refuse("a generator cannot make C++ objects", statement.loc)
        for ty in ours.parts(body.type_of(statement.target)) if value_of(statement) is not None else ():
            if isinstance(ty, _CONTAINERS) and any(isinstance(part, ours.ObjectType) for part in ours.parts(ty)):
                message = "a list, set or dict cannot hold C++ objects. Use a tuple, or an array of cppyy_cuda.dtype."
                raise body.refuse(message, statement.loc)
    for step in flow.returned():
        if not any(isinstance(part, ours.Callable) for part in ours.parts(body.typemap[step.operands[0]])):
            message = "this would return a view into a C++ object that ends with the function. Return the object."
            raise body.refuse(message, step.statement.loc)


def _wants_inlining(flow: Flow, webs: list[set[str]]) -> bool:
    """It must if it returns its own objects, and is better off if it mixes them with its caller's in one variable."""
    arguments = {step.target for step in flow.steps if kind(value_of(step.statement)) == "Arg"}
    return bool(flow.returned()) or any(web & arguments for web in webs)


def plan(body: Body) -> None:
    by_value.forward_tuple_items(body)
    flow = Flow(body)
    _refuse_unsupported(flow)
    if not flow.sites:
        return
    before: dict[Step, list[Any]] = defaultdict(list)
    after: dict[Step, list[Any]] = defaultdict(list)
    webs = by_value.webs(flow)
    if _wants_inlining(flow, webs):
        first = flow.blocks[min(flow.blocks)][0]
        before[first].append(body.act(None, inline.Offer(inline.snapshot(body)), [], first.statement.loc))
    placed: set[Step] = set()
    for web in [web for names in webs if (web := by_value.Web(flow, names)).is_possible()]:
        web.apply(before, after)
        placed.update(web.sites)
    planner = pool.Planner(flow, before, after)
    for site in flow.sites:
        if site not in placed:
            planner.add(site)
    planner.finish()
    for label, steps in flow.blocks.items():
        body.blocks[label].body = [s for step in steps for s in (*before[step], step.statement, *after[step])]
