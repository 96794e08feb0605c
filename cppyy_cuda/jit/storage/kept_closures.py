"""Refuses a function in which C++ may call a lambda with an outdated copy of a captured variable.

Python reads such a variable each time the lambda runs, and C++ gets its value when the lambda is passed. The two differ
only if an object keeps the lambda, the variable is then assigned, and the object is used after that. This is a search
of the control-flow graph for such a path.
"""

import functools
from collections.abc import Iterator

from cppyy_cuda.jit import types as ours
from cppyy_cuda.jit.body import operands_of, value_of
from cppyy_cuda.jit.inference import adapters, functors
from cppyy_cuda.jit.storage.bindings import stem_of
from cppyy_cuda.jit.storage.flow import Flow, Step
from cppyy_cuda.reflect import layout
from cppyy_cuda.reflect.types import Class

_CALLABLES = ("function<", "cppyy_cuda_functor_", "std::any")


@functools.lru_cache(maxsize=256)
def _may_keep_a_function(class_name: str) -> bool:
    """Says whether a class or one of its fields, at any depth, has a callable in its type."""
    types = [class_name, *(field.type_name for field in layout.all_fields(class_name))]
    return any(callable_ in name for name in types for callable_ in _CALLABLES)


def _captured_by(flow: Flow, step: Step) -> set[str]:
    """Returns the Python variables that the lambdas among a step's operands read."""
    parts = (part for variable in operands_of(step.statement) for part in ours.parts(flow.body.type_of(variable)))
    adapted = (functors.dispatcher_type(part) for part in parts if ours.marker_of(part) is ours.Marker.ADAPTED)
    return {name for function in adapted for name in adapters.free_variables(function.dispatcher.py_func)}


def _assigns(step: Step, name: str) -> bool:
    """Says whether a step gives a Python variable a new value, and does not just join its versions."""
    if value_of(step.statement) is None or stem_of(step.statement.target.name) != name:
        return False
    operands = operands_of(step.statement)
    is_copy = getattr(step.statement.value, "op", "cast") in ("cast", "phi")
    return not (is_copy and operands and all(stem_of(variable.name) == name for variable in operands))


def _following(flow: Flow, step: Step, labels: dict[Step, int]) -> Iterator[Step]:
    if step is flow.blocks[labels[step]][-1]:
        yield from (flow.blocks[label][0] for label in flow.successors[labels[step]])
    else:
        yield flow.steps[flow.position[step] + 1]


def _stale_use(flow: Flow, passing: Step, keeper: Step, name: str) -> Step | None:
    """Returns a call that may use an object of the site `keeper` after `name` has been assigned since `passing`."""
    labels = {step: label for label, steps in flow.blocks.items() for step in steps}
    pending, seen = [(passing, False)], set()
    while pending:
        earlier, is_stale = pending.pop()
        for step in (step for step in _following(flow, earlier, labels) if step not in (passing, keeper)):
            if is_stale and step.calls and any(flow.may_hold(operand, keeper) for operand in step.operands):
                return step
            if (state := (step, is_stale or _assigns(step, name))) not in seen:
                seen.add(state)
                pending.append(state)
    return None


def refuse_stale_captures(flow: Flow) -> None:
    """Raises the back end's `TypingError` if there is such a path."""
    for passing in (step for step in flow.steps if step.calls):
        for name in sorted(_captured_by(flow, passing)):
            sites = {
                site
                for variable in (passing.target, *passing.operands)
                if variable
                for site in flow.points_to[variable]
            }
            for keeper in flow.in_order(sites):
                is_able = isinstance(keeper.creates, Class) and _may_keep_a_function(keeper.creates.spelling)
                if is_able and (use := _stale_use(flow, passing, keeper, name)):
                    raise flow.body.refuse(
                        f"C++ may have kept a lambda with its own copy of {name}, which has been assigned since. Pass "
                        f"the lambda again, capture an array, or give it the default argument {name}={name}.",
                        use.statement.loc,
                    )
