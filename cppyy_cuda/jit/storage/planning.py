"""Runs the steps of storage planning on one function.

After the analysis of flow.py, it refuses what cannot live on the stack, and offers the function for inlining if its
objects outlive it. Then it keeps by value the objects that allow it, and gives the others pools.
"""

from collections.abc import Sequence

from numba import types

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.body import Body, is_kind, value_of
from cppyy_cuda.jit.inference import fresh_results
from cppyy_cuda.jit.lowering import inline
from cppyy_cuda.jit.storage import kept_closures, lifetimes, tuples, webs
from cppyy_cuda.jit.storage.flow import Flow, Step

_CONTAINERS = types.List | types.Set | types.ListType | types.DictType


def _is_container_of_objects(ty: types.Type) -> bool:
    return isinstance(ty, _CONTAINERS) and any(isinstance(part, ours.ObjectType) for part in ours.parts(ty))


def _refuse_unsupported(flow: Flow) -> None:
    body = flow.body
    for statement in body.statements():
        value = value_of(statement)
        if is_kind(value, "Yield") and flow.sites:
            raise body.refuse("a generator cannot make C++ objects", statement.loc)
        if value is not None and any(map(_is_container_of_objects, ours.parts(body.type_of(statement.target)))):
            message = "a list, set or dict cannot hold C++ objects. Use a tuple, or an array of cppyy_cuda.dtype."
            raise body.refuse(message, statement.loc)
    for step in flow.returned():
        if not any(isinstance(part, ours.Callable) for part in ours.parts(body.typemap[step.operands[0]])):
            message = "this would return a view into a C++ object that ends with the function. Return the object."
            raise body.refuse(message, step.statement.loc)


def _wants_inlining(flow: Flow, groups: list[set[str]]) -> bool:
    """Says whether the function returns its own objects, and so must be inlined, or mixes them with its caller's.

    In the second case inlining is only faster, as the objects can then stay in registers.
    """
    arguments = {step.target for step in flow.steps if is_kind(value_of(step.statement), "Arg")}
    return bool(flow.returned()) or any(group & arguments for group in groups)


def _keep_by_value(flow: Flow, groups: list[set[str]]) -> set[Step]:
    """Gives cells to each web that can have them, and returns the sites of those webs."""
    candidates = [webs.Web(flow, names) for names in groups]
    possible = [web for web in candidates if web.is_possible()]
    for web in possible:
        web.apply()
    return {site for web in possible for site in web.sites}


def plan(body: Body, function: object, arguments: Sequence[types.Type]) -> None:
    """Gives each object in the converted body of a function, for these argument types, its storage, in place.

    Raises the back end's `TypingError` for objects in a generator or a list, and for a returned view into an object.
    """
    tuples.forward_items(body)
    flow = Flow(body)
    _refuse_unsupported(flow)
    fresh_results.note(function, arguments, is_fresh=flow.returns_only_its_own())
    if not flow.sites:
        return
    kept_closures.refuse_stale_captures(flow)
    groups = webs.find(flow)
    if _wants_inlining(flow, groups):
        first = flow.blocks[min(flow.blocks)][0]
        first.before.append(body.act(None, inline.Offer(inline.snapshot(body)), [], first.statement.loc))
    in_cells = _keep_by_value(flow, groups)
    lifetimes.plan(flow, [site for site in flow.sites if site not in in_cells])
    for label, steps in flow.blocks.items():
        body.blocks[label].body = []
        for step in steps:
            body.blocks[label].body += [*step.before, step.statement, *step.after]
